"""The sensitivity whose error a differentiated march controls beside the solution's.

A partition that suits the solution can be far too coarse for its derivatives. So the march also
solves for the derivative along one generic direction, which stands for all that is differentiated.
"""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxforms._base.generic import generic_numbers
from jaxforms._base.trees import Leaves, leaves_at
from jaxforms._base.types import Scalar
from jaxforms._derivatives.chain import Inputs
from jaxforms._march.job import Job

_SAMPLE_TIMES = np.array([0.11, 0.37, 0.62, 0.93])  # uneven fractions of the span
_SAMPLE_SHIFT = 0.1  # of the start, so that no term vanishes because a state starts at zero
_SHIFT_SEED, _MIX_SEED = 6, 7
_SEEDS_PER_DIRECTION = 100


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Directed:
    """The inputs of a march, and one direction for each derivative that is being taken.

    The directions come last, so the leaves of `inputs` have the same positions in both.
    """

    inputs: Inputs
    directions: tuple[Leaves, ...] = ()
    # Whether they also move the state from which the march starts or restarts.
    starts_vary: bool = field(default=False, metadata={"static": True})

    @property
    def job(self) -> Job:
        """The job whose system also holds the sensitivities."""
        job = self.inputs.job
        system = replace(job.system, directions=self.directions, starts_vary=self.starts_vary)
        return replace(job, system=system)


def with_direction(old: Directed, tangents: Leaves) -> Directed:
    """One more direction, in the leaves of the inputs that have `tangents`."""
    system, varies = old.inputs.job.system, which_vary(old.inputs, tangents).job.system
    positions = (i for i, flag in enumerate(jax.tree.leaves(varies.parameters)) if flag)
    varied = leaves_at(system.parameters, positions)
    sizes = _sizes(*lax.stop_gradient((old.inputs, varied)))
    seed = _SEEDS_PER_DIRECTION * (len(old.directions) + 1)
    direction = {
        i: (generic_numbers(size.shape, seed + i) * size).astype(varied[i].dtype)
        for i, size in sizes.items()
    }
    return replace(
        old,
        directions=(*old.directions, direction),
        starts_vary=old.starts_vary or varies.u0 or varies.t0 or system.restarts,
    )


def which_vary(inputs: Inputs, tangents: Leaves) -> Inputs:
    """`inputs` with a Python bool for each leaf: whether it has a tangent."""
    structure = jax.tree.structure(inputs)
    return structure.unflatten([i in tangents for i in range(structure.num_leaves)])


def _sizes(inputs: Inputs, varied: Leaves) -> Leaves:
    """For each parameter a size at which it does not drown among the others.

    That is its own size or, if it is too small to matter, the change that alters G by its size.
    """
    if not varied:
        return {}
    system, stops = inputs.job.system, inputs.stops
    scale = jnp.where(system.u0 == 0, 1, jnp.abs(system.u0))
    shift = scale * generic_numbers(scale.shape, _SHIFT_SEED)
    u = system.u0 + _SAMPLE_SHIFT * jnp.abs(shift)
    du = shift / jnp.where(stops.span > 0, stops.span, 1)

    def effects(t: Scalar) -> Leaves:
        """The gradient of a generic mix of the equations, each relative to its own terms."""
        terms = jnp.abs(jax.jvp(lambda *at: system.G(t, *at), (u, du), (shift, du))[1])
        mix = generic_numbers(scale.shape, _MIX_SEED) * jnp.where(terms > 0, 1 / terms, 0)
        return jax.grad(lambda p: (mix * system.with_parameters(p).G(t, u, du)).sum())(varied)

    times = stops.origin + stops.direction * stops.span * _SAMPLE_TIMES.astype(u.dtype)
    sampled = jax.vmap(effects)(times)
    cap = jnp.maximum(scale.max(), 1)  # the samples may miss most of a parameter's effect
    felt = {i: jnp.fmin(1 / jnp.abs(effect).max(0), cap) for i, effect in sampled.items()}
    return {
        i: jnp.where(jnp.isfinite(x), jnp.maximum(jnp.abs(x), felt[i]), 0)
        for i, x in varied.items()
    }
