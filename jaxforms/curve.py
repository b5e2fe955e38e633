"""Evaluating the chained form at given times."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._program.tracers import is_traced
from jaxforms.plan import time_slack
from jaxforms.record import Description, Head

_BLOCK_FLOATS = 2**19


@partial(jax.jit, static_argnums=(0, 1))
def form_at(
    description: Description, slope: bool, rows: Array, t0: Array, direction: Array, elapsed: Array
) -> Array:
    """The flat state, or its `slope`, from one row for each time."""
    row = description.row.unpack(rows)
    s = (elapsed - row.start) / jnp.where(row.length > 0, row.length, 1)
    start, h = t0 + direction * row.start, direction * row.length
    return description.ansatz.evaluate(row.data, start, h, row.u0, s)[slope]


def form_at_known(
    description: Description, slope: bool, rows: Array, index: Array, *times: Array
) -> np.ndarray:
    """`form_at` for `rows[index]`, in blocks of a few sizes: little memory, few compilations."""
    count = len(index)
    most = 4 ** max(1, int(np.log2(_BLOCK_FLOATS / rows.shape[1]) / 2))
    size = min(most, 16 if count <= 16 else 256 if count <= 256 else most)
    values = np.empty((count, description.signature.state.size), rows.dtype)
    for first in range(0, count, size):
        block = np.minimum(np.arange(first, first + size), count - 1)
        given = (x[block].astype(rows.dtype) for x in times)
        with jax.core.eval_context():  # known values stay known, also inside a caller's jit
            result = form_at(description, slope, rows[index[block]], *given)
        values[first : first + size] = np.asarray(result)[: count - first]
    return values


def locate(starts: Array, end: Array, elapsed: Array) -> Array:
    """The row of each time: at an edge the later one, at the end the last that is not empty."""
    last = jnp.sum(starts < end) - 1
    return jnp.maximum(jnp.minimum(jnp.searchsorted(starts, elapsed, side="right") - 1, last), 0)


def is_solved(head: Head, elapsed: Array) -> Array:
    slack = time_slack(head.t0, head.t0 + head.direction * head.end)
    begun = (head.end > 0) | head.success
    return begun & (elapsed >= -slack) & (elapsed <= head.end + slack)


def evaluate(
    description: Description, head: Head, rows: Array, t: Array, slope: bool = False
) -> Array:
    """The flat state or its slope, shape (len(t), states); NaN where nothing was solved."""
    if not is_traced(head, rows, t):
        own = Head(*(field[None] for field in head))
        return evaluate_members(description, own, rows[: int(head.rows)], t, slope)[0]
    elapsed = head.direction * (t - head.t0)
    solved, at_end = is_solved(head, elapsed), elapsed >= head.end
    elapsed = jnp.append(jnp.where(solved, elapsed, 0), head.end)
    rows = jnp.asarray(rows if len(rows) else np.zeros((1, rows.shape[1])))
    starts = jnp.where(jnp.arange(len(rows)) < head.rows, rows[:, 0], np.inf)
    index = locate(*lax.stop_gradient((starts, head.end, elapsed)))
    values = form_at(description, slope, rows[index], head.t0, head.direction, elapsed)
    # At the end the value is u_end, yet it moves with t as the form does.
    values, beyond = values[:-1], values[:-1] - values[-1]
    if not slope:
        final = head.u_end + jnp.where(jnp.isfinite(beyond), beyond - lax.stop_gradient(beyond), 0)
        values = jnp.where(at_end[:, None], final, values)
    # After a failure the NaN multiplies, so that gradients are NaN too and not silently zero.
    values = values * jnp.where(solved | head.success, 1, np.nan)[:, None]
    return jnp.where((solved | ~head.success)[:, None], values, np.nan)


def evaluate_members(
    description: Description, head: Head, rows: Array, t: Array, slope: bool
) -> Array:
    """`evaluate` for known members, whose rows lie one after the other."""
    counts = head.rows.astype(int)
    if not len(rows):
        return np.full((len(counts), len(t), head.u_end.shape[1]), np.nan, rows.dtype)
    owners, first = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    last = first + np.bincount(owners[rows[:, 0] < head.end[owners]], minlength=len(counts)) - 1
    head = Head(*(field[:, None] for field in head))
    elapsed = head.direction * (t - head.t0)
    solved = is_solved(head, elapsed)
    elapsed = np.where(solved, elapsed, 0)
    # Complex numbers are ordered by their real part first, so one search serves all members.
    wanted = np.arange(len(counts))[:, None] + 1j * elapsed
    index = np.searchsorted(owners + 1j * rows[:, 0], wanted, side="right") - 1
    index = np.maximum(np.minimum(index, last[:, None]), np.minimum(first, len(rows) - 1)[:, None])
    times = (np.broadcast_to(x, index.shape).ravel() for x in (head.t0, head.direction, elapsed))
    values = form_at_known(description, slope, rows, index.ravel(), *times)
    values = values.reshape(index.shape + values.shape[1:])
    if not slope:
        np.copyto(values, head.u_end, where=(elapsed >= head.end)[..., None])
    values[~solved] = np.nan
    return values
