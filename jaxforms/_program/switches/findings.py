"""What one run of an equation finds, and the modes that it hands out on the way."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._program.switches.sites import Reading

Modes = Float[Array, "modes"]


@dataclass
class Findings:
    """The sites and pulses of one sight. Without `modes` they are found, but not held."""

    modes: Modes | None
    count: int = 0  # of the entries of all sites so far
    readings: list[Reading] = field(default_factory=list)
    pulses: list[Array] = field(default_factory=list)  # the arguments of exp, tanh and their kin

    def next_modes(self, shape: tuple[int, ...]) -> Array:
        first, self.count = self.count, self.count + math.prod(shape)
        if self.modes is None:
            return jnp.full(shape, jnp.nan, real_dtype())
        return self.modes[first : self.count].reshape(shape)

    def forget_arrays(self) -> None:
        """Keep only how many there are, since tracers must not outlive their trace."""
        self.readings, self.pulses = [], [np.zeros(0) for _ in self.pulses]

    @property
    def reading(self) -> Reading:
        """Of all entries, in the order of their modes."""
        return Reading(*(_joined(x[k] for x in self.readings) for k in range(len(Reading._fields))))

    @property
    def pulse_arguments(self) -> Float[Array, "pulses"]:
        return _joined(self.pulses)


def _joined(arrays: Iterable[Array]) -> Array:
    return jnp.concatenate(
        [jnp.zeros(0, real_dtype()), *(jnp.ravel(x).astype(real_dtype()) for x in arrays)]
    )
