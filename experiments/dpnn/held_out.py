"""Laws that the search was not developed on, and how often the spread flags a failed fit."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from jaxforms import dpnn

from .figures import save
from .laws import FOREIGN, HELD_OUT, NOISE, Case, random_laws

EXACT, GOOD = 1e-8, 0.02


def measure(case: Case, seed: int, noise: float) -> tuple[float, float]:
    """The error far out, and twice the spread there relative to the prediction."""
    model, far = dpnn.fit(*case.training(seed, noise), progress=False), case.far()
    doubt = 2 * np.linalg.norm(model.spread(far)) / np.linalg.norm(model(far))
    return case.error(model, far), float(doubt)


def flags(fits: np.ndarray) -> dict[str, int]:
    """A fit is flagged when its own doubt is over the error that counts as a failure."""
    failed, flagged = (fits > GOOD).reshape(-1, 2).T
    return {
        "failed": int(failed.sum()),
        "failed_and_flagged": int((failed & flagged).sum()),
        "good": int((~failed).sum()),
        "good_but_flagged": int((~failed & flagged).sum()),
    }


def run(quick: bool, out: Path) -> dict:
    sets = {
        "written laws": HELD_OUT,
        "one random neuron": random_laws(12, neurons=1, seed=1),
        "two random neurons": random_laws(5, neurons=2, seed=2),
        "not expressible": FOREIGN,
    }
    figure, axes = plt.subplots(figsize=(6, 4.2), layout="constrained")
    results = {}
    for name, cases in sets.items():
        cases, seeds = (cases[:1], [0]) if quick else (cases, range(5))
        clean, noisy = (
            np.array([[measure(case, seed, noise) for seed in seeds] for case in cases])
            for noise in (0.0, NOISE)
        )
        exact, good = clean[..., 0] < EXACT, noisy[..., 0] < GOOD
        results[name] = {
            "fits": exact.size,
            "clean_exact": float(exact.mean()),
            "noisy_within_2_percent": float(good.mean()),
            "noisy_median": float(np.median(noisy[..., 0])),
            "clean_flags": flags(clean),
            "noisy_flags": flags(noisy),
            "misses_clean_and_noisy": {
                case.formula: [int((~e).sum()), int((~g).sum())]
                for case, e, g in zip(cases, exact, good, strict=True)
                if not (e.all() and g.all())
            },
        }
        axes.loglog(*100 * noisy.reshape(-1, 2).T[::-1], ".", label=name)
    axes.axhline(100 * GOOD, color="0.6", linewidth=1)
    axes.axvline(100 * GOOD, color="0.6", linewidth=1)
    axes.set(xlabel="2 × spread far out (%)", ylabel="error far out (%), 1% noise")
    axes.legend(fontsize="small")
    save(figure, out, "held-out")
    return results
