"""Giving every host the blocks that the others have run, and telling it when one has failed.

Hosts talk in *rounds*, in each of which every host sends one message to all. A round is the only
place where a host waits for the others, so one that fails joins one more round, to say so.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxforms._sweep.block import Block


class HostError(RuntimeError):
    """The sweep has failed on another host."""


@contextmanager
def failing_together() -> Iterator[None]:
    """If the body raises on one host, it raises on all."""
    if jax.process_count() == 1:
        yield
        return
    try:
        yield
    except HostError:
        raise
    except BaseException as error:
        with suppress(HostError):
            _round(f"{type(error).__name__}: {error}".encode(), has_failed=True)
        raise
    _round(b"")  # which meets the round of a host that failed at the very end


def exchanged(own: Iterable[Block]) -> Iterator[Block]:
    """The blocks of all hosts, in rounds of one from each, until all have run out."""
    if jax.process_count() == 1:
        yield from own
        return
    blocks = iter(own)
    while any(messages := _round(_as_message(next(blocks, None)))):
        yield from (Block.from_arrays(np.load(io.BytesIO(x))) for x in messages if x)


def _as_message(block: Block | None) -> bytes:
    buffer = io.BytesIO()
    if block is not None:
        np.savez(buffer, allow_pickle=False, **block.to_arrays())
    return buffer.getvalue()


def _round(message: bytes, has_failed: bool = False) -> list[bytes]:
    """The messages of all hosts."""
    lengths, failed = process_allgather(np.array([len(message), has_failed])).T
    if not lengths.any():
        return []
    size = 1 << int(lengths.max()).bit_length()  # rounded up, so that few sizes are ever compiled
    padded = process_allgather(np.frombuffer(message.ljust(size), np.uint8))
    messages = [own[:length].tobytes() for own, length in zip(padded, lengths, strict=True)]
    if failed.any():
        host = int(np.argmax(failed))
        raise HostError(f"the sweep failed on host {host}, with {messages[host].decode()}")
    return messages
