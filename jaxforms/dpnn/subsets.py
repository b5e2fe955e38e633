"""Sparse linear regression by a wide beam of orthogonal least squares."""

from collections.abc import Iterator

import numpy as np

from .sample import EXACT

# A column that keeps less of its squared length after projection adds nothing new.
INDEPENDENT = 1e-13


def best_subsets(
    columns: np.ndarray,
    target: np.ndarray,
    prices: np.ndarray,
    positive: np.ndarray | bool,
    depth: int,
    width: int,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the best subsets of 1, 2, ... columns, judged by n ln(RSS) plus their prices.

    Parameters
    ----------
    columns : (columns, rows)
    target : (rows,)
    prices : (columns,)
    positive : (columns,) or bool
        Which columns need a positive coefficient.
    depth, width
        The largest subset, and how many subsets of each size are kept.

    Yields
    ------
    indices, coefficients : (subsets, size)
    scores : (subsets,), ascending
    """
    rows = len(target)
    lengths = np.linalg.norm(columns, axis=1)
    usable = np.isfinite(lengths) & (lengths > 0)
    unit = np.where(usable[:, None], columns / lengths[:, None], 0.0)
    positive = np.broadcast_to(positive, len(columns))
    # A score difference as a factor on the RSS, which spares a logarithm per pair.
    factors = np.exp(prices / rows)
    floor = EXACT * (target @ target)

    chosen, basis = np.zeros((1, 0), int), np.zeros((1, 0, rows))
    residual, left = target[None], usable[None].astype(float)
    for _ in range(depth):
        overlap = residual @ unit.T
        overlap *= (left > INDEPENDENT) & ((overlap > 0) | ~positive)
        rss = (residual**2).sum(1, keepdims=True)
        merit = np.maximum(rss - overlap**2 / np.maximum(left, INDEPENDENT), 1e-14 * rss)
        merit *= factors
        merit *= factors[chosen].prod(1, keepdims=True)
        merit[overlap == 0] = np.inf
        flat = np.argpartition(merit.ravel(), min(5 * width, merit.size - 1))[: 5 * width]
        parent, new = np.divmod(flat[np.isfinite(merit.ravel()[flat])], len(columns))
        grown = np.column_stack([chosen[parent], new])
        first = np.unique(np.sort(grown, 1), axis=0, return_index=True)[1]
        parent, grown = parent[first], grown[first]
        if not len(grown):
            return

        direction, earlier = unit[grown[:, -1]], basis[parent]
        for _ in range(2):  # once leaves nearly dependent columns far from orthogonal
            direction = direction - ((earlier @ direction[..., None]).mT @ earlier)[:, 0]
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        basis = np.concatenate([earlier, direction[:, None]], 1)
        along = basis @ target
        residual = target - (along[:, None] @ basis)[:, 0]
        coefficients = np.linalg.solve(basis @ unit[grown].mT, along[..., None])[..., 0]
        rss = (residual**2).sum(1)
        scores = rows * np.log(rss + floor) + prices[grown].sum(1)
        # In an exact fit the needless columns have coefficients at rounding level, of any sign.
        valid = ((coefficients > 0) | ~positive[grown]).all(1) | (rss < floor)
        keep = np.flatnonzero(valid)[np.argsort(scores[valid], kind="stable")[:width]]
        if not len(keep):
            return
        chosen, basis, residual = grown[keep], basis[keep], residual[keep]
        left = left[parent[keep]] - (direction[keep] @ unit.T) ** 2
        needed = abs(coefficients[keep]) > 1e-9 * np.linalg.norm(target)
        yield chosen, coefficients[keep] * needed / lengths[chosen], scores[keep]
        if rss[keep[0]] < floor:
            return
