"""What a march leaves behind: flat arrays, and the description that gives them meaning."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms._base.status import Status
from jaxforms.form import Ansatz
from jaxforms.packing import Packing
from jaxforms.system import Signature


class Row(NamedTuple):
    """One subdomain. An event may end it before `start + length`."""

    start: Array  # elapsed time
    length: Array
    u0: Array
    data: Array  # see Ansatz
    cost: Array
    residual: Array
    history: Array


class Crossing(NamedTuple):
    """One event that occurred."""

    elapsed: Array
    event: Array
    row: Array
    u: Array  # before any reset


class Head(NamedTuple):
    """The outcome of a march as a whole."""

    t0: Array
    t1: Array
    end: Array  # elapsed time reached
    u_start: Array  # after any correction
    u_end: Array
    status: Array
    rows: Array  # in use
    crossings: Array  # in use
    subdomains: Array
    rejected: Array
    iterations: Array
    jacobians: Array
    cost: Array  # summed over the subdomains
    corrected: Array  # the start was made consistent
    rtol: Array
    atol: Array
    epochs: Array  # behind each row's history

    @property
    def direction(self) -> Array:
        return 1 - 2 * (self.t1 < self.t0)

    @property
    def success(self) -> Array:
        return (self.status == Status.SUCCESS.value) | (self.status == Status.TERMINATED.value)


class Record(NamedTuple):
    """Packed `Head`, `Row`s and `Crossing`s. Under a trace the last two are padded."""

    head: Array
    rows: Array | None  # None with t_eval
    crossings: Array | None  # None without events
    u_eval: Array | None  # shape (times, states)

    def only_member(self) -> "Record":
        """A block of one member, without the member axis."""
        u_eval = None if self.u_eval is None else self.u_eval[0]
        return self._replace(head=self.head[0], u_eval=u_eval)


def interleave(pieces: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray | None:
    """The entries of several pieces, member by member. A piece is (owner of each, entries)."""
    if len(pieces) <= 1:
        return pieces[0][1] if pieces else None
    owners, entries = map(np.concatenate, zip(*pieces, strict=True))
    return entries[np.argsort(owners, kind="stable")]


@dataclass(frozen=True)
class Description:
    """The static facts that are needed to read a record."""

    signature: Signature
    ansatz: Ansatz
    trainer: str
    points: int
    history_size: int
    adaptive: bool
    checked: bool

    @cached_property
    def row(self) -> Packing:
        n = self.signature.state.size
        return _packing(Row, u0=(n,), data=self.ansatz.shape(n), history=(self.history_size,))

    @cached_property
    def crossing(self) -> Packing:
        return _packing(Crossing, u=(self.signature.state.size,))

    @cached_property
    def head(self) -> Packing:
        state = (self.signature.state.size,)
        return _packing(Head, u_start=state, u_end=state, atol=state)


def _packing(kind: Any, **shapes: tuple[int, ...]) -> Packing:
    dtype: np.dtype = real_dtype()
    return Packing.of(
        kind(*(jax.ShapeDtypeStruct(shapes.get(name, ()), dtype) for name in kind._fields))
    )
