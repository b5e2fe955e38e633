"""The times that are known in advance to end a subdomain: edges, breakpoints, jumps, the end."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxforms._base.precision import epsilon, tiny
from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.job import Job
from jaxforms._march.tape import NextSwitch
from jaxforms._problem.span import time_slack
from jaxforms._problem.subdomain import Clock
from jaxforms._program.members import when

# What happens at a stop. The k-th `Jump` of the problem is JUMP + k.
NO_STOP, EDGE, END, SWITCH, BREAKPOINT, JUMP = range(-1, 5)
_MARGIN_ULPS = 2  # by which the equation is kept away from a stop

PerStop = Float[Array, "stops"]


class Stops(NamedTuple):
    """The stops in order. Those outside the span come last, and are never reached."""

    origin: Scalar
    direction: Scalar
    span: Scalar
    elapsed: PerStop
    time: PerStop  # as the user gave it, which `origin + direction * elapsed` may miss by rounding
    kind: Int[Array, "stops"]
    earliest: PerStop  # the times that the equation may see on the way to each stop
    latest: PerStop
    switch: NextSwitch | None = None  # only within a phase

    def target(self, stop: Integer) -> Scalar:
        """The elapsed time of this `stop`, or of a switch before it."""
        if self.switch is None:
            return self.elapsed[stop]
        return jnp.where(self.switch.is_next, self.switch.elapsed, self.elapsed[stop])

    def clock(self, stop: Integer) -> Clock:
        limits = self.earliest[stop], self.latest[stop]
        if self.switch is not None:
            first, last = (
                self.origin + self.direction * x for x in (self.switch.first, self.switch.last)
            )
            low, high = lax.stop_gradient((jnp.minimum(first, last), jnp.maximum(first, last)))
            limits = jnp.clip(limits[0], low, high), jnp.clip(limits[1], low, high)
        return Clock(self.origin, self.direction, *limits)

    def at_end(self, stop: Integer, arrived: Flag, elapsed: Scalar) -> tuple[Scalar, Integer]:
        """The time at the end of a subdomain, and the kind of stop there if it has `arrived`."""
        kind = self.kind[stop]
        if self.switch is not None:
            kind = jnp.where(self.switch.is_next, SWITCH, kind)
        is_given = arrived & (kind != SWITCH)
        t = jnp.where(is_given, self.time[stop], self.origin + self.direction * elapsed)
        return t, jnp.where(arrived, kind, NO_STOP)

    def tick(self, elapsed: Scalar) -> Scalar:
        """The spacing of the times that can be told apart there."""
        return epsilon() * (jnp.abs(self.origin) + elapsed + epsilon() * self.span) + tiny()


def jumps_at(job: Job, kind: Integer) -> Bool[Array, "jumps"]:
    """Which of the problem's jumps acts at a stop of this kind."""
    return kind == JUMP + np.arange(len(job.system.jump_times))


def find_stops(job: Job) -> Stops:
    system = job.system
    t0, t1 = jnp.asarray(system.t0), jnp.asarray(system.t1)
    direction = jnp.where(t1 < t0, -1.0, 1.0).astype(t0.dtype)
    span = direction * (t1 - t0)

    edges = _inner_edges(job, t0, direction, span)
    given = {BREAKPOINT: system.breakpoints} | dict(enumerate(system.jump_times, JUMP))
    given = {kind: t for kind, t in given.items() if t is not None}
    times = {EDGE: t0 + direction * edges, **given, END: t1[None]}
    time = jnp.concatenate(list(times.values()))
    elapsed = jnp.concatenate([edges, *(direction * (t - t0) for t in given.values()), span[None]])
    kind = jnp.asarray(np.repeat(np.int32(list(times)), [len(t) for t in times.values()]))
    if given:
        # Rounding may put a time that is meant for an end of the span just outside it.
        slack = time_slack(t0, t1)
        inside = (elapsed >= -slack) & (elapsed <= span + slack)
        elapsed += lax.stop_gradient(jnp.clip(elapsed, 0, span) - elapsed)
        key = lax.stop_gradient(jnp.where(inside, elapsed, jnp.inf))
        sort = lambda _: jnp.argsort(key, stable=True)
        order = when(jnp.any(key[1:] < key[:-1]), sort, jnp.arange(len(key)))
        time, elapsed, kind = time[order], elapsed[order], kind[order]

    earliest, latest = _between_stops(*lax.stop_gradient((t0, t1, direction, time)))
    return Stops(
        origin=t0,
        direction=direction,
        span=span,
        elapsed=elapsed,
        time=time,
        kind=kind,
        earliest=earliest,
        latest=latest,
    )


def _inner_edges(job: Job, t0: Scalar, direction: Scalar, span: Scalar) -> Float[Array, "edges"]:
    """The edges of a fixed partition in elapsed time, without its two ends."""
    if job.plan.edges is not None:
        return direction * (job.plan.edges[1:-1] - t0)
    count = job.plan.subdomains or 1
    return span * (np.arange(1, count, dtype=t0.dtype) / count)


def _between_stops(
    t0: Scalar, t1: Scalar, direction: Scalar, time: PerStop
) -> tuple[PerStop, PerStop]:
    """For each stop, a range just inside it and the one before, and never outside the span."""
    first, last, forward = direction * t0, direction * t1, direction * time

    def margin(x: Array) -> Array:
        return _MARGIN_ULPS * epsilon() * jnp.abs(x) + tiny()

    def within_span(x: PerStop) -> PerStop:
        return direction * jnp.maximum(jnp.minimum(x, last - margin(last)), first)

    begins = jnp.append(first, (forward + margin(forward))[:-1])
    ends = jnp.maximum(forward - margin(forward), begins)
    begins, ends = within_span(begins), within_span(ends)
    return jnp.minimum(begins, ends), jnp.maximum(begins, ends)
