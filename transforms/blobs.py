"""Payloads that Scan hands to Write by address: an input file as it is, or bytes that Scan made."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from . import storage
from .columns import decoded
from .core.checksums import Entry, file_entry, new_checksum
from .errors import DataError
from .hashing import hash_bytes, hash_each

Blob = tuple[bytes, int, int, int]  # path, offset, length, hash
_TYPE = pa.struct([("path", pa.binary()), ("offset", pa.int64()), ("length", pa.int64()), ("hash", pa.uint64())])


class Pack(contextlib.ExitStack):
    """One file of blobs, which appears when the block ends."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        self._file: BinaryIO | None = None
        self._size, self._checksum = 0, new_checksum()

    @property
    def entries(self) -> list[Entry]:
        """The file's name, size and checksum; nothing while it has no blob."""
        return [file_entry(os.path.basename(self._path), self._size, self._checksum.hexdigest())] if self._file else []

    def add(self, data: bytes | memoryview) -> Blob:
        if self._file is None:
            self._file = self.enter_context(storage.store_for(self._path).create(self._path))
        length = memoryview(data).nbytes
        self._file.write(data)
        self._checksum.update(data)
        self._size += length
        return os.fsencode(self._path), self._size - length, length, hash_bytes(data)


def whole_file(path: bytes, data: bytes) -> Blob:
    return path, 0, len(data), hash_bytes(data)


def whole_files(paths: pa.ChunkedArray, sizes: np.ndarray, hashes: np.ndarray) -> pa.StructArray:
    columns = [paths.combine_chunks(), np.zeros(len(sizes), np.int64), sizes.astype(np.int64), hashes]
    return pa.StructArray.from_arrays(columns, fields=list(_TYPE))


def blob_column(blobs: Sequence[Blob]) -> pa.StructArray:
    return pa.array(blobs, _TYPE)


def read_blobs(column: pa.StructArray | pa.ChunkedArray) -> list[bytes]:
    """The bytes of each blob, checked against what Scan saw."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    names, offsets, lengths, hashes = column.flatten()
    paths = decoded(names, os.fsdecode)
    payloads: list[Any] = list(storage.read_many(paths, offsets.to_numpy().tolist(), lengths.to_numpy().tolist()))
    if set(map(type, payloads)) - {bytes}:
        error = next(payload for payload in payloads if isinstance(payload, OSError))
        raise error if isinstance(error, PermissionError) else changed(error.filename)
    for row in np.flatnonzero(hash_each(payloads) != hashes.to_numpy()):
        raise changed(paths[row])
    return payloads


def check_unchanged(paths: Sequence[str], stamps: Sequence[int]) -> None:
    """Call it after reading a file in parts, or more than once, with the stamp that the listing gave it."""
    for path, stamp, now in zip(paths, stamps, storage.stat_many(paths), strict=True):
        if now is None or now[1] != stamp:
            raise changed(path)


def changed(path: str) -> DataError:
    return DataError(f"{path} changed or vanished while the job was running. Nothing was published; run it again.")
