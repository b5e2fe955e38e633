"""What can interrupt a solution: events at unknown times, and jumps at known ones."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax

from jaxforms._inputs.checks import as_choice, as_switch, as_times, require_function


@dataclass(frozen=True)
class Event:
    """The moments at which ``fn(t, u, *args)`` crosses zero.

    Parameters
    ----------
    fn
        Returns one real number. A zero at the start of the span is not a crossing. A change of
        sign that a jump or another event's reset makes is one.
    terminal
        Stop the solve at the first crossing.
    direction
        1 counts only crossings from negative to positive as the solve proceeds, -1 only
        the reverse, and 0 both.
    reset
        ``reset(t, u, *args)`` returns the state with which the solve goes on.
    """

    fn: Callable[..., Any]
    _: KW_ONLY
    terminal: bool = False
    direction: int = 0
    reset: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        require_function(self.fn, "the event's fn")
        if self.reset is not None:
            require_function(self.reset, "reset")
        vars(self).update(
            terminal=as_switch(self.terminal, "terminal"),
            direction=as_choice(self.direction, "direction", (-1, 0, 1)),
        )


@dataclass(frozen=True, eq=False)
class Jump:
    """A change of the state at known times, such as doses.

    Parameters
    ----------
    times
        In any order. Those on the ends of the span count, those outside it do not, and a
        time listed twice acts twice. At such a time the solution is the state after the jump.
    reset
        ``reset(t, u, *args)`` returns the new state.
    """

    times: Any
    reset: Callable[..., Any]

    def __post_init__(self) -> None:
        require_function(self.reset, "reset")
        vars(self).update(times=as_times(self.times, "the jump's times"))


def _unflatten_jump(reset: Callable[..., Any], leaves: tuple[Any]) -> Jump:
    # JAX also builds pytrees of placeholders, which the constructor would refuse.
    jump = object.__new__(Jump)
    vars(jump).update(times=leaves[0], reset=reset)
    return jump


jax.tree_util.register_pytree_node(Jump, lambda jump: ((jump.times,), jump.reset), _unflatten_jump)
