"""The progress bar of long work."""

import sys
from typing import Any

# tqdm.auto warns on import in a notebook without widgets; the text bar works everywhere.
lazy from tqdm import tqdm

QUIET_SECONDS = 2.0


def progress_bar(total: float, description: str, progress: bool | None = None) -> Any:
    """A tqdm bar: shown at once if `progress`, never if it is False, else once work is long."""
    return tqdm(
        total=total,
        desc=description,
        file=sys.stderr,
        disable=progress is False,
        delay=0 if progress else QUIET_SECONDS,
        mininterval=0.5,
        leave=False,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
    )
