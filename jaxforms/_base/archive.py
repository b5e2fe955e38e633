"""The container of everything saved: one versioned ``.npz`` file, without pickle.

Such a file is a zip of ``.npy`` members. The member "header" holds JSON, and the others arrays.
"""

import ast
import errno
import json
import math
import os
import stat
import struct
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from jaxtyping import UInt8

FORMAT = "jaxforms"
VERSION = 2

# `write` does not compress, but a user may have. Measured numbers shrink by far less than this
# factor, so a file that claims more is refused before it can exhaust the memory.
MAX_EXPANSION = 20
# Members are read in pieces of this many bytes, which stay in the cache for their checksum.
PIECE_BYTES = 1 << 18
# An array's description is parsed as a Python literal, which is slow for a long text.
MAX_DESCRIPTION_BYTES = 1 << 16

# The record that ends a zip file. Only its count of members is read, which stops at 16 bits.
ZIP_END = struct.Struct("<10xH10x")
ZIP_MAX_COUNT = 0xFFFF
# The start of each version of the .npy format, how it stores the length of the array's
# description, and the encoding of that description.
NPY_VERSIONS = {
    b"\x93NUMPY\x01\x00": (struct.Struct("<H"), "latin1"),
    b"\x93NUMPY\x02\x00": (struct.Struct("<I"), "latin1"),
    b"\x93NUMPY\x03\x00": (struct.Struct("<I"), "utf8"),
}
# What the zip reader and the parser of descriptions raise for bytes that make no sense.
SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)

PathLike = str | os.PathLike[str]
Bytes = UInt8[np.ndarray, "bytes"]


class Archive(NamedTuple):
    """What a file holds: the kind of object, its JSON description, its arrays and its version."""

    kind: str
    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]
    version: int = VERSION


def write(path: PathLike, kind: str, meta: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write to exactly `path`, which at every moment holds the old file or the whole new one.

    A file that is replaced keeps its permissions. Anything but a regular file is left alone.
    """
    target = Path(path).expanduser().resolve()
    header = json.dumps({"format": FORMAT, "version": VERSION, "kind": kind, "meta": meta})
    members = {name: np.asarray(array) for name, array in arrays.items()}
    members["header"] = np.frombuffer(header.encode(), np.uint8)
    try:
        _replace(target, members)
        _sync_folder(target.parent)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {target}: {error.strerror}") from error


def _replace(target: Path, members: dict[str, Any]) -> None:
    """Write a hidden file beside `target`, and rename it once it is safely on the disk."""
    old = _file_to_replace(target)
    # Whoever opens a file keeps that access, so a replacement must be private from its creation.
    mode = 0o666 if old is None else old.st_mode & stat.S_IRWXU
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None:
                _copy_permissions(old, file.fileno())
            np.savez(file, allow_pickle=False, **members)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def _file_to_replace(target: Path) -> os.stat_result | None:
    """The status of the regular file at `target`, or None if nothing is there."""
    try:
        status = target.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "it is a folder, not a regular file")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is a pipe, a device or a socket, not a regular file")
    return status


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    """Give an open file the mode of `old` and, as far as the system allows, its group and owner."""
    if os.name != "posix":
        return
    mode, new = old.st_mode & 0o777, os.fstat(descriptor)
    if new.st_gid != old.st_gid:
        try:
            os.fchown(descriptor, -1, old.st_gid)
        except OSError:
            # The file stays in another group, whose members get only what everybody had.
            everybody = mode & stat.S_IRWXO
            mode &= ~stat.S_IRWXG | everybody << 3
    # A file system without permissions refuses this, and only root may give a file away.
    with suppress(OSError):
        os.fchmod(descriptor, mode)
        if new.st_uid != old.st_uid:
            os.fchown(descriptor, old.st_uid, -1)


def _sync_folder(folder: Path) -> None:
    """Put the rename on the disk too, or a power cut could bring back the old file."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows, some network file systems and folders that cannot be listed have no such sync.
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


def read(path: PathLike) -> Archive:
    """Read a whole file, or raise `ValueError` if it is damaged, foreign or too new."""
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = _read_members(file)
            header = _parse_header(arrays.pop("header", None))
        except SIGNS_OF_DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not a jaxforms file: {error}") from error
    if header["version"] > VERSION:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than this release reads "
            f"({VERSION}): upgrade jaxforms"
        )
    kind, meta = header.get("kind"), header.get("meta")
    if not (isinstance(kind, str) and isinstance(meta, dict)):
        raise ValueError(f"{path} is damaged: its header does not say what it holds")
    return Archive(kind=kind, meta=meta, arrays=arrays, version=header["version"])


def _read_members(file: BinaryIO) -> dict[str, np.ndarray]:
    """Every array by name. No byte of a member is interpreted before its checksum has passed."""
    with zipfile.ZipFile(file) as zipped:
        _check_directory(zipped, file)
        return {
            member.filename.removesuffix(".npy"): _as_array(_verified_bytes(zipped, member))
            for member in zipped.infolist()
        }


def _check_directory(zipped: zipfile.ZipFile, file: BinaryIO) -> None:
    """Check the zip's list of members, which no checksum covers."""
    members = zipped.infolist()
    # One wrong length in the list can hide the next member, and `zipfile` does not count them.
    file.seek(-ZIP_END.size - len(zipped.comment), os.SEEK_END)
    (count,) = ZIP_END.unpack(file.read(ZIP_END.size))
    if count != min(len(members), ZIP_MAX_COUNT):
        raise ValueError(f"it lists {len(members)} of its {count} members")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("it is compressed in a way that NumPy does not use")
    declared, actual = sum(member.file_size for member in members), file.tell()
    if declared > MAX_EXPANSION * actual:
        raise ValueError(f"it has {actual} bytes, but claims to hold {declared}")


def _verified_bytes(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> Bytes:
    """All bytes of a member. `zipfile` compares the checksum when it delivers the last one."""
    content = np.empty(member.file_size, np.uint8)
    with zipped.open(member) as stream:
        for start in range(0, member.file_size, PIECE_BYTES):
            wanted = min(PIECE_BYTES, member.file_size - start)
            piece = stream.read(wanted)
            if len(piece) != wanted:
                raise ValueError(f"{member.filename} is cut short")
            content.data[start : start + wanted] = piece
    return content


def _as_array(content: Bytes) -> np.ndarray:
    """View the bytes of a .npy member as its array.

    NumPy's own reader would allocate whatever size the member declares, before it reads any data.
    """
    description, data_start = _parse_description(content)
    shape, dtype = description["shape"], np.lib.format.descr_to_dtype(description["descr"])
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    if not all(isinstance(length, int) and length >= 0 for length in shape):
        raise ValueError(f"an array has the shape {shape}")
    declared, actual = math.prod(shape) * dtype.itemsize, len(content) - data_start
    if declared != actual:
        raise ValueError(f"an array has {actual} bytes, but its shape {shape} needs {declared}")
    order: Any = "F" if description["fortran_order"] else "C"
    return np.ndarray(shape, dtype, buffer=content, offset=data_start, order=order)


def _parse_description(content: Bytes) -> tuple[dict[str, Any], int]:
    """The dictionary at the start of a .npy member, and the position of the data after it."""
    magic = content[: np.lib.format.MAGIC_LEN].tobytes()
    if magic not in NPY_VERSIONS:
        raise ValueError("one of its members is not an array")
    length_field, encoding = NPY_VERSIONS[magic]
    (length,) = length_field.unpack_from(content.data, len(magic))
    if length > MAX_DESCRIPTION_BYTES:
        raise ValueError(f"the description of an array takes {length} bytes")
    start = len(magic) + length_field.size
    text = content[start : start + length].tobytes().decode(encoding)
    try:
        return ast.literal_eval(text.strip()), start + length
    # Python's parser reports a text that nests too deeply as a lack of memory.
    except (SyntaxError, MemoryError) as error:
        raise ValueError("the description of an array cannot be read") from error


def _parse_header(member: np.ndarray | None) -> dict[str, Any]:
    """The JSON header, of which only the format and the version are known to be there."""
    header = None if member is None else json.loads(member.tobytes())
    if not (isinstance(header, dict) and header.get("format") == FORMAT):
        raise ValueError("it has no jaxforms header")
    if not (isinstance(header.get("version"), int) and header["version"] >= 1):
        raise ValueError("its header has no version")
    return header
