"""The local file system."""

import contextlib
import errno
import fcntl
import io
import itertools
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from .base import Folder, Read, Span, Stat, Store, replaced

_PAGE_ENTRIES = 500_000
_READ_AHEAD_FILES, _READ_AHEAD_BYTES = 64, 2 << 20
_WARM_FILE_SECONDS, _WARM_BYTES_A_SECOND = 10e-6, 3e9  # slower reads have come from the disk
_MAPPED_BYTES = 64 << 10
_SYNCS_AT_ONCE = 16  # the file system commits those that wait together in one write
_STAMP_MASK = (1 << 63) - 1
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

    def entries(self, path: str) -> Iterator[tuple[str, bool]]:
        with os.scandir(path) as entries:
            yield from ((entry.name, os.path.isdir(entry.path)) for entry in entries)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def stat(self, path: str) -> Stat:
        [found] = _stats([os.stat(path)])
        if found is None:
            raise FileNotFoundError(errno.ENOENT, "Not a regular file", path)
        return Stat(*found)

    def stat_many(self, paths: Sequence[str]) -> list[tuple[int, int] | None]:
        try:
            return _stats(map(os.stat, paths))
        except OSError:
            return super().stat_many(paths)

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(length)

    def read_many(self, reads: Iterable[Read]) -> Iterator[bytes | OSError]:
        remaining, is_cold = iter(reads), True
        while group := list(itertools.islice(remaining, _READ_AHEAD_FILES)):
            paths, offsets, lengths, stamps = zip(*group, strict=True)
            if len(group) > 1 and sum(lengths) > _READ_AHEAD_BYTES:
                half = len(group) // 2
                yield from itertools.chain(self.read_many(group[:half]), self.read_many(group[half:]))
                continue
            began = time.perf_counter()
            try:
                contents: Sequence[bytes | OSError] = _read_group(paths, offsets, lengths, stamps, is_cold)
            except _NOT_FOR_US as error:
                contents = [next(self.read_many([span])) for span in group] if len(group) > 1 else [error]
            is_cold = (
                time.perf_counter() - began > len(group) * _WARM_FILE_SECONDS + sum(lengths) / _WARM_BYTES_A_SECOND
            )
            yield from contents

    def view(self, span: Span) -> memoryview:
        if span.length < _MAPPED_BYTES:
            return super().view(span)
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
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            os.replace(temporary, path)
        except BaseException as error:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            if isinstance(error, OSError) and error.errno and error.filename is None:
                error.filename = path  # a failed write does not say which disk is full
            raise

    def move_many(self, moves: Sequence[tuple[str, str]]) -> list[str]:
        for folder in {os.path.dirname(target) for _, target in moves}:
            os.makedirs(folder or ".", exist_ok=True)
        unmoved = []
        for source, target in moves:
            try:
                os.replace(source, target)
            except FileNotFoundError:
                unmoved.append(target)
        return unmoved

    def write_durably(self, path: str, data: bytes, scratch: str) -> None:
        with self.create(path, scratch) as file:
            file.write(data)
            file.flush()
            _sync(file.name)
        _sync(os.path.dirname(path))

    def sync(self, paths: Sequence[str]) -> None:
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
            list(threads.map(_sync, paths))

    def delete_if_unchanged(self, path: str, stamp: int) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self.stat(path).stamp == stamp:
                os.unlink(path)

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

    def canonical_below(self, folder: str, name: str) -> str:
        path = os.path.join(folder, name)
        return self.canonical(path) if os.path.islink(path) else path


def _stats(results: Iterable[os.stat_result]) -> list[tuple[int, int] | None]:
    # Copy tools put an old modification time back; nothing can do that to the change time.
    return [
        (r.st_size, (r.st_mtime_ns + 2 * r.st_ctime_ns) & _STAMP_MASK) if stat.S_ISREG(r.st_mode) else None
        for r in results
    ]


def _read_group(
    paths: Sequence[str], offsets: Sequence[int], lengths: Sequence[int], stamps: Sequence[int | None], is_cold: bool
) -> list[bytes]:
    """Each step is one `map`, since a Python loop would cost as much as reading a small file does."""
    files: list[int] = []
    is_one_file = paths.count(paths[0]) == stamps.count(stamps[0]) == len(paths)  # an archive, or a pack of blobs
    try:
        files.extend(map(os.open, paths[:1] if is_one_file else paths, itertools.repeat(os.O_RDONLY)))
        sources = files * len(paths) if is_one_file else files
        if is_cold:  # the kernel then fetches them side by side, which needs no threads
            list(map(_advise, sources, offsets, lengths, itertools.repeat(_WILL_NEED)))
        contents = list(map(os.pread, sources, lengths, offsets))
        if any(stamps):
            for path, stamp, now in zip(paths, stamps, _stats(map(os.fstat, files)), strict=False):
                if stamp is not None and (now is None or now[1] != stamp):
                    raise replaced(path)
        return contents
    finally:
        list(map(os.close, files))


def _sync(path: str) -> None:
    try:
        file = os.open(path, os.O_RDONLY)
    except _NOT_FOR_US:
        return
    try:
        if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves the data in the drive's cache
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)
        else:
            os.fsync(file)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync a folder
            error.filename = path
            raise
    finally:
        os.close(file)


def write_behind(file: BinaryIO) -> None:
    """Starts sending what has been written to the disk, so that a later `sync` has little to wait for.

    It also lets the kernel reuse those pages. Otherwise the output pushes the input out of the page cache.
    """
    if isinstance(file, io.BufferedWriter):
        file.flush()
        _advise(file.fileno(), 0, 0, _DONT_NEED)
