"""The working precision. Importing jaxforms turns on float64, unless `JAX_ENABLE_X64` is set."""

import os

import jax
import numpy as np

# A tolerance of 1e-8 needs float64, and an inner `enable_x64` context would
# silently round the inputs of a jitted caller.
if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)


def real_dtype() -> np.dtype:
    """The precision in which everything is computed."""
    return np.dtype(np.float64 if jax.config.jax_enable_x64 else np.float32)


def epsilon() -> float:
    """The spacing of floats at 1."""
    return float(np.finfo(real_dtype()).eps)


def tiny() -> float:
    """A magnitude that counts as zero, with room below it before underflow."""
    return 1e-290 if real_dtype() == np.float64 else 1e-30
