"""The comparison behind the paper's Figs. 2 and 4-6: each model's error against the true value."""

from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from jaxforms import dpnn

from .figures import save
from .laws import Case
from .sigmoid import train_sigmoid


def evolution(network: dpnn.OneBlock | dpnn.MultiLayer, quick: bool, **options: int) -> Callable:
    """The paper's trainer as a function of the data and a seed."""
    settings = {"generations": 100 if quick else 1500} | options
    return lambda X, y, seed: dpnn.fit(
        X, y, trainer=dpnn.Evolution(network, seed=seed, **settings), progress=False
    )


def rivals(quick: bool) -> dict[str, Callable]:
    return {
        "default search": lambda X, y, seed: dpnn.fit(X, y, progress=False),
        "sigmoid network": lambda X, y, seed: train_sigmoid(X, y, 1 if quick else 3),
    }


def score(case: Case, train: Callable, quick: bool) -> tuple[Callable, dict]:
    """Train on clean data. Returns the model with the median error far out, and all errors."""
    data = [case.training(seed) for seed in range(1 if quick else 5)]
    models = [train(X, y, seed) for seed, (X, y) in enumerate(data)]
    numbers = {
        "training": [case.error(model, X) for model, (X, _) in zip(models, data, strict=True)],
        "inside": [case.error(model, case.inside()) for model in models],
        "far": [case.error(model, case.far()) for model in models],
    }
    result: dict = {key: float(np.median(values)) for key, values in numbers.items()}
    if isinstance(models[0], dpnn.Model):
        result["neurons"] = [len(model.laws[0].weights) for model in models]
    return models[np.argsort(numbers["far"])[len(models) // 2]], result | {"by_seed": numbers}


def draw(axes: Axes, case: Case, name: str, model: Callable) -> None:
    rng = np.random.default_rng(0)
    beyond = rng.uniform(case.low, 2 * case.high, (150, case.columns))
    outside = np.vstack([beyond[beyond.max(1) > case.high], case.far()[:150]])
    for X, label in ((outside, "outside"), (case.inside()[:100], "inside the training range")):
        axes.plot(case(X), model(X), ".", markersize=3, label=label)
    axes.axline((0, 0), slope=1, color="0.5", linewidth=0.8)
    top = 1.3 * case(outside).max()
    axes.set(title=name, xlabel=case.formula, ylim=(-0.1 * top, top))


def compare(case: Case, trainers: dict[str, Callable], quick: bool, out: Path, name: str) -> dict:
    """One panel per trainer, with its output against the true value."""
    figure, panels = plt.subplots(
        1, len(trainers), figsize=(2.9 * len(trainers), 3), layout="constrained", sharey=True
    )
    results = {}
    for axes, (label, train) in zip(panels, trainers.items(), strict=True):
        model, results[label] = score(case, train, quick)
        draw(axes, case, label, model)
    panels[0].set_ylabel("model output")
    panels[0].legend(fontsize="x-small", loc="upper left")
    if quick:
        figure.suptitle("quick preset: one seed, on a cut budget", fontsize="small")
    save(figure, out, name)
    return results
