"""The container of everything saved: one versioned ``.npz`` file, without pickle."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FORMAT = "jaxforms"
VERSION = 1

PathLike = str | os.PathLike[str]


class Archive(NamedTuple):
    """What a file holds: the kind of object, its JSON description and its arrays."""

    kind: str
    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]


def write(path: PathLike, kind: str, meta: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write to exactly `path`. After any failure, what was there before is still there."""
    target = Path(path).expanduser().resolve()
    header = json.dumps({"format": FORMAT, "version": VERSION, "kind": kind, "meta": meta})
    contents: dict[str, Any] = {name: np.asarray(array) for name, array in arrays.items()}
    contents["header"] = np.frombuffer(header.encode(), np.uint8)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            np.savez(file, allow_pickle=False, **contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {target}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()


def read(path: PathLike) -> Archive:
    """Read a whole file, or raise `ValueError` if it is damaged, foreign or too new."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                arrays = {name: stored[name] for name in stored.files}
        except (
            zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError
        ) as error:  # fmt: skip
            raise ValueError(f"{path} is damaged, or is not a jaxforms file: {error}") from error
    try:
        header = json.loads(arrays.pop("header").tobytes())
        ours, newer = header["format"] == FORMAT, header["version"] > VERSION
    except (KeyError, TypeError, ValueError, AttributeError):
        ours = newer = False
    if not ours:
        raise ValueError(f"{path} is not a jaxforms file: it has no jaxforms header")
    if newer:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than this release reads "
            f"({VERSION}): upgrade jaxforms"
        )
    return Archive(header["kind"], header["meta"], arrays)
