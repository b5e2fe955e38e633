"""Dense output: the chained form at given times.

Traced rows are padded, and are read in one compiled expression. Known rows are looked up with
NumPy and evaluated in blocks, which compiles nothing for a new number of rows or times.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxforms._base import capacity
from jaxforms._problem.span import time_slack
from jaxforms._program.settings import own_settings
from jaxforms._program.tracers import is_traced, namespace, outside_traces
from jaxforms._record.record import Description, Outcome

Rows = Float[Array, "rows packed"]
Times = Float[Array, "times"]
States = Float[Array, "*members times states"]


class _Asked(NamedTuple):
    """The times that are asked for, as the march sees them."""

    elapsed: Float[Array, "*members times"]  # 0 where it is not solved
    is_solved: Bool[Array, "*members times"]
    is_end: Bool[Array, "*members times"]

    @classmethod
    def of(cls, outcome: Outcome, t: Times) -> "_Asked":
        t0, direction, end, success = (
            x[..., None] for x in (outcome.t0, outcome.direction, outcome.end, outcome.success)
        )
        elapsed, slack = direction * (t - t0), time_slack(t0, t0 + direction * end)
        is_solved = ((end > 0) | success) & (elapsed >= -slack) & (elapsed <= end + slack)
        known = namespace(elapsed, is_solved).where(is_solved, elapsed, 0)
        return cls(elapsed=known, is_solved=is_solved, is_end=elapsed >= end)


def evaluate(
    description: Description, outcome: Outcome, rows: Rows, t: Times, slope: bool = False
) -> States:
    """The flat state of one solve, or its `slope`; NaN where nothing was solved."""
    if is_traced(outcome, rows, t):
        return _evaluate_traced(description, outcome, rows, t, slope)
    as_members = jax.tree.map(lambda x: x[None], outcome)
    return evaluate_members(description, as_members, rows[: int(outcome.rows)], t, slope)[0]


@partial(jax.jit, static_argnums=(0, 1))
def form_at(
    description: Description,
    slope: bool,
    rows: Float[Array, "times packed"],
    t0: Float[Array, "#times"],
    direction: Float[Array, "#times"],
    elapsed: Times,
) -> States:
    """The flat state, or its `slope`, from one row for each time."""
    row = description.row.unpack(rows)
    s = (elapsed - row.start) / jnp.where(row.length > 0, row.length, 1)
    start, h = t0 + direction * row.start, direction * row.length
    u, du = description.ansatz.evaluate(row.data, start, h, row.u0, s)
    return du if slope else u


def _row_of(starts: Array, times: Array, first: Array | int, last: Array) -> Int[Array, "..."]:
    """The row of each time: on an edge the later one, but none past the `last` with a length."""
    xp = namespace(starts, times)
    return xp.maximum(xp.minimum(xp.searchsorted(starts, times, side="right") - 1, last), first)


@own_settings()
def _evaluate_traced(
    description: Description, outcome: Outcome, rows: Rows, t: Times, slope: bool
) -> States:
    asked = _Asked.of(outcome, t)
    rows = jnp.asarray(rows if len(rows) else np.zeros((1, rows.shape[1])))
    starts = jnp.where(jnp.arange(len(rows)) < outcome.rows, rows[:, 0], np.inf)
    elapsed = jnp.append(asked.elapsed, outcome.end)
    last = jnp.sum(starts < outcome.end) - 1
    index = _row_of(lax.stop_gradient(starts), lax.stop_gradient(elapsed), 0, last)
    values = form_at(description, slope, rows[index], outcome.t0, outcome.direction, elapsed)
    values, at_end = values[:-1], values[-1]
    if not slope:
        # At the end the value is u_end, which a jump may have changed. Yet it moves with t as
        # the form does.
        beyond = values - at_end
        moving = jnp.where(jnp.isfinite(beyond), beyond - lax.stop_gradient(beyond), 0)
        values = jnp.where(asked.is_end[:, None], outcome.u_end + moving, values)
    # After a failure the NaN multiplies, so that gradients are NaN too and not silently zero.
    values = values * jnp.where(asked.is_solved | outcome.success, 1, np.nan)[:, None]
    return jnp.where((asked.is_solved | ~outcome.success)[:, None], values, np.nan)


def evaluate_members(
    description: Description, outcome: Outcome, rows: Rows, t: Times, slope: bool
) -> States:
    """`evaluate` for known members, whose rows lie one after the other."""
    if not len(rows):
        return np.full((len(outcome.end), len(t), outcome.u_end.shape[1]), np.nan, rows.dtype)
    asked = _Asked.of(outcome, t)
    index = _rows_of_members(outcome, rows[:, 0], asked.elapsed)
    t0, direction = (np.repeat(x, len(t)) for x in (outcome.t0, outcome.direction))
    times = t0, direction, asked.elapsed.ravel()
    values = _form_in_blocks(description, slope, rows, index.ravel(), times)
    values = values.reshape(index.shape + values.shape[1:])
    if not slope:
        np.copyto(values, outcome.u_end[:, None], where=asked.is_end[..., None])
    values[~asked.is_solved] = np.nan
    return values


def _rows_of_members(
    outcome: Outcome, starts: Float[np.ndarray, "rows"], elapsed: Float[np.ndarray, "members times"]
) -> Int[np.ndarray, "members times"]:
    counts = outcome.rows.astype(int)
    members, first = np.arange(len(counts)), np.cumsum(counts) - counts
    owners = np.repeat(members, counts)
    last = first + np.bincount(owners[starts < outcome.end[owners]], minlength=len(counts)) - 1
    first = np.minimum(first, len(starts) - 1)  # the last member may have no rows
    # Complex numbers are ordered by their real part first, so one search serves all members.
    keys, wanted = owners + 1j * starts, members[:, None] + 1j * elapsed
    return _row_of(keys, wanted, first[:, None], last[:, None])


@own_settings()
def _form_in_blocks(
    description: Description,
    slope: bool,
    rows: Rows,
    index: Int[np.ndarray, "times"],
    times: tuple[Times, Times, Times],
) -> States:
    """`form_at` for `rows[index]`. The last block is filled up with the last time."""
    count = len(index)
    size = capacity.dense_block(count, rows.shape[1])
    values = np.empty((count, description.signature.state.size), rows.dtype)
    for first in range(0, count, size):
        block = np.minimum(np.arange(first, first + size), count - 1)
        given = (x[block].astype(rows.dtype) for x in times)
        with outside_traces():
            result = form_at(description, slope, rows[index[block]], *given)
        values[first : first + size] = np.asarray(result)[: count - first]
    return values
