"""Every buffer size, budget and limit of size. `docs/failures.md` lists those that users meet.

Compiled code needs its buffers before it knows how many subdomains a solve will take. The
functions here choose them from plain numbers, and refuse a job that would not fit.
"""

import math
from typing import NamedTuple

# Limits of size. Past each of them the input is refused, or the solve ends with a status.
MOST_FLOATS = 2**29  # in the buffers of one solve, which is 4 GB
MOST_FIXED_SUBDOMAINS = 10_000_000
MOST_ORDER, MOST_HIDDEN = 100, 10_000  # of a form; far past any use, so a larger one is a slip
MOST_NEWTON_POINTS = 16  # past that the collocation matrix has nearly dependent eigenvectors
MOST_DENSE_STATES = 2000  # a larger dense Jacobian takes seconds to factorise, and gigabytes
MOST_NEURON_POINTS = 50_000_000  # the trainers of all weights store a sigmoid for each
MOST_GAUSS_NEWTON_WORK = 50_000_000  # in one Jacobian of Levenberg-Marquardt
MOST_MEMBERS = 100_000_000
MOST_SWEEP_BYTES = 2**33
MOST_UNROLLED = 24  # passes of a loop in the equation, which suffice to search any table
WATCHED_PASSES = 64  # of a `while_loop` in the equation, or as many as its tables have rows
LEAST_WIDE = 8  # entries of an array of kinks on the state, from which they are not stopped at
MOST_TRIED_ENTRIES = 64  # of all switches, among which one for static friction is looked for
SETTLING_PASSES = 256  # over the switches; each settles one more of those that depend on others
MOST_COUNTED = 2**31 - 1  # compiled code counts in 32 bits

# The budgets of a user who gives none.
SUBDOMAINS = 1_000_000
SWITCHED_SUBDOMAINS = 10_000_000  # so that a million switches fit
SLOW_SUBDOMAINS = 4096  # for a trainer that takes milliseconds on each
TRACED_SUBDOMAINS = 4096
TRACED_EVENTS = 1024
_REPEATING_FLOATS = 2**19  # more subdomains, as far as they fit into these, if switches repeat

# A subdomain ends after so many crossings. If it went on until the log was full, its end would
# depend on when the log was last emptied, and so on the clock.
SUBDOMAIN_CROSSINGS = 64
SEARCH_WINDOWS = 2048  # after these, too, it ends, which keeps a compiled chunk short

# The buffers of a chunk are cleared and copied on every call, so they are small, yet take a usual
# solve in one go.
_LEAST_CHUNK_ROWS, _MOST_CHUNK_ROWS = 8, 1024
_MEMBER_FLOATS = 2**15
_BLOCK_FLOATS = 2**20
_BLOCK_OUTPUT_FLOATS = 2**22  # more with output times, since each chunk evaluates all of them
_STOP_CHUNKS, _MANY_STOPS_FLOATS = 4, 2**23
_CHUNK_CROSSINGS, _BLOCK_CROSSINGS = 192, 16

# XLA:CPU does not compile a loop as one kernel if its buffers come to a megabyte, which makes it
# several times slower. A loop over larger buffers works on one page of rows at a time.
_PAGE_FLOATS = 2**13
_LEAST_PAGE_ROWS = 16
_MOST_UNPAGED_FLOATS = 4 * _PAGE_FLOATS
MOST_COPIED_FLOATS = 50_000  # past that, copying a result out of a kernel costs more than it saves

# A known solution is evaluated in blocks of a few sizes: little memory, and few compilations.
_DENSE_FLOATS = 2**19
_DENSE_TIMES = 16, 256
SWEEP_VALUES = 2**18  # the times of all members that are looked up at once

# The most pieces into which `estimate_error` cuts a span to match the finest of a solution's edges.
REFERENCE_PIECES = 2**16  # well under a second for a small problem
TRACED_REFERENCE_PIECES = 2 * TRACED_SUBDOMAINS  # half of its buffer
REFERENCE_STATES = 2**21  # in all pieces together, whose rows then take about 200 MB

# The blocks of a sweep.
_CPU_BYTES, _ACCELERATOR_BYTES = 2**26, 2**31  # of working memory on each device
_VECTOR_MEMBERS = 32  # fill a CPU's vector registers and still fit its cache
_CHUNK_TRIALS = 2048  # of a small problem, which every member of a block may take at once
_WORKING_ROWS = 32  # that a member is taken to hold
_WORKING_MATRICES = 20  # that a member holds at once, when members run in lockstep
_LEAST_BLOCK = 16


class Demand(NamedTuple):
    """What a job asks of its buffers. A row holds one subdomain."""

    row_floats: int
    tape_floats: int  # which differentiation keeps beside each row
    crossing_floats: int
    events: int  # event functions
    stops: int  # edges, breakpoints and jumps that are known in advance, and the end
    switches: int | None  # a guess at those that are found on the way; None if there can be none
    outputs: int | None  # times in `t_eval`; None if every row is kept
    adaptive: bool
    repeats: bool = False  # a switch such as `floor` or `%` may act thousands of times

    @property
    def finds_edges(self) -> bool:
        return self.adaptive or self.switches is not None


class Limits(NamedTuple):
    """The user's `max_subdomains` and `max_events`; None where they were left out."""

    subdomains: int | None = None
    events: int | None = None


class Capacity(NamedTuple):
    """The buffers of one compiled march. It pauses or fails when they are full."""

    rows: int
    crossings: int
    spare_crossings: int  # which the subdomain that fills the log may still write
    page: int | None = None  # rows that the loop works on at a time; None for all
    taped: bool = False  # keep every row, and the tape


def subdomain_budget(demand: Demand, limits: Limits, is_slow: bool) -> int:
    """The most subdomains that a march may take. By default, memory can keep them all."""
    keepable = MOST_FLOATS // demand.row_floats if demand.outputs is None else MOST_COUNTED
    if not demand.adaptive and demand.stops > keepable:
        raise ValueError(
            f"the weights of {demand.stops:,} subdomains would take more than 4 GB: use at most "
            f"{min(keepable, _most_taped_rows(demand)):,}, or keep only some values with t_eval"
        )
    if limits.subdomains is not None:
        return limits.subdomains
    if demand.adaptive and is_slow:
        return SLOW_SUBDOMAINS + demand.stops + (demand.switches or 0)
    default = SUBDOMAINS if demand.switches is None else SWITCHED_SUBDOMAINS
    return max(min(default, keepable), 2 * (demand.stops + (demand.switches or 0)))


def event_budget(limits: Limits, is_traced: bool) -> int:
    """The most events that a march may log."""
    return limits.events or (TRACED_EVENTS if is_traced else MOST_COUNTED - SUBDOMAIN_CROSSINGS)


def for_chunk(demand: Demand, members: int) -> Capacity:
    """The buffers that Python empties between the chunks of an eager march."""
    block_row = members * demand.row_floats
    if demand.outputs is None:
        rows = min(
            _MOST_CHUNK_ROWS, _MEMBER_FLOATS // demand.row_floats, _BLOCK_FLOATS // block_row
        )
    else:
        rows = min(demand.outputs + 1, _BLOCK_OUTPUT_FLOATS // block_row)
    if demand.outputs is None:  # Each chunk sorts the stops, so it must take a good share of them.
        rows = max(rows, min(demand.stops // _STOP_CHUNKS, _MANY_STOPS_FLOATS // block_row))
    rows = max(rows, _LEAST_CHUNK_ROWS)
    if not demand.finds_edges and not demand.events:
        rows = min(rows, demand.stops + 1)
    return Capacity(
        rows=rows,
        crossings=_CHUNK_CROSSINGS if members == 1 else _BLOCK_CROSSINGS,
        spare_crossings=SUBDOMAIN_CROSSINGS + demand.events,
    )


def for_trace(demand: Demand, limits: Limits, taped: bool) -> Capacity:
    """The buffers of a march under a JAX transformation, which must hold all that it keeps."""
    crossings = event_budget(limits, is_traced=True)
    log_floats = crossings * demand.crossing_floats if demand.events else 0
    if log_floats > MOST_FLOATS:
        raise ValueError(
            f"a buffer for {crossings:,} events would take more than 4 GB: "
            f"{_budgets_that_fit(demand, limits)}"
        )
    width = demand.row_floats + (demand.tape_floats if taped else 0)
    if demand.outputs is None or taped:
        rows = _foreseen_rows(demand) + _unforeseen_rows(
            demand, _traced_budget(demand, limits), limits
        )
        _require_rows(rows, MOST_FLOATS // width, demand, limits, taped)
    else:
        # Only the subdomains that hold an output time are kept.
        every_row = _foreseen_rows(demand) + _unforeseen_rows(
            demand, limits.subdomains or SUBDOMAINS, limits
        )
        rows = min(demand.outputs + 1, every_row, MOST_FLOATS // width)
    is_paged = rows * demand.row_floats > _MOST_UNPAGED_FLOATS
    return Capacity(
        rows=rows,
        crossings=crossings,
        spare_crossings=demand.events,
        page=max(_LEAST_PAGE_ROWS, _PAGE_FLOATS // demand.row_floats) if is_paged else None,
        taped=taped,
    )


def _traced_budget(demand: Demand, limits: Limits) -> int:
    default = max(TRACED_SUBDOMAINS, demand.repeats * _REPEATING_FLOATS // demand.row_floats)
    return limits.subdomains or default


def _foreseen_rows(demand: Demand) -> int:
    """One for each stop. A switch of a table has one, and often an empty one for a tie."""
    return demand.stops + 2 * (demand.switches or 0)


def _unforeseen_rows(demand: Demand, budget: int, limits: Limits) -> int:
    """A fixed partition has some at its events."""
    if demand.finds_edges:
        return budget
    return event_budget(limits, is_traced=True) if demand.events else 0


def _require_rows(rows: int, most: int, demand: Demand, limits: Limits, taped: bool) -> None:
    if rows <= most:
        return
    remedy = _budgets_that_fit(demand, limits)
    if _foreseen_rows(demand) >= _most_taped_rows(demand):
        remedy = f"use fewer than {_most_taped_rows(demand):,}, counting all stops and events"
    reason = (
        "since a derivative keeps them all"
        if taped
        else "or, if no derivative is taken, keep only some values with t_eval"
    )
    raise ValueError(
        f"a buffer for {rows:,} subdomains would take more than 4 GB: {remedy}, {reason}"
    )


def _most_taped_rows(demand: Demand) -> int:
    return MOST_FLOATS // (demand.row_floats + demand.tape_floats)


def _budgets_that_fit(demand: Demand, limits: Limits) -> str:
    """They leave room for the tape, since a march is traced before it is differentiated."""
    free_rows = _most_taped_rows(demand) - _foreseen_rows(demand)
    most_events = MOST_FLOATS // demand.crossing_floats
    settings = []
    if demand.finds_edges and 0 < free_rows < _traced_budget(demand, limits):
        settings.append(f"max_subdomains to at most {free_rows:,}")
    if not demand.finds_edges and free_rows > 0:
        most_events = min(most_events, free_rows)
    if demand.events and most_events < event_budget(limits, is_traced=True):
        settings.append(f"max_events to at most {most_events:,}")
    return "set " + " and ".join(settings)


def dense_block(times: int, row_floats: int) -> int:
    """How many of these `times` one compiled call evaluates."""
    most = 4 ** max(1, int(math.log2(_DENSE_FLOATS / row_floats) / 2))
    return min(most, next((size for size in _DENSE_TIMES if times <= size), most))


def member_bytes(demand: Demand, states: int, in_turn: bool) -> int:
    """Roughly the working memory of one member of a block: its rows, and its own matrices."""
    rows = _WORKING_ROWS + 2 * (demand.outputs or 0)
    matrices = 0 if in_turn else _WORKING_MATRICES * min(states, MOST_DENSE_STATES) ** 2
    return 8 * (rows * demand.row_floats + matrices)


def most_block_members(member_bytes: int, on_cpu: bool, trial_work: float | None) -> int:
    """The most members of a block on one device, a power of two.

    `trial_work` is the most fuel that a trial may burn before its march can pause; None for a
    trainer that pauses at any time.
    """
    most = _ACCELERATOR_BYTES / member_bytes
    if on_cpu:
        responsive = _VECTOR_MEMBERS if trial_work is None else _CHUNK_TRIALS / trial_work
        most = min(_CPU_BYTES / member_bytes, responsive)
    return 2 ** int(math.log2(max(most, 1)))


def padded_block(members: int, most: int) -> int:
    """A compiled size for a block of `members`, of which there are few, so that sweeps share it."""
    return min(most, 4 ** math.ceil(math.log(max(members, _LEAST_BLOCK), 4)))


def require_sweep_fits(expected_bytes: float) -> None:
    if expected_bytes > MOST_SWEEP_BYTES:
        raise ValueError(
            f"the result of this sweep would take about {expected_bytes / 2**30:.0f} GB, past the "
            f"limit of {MOST_SWEEP_BYTES // 2**30} GB: keep fewer values with t_eval, or split "
            "the sweep"
        )
