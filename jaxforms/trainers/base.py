"""What the march asks of a trainer."""

from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from jax import Array

from jaxforms._base.types import Tree
from jaxforms.form import Ansatz, Form
from jaxforms.subdomain import Subdomain
from jaxforms.system import System
from jaxforms.tolerance import Tolerance


class Request(NamedTuple):
    """The user's options that concern the trainer; None where they were left out."""

    form: Form
    points: int | None
    init: Any
    states: int
    adaptive: bool
    checked: bool  # whether there is a tolerance to meet


class Trial(NamedTuple):
    """The form that was fitted on one subdomain, and how good it is."""

    data: Array  # see Ansatz
    u_end: Array
    du_end: Array
    size: Array  # the largest |u| of each component
    error: Array  # in tolerances
    cost: Array
    residual: Array  # the largest |G| between the points
    history: Array
    done: Array  # False if the fuel ran out; `train` then resumes
    finite: Array
    converged: Array
    retry: Array  # another try on the same subdomain may converge
    growth: Array  # the most by which the next subdomain may be longer
    stiff: Array  # Jacobians were used
    rate: Array  # if so, about h times their largest eigenvalue; else 0
    starved: Array  # they are needed, but the system is too large
    iterations: Array
    work: Array  # fuel spent


class Method(Protocol):
    """A trainer set up for one solve: a pytree with its numbers as leaves."""

    exact: ClassVar[bool]  # it solves G = 0 at the points, so it has implicit derivatives
    lockstep: ClassVar[bool]  # all members of a batch do the same work

    @property
    def ansatz(self) -> Ansatz: ...
    @property
    def points(self) -> int: ...
    @property
    def history_size(self) -> int: ...
    @property
    def error_order(self) -> int:
        """The error of a subdomain goes as this power of its length."""

    def init(self, system: System) -> Tree:
        """The memory that `train` carries from call to call."""

    def train(
        self, system: System, sub: Subdomain, tolerance: Tolerance, memory: Tree, fuel: Array
    ) -> tuple[Tree, Trial]:
        """Work on `sub` for at most about `fuel` iterations."""


@runtime_checkable
class Trainer(Protocol):
    """What users pass to `solve`."""

    def default_rtol(self) -> float | None:
        """None if the user must choose a tolerance or a partition."""

    def set_up(self, request: Request) -> Method:
        """Fill in defaults, or refuse."""
