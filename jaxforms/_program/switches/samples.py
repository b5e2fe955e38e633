"""An equation with generic numbers, to learn what holds for it whatever its parameters are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxforms._base.generic import generic_numbers
from jaxforms._program.capture import Captured
from jaxforms._program.tracers import is_traced

SIZES = 1, 1, 30, 1000  # of the states at which it is tried, since thresholds come in any units
_SEED = 1001


def with_generic_numbers(
    change: np.ufunc, functions: Sequence[Captured], args: Sequence[Any]
) -> tuple[Any, ...]:
    """The functions, and then their args. Indices and masks stay, as far as they are known."""

    def generic(x: Any) -> np.ndarray:
        if np.dtype(x.dtype).kind in "fc":
            return change(generic_numbers(x.shape, _SEED)).astype(x.dtype)
        is_known = not (is_traced(x) or isinstance(x, jax.ShapeDtypeStruct))
        return x if is_known else np.zeros(x.shape, x.dtype)

    changed = (replace(x, consts=tuple(map(generic, x.consts))) for x in functions)
    return *changed, list(map(generic, args))
