"""Monomials as tuples of exponents, one for each feature.

Every exponent in the search is counted in sixths. Halves and thirds are then integers, so equal
structures compare and hash equal. Divide by `FIRST_POWER` to get the true exponent.
"""

import numpy as np
from jaxtyping import Int

CUBE_ROOT = 2
SQUARE_ROOT = 3
TWO_THIRDS = 4
FIRST_POWER = 6
THREE_HALVES = 9
SQUARE = 12
RECIPROCAL = -FIRST_POWER

Monomial = tuple[int, ...]
Exponents = Int[np.ndarray, "monomials features"]


def times(monomial: Monomial, other: Monomial, power: int = FIRST_POWER) -> Monomial:
    """`monomial` times `other` to the `power`."""
    return tuple([a + b * power // FIRST_POWER for a, b in zip(monomial, other, strict=True)])


def as_monomials(exponents: Exponents) -> list[Monomial]:
    return list(map(tuple, exponents.tolist()))
