"""Opening anything that was saved."""

from typing import Any

from jaxforms._base.archive import Archive, PathLike, read
from jaxforms.dpnn._model.model import from_archive
from jaxforms.solution import Solution
from jaxforms.storage import description_from_json, record_from_arrays
from jaxforms.sweeps.result import Sweep


def load(path: PathLike) -> Any:
    """Open a saved `Solution`, `Sweep` or D-PNN model. The model's code is not needed.

    A damaged, foreign or newer file raises `ValueError`.
    """
    archive = read(path)
    readers = {"solution": _solution, "sweep": Sweep.from_archive, "dpnn": from_archive}
    if archive.kind not in readers:
        raise ValueError(f"{path} holds a {archive.kind!r}, not a solution, a sweep or a model")
    try:
        return readers[archive.kind](archive)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error


def _solution(archive: Archive) -> Solution:
    description = description_from_json(archive.meta, archive.arrays)
    record = record_from_arrays(archive.arrays, description)
    t_eval = None if record.u_eval is None else archive.arrays["t_eval"]
    return Solution(record, t_eval, description)
