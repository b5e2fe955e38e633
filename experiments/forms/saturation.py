"""Fig. 8a, one point in full: TSM of order 3 from a constant start on 350 subdomains."""

from pathlib import Path

from .figures import budget_note, panels, save
from .settings import FORCED, budget


def run(quick: bool, out: Path) -> dict:
    epochs = budget(quick)
    solution = FORCED.fragmented(epochs, "tsm", 3, 350)
    errors = FORCED.point_errors(solution).mean(1)

    figure, axes = panels(1, 1)
    axes.stairs(errors, solution.edges, baseline=None)
    axes.set(xlabel="t", ylabel="mean error in the subdomain", yscale="log")
    save(figure, out, "saturation", f"TSM on 350 subdomains; {budget_note(epochs)}")
    return {"epochs": epochs, "error": errors.mean(), "by_subdomain": errors}
