"""Initial value problems solved with collocation polynomial neural forms."""

# The first import sets the precision, before any other module makes an array.
from jaxforms._base import precision  # noqa: F401

# isort: split
from jaxforms import dpnn
from jaxforms._base.status import SolveError, Status
from jaxforms.estimate import estimate_error
from jaxforms.events import Event, Jump
from jaxforms.form import Form
from jaxforms.loading import load
from jaxforms.network import Constant, Uniform
from jaxforms.problem import ODE, ImplicitODE, SecondOrderODE
from jaxforms.solution import Solution
from jaxforms.solve import solve
from jaxforms.sweeps.result import Sweep
from jaxforms.sweeps.sweep import sweep
from jaxforms.trainers.adam import Adam, Optax
from jaxforms.trainers.levenberg_marquardt import LevenbergMarquardt
from jaxforms.trainers.newton import Newton

__all__ = [
    "ODE",
    "Adam",
    "Constant",
    "Event",
    "Form",
    "ImplicitODE",
    "Jump",
    "LevenbergMarquardt",
    "Newton",
    "Optax",
    "SecondOrderODE",
    "Solution",
    "SolveError",
    "Status",
    "Sweep",
    "Uniform",
    "dpnn",
    "estimate_error",
    "load",
    "solve",
    "sweep",
]
