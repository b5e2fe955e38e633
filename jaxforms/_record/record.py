"""The record of a march: a few flat arrays, and the description that gives them meaning.

Each entry is packed into one vector, since every array that leaves compiled code has a price.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxforms._base.status import Status
from jaxforms._base.types import Flag, Scalar, Vector
from jaxforms._inputs.packing import Packing
from jaxforms._problem.system import Signature
from jaxforms.forms._ansatz import Ansatz, Data


class Row(NamedTuple):
    """One subdomain. An event may end it before `start + length`."""

    start: Scalar  # in elapsed time
    length: Scalar
    u0: Vector
    data: Data
    cost: Scalar
    residual: Scalar
    history: Float[Array, "history"]


class Crossing(NamedTuple):
    """One event that occurred."""

    elapsed: Scalar
    event: Scalar  # which of the problem's events
    row: Scalar  # that holds it, where the march is being differentiated; otherwise 0
    u: Vector  # before any reset


class Counts(NamedTuple):
    """Sums over the trials. A file that lacks one of them is read with 0 in its place."""

    subdomains: Scalar
    rejected: Scalar
    iterations: Scalar
    jacobians: Scalar
    cost: Scalar


class Outcome(NamedTuple):
    """How a march went as a whole. A batch has its axes in front of every field."""

    t0: Scalar
    t1: Scalar
    end: Scalar  # the elapsed time reached
    u_start: Vector  # after any correction
    u_end: Vector
    status: Scalar
    rows: Scalar  # in use
    crossings: Scalar  # in use
    counts: Counts
    corrected: Scalar  # whether the start had to be made consistent
    rtol: Scalar
    atol: Vector
    max_length: Scalar
    epochs: Scalar  # behind each row's history

    @property
    def direction(self) -> Scalar:
        return 1 - 2 * (self.t1 < self.t0).astype(self.t0.dtype)

    @property
    def success(self) -> Flag:
        return (self.status == Status.SUCCESS.value) | (self.status == Status.TERMINATED.value)


class Record(NamedTuple):
    """The packed `Outcome`, `Row`s and `Crossing`s. Under a trace the last two are padded."""

    outcome: Float[Array, "*members packed"]
    rows: Float[Array, "*members rows packed"] | None  # None with t_eval
    crossings: Float[Array, "*members crossings packed"] | None  # None without events
    u_eval: Float[Array, "*members times states"] | None

    def only_member(self) -> Record:
        """A block of one member, without the member axis."""
        u_eval = None if self.u_eval is None else self.u_eval[0]
        return self._replace(outcome=self.outcome[0], u_eval=u_eval)


@dataclass(frozen=True)
class Description:
    """The static facts that are needed to read a record."""

    signature: Signature
    ansatz: Ansatz
    trainer: str
    points: int
    history_size: int
    adaptive: bool
    checked: bool  # whether there was a tolerance to meet

    @cached_property
    def row(self) -> Packing:
        n, history = self.signature.state.size, (self.history_size,)
        return Packing.of_reals(scalars(Row, u0=(n,), data=self.ansatz.shape(n), history=history))

    @cached_property
    def crossing(self) -> Packing:
        return Packing.of_reals(scalars(Crossing, u=(self.signature.state.size,)))

    @cached_property
    def outcome(self) -> Packing:
        state = (self.signature.state.size,)
        shapes = scalars(Outcome, u_start=state, u_end=state, atol=state, counts=scalars(Counts))
        return Packing.of_reals(shapes)


def scalars(kind: type, **others: object) -> object:
    """The shapes of a named tuple whose fields are scalars, except for the `others`."""
    return kind(**dict.fromkeys(kind._fields, ()) | others)  # type: ignore[attr-defined]


class Ragged(NamedTuple):
    """Rows or crossings of several known members, without padding."""

    owners: Int[np.ndarray, "entries"]
    entries: Float[np.ndarray, "entries packed"]


def by_owner(pieces: list[Ragged]) -> Float[np.ndarray, "entries packed"] | None:
    """The entries of all pieces, member after member; None if there are no pieces."""
    if len(pieces) <= 1:
        return pieces[0].entries if pieces else None
    owners, entries = map(np.concatenate, zip(*pieces, strict=True))
    return entries[np.argsort(owners, kind="stable")]
