"""Fig. 7: (x1 + x2 + x3)^2, with the paper's trainer stopped at three training errors."""

from pathlib import Path

from jaxforms import dpnn

from .comparison import compare, evolution, rivals
from .laws import NINE


def run(quick: bool, out: Path) -> dict:
    trainers = {
        f"paper, {count} generations": evolution(
            dpnn.MultiLayer(squares=True), quick, generations=count
        )
        for count in ((10, 30, 100) if quick else (60, 300, 1500))
    }
    return compare(NINE[4], trainers | rivals(quick), quick, out, "fig7")
