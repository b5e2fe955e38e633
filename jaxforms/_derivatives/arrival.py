"""The slope with which the solution arrives at an event."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxforms._base.precision import epsilon
from jaxforms._base.types import Integer, Scalar, Vector
from jaxforms._march.surfaces.guards import Moment, guards
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.system import System

_BACK_ROUNDINGS = 100  # f is read so many times the root's uncertainty before the root
_MILD_STIFFNESS = 1  # h times the largest eigenvalue; under this f does not amplify an error


# Both functions are met a dozen times in the trace of one derivative, and `jit` traces them once.
@jax.jit
def surface(system: System, cause: Integer, t: Scalar, u: Vector, du: Vector) -> Scalar:
    """The function whose root is this `cause` of `Decisions`: an event's, or a guard."""
    values = system.events(t, u)
    if system.sides is not None:
        values = jnp.concatenate([values, guards(system, Moment(t, u, du))])
    return values[cause]


@jax.jit
def arrival_correction(
    system: System,
    event: Integer,
    stiffness: Scalar,
    t: Scalar,
    direction: Scalar,
    u: Vector,
    du: Vector,
) -> Vector:
    """What the form's slope `du` lacks of f just before the `event`. It has no derivative.

    Where f switches on that surface and is not held, the root lies in a tiny subdomain that
    straddles the switch, and the form's slope there is a blend of both sides. On a stiff subdomain
    f would amplify the error of u, so there the form's slope is left as it is.
    """
    if not system.explicit:
        return jnp.zeros_like(u)
    system, t, u, du = lax.stop_gradient((system, t, u, du))
    g_t, g_u = jax.grad(lambda t, u: surface(system, event, t, u, du), (0, 1))(t, u)
    rounding = epsilon() * (jnp.abs(g_t * t) + jnp.abs(g_u * u).sum())
    back = direction * _BACK_ROUNDINGS * rounding / jnp.abs(g_t + (g_u * du).sum())
    missing = -system.G(t - back, u - back * du, du)  # which is f - du
    applies = (event != NO_EVENT) & (stiffness < _MILD_STIFFNESS)
    return jnp.where(applies & jnp.isfinite(missing), missing, 0)


def variation(x: Scalar) -> Scalar:
    """Zero, with the derivatives of `x`. Times a constant, it adds that to a slope in `x`."""
    return x - lax.stop_gradient(x)
