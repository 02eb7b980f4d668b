"""One opened archive. The first process that needs it saves an index in the work folder, and all others map that."""

import contextlib
import functools
import io
import json
import os
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from ...core import limits
from ...core.batch import deserialize, serialize
from ...errors import DataError
from ...hashing import digest, hash_each
from .. import join, real_store_for
from ..base import Folder, Span
from ..compression import MAGIC_BYTES, compression_of, decompressed
from ..range_reader import RangeReader
from . import tars, zips
from .members import BROKEN_LINK, PLAIN, Allowance, Member, Members, as_folder, folders_of

_IN_MEMORY_BYTES = 4 << 20  # a larger zip member that is read in parts is unpacked to the work folder
_GLANCE_BYTES = 4 << 10  # a look at how a file starts must not cost unpacking all of it
_BUFFER_BYTES = 1 << 20


class Extent(NamedTuple):
    """Bytes of a real file. Without a stamp, it is a file of ours in the work folder."""

    path: str
    offset: int
    length: int
    stamp: int | None = None

    def part(self, offset: int, length: int) -> "Extent":
        return self._replace(offset=self.offset + offset, length=max(0, min(length, self.length - offset)))

    def read(self, offset: int, length: int) -> bytes:
        [data] = real_store_for(self.path).read_many([self.part(offset, length)])
        if isinstance(data, OSError):
            raise data
        return data

    def open(self) -> BinaryIO:
        return io.BufferedReader(RangeReader(self.read, self.length), _BUFFER_BYTES)


class Archive:
    """`stamp` is that of the archive's file, or of the outer archive's, and all members share it."""

    def __init__(self, index: pa.Table, work: str) -> None:
        about = json.loads(index.schema.metadata[b"about"])
        self.path: str = about["path"]
        self.stamp: int = about["stamp"]
        self.top: str | None = about["top"]
        self.packed_share: float = about["packed_share"]  # its bytes on the disk, for each byte of its members
        self.source = Extent(*about["source"])
        self._work, self._names = work, index["name"].combine_chunks()
        self._hashes, self._order = (index[name].to_numpy() for name in ("hash", "order"))
        self.rows = index["row"].combine_chunks().flatten().to_numpy().reshape(-1, len(Member._fields))

    @classmethod
    def saved(cls, path: str, work: str) -> "Archive | None":
        saved = join(work, digest(path))
        store = real_store_for(saved)
        try:
            view = store.view(Span(saved, 0, store.stat(saved).size))
        except FileNotFoundError:
            return None
        return cls(deserialize(view), work)

    @classmethod
    def build(cls, path: str, file: Extent, stamp: int, work: str, outer: "Archive | None") -> "Archive":
        """Lists the archive, and saves its index."""
        allowance = _allowance(path, file, outer)
        members, source = _list(path, file, join(work, digest(path, "tar")), allowance)
        top, names, rows = as_folder(path, members)
        hashes, total = hash_each(names), rows[:, 2].sum(dtype=float)
        allowance.check(total, len(names))  # links count as copies
        order = np.argsort(hashes)
        about = {"path": path, "stamp": stamp, "top": top and os.fsdecode(top), "source": source}
        about["packed_share"] = min(1.0, _bytes_on_disk(file, outer) / max(1.0, total))
        columns = {"name": pa.array(names, pa.large_binary()), "hash": hashes[order], "order": order}
        columns["row"] = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
        index = pa.table(columns, metadata={"about": json.dumps(about)})
        with real_store_for(work).create(join(work, digest(path))) as saved:
            saved.write(memoryview(serialize(index)))
        return cls(index, work)

    def find(self, names: Sequence[bytes]) -> np.ndarray:
        """The row of each name, or -1 where there is no such file."""
        if not len(self._hashes):
            return np.full(len(names), -1)
        hashes = hash_each(names)
        places = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        rows = self._order[places]
        return np.where((self._hashes[places] == hashes) & (self.rows[rows, 3] != BROKEN_LINK), rows, -1)

    @functools.cached_property
    def folders(self) -> dict[str, Folder]:
        names = self._names.to_pylist()
        tree = {os.fsdecode(folder): Folder([], []) for folder in (b"", *sorted(folders_of(names)))}
        for folder in filter(None, tree):
            parent, _, name = folder.rpartition("/")
            tree[parent].folders.append(name)
        for path in os.fsdecode(b"\0".join(names)).split("\0") if names else ():
            parent, _, name = path.rpartition("/")
            tree[parent].files.append(name)
        return tree

    def read(self, member: Member, offset: int, length: int) -> bytes:
        if member.method != PLAIN and (member.size <= _IN_MEMORY_BYTES or (offset == 0 and length >= member.size)):
            return zips.unpack(self.source.read(*member[:2]), *member[2:])[offset : offset + length]
        if member.method != PLAIN and offset == 0 and length <= _GLANCE_BYTES:
            start = b""
            for block in zips.unpack_in_blocks(self.source.read, member):
                if len(start := start + block) >= length:
                    return start[:length]
        return self.extent(member).read(offset, length)

    def open(self, member: Member) -> BinaryIO:
        if member.size <= _IN_MEMORY_BYTES:
            return io.BytesIO(self.read(member, 0, member.size))
        return self.extent(member).open()

    def extent(self, member: Member) -> Extent:
        """Where the member's own bytes can be read by range. A zip member is unpacked and checked for that, once."""
        if member.method == PLAIN:
            return self.source.part(member.offset, member.size)
        copy = join(self._work, digest(self.path, member.offset))
        store = real_store_for(copy)
        try:
            store.stat(copy)
        except FileNotFoundError:
            with store.create(copy) as file:
                for block in zips.unpack_in_blocks(self.source.read, member):
                    file.write(block)
        return Extent(copy, 0, member.size)


def may_have_top(path: str, file: Extent, other_than: str) -> bool:
    """False if the archive's start shows that it has no lone top folder, or none but `other_than`."""
    if _is_zip(path, start := file.read(0, MAGIC_BYTES)):
        return True
    with file.open() as raw, decompressed(raw, compression_of(start)) as stream, open(os.devnull, "wb") as nowhere:
        forward = tars.Copier(stream, nowhere, _allowance(path, file, None))
        return tars.first_folder(path, forward) not in (None, os.fsencode(other_than))


def _bytes_on_disk(file: Extent, outer: Archive | None) -> float:
    return file.length * (outer.packed_share if outer else 1)


def _allowance(path: str, file: Extent, outer: Archive | None) -> Allowance:
    floor = limits.INNER_EXPANSION_BYTES if outer else limits.EXPANSION_BYTES
    return Allowance(path, max(floor, int(_bytes_on_disk(file, outer) * limits.EXPANSION)))


def _is_zip(path: str, start: bytes) -> bool:
    return zips.is_zip(start) or (path.lower().endswith(".zip") and not compression_of(start))


def _list(path: str, file: Extent, copy: str, allowance: Allowance) -> tuple[Members, Extent]:
    """The members, and the bytes that their offsets count in: for a compressed tar file, its plain copy."""
    with _pinned(path):
        start = file.read(0, MAGIC_BYTES)
        if not start or start.lstrip().startswith(b"<"):
            raise DataError(f"{path} is {'a web page' if start else 'empty'}, not an archive. Download it again.")
        if _is_zip(path, start):
            return zips.list_zip(path, file.read, file.length, allowance), file
        with file.open() as raw:
            if not (compression := compression_of(start)):
                return tars.list_tar(path, raw, allowance), file
            with decompressed(raw, compression) as stream, real_store_for(copy).create(copy) as plain:
                copier = tars.Copier(stream, plain, allowance)
                return tars.list_tar(path, copier, allowance), Extent(copy, 0, copier.tell())


@contextlib.contextmanager
def _pinned(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DataError(f"{path} changed or vanished while it was being read; run the job again") from None
