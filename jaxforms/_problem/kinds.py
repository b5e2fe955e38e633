"""The kinds of initial value problem."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from jaxforms._problem.calls import Function
from jaxforms._problem.problem import Problem


class _Args:
    """The field `args`. It is built anew for each reader, who may then change it freely."""

    def __get__(self, problem: Problem | None, owner: type | None = None) -> tuple[Any, ...]:
        return () if problem is None else problem._flat.frame.fill(problem._flat.numbers)


@dataclass(eq=False, repr=False, kw_only=True)
class _WithKeywords(Problem):
    """The keyword arguments that every kind takes."""

    breakpoints: Any = ()
    jumps: Any = ()
    events: Any = ()
    invariants: Function | None = None

    def __post_init__(self) -> None:
        self._define(like=None)


@dataclass(eq=False, repr=False)
class ODE(_WithKeywords):
    """The explicit problem u' = f(t, u, *args), u(t0) = u0.

    Parameters
    ----------
    f
        Written with `jax.numpy`; returns the structure and shapes of `u0`. It is traced
        here, so later changes to the globals that it reads do not reach this problem.
    t_span
        (t0, t1); t1 may be before or equal to t0.
    u0
        A number, an array of any shape or a pytree of them, real or complex.
    args
        Extra arguments of `f` and of all other functions of the problem.
    breakpoints
        Times at which `f` is not smooth. No subdomain spans one.
    jumps
        One `Jump` or several.
    events
        One `Event` or several.
    invariants
        ``invariants(u, *args)`` returns the conserved quantities.
    """

    f: Function
    t_span: Any
    u0: Any
    args: Any = _Args()


@dataclass(eq=False, repr=False)
class ImplicitODE(_WithKeywords):
    """The problem g(t, u, u', *args) = 0: an implicit ODE, or a DAE of index 1.

    `du0` is a first guess of u'(t0), and chooses the branch where there are several. The
    algebraic part of `u0` is a guess too. The other parameters are those of `ODE`.
    """

    g: Function
    t_span: Any
    u0: Any
    args: Any = _Args()
    _: KW_ONLY
    du0: Any = None

    _equation_name = "g"
    _explicit = False


@dataclass(eq=False, repr=False)
class SecondOrderODE(_WithKeywords):
    """The problem u'' = f(t, u, u', *args), u(t0) = u0, u'(t0) = du0.

    Events, resets and invariants take ``u, du`` in place of ``u``, and resets return both.
    The other parameters are those of `ODE`.
    """

    f: Function
    t_span: Any
    u0: Any
    du0: Any
    args: Any = _Args()

    _second_order = True
