"""Fig. 8: the error of order 3 against the number of subdomains."""

from pathlib import Path

from .figures import budget_note, panels, save
from .settings import FORCED, KINDS, budget


def run(quick: bool, out: Path) -> dict:
    epochs, counts = budget(quick, cut=5_000), [60, 100] if quick else [25, 50, 100, 200, 400]
    figure, row = panels(1, 2, sharey=True)
    errors = {}
    for axes, (kind, label) in zip(row, KINDS.items(), strict=True):
        for start in FORCED.starts:
            own = [FORCED.error(FORCED.fragmented(epochs, kind, 3, n, start)) for n in counts]
            errors[f"{label}, {start} start"] = own
            axes.semilogy(counts, own, "o-", label=f"{start} start")
        axes.set(title=label, xlabel="subdomains")
    row[0].set_ylabel("mean error")
    row[0].legend()
    save(figure, out, "subdomain-count", f"Fig. 8; {budget_note(epochs)}")
    return {"epochs": epochs, "subdomains": counts, "errors": errors}
