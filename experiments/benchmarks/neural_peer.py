"""Eq. 19 with neurodiffeq, a network trained on the whole span. It needs that package."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from experiments.problems import forced_exact


def run(quick: bool, out: Path) -> dict[str, Any]:
    """The mean error after 30 s of training, with its default network and with a larger one."""
    import torch
    from neurodiffeq import diff
    from neurodiffeq.conditions import IVP
    from neurodiffeq.generators import Generator1D
    from neurodiffeq.networks import FCNN, SinActv
    from neurodiffeq.solvers import Solver1D

    torch.manual_seed(0)
    t, numbers = np.linspace(0, 15, 2000), {}
    larger = {
        "nets": [FCNN(hidden_units=(64, 64), actv=SinActv)],
        "train_generator": Generator1D(512, 0, 15, "equally-spaced-noisy"),
    }
    for name, options in {"default": {}, "64 x 64 sines, 512 points": larger}.items():
        equation = lambda u, t: [diff(u, t) - t * torch.sin(10 * t) + u]
        solver = Solver1D(equation, [IVP(0.0, -1.0)], 0.0, 15.0, n_batches_valid=1, **options)
        began = time.perf_counter()
        while time.perf_counter() - began < (1 if quick else 30):
            solver.fit(50, tqdm_file=None)
        error = np.abs(solver.get_solution()(t, to_numpy=True) - forced_exact(t)).mean()
        numbers[name] = {
            "seconds": time.perf_counter() - began,
            "epochs": solver.global_epoch,
            "error": error,
        }
    return numbers
