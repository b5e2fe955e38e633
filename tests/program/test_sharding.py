"""The private switch of JAX that `plain_tracing` uses, for which there is no public one."""

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxforms._program.sharding import plain_tracing


def test_a_plain_trace_within_shard_map_does_not_track_what_varies():
    mesh, split = Mesh(jax.devices()[:1], ("i",)), PartitionSpec("i")

    def operations(x):
        return [eqn.primitive.name for eqn in jax.make_jaxpr(lambda x: x * np.ones(2))(x).eqns]

    def on_device(x):
        tracked = operations(x)
        with plain_tracing():
            assert operations(x) == ["mul"]
        # JAX otherwise casts the constant, to make it vary as `x` does.
        assert operations(x) == tracked != ["mul"]
        return x

    jax.eval_shape(jax.shard_map(on_device, mesh=mesh, in_specs=split, out_specs=split), np.ones(2))
