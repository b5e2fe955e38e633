"""The names with which the D-PNN annotates its arrays. A row is one measurement."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Float

# A law is evaluated by the same code in NumPy, while it is trained, and in JAX afterwards.
AnyArray = np.ndarray | jax.Array

Columns = Float[np.ndarray, "rows columns"]
PerRow = Float[np.ndarray, "rows"]
# A trainer calls this with the share of its work that is done.
Report = Callable[[float], None]
