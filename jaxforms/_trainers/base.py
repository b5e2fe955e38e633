"""What the march asks of a trainer, and what it gets back.

Users choose a `Trainer`. Set up for one solve it becomes a `Method`, which the march gives one
`Task` after another, and which answers each with a `Trial`.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

from jax import Array
from jaxtyping import Float

from jaxforms._base.types import Flag, Integer, Scalar, Tree, Vector
from jaxforms._problem.subdomain import Subdomain
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import Tolerance
from jaxforms.forms import Form
from jaxforms.forms._ansatz import Ansatz, Data


class Request(NamedTuple):
    """The user's options that concern the trainer; None where they were left out."""

    form: Form
    points: int | None
    init: Any
    states: int
    adaptive: bool
    checked: bool  # whether there is a tolerance to meet


class Traits(NamedTuple):
    """The facts about a method that shape the march around it."""

    ansatz: Ansatz
    points: int
    history_size: int
    default_rtol: float | None  # None if the user must give a tolerance or a partition
    lockstep: bool  # all members of a batch do the same work
    trains_invariants: bool  # they are in its cost; otherwise the march projects onto them
    fixed_retries: int  # how often a subdomain that cannot shrink is worth another try
    most_failures: int | None  # in a row, after which shorter subdomains will not help either
    is_slow: bool  # it takes milliseconds on each subdomain
    trial_work: float | None  # the most fuel of a trial; None if a trial can pause midway


class Task(NamedTuple):
    """A subdomain to fit, with what the march has learnt before it."""

    sub: Subdomain
    du0: Vector
    fresh: Flag  # it follows a restart, so nothing before it says anything about it
    peak: Vector  # the largest |u| so far
    invariants: Float[Array, "invariants"]  # the values to hold
    span: Scalar  # the length of the whole span
    tolerance: Tolerance


class Piece(NamedTuple):
    """The form that was fitted."""

    data: Data
    u_end: Vector
    du_end: Vector
    size: Vector  # the largest |u| on the subdomain
    error: Vector  # as estimated, in the units of each component; 0 if it is not


class Verdict(NamedTuple):
    """How good the piece is. The march decides on this alone."""

    done: Flag  # False if the fuel ran out; the next call of `train` then resumes
    finite: Flag
    converged: Flag
    error: Scalar  # in tolerances
    error_order: Integer | int  # the error goes as this power of the length
    growth: Scalar  # the most by which the next subdomain may be longer
    needs_jacobian: Flag | bool = False  # it is stiff, but too large to have one


class Diagnostics(NamedTuple):
    """What the march only counts or records."""

    cost: Scalar
    residual: Scalar  # the largest |G| between the points
    history: Float[Array, "history"]
    iterations: Integer
    work: Scalar  # the fuel spent
    used_jacobian: Flag | bool = False
    stiffness: Scalar | float = 0.0  # if so, about h times its largest eigenvalue


class Trial(NamedTuple):
    piece: Piece
    verdict: Verdict
    diagnostics: Diagnostics


class Equations(Protocol):
    """The equations of which a trained subdomain's data is a root. Derivatives come from them."""

    def residual(self, system: System, sub: Subdomain, data: Data) -> Data: ...

    def solve(
        self, system: System, sub: Subdomain, data: Data, used_jacobian: Flag, rtol: Scalar, b: Data
    ) -> Data:
        """The change of `data` that changes `residual` by `b`, as a linear map of `b`."""

    def end_value(self, sub: Subdomain, data: Data) -> Vector:
        """The state that training handed on."""


class Method(Protocol):
    """A trainer set up for one solve: a pytree with its numbers as leaves."""

    @property
    def traits(self) -> Traits: ...

    @property
    def epochs(self) -> Integer | int:
        """The iterations of every trial, if that is known in advance; otherwise 0."""

    def init(self, system: System) -> Tree:
        """The memory that `train` carries from call to call."""

    def train(self, system: System, task: Task, memory: Tree, fuel: Scalar) -> tuple[Tree, Trial]:
        """Work on `task` for at most about `fuel` iterations."""

    def equations(self) -> Equations | None:
        """None if training does not end on a root, so that it cannot be differentiated."""

    def for_members(self, values: Mapping[str, Tree]) -> Self:
        """The method of a block of a sweep, given the members' `values` by the axes' names."""


@runtime_checkable
class Trainer(Protocol):
    """What users pass to `solve`. They call none of this."""

    _masks_orders: ClassVar[bool]  # forms of several orders can share one compilation

    def _set_up(self, request: Request) -> Method:
        """Fill in defaults, or refuse."""
