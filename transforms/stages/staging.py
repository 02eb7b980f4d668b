"""Writes a file to the staging folder, and takes its size and checksum on the way."""

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from zlib_ng import zlib_ng

from ..core.checksums import file_entry, new_checksum
from ..storage.local import write_behind
from .workspace import Build

_WRITE_BEHIND_BYTES = 2 << 20
_GZIP_LEVEL = 2  # level 1 makes JPEGs larger


class StagedFile:
    """Takes a file's size and checksum while it is written."""

    def __init__(self, path: str, file: BinaryIO, compression: str | None) -> None:
        self.path, self.size = path, 0
        self._file, self._checksum = file, new_checksum()
        self._gzip = zlib_ng.compressobj(_GZIP_LEVEL, wbits=31) if compression else None

    def write(self, data: bytes | memoryview) -> None:
        self._put(self._gzip.compress(data) if self._gzip else data)

    def finish(self) -> None:
        if self._gzip:
            self._put(self._gzip.flush())
        write_behind(self._file)

    @property
    def entry(self) -> dict[str, Any]:
        return file_entry(self.path, self.size, self._checksum.hexdigest())

    def _put(self, data: bytes | memoryview) -> None:
        self._file.write(data)
        self._checksum.update(data)
        if self.size // _WRITE_BEHIND_BYTES != (self.size + len(data)) // _WRITE_BEHIND_BYTES:
            write_behind(self._file)
        self.size += len(data)


@contextlib.contextmanager
def staged_file(build: Build, path: str, compression: str | None = None) -> Iterator[StagedFile]:
    with build.create(path) as file:
        staged = StagedFile(path, file, compression)
        yield staged
        staged.finish()


def stage(build: Build, path: str, data: bytes | memoryview) -> dict[str, Any]:
    """Stages a whole file, and gives its manifest entry."""
    with staged_file(build, path) as file:
        file.write(data)
    return file.entry
