"""From the user's columns to the scaled variables that the neurons read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxforms.dpnn._data.types import AnyArray, Columns, PerRow

# Roots and denominators see no less than this share of the smallest value in the data.
FLOOR = 1e-9
# The floor where the data reach zero. Even its square root is at rounding level.
ZERO_FLOOR = 1e-24
# A column that varies by less than this share of its size, such as a date, is an offset.
NARROW = 0.01


class Feature(NamedTuple):
    """The variable z = (x[column] - offset) / scale."""

    column: int
    offset: float
    scale: float
    floor: float  # the least value that a root or a denominator sees
    signed: bool  # whether z has both signs in the data, so that the floor applies to |z|

    @property
    def positive(self) -> bool:
        """Whether the data keep clear of zero, so that a law may divide by z."""
        return self.floor > ZERO_FLOOR


@dataclass(frozen=True)
class Features:
    """The variables of a model. Scaling without centring keeps x1 x2 / x3 a single term.

    A law reads them as numbered *nodes*: first the number one, then each feature as it is, then
    each feature kept above its floor.
    """

    items: tuple[Feature, ...]

    @classmethod
    def for_search(cls, X: Columns) -> Features:
        """Each column that varies, and a positive copy if it has both signs or a large offset."""
        items = []
        for column, values in enumerate(X.T):
            low, span = float(values.min()), float(np.ptp(values))
            if span > 0:
                unshifted = _scaled(column, values, offset=0.0)
                items.append(unshifted)
                if unshifted.signed or span < NARROW * abs(low):
                    items.append(_scaled(column, values, offset=_round_offset(low, span)))
        return cls(tuple(items))

    @classmethod
    def all_positive(cls, X: Columns, size: float) -> Features:
        """One positive variable per column, with the root mean square `size`."""
        items = []
        for column, values in enumerate(X.T):
            low, span = float(values.min()), float(np.ptp(values))
            offset = 0.0 if low > 0 else _round_offset(low, span or abs(low) or 1.0)
            items.append(_scaled(column, values, offset, size))
        return cls(tuple(items))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def node_count(self) -> int:
        return 1 + 2 * len(self)

    def raw_node(self, feature: int) -> int:
        """The node that holds a feature as it is."""
        return 1 + feature

    def floored_node(self, feature: int) -> int:
        """The node that holds a feature, or its size if it is signed, kept above its floor."""
        return 1 + len(self) + feature

    def nodes(self, X: Float[AnyArray, "rows columns"]) -> Float[AnyArray, "nodes rows"]:
        """The values of all nodes."""
        xp = X.__array_namespace__()
        column, offset, scale, floor, signed = np.array(self.items, float).reshape(-1, 5).T
        raw = (X[:, column.astype(int)] - offset) / scale
        floored = xp.maximum(xp.where(signed > 0, abs(raw), raw), floor)
        return xp.concatenate([xp.ones((len(X), 1), raw.dtype), raw, floored], 1).T


def root_mean_square(values: PerRow) -> float:
    """The size of `values` without overflow; 1 if they are all zero."""
    peak = float(np.abs(values).max())
    return peak * float(np.sqrt(np.mean((values / peak) ** 2))) if peak else 1.0


def _scaled(column: int, values: PerRow, offset: float, size: float = 1.0) -> Feature:
    """A feature with the root mean square `size`. A column with no positive value is negated."""
    shifted = values - offset
    scale = root_mean_square(shifted) / size * (1 if shifted.max() > 0 else -1)
    least = float((shifted / scale).min())
    floor = max(FLOOR * least, ZERO_FLOOR)
    return Feature(column=column, offset=offset, scale=scale, floor=floor, signed=least < 0)


def _round_offset(low: float, span: float) -> float:
    """A number about one `span` below `low` that is short to print."""
    digit = int(np.floor(np.log10(span / 2)))
    return round(low - span, -digit)
