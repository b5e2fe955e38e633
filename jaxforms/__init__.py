"""Initial value problems solved with collocation polynomial neural forms."""

# The first import sets the precision, before any other module makes an array.
from jaxforms._base import precision as _precision  # noqa: F401

# isort: split
from jaxforms import dpnn, forms
from jaxforms._base.status import SolveError, Status
from jaxforms._base.version import __version__
from jaxforms._load import load
from jaxforms._problem.events import Event, Jump
from jaxforms._problem.kinds import ODE, ImplicitODE, SecondOrderODE
from jaxforms._solve.estimate import estimate_error
from jaxforms._solve.solution import Solution
from jaxforms._solve.solve import solve
from jaxforms._sweep.result import Sweep
from jaxforms._sweep.sweep import sweep
from jaxforms._trainers.newton.trainer import Newton
from jaxforms._trainers.weights.adam import Adam, Optax
from jaxforms._trainers.weights.levenberg_marquardt import LevenbergMarquardt
from jaxforms.forms import Constant, Form, Uniform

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
    "__version__",
    "dpnn",
    "estimate_error",
    "forms",
    "load",
    "solve",
    "sweep",
]
