"""The local file system."""

import contextlib
import errno
import io
import itertools
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from .base import Folder, Span, Stat, Store

_PAGE_ENTRIES = 500_000
_READ_AHEAD_FILES = 64
_WRITE_BEHIND_BYTES = 8 << 20
_NOT_FOR_US = (FileNotFoundError, PermissionError)
_advise = getattr(os, "posix_fadvise", lambda *_: None)  # macOS has none
_WILL_NEED, _DONT_NEED = getattr(os, "POSIX_FADV_WILLNEED", 0), getattr(os, "POSIX_FADV_DONTNEED", 0)


class LocalStore(Store):
    def list_folder(self, path: str) -> Iterator[Folder]:
        with os.scandir(path) as entries:
            while True:
                page = Folder([], [])
                for entry in itertools.islice(entries, _PAGE_ENTRIES):
                    try:
                        (page.folders if entry.is_dir() else page.files).append(entry.name)
                    except OSError:  # a link that leads nowhere; `stat` will say so
                        page.files.append(entry.name)
                if not page.files and not page.folders:
                    return
                yield page

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def stat(self, path: str) -> Stat:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            raise FileNotFoundError(errno.ENOENT, "Not a regular file", path)
        # Copy tools put an old modification time back; nothing can do that to the change time.
        return Stat(found.st_size, (found.st_mtime_ns * 31 + found.st_ctime_ns) & 0x7FFF_FFFF_FFFF_FFFF)

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(length)

    def read_many(self, spans: Iterable[tuple[str, int, int]]) -> Iterator[bytes | OSError]:
        remaining = iter(spans)
        while group := list(itertools.islice(remaining, _READ_AHEAD_FILES)):
            opened: list[int | OSError] = []
            try:
                for path, offset, length in group:
                    opened.append(_open_and_prefetch(path, offset, length))
                for file, (_, offset, length) in zip(opened, group, strict=True):
                    yield os.pread(file, length, offset) if isinstance(file, int) else file
                    if offset and isinstance(file, int):  # one of our own blobs, which is read only once
                        _advise(file, offset, length, _DONT_NEED)
            finally:
                for file in opened:
                    if isinstance(file, int):
                        os.close(file)

    def view(self, span: Span) -> memoryview:
        import pyarrow  # Python's own mmap would hold a file descriptor for each view

        with pyarrow.memory_map(os.fsencode(span.path)) as file:
            file.seek(span.offset)
            return memoryview(file.read_buffer(span.length))

    @contextlib.contextmanager
    def create(self, path: str, scratch: str | None = None) -> Iterator[BinaryIO]:
        temporary = os.path.join(scratch or os.path.dirname(path), f".{secrets.token_hex(8)}.tmp")
        os.makedirs(os.path.dirname(temporary) or ".", exist_ok=True)
        try:
            with open(temporary, "xb") as file:
                yield file
            self.move_many([(temporary, path)])
        except BaseException as error:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            if isinstance(error, OSError) and error.errno and error.filename is None:
                error.filename = path  # a failed write does not say which disk is full
            raise

    def move_many(self, moves: Sequence[tuple[str, str]]) -> None:
        for folder in {os.path.dirname(target) for _, target in moves}:
            os.makedirs(folder or ".", exist_ok=True)
        for source, target in moves:
            try:
                os.replace(source, target)
            except FileNotFoundError:
                if not os.path.exists(target):
                    raise

    def delete_many(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def delete_tree(self, path: str) -> None:
        shutil.rmtree(path, ignore_errors=True)

    def delete_if_empty(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(folder)

    def canonical(self, path: str) -> str:
        return os.path.realpath(path)


def _open_and_prefetch(path: str, offset: int, length: int) -> int | OSError:
    """The kernel then fetches a group's cold files side by side, which needs no threads."""
    try:
        file = os.open(path, os.O_RDONLY)
    except _NOT_FOR_US as error:
        return error
    _advise(file, offset, length, _WILL_NEED)
    return file


def write_behind(file: BinaryIO, before: int, after: int) -> None:
    """Call it as a large file grows, to send its bytes on to the disk and let the kernel reuse their pages.

    Otherwise the output pushes the input out of the page cache, and on a virtual machine each fresh page is slow.
    """
    if before // _WRITE_BEHIND_BYTES != after // _WRITE_BEHIND_BYTES and isinstance(file, io.BufferedWriter):
        _advise(file.fileno(), 0, 0, _DONT_NEED)
