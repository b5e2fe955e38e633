"""From the user's columns to the scaled variables that the neurons read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .neuron import Array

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
    floor: float
    signed: bool

    @property
    def positive(self) -> bool:
        """Whether the data keep clear of zero, so that a law may divide by z."""
        return self.floor > ZERO_FLOOR


def root_mean_square(values: np.ndarray) -> float:
    """The size of `values` without overflow; 1 if they are all zero."""
    peak = float(np.abs(values).max())
    return peak * float(np.sqrt(np.mean((values / peak) ** 2))) if peak else 1.0


def _feature(column: int, values: np.ndarray, offset: float, size: float = 1.0) -> Feature:
    shifted = values - offset
    scale = root_mean_square(shifted) / size * (1 if shifted.max() > 0 else -1)
    least = float((shifted / scale).min())
    return Feature(column, offset, scale, max(FLOOR * least, ZERO_FLOOR), least < 0)


@dataclass(frozen=True)
class Features:
    """The variables of a model. Scaling without centring keeps x1 x2 / x3 a single term."""

    items: tuple[Feature, ...]

    @classmethod
    def for_search(cls, X: np.ndarray) -> "Features":
        """Each column that varies, and a positive copy if it has both signs or a large offset."""
        items = []
        for column, values in enumerate(X.T):
            low, span = float(values.min()), float(np.ptp(values))
            if span > 0:
                items.append(_feature(column, values, 0.0))
                if items[-1].signed or span < NARROW * abs(low):
                    items.append(_feature(column, values, _round_offset(low, span)))
        return cls(tuple(items))

    @classmethod
    def all_positive(cls, X: np.ndarray, size: float) -> "Features":
        """One positive variable per column, with the root mean square `size`."""
        items = []
        for column, values in enumerate(X.T):
            low, span = float(values.min()), float(np.ptp(values))
            offset = 0.0 if low > 0 else _round_offset(low, span or abs(low) or 1.0)
            items.append(_feature(column, values, offset, size))
        return cls(tuple(items))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def node_count(self) -> int:
        return 1 + 2 * len(self)

    def raw(self, feature: int) -> int:
        """The node that holds a feature as it is."""
        return 1 + feature

    def floored(self, feature: int) -> int:
        """The node that holds a feature, or its size if it is signed, kept above its floor."""
        return 1 + len(self) + feature

    def nodes(self, X: Array) -> Array:
        """The number one, the raw and the floored features: (nodes, rows) from (rows, columns)."""
        xp = X.__array_namespace__()
        column, offset, scale, floor, signed = np.array(self.items, float).reshape(-1, 5).T
        z = (X[:, column.astype(int)] - offset) / scale
        floored = xp.maximum(xp.where(signed > 0, abs(z), z), floor)
        return xp.concatenate([xp.ones((len(X), 1), z.dtype), z, floored], 1).T


def _round_offset(low: float, span: float) -> float:
    """A number somewhat below `low` that is short to print."""
    digit = int(np.floor(np.log10(span / 2)))
    return round(low - span, -digit)
