"""A system with its plan, and the times at which its march must stop."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxforms._base.precision import epsilon, tiny
from jaxforms._program.members import runs_in_turn
from jaxforms.plan import Plan, time_slack
from jaxforms.record import Description
from jaxforms.subdomain import Clock
from jaxforms.system import System

# What happens at a stop. The k-th Jump is JUMP + k.
EDGE, END, BREAKPOINT, JUMP = range(4)

_describe = lru_cache(maxsize=256)(Description)


class Room(NamedTuple):
    """The sizes of the buffers of one compiled march."""

    rows: int
    crossings: int
    taped: bool = False  # keep every row, and what differentiation needs


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Job:
    system: System
    plan: Plan
    max_subdomains: Array
    kicked: bool = field(default=False, metadata={"static": True})  # probes restart with a kick

    @property
    def description(self) -> Description:
        plan, method = self.plan, self.plan.method
        return _describe(
            self.system.signature, method.ansatz, plan.trainer, method.points,
            method.history_size, plan.adaptive, plan.checked,
        )  # fmt: skip

    @property
    def stop_count(self) -> int:
        system = self.system
        known = [times for times in (system.breakpoints, *system.jump_times) if times is not None]
        return (self.plan.subdomains or 1) + sum(times.shape[-1] for times in known)

    @property
    def in_turn(self) -> bool:
        """Whether the members of a batch are best run one after the other."""
        return runs_in_turn() and not self.plan.method.lockstep

    def is_valid(self) -> Array:
        """The checks that traced values escaped when the problem and the plan were made."""
        system, plan = self.system, self.plan
        numbers = jax.tree.leaves(
            (system.t0, system.t1, system.u0, system.breakpoints, system.jump_times)
        )
        checks = [jnp.isfinite(x).all() for x in numbers]
        rtol, atol = plan.tolerance
        checks += [rtol > 0, (atol >= 0).all(), plan.max_length > 0]
        if plan.edges is not None:
            ends = jnp.abs(plan.edges[np.array([0, -1])] - jnp.stack([system.t0, system.t1]))
            checks.append((ends <= time_slack(system.t0, system.t1)).all())
            checks.append((jnp.diff(plan.edges) * (system.t1 - system.t0) > 0).all())
        return jnp.stack(checks).all()


class Stops(NamedTuple):
    """Edges, breakpoints, jumps and the end, in order. Those outside the span come last."""

    origin: Array
    direction: Array
    span: Array
    elapsed: Array
    time: Array
    kind: Array
    earliest: Array  # the times that the equation may see on the way to each stop
    latest: Array

    def clock(self, stop: Array) -> Clock:
        return Clock(self.origin, self.direction, self.earliest[stop], self.latest[stop])


def find_stops(job: Job) -> Stops:
    system, plan = job.system, job.plan
    t0, t1 = jnp.asarray(system.t0), jnp.asarray(system.t1)
    direction = jnp.where(t1 < t0, -1.0, 1.0).astype(t0.dtype)
    span = direction * (t1 - t0)
    if plan.edges is None:
        count = plan.subdomains or 1
        inner = span * (np.arange(1, count, dtype=t0.dtype) / count)
    else:
        inner = direction * (plan.edges[1:-1] - t0)
    groups = [(t0 + direction * inner, inner, EDGE)]
    known = [(system.breakpoints, BREAKPOINT)] + [
        (t, JUMP + k) for k, t in enumerate(system.jump_times)
    ]
    groups += [(t, direction * (t - t0), kind) for t, kind in known if t is not None]
    groups.append((t1[None], span[None], END))
    times, elapsed = (jnp.concatenate([group[k] for group in groups]) for k in range(2))
    kind = jnp.asarray(np.concatenate([np.full(len(t), kind, np.int32) for t, _, kind in groups]))
    if len(groups) > 2:
        # Rounding may put a time that is meant for an end of the span just outside it.
        slack = time_slack(t0, t1)
        inside = (elapsed >= -slack) & (elapsed <= span + slack)
        elapsed += jax.lax.stop_gradient(jnp.clip(elapsed, 0, span) - elapsed)
        order = jnp.argsort(jnp.where(inside, elapsed, jnp.inf), stable=True)
        times, elapsed, kind = times[order], elapsed[order], kind[order]
    return Stops(
        t0,
        direction,
        span,
        elapsed,
        times,
        kind,
        *_windows(*jax.lax.stop_gradient((t0, t1, direction, times))),
    )


def _windows(t0: Array, t1: Array, direction: Array, times: Array) -> tuple[Array, Array]:
    """A few ulp inside each pair of neighbouring stops, and never outside the span."""
    first, last, x = direction * t0, direction * t1, direction * times

    def margin(x: Array) -> Array:
        return 2 * epsilon() * jnp.abs(x) + tiny()

    low = jnp.append(first, (x + margin(x))[:-1])
    high = jnp.maximum(x - margin(x), low)
    low, high = (
        direction * jnp.maximum(jnp.minimum(y, last - margin(last)), first) for y in (low, high)
    )
    return jnp.minimum(low, high), jnp.maximum(low, high)
