"""Fig. 4: x1 + x2 + x3 from twelve samples, by one block and by three layers."""

from pathlib import Path

from jaxforms import dpnn

from .comparison import compare, evolution, rivals
from .laws import NINE


def run(quick: bool, out: Path) -> dict:
    trainers = {
        "paper, one block": evolution(dpnn.OneBlock(), quick),
        "paper, three layers": evolution(dpnn.MultiLayer(), quick),
    }
    return compare(NINE[1], trainers | rivals(quick), quick, out, "fig4")
