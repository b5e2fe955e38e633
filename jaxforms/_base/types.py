"""The names with which arrays are annotated.

Shapes are written as in jaxtyping: `Float[Array, "states points"]`. An `Array` is JAX's, and may
be traced; known values are often held as NumPy arrays in its place, since those compile nothing.
"""

from typing import Any

from jax import Array
from jaxtyping import Bool, Float, Int

Scalar = Float[Array, ""]
Flag = Bool[Array, ""]
Integer = Int[Array, ""]
Vector = Float[Array, "states"]  # a flat state, or one number for each of its components
Matrix = Float[Array, "states states"]
AtPoints = Float[Array, "states points"]
Tree = Any  # a pytree of arrays
