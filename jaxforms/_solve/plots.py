"""Pictures of a solution. Each takes `ax=` and returns the axes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
lazy import matplotlib.pyplot as plt  # which takes longer to import than all the rest

from jaxforms._base.types import Tree

MOST_LABELS = 10  # in a legend
# A plot takes so many samples of each subdomain, and so many in all, but no more than the most.
_SUBDOMAIN_SAMPLES, _LEAST_SAMPLES, _MOST_SAMPLES = 12, 1000, 200_000
_JUST_BEFORE_END = 1 - 1e-9  # of a subdomain, since on an edge the next one counts
_LEAST_ALPHA = 0.1


def axes(ax: Any, **options: Any) -> Any:
    if ax is not None:
        return ax
    return plt.figure(layout="constrained").add_subplot(**options)


def literal(text: Any) -> str:
    """`text` as matplotlib must be given it to show it as it is."""
    return str(text).replace("$", r"\$")


def components(states: Tree, lead: int = 1, symbol: str = "u") -> dict[str, np.ndarray]:
    """Each real component of the states, by name. They have `lead` axes of their own."""
    columns: dict[str, np.ndarray] = {}
    for path, leaf in jax.tree.leaves_with_path(states):
        leaf = np.asarray(leaf)
        for index in np.ndindex(leaf.shape[lead:]):
            name = symbol + jax.tree_util.keystr(path) + (str(list(index)) if index else "")
            column = leaf[(..., *index)]
            if np.iscomplexobj(column):
                columns |= {f"Re {name}": column.real, f"Im {name}": column.imag}
            else:
                columns[name] = column
    return columns


def sample_times(solution: Any) -> np.ndarray:
    """Times that resolve every subdomain, however short, and both sides of each edge."""
    edges = _single(solution).edges
    each = max(_SUBDOMAIN_SAMPLES, _LEAST_SAMPLES // len(edges))
    s = np.linspace(0, _JUST_BEFORE_END, max(2, min(each, _MOST_SAMPLES // len(edges))))
    return np.append(edges[:-1, None] + s * np.diff(edges)[:, None], edges[-1])


def _single(solution: Any) -> Any:
    if np.ndim(solution.t_end):
        raise ValueError("this is a batch: plot one member, jax.tree.map(lambda x: x[i], batch)")
    return solution


def _sampled(solution: Any) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Times, the components of u, and those of u' if that is a state too."""
    second_order = solution._description.signature.second_order
    if _single(solution).t_eval is None:
        t = sample_times(solution)
        u, du = solution(t), solution.derivative(t) if second_order else None
        return t, components(u), components(du, symbol="u'")
    t, du = np.asarray(solution.t_eval), solution.du_eval if second_order else None
    order = np.argsort(t.ravel())
    named = components(solution.u_eval, t.ndim), components(du, t.ndim, "u'")
    u, du = ({name: x.ravel()[order] for name, x in columns.items()} for columns in named)
    return t.ravel()[order], u, du


def _lines(ax: Any, t: np.ndarray, columns: dict[str, np.ndarray], style: dict[str, Any]) -> Any:
    for name, column in columns.items():
        ax.plot(t, column, **{"label": literal(name)} | style)
    if 1 < len(columns) <= MOST_LABELS:
        ax.legend(loc="upper right")
    ax.set_xlabel("t")
    return ax


def trajectories(solution: Any, ax: Any = None, **style: Any) -> Any:
    """Draw each component against time, and return the axes."""
    t, u, _ = _sampled(solution)
    ax = _lines(axes(ax), t, u, style)
    ax.set_ylabel("u")
    return ax


def phase(solution: Any, which: Sequence[int] | None = None, ax: Any = None, **style: Any) -> Any:
    """Draw two or three components against each other, and return the axes.

    `which` counts the real components in order; those of u' follow for a `SecondOrderODE`.
    """
    _, u, du = _sampled(solution)
    columns = list((u | du).items())
    if which is None:
        fits = len(u) == 3 if ax is None else ax.name == "3d"
        which = range(3 if fits else 2)
    if len(which) not in (2, 3) or max(which) >= len(columns):
        raise ValueError(
            f"a phase portrait needs 2 or 3 of the state's {len(columns)} components; got "
            f"{list(which)}"
        )
    ax = axes(ax, projection="3d" if len(which) == 3 else None)
    if len(which) == 3 and ax.name != "3d":
        raise ValueError("three components need axes made with projection='3d'")
    names, values = zip(*(columns[k] for k in which), strict=True)
    ax.plot(*values, **style)
    ax.set(**{f"{axis}label": literal(name) for axis, name in zip("xyz", names, strict=False)})
    return ax


def _stairs(solution: Any, values: Any, label: str, ax: Any, style: dict[str, Any]) -> Any:
    ax, edges = axes(ax), _single(solution).edges
    ax.plot(np.repeat(edges, 2)[1:-1], np.repeat(values, 2), **style)
    ax.set(xlabel="t", ylabel=label, yscale="log" if np.any(values > 0) else "linear")
    return ax


def lengths(solution: Any, ax: Any = None, **style: Any) -> Any:
    """Draw the length of each subdomain, and return the axes."""
    return _stairs(solution, np.abs(np.diff(solution.edges)), "subdomain length", ax, style)


def residual(solution: Any, ax: Any = None, **style: Any) -> Any:
    """Draw the residual between the training points of each subdomain, and return the axes."""
    return _stairs(solution, solution.residual, "largest |G| between the points", ax, style)


def error(solution: Any, estimate: Callable[[Any], Tree], ax: Any = None, **style: Any) -> Any:
    t = sample_times(solution) if solution.t_eval is None else np.asarray(solution.t_eval)
    sizes = {name: np.abs(x).ravel() for name, x in components(estimate(t), t.ndim).items()}
    ax = _lines(axes(ax), t.ravel(), sizes, style)
    ax.set_ylabel("estimated error")
    if any((size > 0).any() for size in sizes.values()):
        ax.set_yscale("log", nonpositive="mask")
    return ax


def history(solution: Any, ax: Any = None, **style: Any) -> Any:
    """Draw the cost during training, one line for each subdomain, and return the axes."""
    epochs, costs, ax = _single(solution).history_epochs, solution.history, axes(ax)
    faint = {"color": "C0", "alpha": max(_LEAST_ALPHA, len(costs) ** -0.5)}
    ax.plot(epochs, costs.T, **faint | style)
    ax.set(xlabel="epoch", ylabel="cost", yscale="log")
    return ax
