"""Clocks and averages for a noisy machine."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np


def once(function: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - began, result


def best_time(function: Callable[[], Any], seconds: float = 0.2, least: int = 3) -> float:
    """The quickest of at least `least` calls, and of as many as fit into `seconds`."""
    times: list[float] = []
    while len(times) < least or sum(times) < seconds:
        times.append(once(function)[0])
    return min(times)


def side_by_side(functions: dict[str, Callable[[], Any]], rounds: int = 3) -> dict[str, float]:
    """Warm times, taken in turns so that a busy spell does not hit one function alone."""
    times = [{name: best_time(f, 0.1, 1) for name, f in functions.items()} for _ in range(rounds)]
    return {name: min(own[name] for own in times) for name in functions}


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))
