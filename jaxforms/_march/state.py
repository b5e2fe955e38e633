"""The state of a march between two trials."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxforms._base.status import RUNNING, Status
from jaxforms._base.types import Flag, Integer, Scalar, Tree, Vector
from jaxforms._march.controller import Control
from jaxforms._march.events.watch import Watch, first_watch
from jaxforms._march.invariants import Invariants
from jaxforms._march.job import Job
from jaxforms._march.phases.phase import Phase, before_first_phase
from jaxforms._march.surfaces.stance import Stance, first_stance
from jaxforms._record.record import Counts


class Beginning(NamedTuple):
    u: Vector  # from which the march really started
    corrected: Flag  # whether that had to be made consistent


class State(NamedTuple):
    """All that a march needs to go on, so that it can pause between compiled chunks."""

    status: Integer
    elapsed: Scalar
    u: Vector
    du: Vector
    stop: Integer  # the next one
    must_restart: Flag
    fresh: Flag  # no subdomain was accepted since the last restart
    peak: Vector  # the largest |u| so far
    drained: Vector | None  # the absolute error of what has run dry; None without surfaces
    beginning: Beginning
    invariants: Invariants
    control: Control
    memory: Tree  # the trainer's
    watch: Watch | None  # None without events
    phase: Phase | None  # None without timed switches
    stance: Stance | None  # None without surfaces
    counts: Counts

    @property
    def is_running(self) -> Flag:
        return self.status == RUNNING


def initial_state(job: Job) -> State:
    system, events = job.system, len(job.system.signature.events)
    surfaces = system.switches.surface_count
    sensitivities = 0, (system.copies - 1) * system.size
    u = jnp.pad(system.u0, sensitivities)
    zero, none = jnp.zeros((), u.dtype), jnp.int32(0)
    return State(
        status=jnp.where(job.is_valid(), RUNNING, Status.INVALID_INPUT).astype(jnp.int32),
        elapsed=zero,
        u=u,
        du=jnp.zeros_like(u) if system.du0 is None else jnp.pad(system.du0, sensitivities),
        stop=none,
        must_restart=jnp.bool(True),
        fresh=jnp.bool(True),
        peak=jnp.zeros_like(u),
        drained=jnp.zeros_like(u) if surfaces else None,
        beginning=Beginning(u=u[: system.size], corrected=jnp.bool(False)),
        invariants=Invariants(
            values=jnp.zeros_like(jax.eval_shape(system.invariants, u)), drift=zero
        ),
        control=Control.starting_with(zero + jnp.inf),
        memory=job.plan.method.init(system),
        watch=first_watch(events) if events else None,
        phase=before_first_phase(system) if system.switches.timed_count else None,
        stance=first_stance(surfaces) if surfaces else None,
        counts=Counts(subdomains=none, rejected=none, iterations=zero, jacobians=none, cost=zero),
    )
