"""What can interrupt a solution: events at unknown times, and jumps at known ones."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from jaxforms.inputs import as_choice, as_times


def require_function(value: Any, name: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {value!r}")


@dataclass(frozen=True)
class Event:
    """The moments at which ``fn(t, u, *args)`` crosses zero.

    Parameters
    ----------
    fn
        Returns one real number. A zero at the start of the span is not a crossing.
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
        object.__setattr__(self, "terminal", as_choice(self.terminal, "terminal", (False, True)))
        object.__setattr__(self, "direction", as_choice(self.direction, "direction", (-1, 0, 1)))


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
        object.__setattr__(self, "times", as_times(self.times, "the jump's times"))
