"""The paper's two test problems, its settings for each, and the budget of epochs."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import jaxforms as jf

from ..problems import forced, forced_exact

PAPER_EPOCHS = 100_000
POINTS = 10
KINDS = {"tsm": "TSM", "mtsm": "mTSM"}
ORDERS = [1, 2, 3, 4, 5]
METHODS = {
    f"{label}, {batch} batch": (kind, batch)
    for kind, label in KINDS.items()
    for batch in ("full", "single")
}
# The batch that the paper finds best for each kind.
BEST_METHODS = {name: METHODS[name] for name in ("TSM, full batch", "mTSM, single batch")}


class Setting(NamedTuple):
    problem: jf.ODE
    exact: Callable[[Any], Any]
    output_bias: bool
    incremental: bool
    starts: dict[str, jf.Constant | jf.Uniform]

    def options(self, epochs: int, kind: str = "tsm", batch: str = "full", **sizes: int) -> dict:
        """The arguments of `solve` or `sweep`, for one subdomain and the constant start."""
        sizes = {"hidden": 5} | sizes
        return {
            "form": jf.Form(kind, output_bias=self.output_bias, local_time=False, **sizes),
            "trainer": jf.Adam(epochs, batch=batch, incremental=self.incremental),
            "init": self.starts["constant"],
            "subdomains": 1,
            "points": POINTS,
        }

    def point_errors(self, solution: jf.Solution, points: int = POINTS) -> np.ndarray:
        """The error at each training point, shape (subdomains, points)."""
        edges = solution.edges
        # mTSM jumps at an edge, so the two ends are taken just inside their own subdomain.
        s = np.clip(np.linspace(0, 1, points), 1e-11, 1 - 1e-11)
        t = edges[:-1, None] + s * np.diff(edges)[:, None]
        return np.abs(solution(t) - self.exact(t))

    def error(self, solution: jf.Solution, points: int = POINTS) -> float:
        """Eqs. 18 and 22: the mean error at the training points."""
        return self.point_errors(solution, points).mean()

    def errors(self, grid: jf.Sweep, points: int = POINTS) -> np.ndarray:
        """`error` for each member; NaN where the training failed."""
        means = np.full(grid.shape, np.nan)
        for index in zip(*np.nonzero(grid.success), strict=True):
            means[index] = self.error(grid[index], points)
        return means

    def order_errors(self, epochs: int, kind: str, batch: str, points: int = POINTS) -> np.ndarray:
        """The errors on one undivided domain, shape (starts, orders)."""
        over = {"init": list(self.starts.values()), "order": ORDERS}
        options = self.options(epochs, kind, batch) | {"points": points}
        return self.errors(jf.sweep(self.problem, over, **options), points)

    def fragmented(
        self, epochs: int, kind: str, order: int, subdomains: int, start: str = "constant"
    ) -> jf.Solution:
        """The solution on equal subdomains."""
        own = {"subdomains": subdomains, "init": self.starts[start]}
        return jf.solve(self.problem, **self.options(epochs, kind, order=order) | own)


# Section 5.1, Eq. 17.
DECAY = Setting(
    jf.ODE(lambda t, u: -5 * u, (0, 2), 1.0),
    lambda t: np.exp(-5 * t),
    output_bias=False,
    incremental=False,
    starts={"constant": jf.Constant(-10.0), "random": jf.Uniform(-10.5, -9.5)},
)
# Section 5.2, Eq. 19.
FORCED = Setting(
    jf.ODE(forced, (0, 15), -1.0),
    forced_exact,
    output_bias=True,
    incremental=True,
    starts={"constant": jf.Constant(0.0), "random": jf.Uniform(-0.5, 0.5)},
)


def budget(quick: bool, cut: int = PAPER_EPOCHS) -> int:
    """The epochs of one stage. ``EXPERIMENTS_UNCUT=1`` puts the paper's in place of a `cut`."""
    if quick:
        return 200
    return PAPER_EPOCHS if os.environ.get("EXPERIMENTS_UNCUT") == "1" else cut
