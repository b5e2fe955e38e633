"""Numbers among which there is no coincidence, for directions and sample points."""

import numpy as np

from jaxforms._base.precision import real_dtype


def generic_numbers(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Fixed pseudo-random numbers of either sign and of size 0.5 to 1."""
    generator = np.random.default_rng(seed)
    values = generator.uniform(0.5, 1, shape) * generator.choice([-1, 1], shape)
    return np.asarray(values, real_dtype())
