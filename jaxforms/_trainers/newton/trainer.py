"""`Newton`, as users choose it."""

from dataclasses import dataclass
from typing import ClassVar

from jaxforms._base.capacity import MOST_NEWTON_POINTS
from jaxforms._trainers.base import Request
from jaxforms._trainers.newton.method import NewtonMethod
from jaxforms._trainers.newton.strategy import Strategy
from jaxforms.forms import Form
from jaxforms.forms._form import with_defaults

_POINTS = 8


@dataclass(frozen=True)
class Newton:
    """Train the output weights alone, by solving G = 0 at Radau points. The default.

    The default form has order 7 and 5 neurons, on 8 points. Where an explicit problem is
    not stiff the Jacobian is left out, which the trainer finds out by itself.
    """

    _masks_orders: ClassVar[bool] = False

    def _set_up(self, request: Request) -> NewtonMethod:
        _refuse_other_forms(request)
        form, points = _sizes(request.form, request.points)
        strategy = Strategy(points=points, adaptive=request.adaptive)
        return NewtonMethod(form=form, strategy=strategy, states=request.states)


def _refuse_other_forms(request: Request) -> None:
    others = "use trainer=LevenbergMarquardt() or Adam(...)"
    if request.init is not None:
        raise ValueError(f"Newton has no initial weights to choose: leave `init` out, or {others}")
    if request.form.kind != "tsm":
        raise ValueError(f"Newton needs a form that meets u0 exactly, so not mTSM: {others}")
    if not request.form.local_time:
        raise ValueError(f"Newton's frozen weights need local time, not global time: {others}")


def _sizes(form: Form, points: int | None) -> tuple[Form, int]:
    """The order and the points, each from the other where it was left out."""
    extra = form.hidden != 0  # with as many points as the order, every sigmoid's weight is zero
    points = points or (_POINTS if form.order is None else max(form.order + extra, 2))
    form = with_defaults(form, order=points - extra)
    if points > MOST_NEWTON_POINTS:
        raise ValueError(
            f"Newton takes at most {MOST_NEWTON_POINTS} points, got {points}: add subdomains"
        )
    if (weights := form.order * (form.hidden + form.output_bias)) < points:
        raise ValueError(
            f"the form has {weights} output weights, fewer than the {points} points that "
            "Newton must match: raise `order` or `hidden`, or lower `points`"
        )
    return form, points
