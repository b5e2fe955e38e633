"""Choosing the length of the next subdomain."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxforms._base.precision import epsilon, tiny
from jaxforms.tolerance import Tolerance
from jaxforms.trainers.base import Trial

SAFETY, LEAST_FACTOR, MOST_FACTOR = 0.85, 0.1, 8.0


class Control(NamedTuple):
    length: Array  # proposed
    last_length: Array  # of the last accepted subdomain; 0 if there is none
    last_factor: Array  # the growth that its error asked for
    failures: Array  # in a row


def shortest(elapsed: Array) -> Array:
    return 4 * epsilon() * elapsed + tiny()


def first_length(
    u: Array, du: Array, tolerance: Tolerance, span: Array, elapsed: Array, before: Array
) -> Array:
    """The time in which the fastest component changes by half its size, in any units."""
    size = jnp.abs(u) + tolerance.atol / tolerance.rtol
    time = jnp.min(jnp.where((size > 0) & (du != 0), size / jnp.abs(du), jnp.inf))
    # A component that merely passes near zero, as after an event, says nothing.
    least = jnp.where(jnp.isfinite(before), 1e-2 * before, 1e-12 * span)
    length = jnp.minimum(jnp.maximum(0.5 * time, least), jnp.minimum(before, 0.05 * span))
    return jnp.maximum(length, 100 * shortest(elapsed))


def fit_length(proposed: Array, remaining: Array, max_length: Array) -> tuple[Array, Array]:
    """The length to try, and whether it reaches the stop. It leaves no sliver before one."""
    length = jnp.minimum(proposed, max_length)
    aimed = remaining <= jnp.minimum(1.05 * length, max_length)
    return jnp.where(aimed, remaining, jnp.minimum(length, remaining / 2)), aimed


def adapt(old: Control, length: Array, trial: Trial, accepted: Array, order: int) -> Control:
    """Gustafsson's controller: it also follows the trend of the last two errors."""
    asked = jnp.maximum(trial.error, 1e-12) ** (-1 / order)
    trend = length / old.last_length * asked / old.last_factor
    factor = SAFETY * asked * jnp.where(accepted & (old.last_length > 0), jnp.minimum(trend, 1), 1)
    factor = jnp.where(
        trial.converged, jnp.minimum(factor, trial.growth), trial.growth / (1 + old.failures)
    )
    most = jnp.where(accepted, jnp.where(old.failures > 0, 1, MOST_FACTOR), SAFETY)
    proposed = length * jnp.clip(jnp.nan_to_num(factor), LEAST_FACTOR, most)
    # A subdomain that a stop cut short is no reason to stay short.
    shortened = accepted & (length < 0.5 * old.length)
    return Control(
        length=jnp.where(shortened, jnp.maximum(proposed, old.length * (factor > 1)), proposed),
        last_length=jnp.where(accepted, jnp.where(shortened, 0, length), old.last_length),
        last_factor=jnp.where(accepted, jnp.minimum(asked, 100 ** (1 / order)), old.last_factor),
        failures=jnp.where(accepted, 0, old.failures + 1),
    )
