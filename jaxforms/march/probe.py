"""The tangent whose error a differentiated march controls beside the solution's.

A partition that suits the solution can be far too coarse for its derivatives. One generic
direction stands for all that is differentiated, so no parameter may drown in it.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._base.generic import generic_numbers
from jaxforms._program.opaque import Tangents
from jaxforms.march.job import Job, Stops
from jaxforms.march.replay import Given
from jaxforms.system import System

SAMPLES = np.array([0.11, 0.37, 0.62, 0.93])  # fractions of the span


def with_probe(given: Given, tangents: Tangents) -> Job:
    """The job with one more probe, along the leaves of `given` that have `tangents`."""
    leaves, tree = jax.tree.flatten(given)
    varies = tree.unflatten([i in tangents for i in range(len(leaves))])[0].system
    job, system = given[0], given[0].system
    own = jax.tree.leaves(system.parameters)
    varied = {i: own[i] for i, flag in enumerate(jax.tree.leaves(varies.parameters)) if flag}
    sizes = _sizes(*lax.stop_gradient((replace(system, probes=()), given[1], varied)))
    seed = 100 * (len(system.probes) + 1)
    direction = {
        i: (generic_numbers(x.shape, seed + i) * x).astype(own[i].dtype) for i, x in sizes.items()
    }
    moved = varies.u0 or varies.t0 or system.restarts
    system = replace(system, probes=(*system.probes, direction))
    return replace(job, system=system, kicked=job.kicked or moved)


def _sizes(system: System, stops: Stops, varied: Tangents) -> Tangents:
    """Each parameter's own size, or, if that is too small to matter, one that changes G."""
    if not varied:
        return {}
    scale = jnp.where(system.u0 == 0, 1, jnp.abs(system.u0))
    shift, mix = scale * generic_numbers(scale.shape, 6), generic_numbers(scale.shape, 7)
    u, du = system.u0 + 0.1 * jnp.abs(shift), shift / jnp.where(stops.span > 0, stops.span, 1)

    def effects(t: Array) -> Tangents:
        terms = jnp.abs(jax.jvp(lambda *at: system.G(t, *at), (u, du), (shift, du))[1])
        weights = mix * jnp.where(terms > 0, 1 / terms, 0)
        return jax.grad(lambda p: (weights * system.with_parameters(p).G(t, u, du)).sum())(varied)

    sampled = jax.vmap(effects)(
        stops.origin + stops.direction * stops.span * SAMPLES.astype(u.dtype)
    )
    # A sample may miss most of a parameter's effect, so there is a cap.
    cap = jnp.maximum(scale.max(), 1)
    felt = {i: jnp.fmin(1 / jnp.abs(effect).max(0), cap) for i, effect in sampled.items()}
    return {
        i: jnp.where(jnp.isfinite(x), jnp.maximum(jnp.abs(x), felt[i]), 0)
        for i, x in varied.items()
    }
