"""Training one subdomain: predict, iterate, estimate the error, and remember for the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.capacity import MOST_DENSE_STATES
from jaxforms._base.precision import epsilon, real_dtype
from jaxforms._base.types import AtPoints, Flag, Scalar, Tree, Vector
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import magnitude
from jaxforms._program.kernels import small_product, stored
from jaxforms._program.members import when
from jaxforms._trainers.base import Diagnostics, Piece, Task, Traits, Trial, Verdict
from jaxforms._trainers.newton import collocation, error, predictor, stiffness
from jaxforms._trainers.newton.collocation import AtChecks
from jaxforms._trainers.newton.equations import CollocationEquations
from jaxforms._trainers.newton.iteration import Iterate, Iteration, iterate
from jaxforms._trainers.newton.linearisation import Linearisation, with_jacobian, without_jacobian
from jaxforms._trainers.newton.scheme import Scheme, collocation_scheme
from jaxforms._trainers.newton.strategy import Strategy, either_way
from jaxforms.forms import Form, cost

_DEFAULT_RTOL = {np.dtype(np.float64): 1e-8, np.dtype(np.float32): 1e-4}
_FIXED_RETRIES = 3  # each starts from another prediction, or in another mode

# The share of the tolerance that the iteration may leave. It is small, since this error adds up
# along the span, unlike that between the points.
_LEAST_SHARE, _MOST_SHARE = 1e-4, 0.3
# Where terms that should cancel are rounded differently, Newton gets close and no closer. The
# share then grows at once, and shrinks again slowly.
_STALLED_CHANGE, _SHARE_GROWTH, _SHARE_DECAY = 100, 30, 0.9
_LEFT_BY_ITERATION = 40  # times that share, at the most, since its convergence is only estimated
_LEAST_EPSILONS = 4  # no change can be told to be smaller than so many, nor than as much rounding
_NOTABLE_ROUNDING = 0.01 * _LEAST_SHARE  # of the tolerance; less is not worth sampling again


class Memory(NamedTuple):
    trend: predictor.Trend
    mode: stiffness.Mode
    share: Scalar
    is_noisy: Flag  # rounding may matter in the next trial, so it is sampled


class _Solved(NamedTuple):
    """The end of the iteration, and what the linearisation makes of it."""

    iteration: Iteration
    error: Vector
    rounding: Vector  # the error that rounding in the equation accounts for
    residual: Scalar
    stiffness: Scalar


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NewtonMethod:
    form: Form = field(metadata={"static": True})
    strategy: Strategy = field(metadata={"static": True})
    states: int = field(metadata={"static": True})

    @property
    def scheme(self) -> Scheme:
        return collocation_scheme(self.form, self.strategy.points, real_dtype())

    @cached_property
    def traits(self) -> Traits:
        return Traits(
            ansatz=self.scheme.ansatz,
            points=self.strategy.points,
            history_size=0,
            default_rtol=_DEFAULT_RTOL[real_dtype()],
            lockstep=False,
            trains_invariants=False,
            fixed_retries=_FIXED_RETRIES,
            most_failures=None,
            is_slow=False,
            trial_work=stiffness.newton_price(self.states),
        )

    @property
    def epochs(self) -> int:
        return 0

    def equations(self) -> CollocationEquations:
        return CollocationEquations(self.scheme, self.strategy)

    def for_members(self, values: Mapping[str, Tree]) -> Self:
        return self  # it has no numbers of its own

    def init(self, system: System) -> Memory:
        return Memory(
            trend=predictor.no_trend(system.copies * system.size),
            mode=stiffness.first_mode(),
            share=jnp.full((), _LEAST_SHARE, real_dtype()),
            is_noisy=jnp.bool(False),
        )

    def train(
        self, system: System, task: Task, memory: Memory, fuel: Scalar
    ) -> tuple[Memory, Trial]:
        scheme, price = self.scheme, stiffness.newton_price(system.size)
        guess = _first_iterate(scheme, task, memory.trend)
        noise = _noise_if(memory.is_noisy, scheme, system, task, guess.K)
        uses_jacobian = self.strategy.uses_jacobian(system, memory.mode.stiff)
        solve = partial(self._solve, system, task, guess, noise, memory.share)
        solved: _Solved = either_way(uses_jacobian, solve)

        it = solved.iteration
        size, scale = _size_and_scale(system, task, it.at.U)
        judged = error.judge(
            system, task, it.at.K, solved.error, solved.rounding, scale, uses_jacobian
        )
        finite = jnp.isfinite(it.change + solved.residual)
        converged = it.converged & finite
        K = it.at.K
        if not system.explicit:  # an empty subdomain does not determine its algebraic slopes
            K = jnp.where(task.sub.length > 0, K, task.du0[:, None])

        is_rounded = jnp.any(judged.excused > _NOTABLE_ROUNDING * scale)
        memory = Memory(
            trend=predictor.trend_of(scheme, task.sub, K, converged),
            mode=stiffness.next_mode(
                memory.mode, task, it, uses_jacobian, solved.stiffness, judged.error, price
            ),
            share=_next_share(memory.share, it, uses_jacobian & ~converged),
            is_noisy=~converged | (judged.error > 1) | is_rounded,
        )
        piece = Piece(
            data=small_product(K, scheme.to_legendre),
            u_end=it.at.U[:, -1],
            du_end=K[:, -1],
            size=size,
            error=solved.error + _LEFT_BY_ITERATION * (memory.share * scale + epsilon() * size),
        )
        verdict = Verdict(
            done=jnp.bool(True),
            finite=finite,
            converged=converged,
            error=judged.error,
            error_order=self.strategy.points + 1,
            growth=stiffness.bearable_growth(it, uses_jacobian),
            needs_jacobian=system.size > MOST_DENSE_STATES and memory.mode.needs_jacobian,
        )
        return memory, Trial(piece, verdict, _diagnostics(system, solved, uses_jacobian, price))

    def _solve(
        self,
        system: System,
        task: Task,
        first: Iterate,
        noise: AtChecks,
        share: Scalar,
        uses_jacobian: bool,
    ) -> _Solved:
        """Iterate from `first`, and look at the residual between the points."""
        scheme = self.scheme
        linear = _linearise(scheme, system, task, first, uses_jacobian)
        rounding = linear.error(noise)
        it = iterate(
            step=self._step(system, task, linear, uses_jacobian),
            first=first,
            negligible=_negligible(system, task, share, rounding),
            limits=self.strategy.limits(uses_jacobian),
        )
        r, largest = error.check_residual(scheme, system, task, it.at.K)
        return _Solved(
            iteration=it,
            error=linear.error(r),
            rounding=rounding,
            residual=largest,
            stiffness=linear.stiffness,
        )

    def _step(
        self, system: System, task: Task, linear: Linearisation, uses_jacobian: bool
    ) -> Callable[[Iterate], Iterate]:
        scheme, sub, t = self.scheme, task.sub, task.sub.times(self.scheme.nodes)

        def fixed_point(old: Iterate) -> Iterate:
            f = stored(system.f(t, old.U))
            return Iterate(K=f, U=collocation.values(scheme, sub, f), R=old.K - f)

        def newton(old: Iterate) -> Iterate:
            R = system.G(t, old.U, old.K)
            if self.strategy.is_full_newton(system):
                K = old.K - collocation.full_newton(scheme, system, sub, old.K, R)
            else:
                K = old.K - linear.correction(R)
            return Iterate(K=K, U=collocation.values(scheme, sub, K), R=R)

        return newton if uses_jacobian else fixed_point


def _first_iterate(scheme: Scheme, task: Task, trend: predictor.Trend) -> Iterate:
    K = predictor.predict(scheme, task, trend)
    # The first step replaces R, so any array of its shape will do, and K costs nothing.
    return Iterate(K=K, U=collocation.values(scheme, task.sub, K), R=K)


def _noise_if(is_noisy: Flag, scheme: Scheme, system: System, task: Task, K: AtPoints) -> AtChecks:
    quiet = jnp.zeros((len(K), len(scheme.checks)))
    return when(is_noisy, lambda _: error.check_noise(scheme, system, task, K), quiet)


def _linearise(
    scheme: Scheme, system: System, task: Task, at: Iterate, uses_jacobian: bool
) -> Linearisation:
    if not uses_jacobian:
        return without_jacobian(scheme, task.sub)
    start = magnitude(task.sub.u0, system.signature.state.partner)
    least = task.tolerance.floor(task.peak) / task.tolerance.rtol
    size = jnp.maximum(start, jnp.abs(at.U).max(1)) + least
    return with_jacobian(scheme, system, task.sub, at.K, at.U, size)


def _negligible(
    system: System, task: Task, share: Scalar, rounding: Vector
) -> Callable[[AtPoints], Vector]:
    """The change of each component that no longer matters, as a function of the values U.

    It is `share` of the tolerance. The start, the middle and the end stand for the size of a
    component, since they cost less in each iteration than a maximum over the points.
    """
    partner, tolerance = system.signature.state.partner, task.tolerance
    relative = jnp.maximum(share * tolerance.rtol, _LEAST_EPSILONS * epsilon()) / 2
    constant = (
        share * tolerance.floor(task.peak)
        + relative * magnitude(task.sub.u0, partner)
        + error.excusable(system, task, _LEAST_EPSILONS * rounding)
    )

    def negligible(U: AtPoints) -> Vector:
        later = jnp.abs(U[:, -1]) + jnp.abs(U[:, U.shape[1] // 2])
        return constant + relative * magnitude(later, partner)

    return negligible


def _size_and_scale(system: System, task: Task, U: AtPoints) -> tuple[Vector, Vector]:
    """The largest |u| of each component on the subdomain, and the error that it is allowed."""
    partner = system.signature.state.partner
    first, last = magnitude(task.sub.u0, partner), magnitude(U[:, -1], partner)
    size = jnp.maximum(first, magnitude(U, partner).max(1))
    return size, task.tolerance.scale(first, last, size, jnp.maximum(task.peak, size))


def _next_share(share: Scalar, it: Iteration, newton_failed: Flag) -> Scalar:
    stalled = newton_failed & (it.contraction >= 1) & (it.change < _STALLED_CHANGE)
    share *= jnp.where(stalled, _SHARE_GROWTH, _SHARE_DECAY)
    return jnp.clip(share, _LEAST_SHARE, _MOST_SHARE)


def _diagnostics(
    system: System, solved: _Solved, used_jacobian: Flag | bool, price: float
) -> Diagnostics:
    return Diagnostics(
        cost=cost(solved.iteration.at.R[: system.size].T),
        residual=solved.residual,
        history=jnp.zeros(0),
        iterations=solved.iteration.count,
        work=jnp.where(used_jacobian, price, 1.0),
        used_jacobian=used_jacobian,
        stiffness=solved.stiffness,
    )
