"""Fig. 6: x1 + x2^2 + x3^3."""

from pathlib import Path

from jaxforms import dpnn

from .comparison import compare, evolution, rivals
from .laws import NINE


def run(quick: bool, out: Path) -> dict:
    trainers = {"paper, three layers": evolution(dpnn.MultiLayer(squares=True), quick)}
    return compare(NINE[3], trainers | rivals(quick), quick, out, "fig6")
