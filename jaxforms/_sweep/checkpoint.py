"""A folder of finished blocks, from which a sweep resumes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from jaxforms._base import archive
from jaxforms._base.version import __version__
from jaxforms._program.digest import digest
from jaxforms._record import codec
from jaxforms._sweep.block import Block
from jaxforms._sweep.groups import Group

_KIND = "checkpoint"
_FIRST_WRITER = "jaxforms 0.1.0"  # which did not name itself


class Checkpoint:
    """Each file is written atomically, and names the sweep that it belongs to."""

    def __init__(self, folder: archive.PathLike, groups: list[Group]) -> None:
        self.folder, self.meta = Path(folder).expanduser(), _identity(groups)
        manifest = self.folder / "checkpoint.npz"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"cannot make the checkpoint folder {self.folder}: {error.strerror}"
            raise OSError(error.errno, message) from error
        if manifest.exists():
            self._require_own(archive.read(manifest))
        # Also when it exists: a folder that cannot be written to must fail before the work.
        archive.write(manifest, _KIND, self.meta, {})

    def _require_own(self, stored: archive.Archive) -> None:
        writer = stored.meta.get("writer", _FIRST_WRITER)
        if stored.kind == _KIND and writer != self.meta["writer"]:
            raise ValueError(
                f"{self.folder} holds a checkpoint of {writer}, and this is {self.meta['writer']}, "
                "which cannot tell whether it is of the same sweep. Nothing in it was changed. To "
                f"finish it, run the same call with {writer} and .save() the result, which "
                "jaxforms.load opens here. To start again, choose another folder"
            )
        if stored.meta != self.meta:
            raise ValueError(
                f"{self.folder} holds the checkpoint of a different sweep (another equation, axis "
                "or option): choose another folder, or delete this one"
            )

    def blocks(self) -> Iterator[Block]:
        """The blocks that this host stored, so that the folder need not be shared."""
        for path in sorted(self.folder.glob("block-*.npz")):
            host = re.fullmatch(r"block-(\d+)-\d+\.npz", path.name)
            if host and int(host[1]) % jax.process_count() == jax.process_index():
                try:
                    stored = archive.read(path)
                except ValueError as error:
                    raise ValueError(f"{error}. Delete it to solve its members again") from error
                self._require_own(stored)
                yield Block.from_arrays(stored.arrays)

    def store(self, block: Block) -> None:
        path = self.folder / f"block-{jax.process_index()}-{block.members[0]:09}.npz"
        archive.write(path, _KIND, self.meta, block.to_arrays())


def _identity(groups: list[Group]) -> dict[str, Any]:
    """All that decides the blocks. It is the same in every process."""
    jobs = [
        (group.job, codec.all_columns(group.job.description), group.members) for group in groups
    ]
    sweep = digest((groups[0].shape, groups[0].batched, jobs))
    if sweep.obstacle is not None:
        raise ValueError(
            f"this sweep cannot have a checkpoint, since it holds {sweep.obstacle}: if that were "
            "changed, the old blocks could not be told from new ones. Write it with jax.numpy, or "
            "split the sweep and .save() each part"
        )
    return {"sweep": sweep.text, "writer": f"jaxforms {__version__} on jax {jax.__version__}"}
