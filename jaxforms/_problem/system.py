"""Every kind of problem as a flat real system G(t, u, u') = 0."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxforms._base.precision import real_dtype
from jaxforms._base.trees import Leaves, differentiable_if, leaves_at, shapes_of, with_leaves
from jaxforms._base.types import Matrix, Scalar, Tree, Vector
from jaxforms._inputs.packing import Packing
from jaxforms._problem import sliding
from jaxforms._problem.sliding import FAR, NEAR, Sides
from jaxforms._problem.switches import Switches, with_switches
from jaxforms._program.capture import Captured
from jaxforms._program.members import when
from jaxforms._program.pointwise import at_points
from jaxforms._program.switches.findings import Modes
from jaxforms._program.switches.sites import Reading

PerEvent = Float[Array, "events"]
EventFlags = Bool[Array, "events"]


class EventKind(NamedTuple):
    terminal: bool
    direction: int


class Signature(NamedTuple):
    """The static facts about a system."""

    state: Packing  # of (u, du) if second_order
    explicit: bool
    second_order: bool
    events: tuple[EventKind, ...]


class Functions(NamedTuple):
    """The user's functions on flat states. Each also takes the list of numeric args."""

    equation: Captured  # f(t, u) if explicit, else G(t, u, du); with switches, the modes come last
    switches: Switches
    invariants: Captured | None
    events: Captured | None  # the values of all event functions
    event_insides: Captured | None  # the arguments of the pulses within them, and their modes
    event_resets: tuple[Captured | None, ...]
    jump_resets: tuple[Captured, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class System:
    """A problem as the compiled core sees it: numbers are leaves, structure is static.

    A march that is being differentiated also solves for sensitivities, so that it controls their
    errors too. Each entry of `directions` is a tangent of some leaves of `parameters`, and doubles
    the system by its derivative along that tangent. The user's states come first.
    """

    t0: Scalar
    t1: Scalar
    u0: Vector
    du0: Vector | None
    args: list[Array]
    breakpoints: Float[Array, "breakpoints"] | None
    jump_times: tuple[Float[Array, "times"], ...]
    functions: Functions
    signature: Signature = field(metadata={"static": True})
    modes: Modes | None = None  # in which its timed switches are held; None to hold none
    sides: Sides | None = None  # likewise for its surfaces
    directions: tuple[Leaves, ...] = ()
    # Whether the derivatives also move the state from which the march starts or restarts.
    starts_vary: bool = field(default=False, metadata={"static": True})

    @property
    def size(self) -> int:
        """The number of real states, without sensitivities."""
        return self.signature.state.size

    @property
    def copies(self) -> int:
        """How many times longer the sensitivities make the state."""
        return 2 ** len(self.directions)

    @property
    def without_directions(self) -> System:
        return replace(self, directions=())

    @property
    def explicit(self) -> bool:
        return self.signature.explicit

    @property
    def autonomous(self) -> bool:
        return not self.functions.equation.reads(0)

    @property
    def switches(self) -> Switches:
        return self.functions.switches

    @property
    def held_modes(self) -> Modes:
        return _unheld(self.switches.timed_count) if self.modes is None else self.modes

    @property
    def restarts(self) -> bool:
        """Whether the solution can lose its smoothness after the start."""
        has_stops = self.breakpoints is not None or bool(self.jump_times)
        return has_stops or self.switches.has_modes or bool(self.resetting_events.any())

    @property
    def resetting_events(self) -> Bool[np.ndarray, "events"]:
        return np.array([reset is not None for reset in self.functions.event_resets], bool)

    @property
    def event_directions(self) -> Int[np.ndarray, "events"]:
        return np.array([kind.direction for kind in self.signature.events], int)

    @property
    def terminal_events(self) -> Bool[np.ndarray, "events"]:
        return np.array([kind.terminal for kind in self.signature.events], bool)

    @property
    def cutting_events(self) -> Bool[np.ndarray, "events"]:
        """Which events end a subdomain, since they stop the solve or reset the state."""
        return self.terminal_events | self.resetting_events

    @property
    def parameters(self) -> Tree:
        """All numbers that the equation depends on."""
        return self.functions.equation, self.args

    def with_parameters(self, varied: Leaves) -> System:
        """The system with some leaves of `parameters` changed."""
        equation, args = with_leaves(self.parameters, varied)
        return replace(self, functions=self.functions._replace(equation=equation), args=args)

    def holding_all_kinks(self) -> System:
        """The same system, which stops even at the kinks of large arrays."""
        t, u, numbers = shapes_of((self.t0, self.u0, self.args))
        written = self.switches.as_written or self.functions.equation
        states = (u,) if self.explicit else (u, u)
        equation, switches = with_switches(written, t, states, numbers, holds_all=True)
        return replace(
            self, functions=self.functions._replace(equation=equation, switches=switches)
        )

    def G(
        self,
        t: Float[Array, "*points"],
        u: Float[Array, "states *points"],
        du: Float[Array, "states *points"],
    ) -> Float[Array, "states *points"]:
        """The residual, at one point or at several."""
        if self.directions:
            return self._with_sensitivity(t, u, du)
        return du - self._equation(t, u) if self.explicit else self._equation(t, u, du)

    def f(self, t: Float[Array, "*points"], u: Float[Array, "states *points"]) -> Array:
        """The slope of an explicit problem, for which G = u' - f."""
        if self.directions:
            return -self.G(t, u, jnp.zeros_like(u))
        return self._equation(t, u)

    def _equation(self, t: Array, *states: Array) -> Array:
        near = self._side(NEAR, t, *states)
        if self.sides is None or not self.switches.may_slide:
            return near
        return when(self.sides.is_sliding, lambda near: self._mean(near, t, *states).value, near)

    def _side(self, side: int, t: Array, *states: Array) -> Array:
        modes = self._surface_modes(side)
        if self.sides is not None:
            modes = jnp.where(self.sides.is_loose, np.nan, modes)
        return self._in_modes(self.functions.equation, modes, t, *states)

    def _surface_modes(self, side: int) -> Modes:
        return (
            _unheld(self.switches.surface_count) if self.sides is None else self.sides.modes[side]
        )

    def _in_modes(self, part: Captured | None, modes: Modes, t: Array, *states: Array) -> Tree:
        """The equation or a part of it, with the surfaces in these `modes`."""
        held = (self.held_modes, modes) if self.switches.has_modes else ()
        return _evaluate(part, t, states, self.args, *held)

    def _mean(self, near: Array, t: Array, u: Array, *du: Array) -> sliding.Mean:
        assert self.sides is not None
        far, entry = self._side(FAR, t, u, *du), self.sides.entry

        def rate(slope: Array) -> Array:
            x = lambda t, u: self._reading(NEAR, t, u, *du).x[entry]
            return jax.jvp(x, (t, u), (jnp.ones_like(t), slope))[1]

        if self.explicit:
            return sliding.mean_slope(near, far, rate)
        return sliding.mean_residual(near, far, rate(*du))

    def _reading(self, side: int, t: Array, *states: Array) -> Reading:
        return self._in_modes(self.switches.surfaces, self._surface_modes(side), t, *states)

    def _states(self, u: Array, du: Array) -> tuple[Array, ...]:
        """Those that the equation takes, without sensitivities."""
        return (u[: self.size],) if self.explicit else (u[: self.size], du[: self.size])

    def surfaces(self, t: Array, u: Array, du: Array) -> Reading:
        """What the surfaces show, with the shape (sides, entries, *points)."""
        at = t, *self._states(u, du)
        near = self._reading(NEAR, *at)
        far = self._reading(FAR, *at) if self.switches.may_slide else near
        return jax.tree.map(lambda *sides: jnp.stack(sides), near, far)

    def share(self, t: Array, u: Array, du: Array) -> Float[Array, "*points"]:
        """Of the far side in the motion along a surface; a half where there is none."""
        at, half = (t, *self._states(u, du)), jnp.full(u.shape[1:], 0.5, u.dtype)
        if self.sides is None or not self.switches.may_slide:
            return half
        share = lambda _: self._mean(self._side(NEAR, *at), *at).share
        return when(self.sides.is_sliding, share, half)

    def state_pulses(self, t: Array, u: Array, du: Array) -> Float[Array, "pulses *points"]:
        at = t, *self._states(u, du)
        return self._in_modes(self.switches.state_pulses, self._surface_modes(NEAR), *at)

    def _with_sensitivity(self, t: Array, u: Array, du: Array) -> Array:
        """G for the first half of the state, and its derivative along the last direction."""
        *earlier, direction = self.directions

        def G(varied: Leaves, u: Array, du: Array) -> Array:
            return replace(self.with_parameters(varied), directions=tuple(earlier)).G(t, u, du)

        (u, v), (du, dv) = jnp.split(u, 2), jnp.split(du, 2)
        varied = leaves_at(self.parameters, direction)
        value, tangent = jax.jvp(G, (varied, u, du), (direction, v, dv))
        # A root or a norm has no slope at zero, which must not stop a march that starts there.
        return jnp.concatenate([value, jnp.where(jnp.isfinite(tangent), tangent, dv)])

    def jacobians(self, t: Scalar, u: Vector, du: Vector) -> tuple[Matrix, Matrix]:
        """M = dG/du' and J = dG/du, of the system without sensitivities."""
        G, u, du = self.without_directions.G, u[: self.size], du[: self.size]
        M = jnp.eye(self.size) if self.explicit else jax.jacfwd(G, 2)(t, u, du)
        return M, jax.jacfwd(G, 1)(t, u, du)

    def invariants(self, u: Vector) -> Float[Array, "invariants"]:
        if self.functions.invariants is None:
            return jnp.zeros(0)
        return self.functions.invariants(u[: self.size], self.args)

    def events(self, t: Array, u: Array) -> Float[Array, "events *points"]:
        if self.functions.events is None:
            return jnp.zeros(0)
        return _evaluate(self.functions.events, t, (u[: self.size],), self.args)

    def event_insides(self, t: Array, u: Array) -> tuple[Array, Array]:
        return _evaluate(self.functions.event_insides, t, (u[: self.size],), self.args)

    def after_resets(
        self, t: Scalar, u: Vector, fired: EventFlags, jumped: Bool[Array, "jumps"]
    ) -> Vector:
        """The state after the resets of the events that fired, then of the jumps, in order."""
        resets = (*self.functions.event_resets, *self.functions.jump_resets)
        state = u[: self.size]
        for reset, acts in zip(resets, (*fired, *jumped), strict=True):
            if reset is not None:
                function, *given = differentiable_if(acts, (reset, t, state, self.args))
                state = jnp.where(acts, function(*given), state)
        return jnp.concatenate([state, u[self.size :]])


def _evaluate(
    function: Captured | None, t: Array, states: tuple[Array, ...], *shared: Tree
) -> Tree:
    """At one point, or at several that are the last axis."""
    assert function is not None
    if states[0].ndim == 1:
        return function(t, *states, *shared)
    return at_points(function, (t, *states), *shared)


def _unheld(count: int) -> Modes:
    return np.full(count, np.nan, real_dtype())
