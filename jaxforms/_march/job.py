"""All that one march is given: a system, a plan and budgets."""

from dataclasses import dataclass, replace
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base import capacity
from jaxforms._base.types import Flag, Integer
from jaxforms._inputs.packing import Packing
from jaxforms._march.plan import Plan
from jaxforms._march.tape import tape_packing
from jaxforms._problem.sliding import Sides
from jaxforms._problem.span import time_slack
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import Tolerance
from jaxforms._program import members
from jaxforms._program.switches.findings import Modes
from jaxforms._record.record import Description

# Equal descriptions are one object, which then works out its packings only once.
_describe = lru_cache(maxsize=256)(Description)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Job:
    """A pytree whose structure decides what is compiled, and whose leaves are all its numbers."""

    system: System
    plan: Plan
    max_subdomains: Integer
    max_events: Integer | None  # None if there are no events

    @property
    def description(self) -> Description:
        plan, traits = self.plan, self.plan.method.traits
        return _describe(
            signature=self.system.signature,
            ansatz=traits.ansatz,
            trainer=plan.trainer,
            points=traits.points,
            history_size=traits.history_size,
            adaptive=plan.adaptive,
            checked=plan.checked,
        )

    @property
    def tape(self) -> Packing:
        switches = self.system.switches
        return tape_packing(self.system.signature, switches.timed_count, switches.surface_count)

    @property
    def stop_count(self) -> int:
        system = self.system
        known = [times for times in (system.breakpoints, *system.jump_times) if times is not None]
        return (self.plan.subdomains or 1) + sum(times.shape[-1] for times in known)

    @property
    def demand(self) -> capacity.Demand:
        description, t_eval, switches = self.description, self.plan.t_eval, self.system.switches
        return capacity.Demand(
            row_floats=description.row.size,
            tape_floats=self.tape.size,
            crossing_floats=description.crossing.size,
            events=len(self.system.signature.events),
            stops=self.stop_count,
            switches=switches.longest_table + self.stop_count if switches.has_modes else None,
            repeats=switches.repeats,
            outputs=None if t_eval is None else t_eval.size,
            adaptive=self.plan.adaptive,
        )

    @property
    def in_turn(self) -> bool:
        """Whether the members of a batch are best run one after the other."""
        return members.runs_in_turn() and not self.plan.method.traits.lockstep

    @property
    def tolerance(self) -> Tolerance:
        """The plan's tolerance, for the sensitivities too."""
        rtol, atol = self.plan.tolerance
        return Tolerance(rtol=rtol, atol=jnp.tile(atol, self.system.copies))

    def holding(self, **held: Modes | Sides | None) -> Job:
        """With other `modes` or `sides` in its system."""
        return replace(self, system=replace(self.system, **held))  # type: ignore[arg-type]

    def is_valid(self) -> Flag:
        """The checks that traced values escaped when the problem and the plan were made."""
        system, plan = self.system, self.plan
        numbers = system.t0, system.t1, system.u0, system.breakpoints, system.jump_times
        checks = [jnp.isfinite(x).all() for x in jax.tree.leaves(numbers)]
        checks += [plan.tolerance.rtol > 0, (plan.tolerance.atol >= 0).all(), plan.max_length > 0]
        if plan.edges is not None:
            misses = jnp.abs(plan.edges[np.array([0, -1])] - jnp.stack([system.t0, system.t1]))
            checks.append((misses <= time_slack(system.t0, system.t1)).all())
            checks.append((jnp.diff(plan.edges) * (system.t1 - system.t0) > 0).all())
        return jnp.stack(checks).all()


def make_job(system: System, plan: Plan, limits: capacity.Limits, is_traced: bool) -> Job:
    job = Job(system=system, plan=plan, max_subdomains=None, max_events=None)
    subdomains = capacity.subdomain_budget(job.demand, limits, plan.method.traits.is_slow)
    events = np.int32(capacity.event_budget(limits, is_traced))
    return replace(
        job,
        max_subdomains=np.int32(subdomains),
        max_events=events if system.signature.events else None,
    )
