"""Every kind of problem as a flat real system G(t, u, u') = 0."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.trees import Leaves, differentiable_if, leaves_at, with_leaves
from jaxforms._base.types import Matrix, Scalar, Tree, Vector
from jaxforms._inputs.packing import Packing
from jaxforms._problem.schedule import Schedule
from jaxforms._program.capture import Captured
from jaxforms._program.pointwise import at_points
from jaxforms._program.timeline.reader import Modes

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
    schedule: Schedule
    invariants: Captured | None
    events: Captured | None  # the values of all event functions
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
    modes: Modes | None = None  # in which its switches are held; None to hold none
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
    def explicit(self) -> bool:
        return self.signature.explicit

    @property
    def autonomous(self) -> bool:
        return not self.functions.equation.reads(0)

    @property
    def schedule(self) -> Schedule:
        return self.functions.schedule

    @property
    def has_switches(self) -> bool:
        return self.schedule.modes > 0

    @property
    def held_modes(self) -> Modes:
        return (
            jnp.full(self.schedule.modes, jnp.nan, real_dtype())
            if self.modes is None
            else self.modes
        )

    @property
    def restarts(self) -> bool:
        """Whether the solution can lose its smoothness after the start."""
        resets = any(reset is not None for reset in self.functions.event_resets)
        return resets or self.has_switches or self.breakpoints is not None or bool(self.jump_times)

    @property
    def terminal_events(self) -> Bool[np.ndarray, "events"]:
        return np.array([kind.terminal for kind in self.signature.events], bool)

    @property
    def cutting_events(self) -> Bool[np.ndarray, "events"]:
        """Which events end a subdomain, since they stop the solve or reset the state."""
        resets = [reset is not None for reset in self.functions.event_resets]
        return self.terminal_events | np.array(resets, bool)

    @property
    def parameters(self) -> Tree:
        """All numbers that the equation depends on."""
        return self.functions.equation, self.args

    def with_parameters(self, varied: Leaves) -> "System":
        """The system with some leaves of `parameters` changed."""
        equation, args = with_leaves(self.parameters, varied)
        return replace(self, functions=self.functions._replace(equation=equation), args=args)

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
        shared = (self.args, self.held_modes) if self.has_switches else (self.args,)
        if states[0].ndim == 1:
            return self.functions.equation(t, *states, *shared)
        return at_points(self.functions.equation, (t, *states), *shared)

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
        G, u, du = replace(self, directions=()).G, u[: self.size], du[: self.size]
        M = jnp.eye(self.size) if self.explicit else jax.jacfwd(G, 2)(t, u, du)
        return M, jax.jacfwd(G, 1)(t, u, du)

    def invariants(self, u: Vector) -> Float[Array, "invariants"]:
        if self.functions.invariants is None:
            return jnp.zeros(0)
        return self.functions.invariants(u[: self.size], self.args)

    def events(self, t: Scalar, u: Vector) -> PerEvent:
        if self.functions.events is None:
            return jnp.zeros(0)
        return self.functions.events(t, u[: self.size], self.args)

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
