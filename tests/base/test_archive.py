"""The container of saved files: round trips, damage, and what `write` does to its target."""

import errno
import io
import json
import os
import re
import stat
import tracemalloc
import zipfile

import numpy as np
import pytest

from jaxforms._base import archive

META = {"name": "µ", "sizes": [1, 2]}
ROW = np.dtype([("t", float), ("none", float, (0, 3)), ("u", np.float32, (2,)), ("ok", bool)])
ARRAYS = {
    "rows": np.array([(0.5, np.zeros((0, 3)), (1, 2), True)] * 3, ROW),
    # This name makes an entry of 64 bytes in the zip's directory, which one bit can skip.
    "fourteen_chars": np.arange(40.0),
    "fortran": np.asfortranarray(np.arange(6).reshape(2, 3)),
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def path(tmp_path):
    archive.write(tmp_path / "file.npz", "thing", META, ARRAYS)
    return tmp_path / "file.npz"


def fingerprint(arrays):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


def header(**changes):
    fields = {"format": "jaxforms", "version": 1, "kind": "thing", "meta": META} | changes
    return np.frombuffer(json.dumps(fields).encode(), np.uint8)


def npy_start(shape, descr="<f8"):
    stream = io.BytesIO()
    description = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, description)
    return stream.getvalue()


def add_member(path, content, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "a", compression) as zipped:
        zipped.writestr("extra.npy", content)


def assert_refused_in_little_memory(path):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged"):
            archive.read(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def assert_flips_are_refused_or_harmless(path, bits):
    original = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for position, bit in bits:
            file.seek(position)
            file.write(bytes([original[position] ^ 1 << bit]))
            try:
                loaded = archive.read(path)
            except ValueError as error:
                assert "is damaged" in str(error)
            else:
                assert (loaded.kind, loaded.meta, loaded.version) == ("thing", META, 2)
                assert fingerprint(loaded.arrays) == fingerprint(ARRAYS), (position, bit)
            file.seek(position)
            file.write(original[position : position + 1])


def every_bit(positions):
    return [(position, bit) for position in positions for bit in range(8)]


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize(
    "array",
    [
        *ARRAYS.values(),
        np.zeros((), ROW),
        np.zeros((0, 2), ROW),
        np.zeros(3, [("none", float, (0,))]),
        np.ones(2, [("outer", ROW, (2,)), ("λ", ">i4")]),
        np.array(1j),
        np.arange(100_001.0)[::-1],
    ],
)
def test_a_round_trip_gives_an_equal_array_that_can_be_changed(path, array):
    archive.write(path, "thing", META, {"array": array})
    loaded = archive.read(path)
    assert (loaded.kind, loaded.meta, loaded.version) == ("thing", META, 2)
    assert fingerprint(loaded.arrays) == fingerprint({"array": array})
    assert loaded.arrays["array"].flags.writeable and loaded.arrays["array"].flags.aligned


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_version_1_opens_and_says_so(path, save):
    save(path, header=header(), **ARRAYS)
    loaded = archive.read(path)
    assert loaded.version == 1
    assert fingerprint(loaded.arrays) == fingerprint(ARRAYS)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"x": np.ones(2)}, "not a jaxforms file"),
        ({"header": np.array([{}])}, "pickled"),
        ({"header": np.ones(2)}, "not a jaxforms file"),
        ({"header": header(format="other")}, "not a jaxforms file"),
        ({"header": header(version="1")}, "no version"),
        ({"header": header(meta=None)}, "damaged"),
        ({"header": header(version=3, meta=None)}, "version 3, newer"),
    ],
)
def test_a_foreign_or_newer_header_is_refused(path, members, message):
    np.savez(path, **members)
    with pytest.raises(ValueError, match=message):
        archive.read(path)


def test_a_flip_in_any_byte_of_an_array_header_is_refused_or_harmless(path):
    headers = list(re.finditer(rb"\x93NUMPY....\{.*?\n", path.read_bytes(), re.DOTALL))
    assert len(headers) == len(ARRAYS) + 1
    positions = [position for match in headers for position in range(*match.span())]
    assert_flips_are_refused_or_harmless(path, every_bit(positions))


def test_a_flip_in_the_zip_directory_is_refused_or_harmless(path):
    content = path.read_bytes()
    directory = range(content.index(b"PK\x01\x02"), len(content))
    assert_flips_are_refused_or_harmless(path, every_bit(directory))


def test_a_sample_of_flips_anywhere_is_refused_or_harmless(path):
    bits = np.random.default_rng(0).integers([path.stat().st_size, 8], size=(500, 2))
    assert_flips_are_refused_or_harmless(path, bits.tolist())


def test_a_file_cut_short_is_refused(path):
    content = path.read_bytes()
    for length in range(0, len(content), 37):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="damaged"):
            archive.read(path)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(npy_start((10**15,)) + bytes(8), id="1e15 floats"),
        pytest.param(npy_start((1,)) + bytes(16), id="spare bytes"),
        pytest.param(npy_start((-1,), "V0"), id="negative length"),
        pytest.param(npy_start((1,), "no type") + bytes(8), id="unknown type"),
        pytest.param(npy_start((1,)).replace(b"}", b"(") + bytes(8), id="bad syntax"),
        pytest.param(b"\x93NUMPY\x02\x00\xff\xff\xff\xff", id="endless description"),
        pytest.param(b"", id="empty"),
    ],
)
def test_a_false_array_with_a_true_checksum_is_refused(path, content):
    add_member(path, content)
    assert_refused_in_little_memory(path)


@pytest.mark.parametrize("understated", [False, True])
def test_a_compressed_bomb_is_refused_unopened(path, understated):
    add_member(path, npy_start((10**6,)) + bytes(8 * 10**6), zipfile.ZIP_DEFLATED)
    if understated:
        content = bytearray(path.read_bytes())
        size_field = content.rindex(b"PK\x01\x02") + 24
        content[size_field : size_field + 4] = (1000).to_bytes(4, "little")
        path.write_bytes(content)
    assert_refused_in_little_memory(path)


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400], ids=oct)
def test_a_replaced_file_keeps_its_mode_and_never_has_a_wider_one(path, mode, monkeypatch):
    path.chmod(mode)
    seen, real_open = [], os.open

    def spy(name, flags, *rest):
        descriptor = real_open(name, flags, *rest)
        if flags & os.O_CREAT:
            seen.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    monkeypatch.setattr(os, "open", spy)
    archive.write(path, "other", {}, {})
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert seen == [mode & 0o700]


@posix_only
def test_a_new_file_gets_the_usual_mode(path):
    plain = path.with_name("plain")
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give files away")
def test_a_replaced_file_keeps_its_group_or_else_gives_the_new_one_nothing(path, monkeypatch):
    os.chown(path, 1234, 5678)
    path.chmod(0o660)
    archive.write(path, "other", {}, {})
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "fchown", refuse)
    archive.write(path, "other", {}, {})
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix_only
def test_a_link_is_followed_and_stays_a_link(path):
    link = path.with_name("link")
    link.symlink_to(path)
    archive.write(link, "other", {}, {})
    assert link.is_symlink() and archive.read(path).kind == "other"


@posix_only
@pytest.mark.parametrize(("make", "word"), [("mkfifo", "pipe"), ("mkdir", "folder")])
def test_only_a_regular_file_is_replaced(tmp_path, make, word):
    target = tmp_path / "target"
    getattr(os, make)(target)
    with pytest.raises(OSError, match=f"cannot write.*it is a {word}.*not a regular file"):
        archive.write(target, "thing", {}, {})
    assert list(tmp_path.iterdir()) == [target] and not target.is_file()


@posix_only
def test_the_file_is_synced_before_the_rename_and_the_folder_after(path, monkeypatch):
    synced = []

    def spy(descriptor):
        synced.append((os.fstat(descriptor).st_ino, archive.read(path).kind))

    monkeypatch.setattr(os, "fsync", spy)
    archive.write(path, "other", {}, {})
    assert synced == [(path.stat().st_ino, "thing"), (path.parent.stat().st_ino, "other")]


def test_a_folder_that_cannot_be_synced_still_takes_the_file(path, monkeypatch):
    def sync_only_files(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "not supported")

    monkeypatch.setattr(os, "fsync", sync_only_files)
    archive.write(path, "other", {}, {})
    assert archive.read(path).kind == "other"


def test_a_failed_write_leaves_only_the_old_file(path):
    with pytest.raises(ValueError, match="Object arrays"):
        archive.write(path, "other", {}, {"good": np.ones(2), "bad": np.array([{}])})
    assert list(path.parent.iterdir()) == [path]
    assert archive.read(path).kind == "thing"
