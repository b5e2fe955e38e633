"""Results in words, for a terminal and for Jupyter."""

from collections import Counter
from html import escape
from typing import Any

import jax
import numpy as np

from jaxforms._base.status import Status, explain
from jaxforms._base.types import Tree
from jaxforms._program.tracers import is_traced
from jaxforms._record.record import Description, Outcome

UNCHECKED = "none: a fixed partition promises no tolerance (see estimate_error)"

Table = tuple[str, dict[str, str]]  # a title, and labelled lines


def as_text(title: str, lines: dict[str, str]) -> str:
    width = max(map(len, lines))
    return "\n".join([title, *(f"  {label:<{width}}  {text}" for label, text in lines.items())])


def as_html(title: str, lines: dict[str, str]) -> str:
    # The classes keep MathJax from reading a dollar sign in a label as mathematics.
    rows = "".join(
        f'<tr><th>{escape(label)}</th><td style="text-align:left">{escape(text)}</td></tr>'
        for label, text in lines.items()
    )
    caption = f"<caption>{escape(title)}</caption>"
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'


def is_readable(leaf: Any) -> bool:
    """Whether a leaf holds numbers: JAX also builds pytrees of tracers, shapes and axes."""
    return isinstance(leaf, np.ndarray | jax.Array) and leaf.ndim > 0 and not is_traced(leaf)


def message(solution: Any) -> str:
    outcome = solution._outcome
    text = explain(solution.status, float(solution.t_end))
    if solution.success and not solution._description.checked:
        text += " A fixed partition promises no tolerance."
    if outcome.corrected:
        start = solution._description.signature.state.unpack(outcome.u_start)
        text += f" The start was inconsistent, and was corrected to u0 = {_values(start)}."
    return text


def of_solution(solution: Any) -> Table:
    outcome, description = solution._outcome, solution._description
    if outcome.end.ndim:
        lines = {"status": statuses(outcome.status), "method": method(description)}
        return f"Solutions, shape {outcome.end.shape}", lines
    stats = solution.stats
    lines = {
        "span": f"{outcome.t0:.10g} to {outcome.t1:.10g}",
        "outcome": solution.message,
        "u_end": _values(solution.u_end),
        "method": method(description),
        "subdomains": f"{stats['subdomains']:,} "
        + (f"adaptive, {stats['rejected']:,} rejected" if description.adaptive else "fixed"),
        "tolerance": tolerance(description, outcome),
    }
    if solution._record.rows is not None and stats["subdomains"]:
        lines["cost"] = f"at most {solution.cost.max():.2e} on a subdomain"
        lines["residual"] = f"at most {solution.residual.max():.2e} between the training points"
    if description.signature.events:
        lines["events"] = ", ".join(f"{len(times):,}" for times in solution.t_events)
    return f"Solution: {solution.status.name}", lines


def statuses(status: np.ndarray) -> str:
    counts = Counter(status.astype(int).ravel().tolist())
    return ", ".join(f"{count:,} {Status(value).name}" for value, count in sorted(counts.items()))


def method(description: Description) -> str:
    form = description.ansatz.form
    kind = {"tsm": "TSM", "mtsm": "mTSM"}[form.kind]
    return (
        f"{description.trainer} on {kind} of order {form.order}, {form.hidden} neurons, "
        f"{description.points} points, {'local' if form.local_time else 'global'} time"
    )


def tolerance(description: Description, outcome: Outcome) -> str:
    if not description.checked:
        return UNCHECKED
    atol = f", atol {outcome.atol.max():.3g}" if outcome.atol.any() else ""
    return f"rtol {outcome.rtol.max():.3g}{atol}"


def _values(state: Tree) -> str:
    class Short(str):
        __repr__ = str.__str__

    def shorten(leaf: Any) -> Short:
        return Short(np.array2string(np.asarray(leaf), threshold=8, max_line_width=200))

    return repr(jax.tree.map(shorten, state))
