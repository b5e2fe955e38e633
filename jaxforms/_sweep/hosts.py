"""Giving every host the blocks that the others have run."""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxforms.record import Record
from jaxforms.storage import Arrays, record_to_arrays


class Block(NamedTuple):
    group: int
    members: np.ndarray
    record: Record

    def to_arrays(self) -> Arrays:
        return record_to_arrays(self.record, group=np.array(self.group), members=self.members)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Block":
        return cls(
            int(arrays["group"]), arrays["members"], Record(*map(arrays.get, Record._fields))
        )


def exchanged(own: Iterable[Block]) -> Iterator[Block]:
    """The blocks of all hosts, in rounds of one from each, until all have run out."""
    if jax.process_count() == 1:
        yield from own
        return
    own = iter(own)
    while True:
        block, buffer = next(own, None), io.BytesIO()
        if block is not None:
            np.savez(buffer, allow_pickle=False, **block.to_arrays())
        message = np.frombuffer(buffer.getvalue(), np.uint8)
        lengths = process_allgather(np.array(len(message)))
        if not lengths.any():
            return
        # Rounded up, so that few sizes are ever compiled.
        padding = (1 << int(lengths.max()).bit_length()) - len(message)
        messages = process_allgather(np.pad(message, (0, padding)))
        for message, length in zip(messages, lengths, strict=True):
            if length:
                yield Block.from_arrays(np.load(io.BytesIO(message[:length].tobytes())))
