"""What one solution and a whole sweep both tell."""

from typing import Any

import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.status import Status
from jaxforms._base.types import Tree
from jaxforms._program.tracers import namespace
from jaxforms._record.record import Description, Outcome

Flat = Float[Array, "... states"]

_STATS = "subdomains", "rejected", "iterations", "jacobians"


class Result:
    """The part of the interface that leads with the axes of a batch or of a grid."""

    _description: Description
    t_eval: Any

    @property
    def _outcome(self) -> Outcome:
        raise NotImplementedError

    @property
    def _flat_u_eval(self) -> Flat:
        raise NotImplementedError

    def _flat_at(self, t: Any, slope: bool) -> Flat:
        raise NotImplementedError

    def _states(self, flat: Flat) -> Tree:
        return self._description.signature.state.unpack(flat)

    def _position(self, flat: Flat) -> Tree:
        states = self._states(flat)
        return states[0] if self._description.signature.second_order else states

    def _velocity(self, flat: Flat) -> Tree:
        if not self._description.signature.second_order:
            raise AttributeError("only a SecondOrderODE keeps u' as a state: use .derivative(t)")
        return self._states(flat)[1]

    def __call__(self, t: Any) -> Tree:
        """The state at times `t`, of shape ``t.shape + u0.shape`` for each solution.

        A known time outside the span is an error. A traced one gives NaN, as does a time that
        the solve did not reach.
        """
        return self._position(self._flat_at(t, slope=False))

    def derivative(self, t: Any) -> Tree:
        """The time derivative of the state at times `t`."""
        if self._description.signature.second_order:
            return self._velocity(self._flat_at(t, slope=False))
        return self._position(self._flat_at(t, slope=True))

    @property
    def t_end(self) -> Array:
        """The time reached."""
        outcome = self._outcome
        reached = outcome.t0 + outcome.direction * outcome.end
        is_complete = outcome.status == Status.SUCCESS.value
        return namespace(outcome.t0).where(is_complete, outcome.t1, reached)[()]

    @property
    def _flat_u_end(self) -> Flat:
        # The NaN multiplies, so that gradients are NaN too and not silently zero.
        outcome = self._outcome
        factor = namespace(outcome.u_end).where(outcome.success, 1, np.nan)
        return outcome.u_end * factor.astype(outcome.u_end.dtype)[..., None]

    @property
    def u_end(self) -> Tree:
        """The state at `t_end`; NaN after a failure."""
        return self._position(self._flat_u_end)

    @property
    def du_end(self) -> Tree:
        """For a `SecondOrderODE`, u' beside `u_end`."""
        return self._velocity(self._flat_u_end)

    @property
    def u_eval(self) -> Tree:
        """The states at `t_eval`, or None without it; NaN where the solve did not get."""
        return None if self.t_eval is None else self._position(self._flat_u_eval)

    @property
    def du_eval(self) -> Tree:
        """For a `SecondOrderODE`, u' beside `u_eval`."""
        return None if self.t_eval is None else self._velocity(self._flat_u_eval)

    @property
    def stats(self) -> dict[str, Any]:
        """Counts of accepted `subdomains`, `rejected` ones, `iterations` and `jacobians`."""
        outcome = self._outcome
        counts = {name: getattr(outcome.counts, name).astype(int) for name in _STATS}
        is_single = isinstance(outcome.end, np.ndarray) and outcome.end.ndim == 0
        return {name: int(count) for name, count in counts.items()} if is_single else counts
