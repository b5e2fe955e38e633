"""What one solution and a whole sweep both tell, read from their heads."""

from typing import Any

import numpy as np
from jax import Array

from jaxforms._base.status import Status
from jaxforms._base.types import Tree
from jaxforms._program.tracers import namespace
from jaxforms.record import Description, Head


class Outcome:
    """The part of the interface that leads with the axes of a batch or of a grid."""

    description: Description
    t_eval: Array  # or None

    @property
    def head(self) -> Head:
        raise NotImplementedError

    @property
    def _flat_u_eval(self) -> Array:
        raise NotImplementedError

    def _states(self, flat: Array) -> Tree:
        return self.description.signature.state.unpack(flat)

    def _position(self, flat: Array) -> Tree:
        states = self._states(flat)
        return states[0] if self.description.signature.second_order else states

    def _velocity(self, flat: Array) -> Tree:
        if not self.description.signature.second_order:
            raise AttributeError("only a SecondOrderODE keeps u' as a state: use .derivative(t)")
        return self._states(flat)[1]

    @property
    def t_end(self) -> Array:
        """The time reached."""
        head = self.head
        reached = head.t0 + (head.direction * head.end).astype(head.t0.dtype)
        return namespace(head).where(head.status == Status.SUCCESS.value, head.t1, reached)[()]

    @property
    def _flat_u_end(self) -> Array:
        # The NaN multiplies, so that gradients are NaN too and not silently zero.
        head = self.head
        factor = namespace(head).where(head.success, 1, np.nan).astype(head.u_end.dtype)
        return head.u_end * factor[..., None]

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
        counts = {
            name: getattr(self.head, name).astype(int)
            for name in ("subdomains", "rejected", "iterations", "jacobians")
        }
        is_single = isinstance(self.head.end, np.ndarray) and self.head.end.ndim == 0
        return {name: int(count) for name, count in counts.items()} if is_single else counts
