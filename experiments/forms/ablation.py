"""The default solver with and without its sigmoids, at equal points. Without, it is Radau IIA."""

from pathlib import Path

import numpy as np

import jaxforms as jf

from ..problems import CASES
from .figures import panels, save
from .settings import FORCED

POINTS = 8
FORMS = {"with sigmoids": jf.Form(), "without": jf.Form(hidden=0)}
# Each has an end value that is published or known in closed form.
NAMES = ["detest_b1", "detest_d5", "arenstorf", "hires", "robertson", "van_der_pol", "amplifier"]


def on_equal_subdomains(form: jf.Form, count: int) -> dict:
    """The largest error on Eq. 19, anywhere and at the edges, where Radau IIA is at its best."""
    solution = jf.solve(FORCED.problem, form=form, points=POINTS, subdomains=count)
    times = {"anywhere": np.linspace(*FORCED.problem.t_span, 20_001), "edges": solution.edges}
    return {where: np.abs(solution(t) - FORCED.exact(t)).max() for where, t in times.items()}


def to_tolerance(name: str, form: jf.Form, rtols: list[float]) -> dict:
    """The subdomains used, and the largest relative error at the end (absolute for a zero)."""
    case = CASES[name]
    solutions = [jf.solve(case.problem(), form=form, points=POINTS, rtol=rtol) for rtol in rtols]
    u_end = np.array(case.u_end)
    scale = np.where(u_end == 0, 1, u_end)
    return {
        "subdomains": [solution.stats["subdomains"] for solution in solutions],
        "error": [np.abs((solution.u_end - u_end) / scale).max() for solution in solutions],
    }


def ratios(adaptive: dict, key: str) -> np.ndarray:
    """With sigmoids over without, shape (problems, tolerances)."""
    return np.divide(*([row[key] for row in adaptive[label].values()] for label in FORMS))


def run(quick: bool, out: Path) -> dict:
    counts, rtols = [25] if quick else [25, 50, 100, 200, 400], [1e-4, 1e-6, 1e-8, 1e-10]
    names = NAMES[:1] if quick else NAMES
    figure, (left, right) = panels(1, 2)
    fixed, adaptive = {}, {}
    for k, (label, form) in enumerate(FORMS.items()):
        fixed[label] = [on_equal_subdomains(form, count) for count in counts]
        adaptive[label] = {name: to_tolerance(name, form, rtols) for name in names}
        for where, style in (("anywhere", "o-"), ("edges", "x--")):
            errors = [row[where] for row in fixed[label]]
            left.loglog(counts, errors, style, color=f"C{k}", label=f"{label}, {where}")
    for name, row in zip(names, ratios(adaptive, "subdomains"), strict=True):
        right.semilogx(rtols, row, "o-", label=name)
    left.set(xlabel="equal subdomains", ylabel="largest error on Eq. 19")
    left.set_xticks(counts, map(str, counts))
    left.minorticks_off()
    left.legend(fontsize="small")
    right.axhline(1, color="0.5", linewidth=0.8)
    right.set(xlabel="rtol", ylabel="subdomains, with / without")
    right.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    save(figure, out, "ablation", f"With and without sigmoids, on {POINTS} points")
    both = {key: ratios(adaptive, key) for key in ("subdomains", "error")}
    summary = {
        key: {"min": x.min(), "geometric_mean": np.exp(np.log(x).mean()), "max": x.max()}
        for key, x in both.items()
    }
    return {
        "ratios": summary,
        "counts": counts,
        "fixed": fixed,
        "rtols": rtols,
        "adaptive": adaptive,
    }
