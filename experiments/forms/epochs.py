"""Fig. 2: the error against the number of epochs, for orders 1 to 5."""

from pathlib import Path

import numpy as np

from .figures import budget_note, by_order_and_start, save
from .settings import DECAY, METHODS, budget


def run(quick: bool, out: Path) -> dict:
    most = budget(quick)
    # A solution keeps only its last weights, so each count is a training of its own.
    counts = np.geomspace(most / 50, most, 3 if quick else 12).round().astype(int).tolist()
    errors = {
        name: np.stack([DECAY.order_errors(epochs, *method) for epochs in counts], -1)
        for name, method in METHODS.items()
    }
    figure = by_order_and_start(counts, errors, xlabel="epochs", xscale="log")
    save(figure, out, "epochs", f"Fig. 2; up to {budget_note(most)}")
    return {"epochs": counts, "axes": ["start", "order", "epochs"], "errors": errors}
