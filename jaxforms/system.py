"""Every kind of problem as a flat real system G(t, u, u') = 0."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxforms._program.capture import Captured
from jaxforms._program.pointwise import at_points
from jaxforms.packing import Packing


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

    equation: Captured  # f(t, u) if explicit, else G(t, u, du)
    invariants: Captured | None
    events: Captured | None  # the values of all event functions
    event_resets: tuple[Captured | None, ...]
    jump_resets: tuple[Captured, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class System:
    """A problem as the compiled core sees it: numbers are leaves, structure is static.

    Each entry of `probes` doubles the system by its derivative along a direction, given as
    {position in `parameters`: tangent}. The march then controls those errors too.
    """

    t0: Array
    t1: Array
    u0: Array
    du0: Array | None
    args: list[Array]
    breakpoints: Array | None
    jump_times: tuple[Array, ...]
    functions: Functions
    signature: Signature = field(metadata={"static": True})
    probes: tuple[dict[int, Array], ...] = ()

    @property
    def size(self) -> int:
        """The number of real states, without probes."""
        return self.signature.state.size

    @property
    def copies(self) -> int:
        return 2 ** len(self.probes)

    @property
    def explicit(self) -> bool:
        return self.signature.explicit

    @property
    def autonomous(self) -> bool:
        return not self.functions.equation.program.reads(0)

    @property
    def restarts(self) -> bool:
        """Whether the solution can lose its smoothness after the start."""
        resets = any(reset is not None for reset in self.functions.event_resets)
        return resets or self.breakpoints is not None or bool(self.jump_times)

    @property
    def parameters(self) -> Any:
        """All numbers that the equation depends on."""
        return self.functions.equation, self.args

    def G(self, t: Array, u: Array, du: Array) -> Array:
        """The residual, shape (copies * size,). Several points go on a last axis of all arrays."""
        if self.probes:
            return self._probed(t, u, du)
        equation, given = self.functions.equation, (t, u) if self.explicit else (t, u, du)
        value = at_points(equation, given, self.args) if u.ndim > 1 else equation(*given, self.args)
        return du - value if self.explicit else value

    def with_parameters(self, varied: dict[int, Array]) -> "System":
        """The system with some leaves of `parameters` changed."""
        leaves, tree = jax.tree.flatten(self.parameters)
        equation, args = tree.unflatten([varied.get(i, x) for i, x in enumerate(leaves)])
        return replace(self, functions=self.functions._replace(equation=equation), args=args)

    def _probed(self, t: Array, u: Array, du: Array) -> Array:
        direction, leaves = self.probes[-1], jax.tree.leaves(self.parameters)

        def inner(varied: dict[int, Array], u: Array, du: Array) -> Array:
            return replace(self.with_parameters(varied), probes=self.probes[:-1]).G(t, u, du)

        (u, v), (du, dv) = jnp.split(u, 2), jnp.split(du, 2)
        varied = {i: leaves[i] for i in direction}
        value, tangent = jax.jvp(inner, (varied, u, du), (direction, v, dv))
        # A root or a norm has no slope at zero, which must not stop a march that starts there.
        return jnp.concatenate([value, jnp.where(jnp.isfinite(tangent), tangent, dv)])

    def jacobians(self, t: Array, u: Array, du: Array) -> tuple[Array, Array]:
        """dG/du' and dG/du of the system without its probes."""
        plain, u, du = replace(self, probes=()), u[: self.size], du[: self.size]
        if self.explicit:
            return jnp.eye(self.size), jax.jacfwd(plain.G, 1)(t, u, du)
        return jax.jacfwd(plain.G, 2)(t, u, du), jax.jacfwd(plain.G, 1)(t, u, du)

    def invariants(self, u: Array) -> Array:
        if self.functions.invariants is None:
            return jnp.zeros(0)
        return self.functions.invariants(u[: self.size], self.args)

    def events(self, t: Array, u: Array) -> Array:
        if self.functions.events is None:
            return jnp.zeros(0)
        return self.functions.events(t, u[: self.size], self.args)

    def reset(
        self, resets: tuple[Captured | None, ...], chosen: Array, t: Array, u: Array
    ) -> Array:
        """The state after each of the `chosen` resets has acted, in order."""
        state = u[: self.size]
        for k, reset in enumerate(resets):
            if reset is not None:
                reset, time, before, args = live(chosen[k], (reset, t, state, self.args))
                state = jnp.where(chosen[k], reset(time, before, args), state)
        return jnp.concatenate([state, u[self.size :]])


def live(is_live: Array, values: Any) -> Any:
    """`values`, with derivatives only if `is_live`: an unused result may be NaN."""

    def gate(x: Array) -> Array:
        is_inexact = jnp.issubdtype(jnp.result_type(x), jnp.inexact)
        return jnp.where(is_live, x, jax.lax.stop_gradient(x)) if is_inexact else x

    return jax.tree.map(gate, values)
