"""Opening anything that was saved."""

from typing import Any

from jaxforms._base import archive
from jaxforms._solve.solution import solution_from
from jaxforms._sweep.result import sweep_from
from jaxforms.dpnn._model.model import from_archive

_READERS = {"solution": solution_from, "sweep": sweep_from, "dpnn": from_archive}


def load(path: archive.PathLike) -> Any:
    """Open a saved `Solution`, `Sweep` or D-PNN model. The model's code is not needed.

    A damaged, foreign or newer file raises `ValueError`.
    """
    stored = archive.read(path)
    if stored.kind not in _READERS:
        raise ValueError(f"{path} holds a {stored.kind!r}, not a solution, a sweep or a model")
    try:
        return _READERS[stored.kind](stored)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
