"""Tar files. They have no directory, so listing one takes a pass over it."""

import os
import tarfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from ...errors import DataError
from ..base import is_clutter
from ..compression import DAMAGE
from .members import BROKEN_LINK, Allowance, Link, Member, Members, cut_or_damaged

_BLOCK_BYTES = 1 << 20
_HEADER_BYTES = 16 << 20  # a long name, or extended attributes


class Copier:
    """Lets `tarfile` seek forward in a stream, and copies all that passes by."""

    def __init__(self, stream: BinaryIO, copy: BinaryIO, allowance: Allowance) -> None:
        self._stream, self._copy, self._allowance = stream, copy, allowance
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(_BLOCK_BYTES, position - self._position)):
            pass

    def read(self, length: int) -> bytes:
        if not 0 <= length <= _HEADER_BYTES:
            raise tarfile.ReadError("a header has an impossible size")
        data = self._stream.read(length)
        self._position += len(data)
        self._allowance.check(self._position, 0)
        self._copy.write(data)
        return data


def list_tar(path: str, stream: BinaryIO | Copier, allowance: Allowance) -> Members:
    names, rows, links = list[bytes](), list[Member](), dict[int, Link]()
    for entry in _entries(path, stream):
        allowance.check(entry.offset_data + entry.size, len(names))
        if entry.issparse():
            raise DataError(f"{path} has the sparse member {entry.name!r}; pack it again without --sparse")
        if entry.issym() or entry.islnk():
            links[len(names)] = Link(_raw(entry.linkname), entry.islnk())
        names.append(_raw(entry.name))
        is_file = entry.isreg()
        rows.append(Member(entry.offset_data, entry.size, entry.size) if is_file else Member(0, 0, 0, BROKEN_LINK))
    return Members(names, np.array(rows, np.int64).reshape(-1, len(Member._fields)), links)


def first_folder(path: str, stream: Copier) -> bytes | None:
    """The top folder of the first file. No other can be the archive's lone top folder."""
    for entry in _entries(path, stream):
        parts = [part for part in _raw(entry.name).split(b"/") if part not in (b"", b".")]
        if parts and not is_clutter(os.fsdecode(parts[0])):
            return parts[0] if len(parts) > 1 else None
    return None


def _entries(path: str, stream: Any) -> Iterator[tarfile.TarInfo]:
    """All but folders. The stream is read to its end, where a compressed one has its checksum."""
    try:
        tar: Any = tarfile.TarFile(fileobj=stream, tarinfo=_StrictEntry, encoding="utf-8")
        while entry := tar.next():
            tar.members.clear()
            if entry.size < 0:
                raise tarfile.ReadError("a member has a negative size")
            if not entry.isdir() and entry.type != b"V":  # GNU tar's label for a tape
                yield entry
        while rest := stream.read(_BLOCK_BYTES):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("there is data after its end mark, as when tar files are joined with cat")
    except (tarfile.TarError, ValueError, *DAMAGE) as error:
        if getattr(error, "errno", None):
            raise
        raise cut_or_damaged(path, error) from None


class _StrictEntry(tarfile.TarInfo):
    """`tarfile` takes a cut or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(f"{error} at byte {tar.offset:,}") from None


def _raw(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
