"""Fig. 2: one block learns x1 + x2 from six samples."""

from pathlib import Path

from jaxforms import dpnn

from .comparison import compare, evolution, rivals
from .laws import NINE


def run(quick: bool, out: Path) -> dict:
    trainers = {"paper, one block": evolution(dpnn.OneBlock(), quick, generations=3000)}
    return compare(NINE[0], trainers | rivals(quick), quick, out, "fig2")
