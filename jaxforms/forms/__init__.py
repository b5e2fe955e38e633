"""The pure functions of the method: networks, neural form, time derivative, cost and start.

The solver is built from these. They work under `jax.jit`, `jax.vmap` and `jax.grad`.
"""

from jaxforms.forms._cost import cost
from jaxforms.forms._form import Form, neural_form, value_and_derivative
from jaxforms.forms._network import Weights, networks
from jaxforms.forms._starts import Constant, Uniform, initial_weights

__all__ = [
    "Constant",
    "Form",
    "Uniform",
    "Weights",
    "cost",
    "initial_weights",
    "networks",
    "neural_form",
    "value_and_derivative",
]
