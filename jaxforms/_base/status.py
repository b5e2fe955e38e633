"""How a solve ended, and what to do about it."""

import enum
from typing import Any

import jax.numpy as jnp

from jaxforms._base.capacity import MOST_DENSE_STATES
from jaxforms._base.types import Flag, Integer

RUNNING = -1  # the status of a march that is not over


class Status(enum.IntEnum):
    """Why a solve stopped. `SUCCESS` and `TERMINATED` are the two good endings."""

    SUCCESS = 0
    TERMINATED = 1
    BLOW_UP = 2
    NON_FINITE = 3
    INCONSISTENT_START = 4
    INDEX_2 = 5
    INDEX_3 = 6
    MAX_SUBDOMAINS = 7
    NOT_CONVERGED = 8
    TOLERANCE_MISSED = 9
    CHATTERING = 10
    MAX_EVENTS = 11
    FALSE_INVARIANT = 12
    INVALID_INPUT = 13
    TOO_STIFF = 14
    TWO_SURFACES = 15


def first_status(*reasons: tuple[Flag | bool, Status]) -> Integer:
    """The status of the first reason to stop that holds; `RUNNING` if none does."""
    status = jnp.int32(RUNNING)
    for holds, reason in reversed(reasons):
        status = jnp.where(holds, jnp.int32(reason), status)
    return status


def explain(status: Status, t: float) -> str:
    """The cause and the remedy, for a solve that stopped at time `t`."""
    return _EXPLANATIONS[status].format(t=f"t = {t:.10g}")


_REDUCE = "differentiate the constraints until every algebraic variable appears in them"
_EXPLANATIONS = {
    Status.SUCCESS: "Reached the end of the span, {t}.",
    Status.TERMINATED: "A terminal event stopped the solve at {t}.",
    Status.BLOW_UP: (
        "Blow-up or a singularity at {t}: the subdomains shrank to the spacing of floats. Check "
        "the equation, or end the span or place a terminal event before that time. If a "
        "direction such as v / norm(v) has come to zero there, add 1e-9 to its divisor."
    ),
    Status.NON_FINITE: (
        "The equation, an event or the cost is not finite (NaN or infinity) at or just after "
        "{t}. Check the domain of roots, logarithms and quotients; with Adam, lower the "
        "learning rate."
    ),
    Status.INCONSISTENT_START: (
        "Inconsistent start at {t}: no nearby values satisfy the equation, or it is singular "
        "there. Give a better guess for du0 and for the algebraic components of u0."
    ),
    Status.INDEX_2: (
        f"The DAE has index 2 at {{t}}, and only index 0 and 1 are solved: {_REDUCE}. If they "
        "already do, the guess in u0 is a singular point of the constraints: give another."
    ),
    Status.INDEX_3: (
        f"The DAE has index 3 or more at {{t}}, and only index 0 and 1 are solved: {_REDUCE}."
    ),
    Status.MAX_SUBDOMAINS: (
        "The budget of subdomains was spent at {t}. Raise max_subdomains, loosen rtol or give "
        "an atol."
    ),
    Status.NOT_CONVERGED: (
        "Training did not converge on the subdomain that starts at {t}. On a fixed partition, "
        "use more subdomains. With a trainer of all weights, give an atol, a looser rtol or more "
        "epochs."
    ),
    Status.TOLERANCE_MISSED: (
        "The fixed partition missed the tolerance on the subdomain that starts at {t}. Use more "
        "subdomains, train longer, or leave `subdomains` out so that they adapt."
    ),
    Status.CHATTERING: (
        "Events or switches are chattering at {t}: they follow each other faster than time can be "
        "resolved, as when a bouncing body comes to rest. Add a terminal event before they "
        "accumulate, or let the reset or the equation hold the body there."
    ),
    Status.TWO_SURFACES: (
        "The solution would slide on two switching surfaces at once at {t}, as when two bodies "
        "stick by friction, and only one is solved. Smooth the others, with tanh(v / 1e-6) in the "
        "place of sign(v)."
    ),
    Status.MAX_EVENTS: "The budget of events was spent at {t}. Raise max_events.",
    Status.FALSE_INVARIANT: (
        "An invariant is not conserved: by {t} it has drifted far past the tolerance. "
        "Check `invariants` against the equation, or leave it out."
    ),
    Status.TOO_STIFF: (
        f"The problem is stiff at {{t}}, and has more than the {MOST_DENSE_STATES:,} states for "
        "which a dense Jacobian is formed. Without one it would exceed its budget: use fewer "
        "states, raise max_subdomains, or take a solver for sparse systems."
    ),
    Status.INVALID_INPUT: (
        "A traced input is invalid, so the solve did not leave {t}: a time or start that is not "
        "finite, a tolerance that the precision cannot meet, or unsorted edges. Call solve "
        "eagerly with these values to learn which."
    ),
}


class SolveError(RuntimeError):
    """An eager solve failed. `solution` holds the part that was solved."""

    def __init__(self, solution: Any) -> None:
        super().__init__(solution)
        self.solution = solution

    def __str__(self) -> str:
        return str(self.solution.message)


class StartError(SolveError, ValueError):
    """The problem could not even be started, which makes it bad input as well."""
