"""Fig. 3: the error of one undivided domain against its length."""

from pathlib import Path

import numpy as np

from .figures import budget_note, by_order_and_start, save
from .settings import BEST_METHODS, DECAY, METHODS, budget


def run(quick: bool, out: Path) -> dict:
    epochs = budget(quick)
    ends = [1.0, 3.5, 8.0] if quick else [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10]
    settings = [DECAY._replace(problem=DECAY.problem.replace(t_span=(0, end))) for end in ends]
    errors = {
        name: np.stack([setting.order_errors(epochs, *method) for setting in settings], -1)
        for name, method in (BEST_METHODS if quick else METHODS).items()
    }
    figure = by_order_and_start(ends, errors, xlabel="end of the domain")
    save(figure, out, "domain-size", f"Fig. 3; {budget_note(epochs)}")
    return {"epochs": epochs, "ends": ends, "axes": ["start", "order", "end"], "errors": errors}
