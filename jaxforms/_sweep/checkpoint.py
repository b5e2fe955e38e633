"""A folder of finished blocks, from which a sweep resumes."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from jaxforms._base import archive
from jaxforms.sweeps.groups import Group
from jaxforms.sweeps.hosts import Block


class Checkpoint:
    """Each file is written atomically, and names the sweep that it belongs to."""

    def __init__(self, folder: archive.PathLike, groups: list[Group]) -> None:
        self.folder, self.meta = Path(folder).expanduser(), {"sweep": fingerprint(groups)}
        manifest = self.folder / "checkpoint.npz"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"cannot make the checkpoint folder {self.folder}: {error.strerror}"
            raise OSError(error.errno, message) from error
        if manifest.exists():
            self._require_own(archive.read(manifest))
        # Also when it exists: a folder that cannot be written to must fail before the work.
        archive.write(manifest, "checkpoint", self.meta, {})

    def _require_own(self, stored: archive.Archive) -> None:
        if stored.meta != self.meta:
            raise ValueError(
                f"{self.folder} holds the checkpoint of a different sweep (another equation, axis "
                "or option, or another version of JAX): choose another folder, or delete this one"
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
        archive.write(path, "checkpoint", self.meta, block.to_arrays())


def fingerprint(groups: list[Group]) -> str:
    """A hash of all that decides the result, which is the same in every process."""
    digest = hashlib.sha256()
    for group in groups:
        tables = [(column.name, column.axis) for column in group.tables]
        leaves, tree = jax.tree.flatten(
            (group.job, group.members, [c.values for c in group.tables])
        )
        digest.update(re.sub(r" at 0x[0-9a-fA-F]+", "", repr((tree, tables, group.shape))).encode())
        for leaf in map(np.asarray, leaves):
            digest.update(repr((leaf.shape, leaf.dtype.name)).encode() + leaf.tobytes())
    return digest.hexdigest()
