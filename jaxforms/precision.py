"""Importing jaxforms turns on float64, unless `JAX_ENABLE_X64` is set."""

import os

import jax

# A tolerance of 1e-8 needs float64, and an inner `enable_x64` context would
# silently round the inputs of a jitted caller.
if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)
