"""Fig. 4: the error against the number of training points."""

from pathlib import Path

import numpy as np

from .figures import budget_note, by_order_and_start, save
from .settings import BEST_METHODS, DECAY, budget


def run(quick: bool, out: Path) -> dict:
    epochs, counts = budget(quick), [5, 10] if quick else [5, 10, 20, 35, 50]
    # The paper does not name the batch here, and for mTSM it matters.
    methods = BEST_METHODS if quick else BEST_METHODS | {"mTSM, full batch": ("mtsm", "full")}
    errors = {
        name: np.stack([DECAY.order_errors(epochs, *method, points=n) for n in counts], -1)
        for name, method in methods.items()
    }
    figure = by_order_and_start(counts, errors, xlabel="training points")
    save(figure, out, "training-points", f"Fig. 4; {budget_note(epochs)}")
    axes = ["start", "order", "points"]
    return {"epochs": epochs, "points": counts, "axes": axes, "errors": errors}
