"""Archives through the ordinary storage calls."""

import contextlib
import os
import pickle
import random
import stat
import struct
import tarfile
import zipfile
import zlib

import pytest

from tests.support import put
from tests.support.archives import put_archive
from transforms import storage
from transforms.blobs import check_unchanged
from transforms.core import limits
from transforms.errors import DataError
from transforms.storage.archives import archive as archive_module
from transforms.storage.archives import zips
from transforms.storage.archives.mounts import Mounts
from transforms.storage.base import DamagedFile
from transforms.storage.local import LocalStore

FORMATS = ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst"]
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


@pytest.fixture
def mounts(tmp_path):
    with Mounts(str(tmp_path / "work")) as mounts:
        yield mounts


def contents(folder):
    """Each listed file's bytes, or None if it cannot be read."""
    found = {}
    for page in storage.store_for(folder).list_folder(folder):
        for name in page.files:
            found[name] = storage.stat(f"{folder}/{name}") and storage.read(f"{folder}/{name}")
        for name in page.folders:
            found |= {f"{name}/{key}": data for key, data in contents(f"{folder}/{name}").items()}
    return found


def random_files(seed, count=30):
    rng = random.Random(seed)
    parts = ["a", "b c", "é", "猫", "[1]*", "long" * 40]
    names = ("/".join([*rng.choices(parts, k=rng.randrange(3)), f"{n}.bin"]) for n in range(count))
    return {name: rng.randbytes(rng.choice([0, 1, 512, 700])) * rng.choice([1, 9]) for name in names}


def link(name, target, kind=tarfile.SYMTYPE):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = kind, target
    return entry, b""


@pytest.mark.parametrize(("suffix", "method"), [*((s, 0) for s in FORMATS[1:]), *(("zip", m) for m in METHODS)])
@pytest.mark.parametrize("in_memory", [0, 1 << 20])
def test_every_way_of_reading_gives_the_members(tmp_path, mounts, monkeypatch, suffix, method, in_memory):
    monkeypatch.setattr(archive_module, "_IN_MEMORY_BYTES", in_memory)
    monkeypatch.setattr(zips, "_BLOCK_BYTES", 300)
    files = random_files(f"{suffix}{method}")
    root = mounts.resolve(str(put_archive(tmp_path / f"set.{suffix}", files, method)))
    assert contents(root) == files
    paths = [f"{root}/{name}" for name in files]
    sizes, stamps = zip(*storage.stat_many(paths), strict=True)
    assert list(sizes) == list(map(len, files.values()))
    assert list(storage.read_many(paths, [0] * len(paths), sizes, stamps)) == list(files.values())
    for path, data in zip(paths, files.values(), strict=True):
        assert (storage.read(path, 0, 10), storage.read(path, 500, 400)) == (data[:10], data[500:900])
        with storage.store_for(path).open(path) as file:
            file.seek(600)
            assert file.read() == data[600:]
    assert storage.stat_many([f"{root}/absent", root, f"{root}/a"]) == [None] * 3


@pytest.mark.parametrize(
    ("names", "folder", "listed"),
    [
        (["ml/a", "ml/b/c"], "ml", ["a", "b/c"]),
        (["./ml/a", "__MACOSX/ml/._a", ".DS_Store"], "ml", ["a"]),
        (["/ml//a"], "ml", ["a"]),
        (["cats/a", "dogs/a"], "set", ["cats/a", "dogs/a"]),
        (["ml/a", "README"], "set", ["README", "ml/a"]),
        (["a"], "set", ["a"]),
        ([], "set", []),
    ],
)
@pytest.mark.parametrize("suffix", ["zip", "tar.gz"])
def test_an_archive_is_the_folder_that_unpacking_leaves(tmp_path, mounts, suffix, names, folder, listed):
    root = mounts.resolve(str(put_archive(tmp_path / f"set.{suffix}", dict.fromkeys(names, b"x"))))
    assert (os.path.basename(root), sorted(contents(root))) == (folder, listed)


def test_a_path_may_lead_into_an_archive(tmp_path, mounts):
    flat = put_archive(tmp_path / "flat.ZIP", {"labels.csv": b"1", "flat/labels.csv": b"2", "train/a": b"3"})
    nested = put_archive(tmp_path / "nested.tar", {"top/labels.csv": b"4"})
    paths = [f"{flat}/labels.csv", f"{flat}/flat/labels.csv", f"{flat}/flat/train/a", f"{nested}/top/labels.csv"]
    assert [storage.read(mounts.resolve(path)) for path in paths] == [b"1", b"2", b"3", b"4"]
    real = put(tmp_path / "folder.zip/a", "x")
    assert mounts.resolve(str(real)) == str(real)


def test_zip64(tmp_path, mounts, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 5)
    path = put_archive(tmp_path / "set.zip", files := random_files(1))
    assert b"PK\6\6" in path.read_bytes()
    assert contents(mounts.resolve(str(path))) == files


def test_names_that_are_not_utf8(tmp_path, mounts):
    def entry(name, system, extra=b""):
        info = zipfile.ZipInfo(name)
        info.create_system, info.extra = system, extra
        return info, b"x"

    unicode_path = struct.pack("<HHBL", 0x7075, 8, 1, zlib.crc32(b"\xc3\xa8-4")) + "猫".encode()
    members = [entry("cafX-1", 0), entry("cafX-2", 3), entry("YY-3", 0), entry("ZZ-4", 0, unicode_path)]
    path = put_archive(tmp_path / "set.zip", [*members, entry("from\\powershell", 0)])
    data = path.read_bytes().replace(b"cafX", b"caf\x82").replace(b"YY-3", "é-3".encode())
    path.write_bytes(data.replace(b"ZZ-4", b"\xc3\xa8-4"))
    assert set(contents(mounts.resolve(str(path)))) == {"café-1", "caf\udc82-2", "é-3", "猫", "from/powershell"}
    assert set(contents(mounts.resolve(str(put_archive(tmp_path / "set.tar", {"\udce9": b"x"}))))) == {"\udce9"}


def test_links_are_followed_inside_the_archive_only(tmp_path, mounts):
    outside = put(tmp_path / "outside", "not in the archive")
    members = [("a/1", b"one"), link("a/hard", "./a/1", tarfile.LNKTYPE), link("b/soft", "../a/hard"), link("c", "a")]
    members += [link("absolute", str(outside)), link("up", "../outside"), link("self", "self"), link("a/loop", "..")]
    files = dict.fromkeys(["a/1", "a/hard", "b/soft", "c/1", "c/hard"], b"one")
    broken = dict.fromkeys(["absolute", "up", "self"])
    assert contents(mounts.resolve(str(put_archive(tmp_path / "set.tar", members)))) == files | broken

    soft = zipfile.ZipInfo("soft")
    soft.external_attr = (stat.S_IFLNK | 0o777) << 16
    path = put_archive(tmp_path / "set.zip", [("a/1", b"one"), (soft, b"a/1")])
    assert contents(mounts.resolve(str(path))) == {"a/1": b"one", "soft": b"one"}


@pytest.mark.parametrize("suffix", ["zip", "tar"])
@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", "b/../../c"], "'b/../../c', which is no path inside"),
        (["a/b", "./a/b"], "two members named 'a/b'"),
        (["a", "a/b"], "both a file and a folder named 'a'"),
    ],
)
def test_names_that_no_folder_could_have(tmp_path, mounts, suffix, names, message):
    with pytest.raises(DataError, match=message):
        mounts.resolve(str(put_archive(tmp_path / f"set.{suffix}", [(name, name.encode()) for name in names])))


def test_a_file_that_was_packed_twice_is_one_file(tmp_path, mounts):
    twice = put_archive(tmp_path / "set.zip", [("a", b"x"), ("a", b"x")])
    linked = put_archive(tmp_path / "set.tar", [("a", b"x"), link("a", "a", tarfile.LNKTYPE)])
    assert contents(mounts.resolve(str(twice))) == contents(mounts.resolve(str(linked))) == {"a": b"x"}


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_cut_archive_is_refused(tmp_path, mounts, suffix):
    data = put_archive(tmp_path / f"whole.{suffix}", {f"{n}": random.Random(n).randbytes(512) for n in range(9)})
    data = data.read_bytes()
    # Up to the end mark, a tar file can be cut between two members.
    for length in [1024, 2048, 9 * 1024, 700, 1100] if suffix == "tar" else [20, len(data) // 2, len(data) - 3]:
        with pytest.raises(DataError, match="cut short or damaged"):
            mounts.resolve(str(put(tmp_path / f"{length}.{suffix}", data[:length])))


@pytest.mark.parametrize("suffix", ["zip", "tar.gz"])
def test_a_flipped_bit_never_gives_other_files(tmp_path, mounts, suffix):
    files, rng = random_files(2, count=5), random.Random(0)
    whole = put_archive(tmp_path / f"whole.{suffix}", files).read_bytes()
    for n in range(300):
        data = bytearray(whole)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        with contextlib.suppress(DataError):
            assert contents(mounts.resolve(str(put(tmp_path / f"{n}.{suffix}", data)))) == files


def test_other_archives_that_cannot_be_read(tmp_path, mounts):
    def changed(offset, value):
        data = bytearray(put_archive(tmp_path / "plain.zip", {"a": b"x"}).read_bytes())
        data[data.index(b"PK\1\2") + offset] = value
        return data

    tar = put_archive(tmp_path / "one.tar", {"a": b"x"}).read_bytes()
    cases = {
        "is encrypted: 'a' needs a password": ("zip", changed(8, 1)),
        "compressed with Deflate64": ("zip", changed(10, 9)),
        "one part of a split zip": ("zip", changed(47 + 4, 2)),
        "is a web page": ("tar.gz", b"<!DOCTYPE html>"),
        "is empty": ("zip", b""),
        "joined with cat": ("tar", tar + tar),
    }
    for n, (message, (suffix, data)) in enumerate(cases.items()):
        with pytest.raises(DataError, match=message):
            mounts.resolve(str(put(tmp_path / f"{n}.{suffix}", data)))


@pytest.mark.parametrize("in_memory", [0, 1 << 20])
def test_a_member_with_a_wrong_crc(tmp_path, mounts, monkeypatch, in_memory):
    monkeypatch.setattr(archive_module, "_IN_MEMORY_BYTES", in_memory)
    path = put_archive(tmp_path / "set.zip", {"a": b"1,2,3,4", "b": b"sound"}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"1,2,3,4", b"1,2,3,5"))
    root = mounts.resolve(str(path))
    damaged, sound = storage.read_many([f"{root}/a", f"{root}/b"], [0, 0], [9, 9])
    assert (type(damaged), sound) == (DamagedFile, b"sound")
    with pytest.raises(DataError, match="CRC is wrong"):
        storage.read(f"{root}/a", 2, 1)


@pytest.mark.parametrize("suffix", ["zip", "tar.gz"])
def test_the_limit_on_expansion_refuses_before_unpacking(tmp_path, mounts, monkeypatch, suffix):
    path = str(put_archive(tmp_path / f"set.{suffix}", {"zeros": bytes(4 << 20)}))
    monkeypatch.setattr(limits, "EXPANSION_BYTES", 1 << 20)
    with pytest.raises(DataError, match="would unpack to more than 1,048,576 bytes"):
        mounts.resolve(path)
    assert not list(tmp_path.glob("work/*"))


def test_reads_are_pinned_to_the_archive_that_was_listed(tmp_path, mounts):
    path = put_archive(tmp_path / "set.tar", {"a": b"old"})
    member = mounts.resolve(str(path)) + "/a"
    stamp = storage.stat(member).stamp
    os.replace(put_archive(tmp_path / "new.tar", {"a": b"new"}), path)
    assert [type(data) for data in storage.read_many([member], [0], [3], [stamp])] == [FileNotFoundError]
    with pytest.raises(DataError, match="changed"):
        check_unchanged([member], [stamp])


@pytest.mark.parametrize("suffix", ["zip", "tar.gz"])
def test_a_worker_uses_the_saved_index_and_copy(tmp_path, mounts, monkeypatch, suffix):
    files, fetched = {f"{n}": random.Random(n).randbytes(50_000) for n in range(60)}, []
    path, read_many = str(put_archive(tmp_path / f"set.{suffix}", files)), LocalStore.read_many

    def counted(self, reads):
        reads = list(reads)
        fetched.extend(read[2] for read in reads if read[0] == path)
        return read_many(self, reads)

    monkeypatch.setattr(LocalStore, "read_many", counted)
    root = mounts.resolve(path)
    sent = pickle.dumps(storage.mounted())
    storage.mount(None)
    monkeypatch.delattr(archive_module.Archive, "build")
    pickle.loads(sent)
    assert contents(root) == files
    assert 1 <= sum(fetched) / os.path.getsize(path) < 1.05
