"""Fig. 5: x1^2 + x2^2 + x3^2, starting from few neurons and from the paper's hundred."""

from pathlib import Path

from jaxforms import dpnn

from .comparison import compare, evolution, rivals
from .laws import NINE


def run(quick: bool, out: Path) -> dict:
    network = dpnn.MultiLayer(squares=True)
    trainers = {
        "paper, from 3 neurons": evolution(network, quick),
        "paper, from 100 neurons": evolution(network, quick, active=100),
    }
    return compare(NINE[2], trainers | rivals(quick), quick, out, "fig5")
