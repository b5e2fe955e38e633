"""Fig. 9: the error in each of 100 subdomains, for orders 1, 3 and 5."""

from pathlib import Path

import numpy as np

from .figures import budget_note, by_order_and_start, save
from .settings import FORCED, KINDS, budget


def run(quick: bool, out: Path) -> dict:
    epochs, orders, count = budget(quick, cut=10_000), [1, 3] if quick else [1, 3, 5], 100

    def by_subdomain(kind: str, start: str, order: int) -> np.ndarray:
        return FORCED.point_errors(FORCED.fragmented(epochs, kind, order, count, start)).mean(1)

    errors = {
        label: np.array([[by_subdomain(kind, start, m) for m in orders] for start in FORCED.starts])
        for kind, label in KINDS.items()
    }
    figure = by_order_and_start(np.arange(1, count + 1), errors, orders, xlabel="subdomain")
    save(figure, out, "subdomain-error", f"Fig. 9; {budget_note(epochs)}")
    return {
        "epochs": epochs,
        "orders": orders,
        "axes": ["start", "order", "subdomain"],
        "means": {label: values.mean(-1) for label, values in errors.items()},
        "errors": errors,
    }
