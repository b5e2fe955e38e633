"""The default trainer: solve for the output weights, with the hidden weights frozen."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._base.precision import epsilon, real_dtype
from jaxforms._program.hoisting import hoisted
from jaxforms._program.kernels import small_product
from jaxforms._program.members import when
from jaxforms._program.rounding import rounding_noise
from jaxforms.form import Ansatz, Form
from jaxforms.subdomain import Subdomain
from jaxforms.system import System
from jaxforms.tolerance import Tolerance, magnitude
from jaxforms.trainers import collocation, stiffness
from jaxforms.trainers.base import Request, Trial
from jaxforms.trainers.collocation import Iteration, choose
from jaxforms.trainers.scheme import PREDICTOR_TERMS, Scheme, collocation_scheme

POINTS, HIDDEN, MOST_POINTS = 8, 5, 16
# The error left by the iteration adds up along the span, unlike that between the points.
ITERATION_SHARE, MOST_SHARE = 1e-4, 0.3
# Without a Jacobian, nothing tells how far the iteration has amplified the rounding noise.
NOISE_MARGIN = 8
# On a fixed partition a subdomain cannot shrink, so small systems get full Newton.
FULL_NEWTON_UNKNOWNS = 200


@dataclass(frozen=True)
class Newton:
    """Train the output weights alone, by solving G = 0 at Radau points. The default.

    The default form has order 7 and 5 neurons, on 8 points. Where an explicit problem is
    not stiff the Jacobian is left out, which the trainer finds out by itself.
    """

    def default_rtol(self) -> float:
        return 1e-8 if real_dtype() == np.float64 else 1e-4

    def set_up(self, request: Request) -> "NewtonMethod":
        form = request.form
        others = "use trainer=LevenbergMarquardt() or Adam(...)"
        if request.init is not None:
            raise ValueError(
                f"Newton has no initial weights to choose: leave `init` out, or {others}"
            )
        if form.kind != "tsm":
            raise ValueError(f"Newton needs a form that meets u0 exactly, so not mTSM: {others}")
        if not form.local_time:
            raise ValueError(f"Newton's frozen weights need local time, not global time: {others}")
        extra = form.hidden != 0  # with order == points every sigmoid's weight would be zero
        points = request.points or (POINTS if form.order is None else max(form.order + extra, 2))
        form = form.with_defaults(points - extra, HIDDEN)
        if points > MOST_POINTS:
            raise ValueError(
                f"Newton takes at most {MOST_POINTS} points, got {points}: add subdomains"
            )
        if (weights := form.order * (form.hidden + form.output_bias)) < points:
            raise ValueError(
                f"the form has {weights} output weights, fewer than the {points} points that "
                "Newton must match: raise `order` or `hidden`, or lower `points`"
            )
        collocation_scheme(form, points, real_dtype())
        return NewtonMethod(form, points, request.adaptive)


class Memory(NamedTuple):
    trend: Array  # the last slopes, in powers of the time past their end over their length
    end: Array
    length: Array
    noisy: Array  # whether rounding may matter in the next trial
    share: Array  # of the tolerance, which the iteration may leave
    stiffness: stiffness.Stiffness


class _Outcome(NamedTuple):
    iteration: Iteration
    error: Array
    blur: Array  # the error that rounding accounts for
    residual: Array
    rate: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NewtonMethod:
    form: Form = field(metadata={"static": True})
    points: int = field(metadata={"static": True})
    adaptive: bool = field(metadata={"static": True})

    exact: ClassVar[bool] = True
    lockstep: ClassVar[bool] = False
    history_size: ClassVar[int] = 0

    @property
    def scheme(self) -> Scheme:
        return collocation_scheme(self.form, self.points, real_dtype())

    @property
    def ansatz(self) -> Ansatz:
        return self.scheme.ansatz

    @property
    def error_order(self) -> int:
        return self.points + 1

    def uses_jacobian(self, system: System, stiff: Array) -> Array | bool:
        if not system.explicit:
            return True
        if system.size > stiffness.MOST_STATES:
            return False
        return stiff if self.adaptive or system.size > 100 else True

    def is_full(self, system: System) -> bool:
        return not self.adaptive and system.size * self.points <= FULL_NEWTON_UNKNOWNS

    def init(self, system: System) -> Memory:
        trend = jnp.zeros((system.copies * system.size, PREDICTOR_TERMS))
        zero = jnp.zeros(())
        return Memory(
            trend, zero, zero, jnp.bool(False), zero + ITERATION_SHARE, stiffness.initial()
        )

    def train(
        self, system: System, sub: Subdomain, tolerance: Tolerance, memory: Memory, fuel: Array
    ) -> tuple[Memory, Trial]:
        scheme, partner = self.scheme, system.signature.state.partner
        K = _predict(scheme, sub, memory)
        U = collocation.values(scheme, sub, K)
        noise = jnp.zeros((len(K), len(scheme.probes)))
        noise = when(memory.noisy, lambda _: _noise(scheme, system, sub, K), noise)
        stiff = self.uses_jacobian(system, memory.stiffness.stiff)
        solve = partial(self._solve, system, sub, tolerance, K, U, noise, memory.share)
        it, error, blur, residual, rate = choose(stiff, partial(solve, True), partial(solve, False))

        first, last = magnitude(sub.u0, partner), magnitude(it.U[:, -1], partner)
        size = jnp.maximum(first, magnitude(it.U, partner).max(1))
        scale = tolerance.scale(first, last, size, jnp.maximum(sub.peak, size))
        # A jump of f cannot be placed more finely than time is resolved.
        resolution = _resolution(system, sub)
        misplaced = jnp.where(sub.length < 1e3 * resolution, 8 * resolution, 0) * jnp.abs(it.K).max(
            1
        )
        margin = _excusable(system, sub, tolerance, jnp.where(stiff, 0, NOISE_MARGIN) * blur)
        blur = _excusable(system, sub, tolerance, blur + misplaced)
        error = jnp.max(jnp.maximum(error - blur - margin, 0) / (scale + 2 * margin))
        finite = jnp.isfinite(it.change + residual)
        converged = it.converged & finite

        K = it.K if system.explicit else jnp.where(sub.length > 0, it.K, sub.du0[:, None])
        mode, growth = stiffness.update(memory.stiffness, system.size, stiff, it, rate, error, sub)
        # Newton gets close and no closer where terms that should cancel are rounded differently.
        stalled = stiff & ~converged & (it.contraction >= 1) & (it.change < 100)
        memory = Memory(
            trend=jnp.where(converged, small_product(K, scheme.to_powers), 0),
            end=sub.start + sub.length,
            length=sub.length,
            noisy=~converged | (error > 1) | jnp.any(blur > 0.01 * ITERATION_SHARE * scale),
            share=jnp.clip(memory.share * jnp.where(stalled, 30, 0.9), ITERATION_SHARE, MOST_SHARE),
            stiffness=mode,
        )
        return memory, Trial(
            data=small_product(K, scheme.to_legendre),
            u_end=it.U[:, -1],
            du_end=K[:, -1],
            size=size,
            error=error,
            cost=jnp.sum(it.R[: system.size] ** 2) / (2 * self.points),
            residual=residual,
            history=jnp.zeros(0),
            done=jnp.bool(True),
            finite=finite,
            converged=converged,
            retry=jnp.bool(True),
            growth=growth,
            stiff=jnp.asarray(stiff),
            rate=rate,
            starved=system.size > stiffness.MOST_STATES and mode.evidence > 30,
            iterations=it.count,
            work=jnp.where(stiff, stiffness.price(system.size), 1.0),
        )

    def _solve(
        self,
        system: System,
        sub: Subdomain,
        tolerance: Tolerance,
        K: Array,
        U: Array,
        noise: Array,
        share: Array,
        stiff: bool,
    ) -> _Outcome:
        scheme, partner = self.scheme, system.signature.state.partner
        first, floor = magnitude(sub.u0, partner), tolerance.floor(sub.peak)
        if stiff:
            size = jnp.maximum(first, jnp.abs(U).max(1)) + floor / tolerance.rtol
            linear = collocation.with_jacobian(scheme, system, sub, K, U, size)
        else:
            linear = collocation.without_jacobian(scheme, sub)
        blur = linear.error(noise).max(1)
        relative = jnp.maximum(share * tolerance.rtol, 4 * epsilon()) / 2
        fixed = share * floor + relative * first + _excusable(system, sub, tolerance, 4 * blur)
        middle = self.points // 2
        t = sub.times(scheme.nodes)
        G = hoisted(lambda U, K: system.G(t, U, K), U, K)
        is_full = self.is_full(system)
        # Stored at every point, the start is added with vector instructions.
        u0 = lax.optimization_barrier(jnp.broadcast_to(sub.u0[:, None], K.shape))

        def values(K: Array) -> Array:
            return u0 + sub.h * small_product(K, scheme.to_values)

        def negligible(U: Array) -> Array:
            return fixed + relative * magnitude(jnp.abs(U[:, -1]) + jnp.abs(U[:, middle]), partner)

        def step(K: Array, U: Array) -> tuple[Array, Array, Array]:
            if not stiff:
                f = -G(U, jnp.zeros_like(K))
                return f, values(f), K - f
            R = G(U, K)
            if is_full:
                K -= collocation.solve_exactly(
                    partial(collocation.residual, scheme, system, sub), K, R
                )
            else:
                K -= linear.correct(R)
            return K, values(K), R

        limits = stiffness.iteration_limits(stiff) if self.adaptive else (100, 50)
        it = collocation.iterate(K, U, step, negligible, *limits)
        r = _between(scheme, system, sub, it.K, lambda G, *at: G(*at))
        residual = jnp.abs(r[: system.size]).max() + 0 * r.sum()
        if not system.explicit:
            # What the last subdomain left in the constraints, no shorter one would remove.
            left = system.G(sub.times(0), sub.u0, sub.du0)
            r -= jnp.where(sub.fresh, 0, left)[:, None] * scheme.start_at_probes
        return _Outcome(it, linear.error(r).max(1), blur, residual, linear.rate)

    def solve_linearised(
        self, system: System, sub: Subdomain, K: Array, stiff: Array, rtol: Array, b: Array
    ) -> Array:
        """The change of the slopes K that changes the residual at the points by `b`."""
        if self.is_full(system):
            return collocation.solve_exactly(
                partial(collocation.residual, self.scheme, system, sub), K, b
            )
        stiff = self.uses_jacobian(system, stiff)
        return collocation.solve_linearised(self.scheme, system, sub, K, stiff, rtol, b)


def _predict(scheme: Scheme, sub: Subdomain, memory: Memory) -> Array:
    """Slopes to start from: the trend of the last trial, continued."""
    known = memory.length > 0
    x = (sub.start - memory.end + scheme.nodes * sub.length) / jnp.where(known, memory.length, 1)
    x = jnp.minimum(x, 2)  # further out a polynomial does more harm than good
    K = memory.trend[:, -1:]
    for j in reversed(range(PREDICTOR_TERMS - 1)):
        K = memory.trend[:, j, None] + x * K
    return jnp.where(sub.fresh & (memory.end <= sub.start), sub.du0[:, None], K)


def _between(scheme: Scheme, system: System, sub: Subdomain, K: Array, apply: Any) -> Array:
    """`apply(G, elapsed, u, du)` at the probes."""
    u = sub.u0[:, None] + sub.h * small_product(K, scheme.to_probe_values)

    def G(elapsed: Array, u: Array, du: Array) -> Array:
        return system.G(sub.clock.inside(elapsed), u, du)

    return apply(
        G, sub.start + scheme.probes * sub.length, u, small_product(K, scheme.to_probe_slopes)
    )


def _noise(scheme: Scheme, system: System, sub: Subdomain, K: Array) -> Array:
    return _between(scheme, system, sub, K, rounding_noise)


def _resolution(system: System, sub: Subdomain) -> Array:
    """The spacing of the times that the equation can tell apart."""
    origin = 0 if system.autonomous else jnp.abs(sub.clock.origin)
    return epsilon() * (sub.start + sub.length + origin)


def _excusable(system: System, sub: Subdomain, tolerance: Tolerance, blur: Array) -> Array:
    """Rounding excuses an error, but not on subdomains so short that it could hide a pole."""
    is_short = sub.length < epsilon() ** -0.55 * _resolution(system, sub)
    return jnp.where(is_short, jnp.minimum(blur, tolerance.rtol * sub.peak), blur)
