"""Serves the members of archives under ordinary paths, so that no job needs to know of them."""

import collections
import contextlib
import errno
import itertools
import os
import posixpath
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NoReturn

from ...errors import DataError
from .. import mount, mounted, real_store_for
from ..base import DamagedFile, Folder, Read, Stat, Store, replaced
from .archive import Archive, Extent, may_have_top
from .members import PLAIN, Member
from .zips import Damaged, unpack

_READS_AT_ONCE = 8192


class ArchiveStore(Store):
    """The archives that one run reads. Each is shown as a folder; any other path goes to its real store.

    work     A folder of this run's own that all workers share, for indexes and for what must be unpacked.
    receipt  Plain values for run.json, by which a rerun knows the archives without opening them.
    """

    def __init__(self, work: str) -> None:
        self.work = work
        self.receipt: dict[str, Any] = {}
        self.archives: dict[str, str] = {}  # by the folder that shows each
        self._above: dict[str, dict[str, str]] = {}  # by folder: the archives in it, and the folders in their stead
        self._opened: dict[str, Archive] = {}
        self._places: dict[str, str | None] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling a step mounts the archives in the worker's process."""
        return _mounted_again, (self.work, self.receipt, self.archives, self._above)

    def add(self, archive: str, folder: str, root: str | None = None) -> None:
        """With the `root` of an input that holds the archive, listings show the folder instead of the archive."""
        self.archives[folder] = archive
        self._places = {}
        if root:
            parent, name = posixpath.split(archive)
            self._above.setdefault(parent, {})[name] = posixpath.basename(folder)
            while len(parent) > len(root):
                self._above.setdefault(parent := posixpath.dirname(parent), {})

    def covers(self, path: str) -> bool:
        return bool(self._shown_by(path.rpartition("/")[0])) or path in self.archives or path.rstrip("/") in self._above

    def archive(self, path: str) -> Archive:
        with self._lock:
            if path not in self._opened:
                self._opened[path] = Archive.saved(path, self.work) or self._build(path)
            return self._opened[path]

    def may_have_top(self, path: str, other_than: str) -> bool:
        return may_have_top(path, self._extent(path), other_than)

    def _extent(self, path: str) -> Extent:
        """Where a file's bytes are, whether it is a member or not."""
        if found := self._member(path):
            with _explained(path):
                return found[0].extent(found[1])
        return Extent(path, 0, *real_store_for(path).stat(path))

    def list_folder(self, path: str) -> Iterator[Folder]:
        path = path.rstrip("/")
        pages: Iterable[Folder | None]
        if folder := self._shown_by(path):
            pages = [self.archive(self.archives[folder]).folders.get(path[len(folder) + 1 :])]
        else:
            pages = real_store_for(path).list_folder(path)
        shown = self._above.get(path, {})
        for page in pages:
            if page is None:
                raise _missing(path)
            files = [name for name in page.files if name not in shown] if shown else page.files
            yield Folder(files, page.folders + [shown[name] for name in page.files if name in shown])

    def is_folder(self, path: str) -> bool:
        path = path.rstrip("/")
        if not (folder := self._shown_by(path)):
            return real_store_for(path).is_folder(path)
        return path == folder or path[len(folder) + 1 :] in self.archive(self.archives[folder]).folders

    def stat(self, path: str) -> Stat:
        if not (found := self._member(path)):
            return real_store_for(path).stat(path)
        return Stat(found[1].size, self.stat(found[0].path).stamp)

    def stat_many(self, paths: Sequence[str]) -> list[tuple[int, int] | None]:
        stats: dict[int, tuple[int, int] | None] = {}
        for archive, places, rows in self._look_up(paths):
            if archive is None:
                real = [paths[place] for place in places]
                stats.update(zip(places, real_store_for(real[0]).stat_many(real), strict=True))
            elif (now := self.stat_many([archive.path])[0]) and len(archive.rows):
                sizes = zip(places, rows.tolist(), archive.rows[rows, 2].tolist(), strict=True)
                stats.update({place: (size, now[1]) for place, row, size in sizes if row >= 0})
        return list(map(stats.get, range(len(paths))))

    def open(self, path: str) -> BinaryIO:
        if not (found := self._member(path)):
            return real_store_for(path).open(path)
        with _explained(path):
            return found[0].open(found[1])

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        if not (found := self._member(path)):
            return real_store_for(path).read(path, offset, length)
        with _explained(path):
            return found[0].read(found[1], offset, found[1].size if length is None else length)

    def read_many(self, reads: Iterable[Read]) -> Iterator[bytes | OSError]:
        remaining = iter(reads)
        while group := list(itertools.islice(remaining, _READS_AT_ONCE)):
            yield from self._read_group(group)

    def canonical(self, path: str) -> str:
        return real_store_for(path).canonical(path)

    def canonical_below(self, folder: str, name: str) -> str:
        return real_store_for(folder).canonical_below(folder, name)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise OSError(errno.EROFS, "An archive cannot be written to")

    create = move_many = delete_if_unchanged = delete_many = delete_tree = _refuse

    def _read_group(self, reads: list[Read]) -> Iterator[bytes | OSError]:
        """Turns each read into one of a real file, so that the real store can overlap them."""
        found: list[Any] = [None] * len(reads)
        fetches: dict[Store, dict[int, Read]] = collections.defaultdict(dict)
        for archive, places, rows in self._look_up([read[0] for read in reads]):
            if archive is None:
                for place in places:
                    store = real_store_for(reads[place][0])
                    found[place], fetches[store][place] = (store, None), reads[place]
            elif len(archive.rows):
                source, base, _, source_stamp = archive.source
                store = real_store_for(source)
                wanted, stamps = fetches[store], (None, archive.stamp)
                for place, row, member in zip(places, rows.tolist(), archive.rows[rows].tolist(), strict=True):
                    if row >= 0 and reads[place][3] in stamps:
                        found[place] = store, member
                        wanted[place] = source, base + member[0], member[1], source_stamp
        streams = {store: store.read_many([some[at] for at in sorted(some)]) for store, some in fetches.items()}
        for (path, offset, length, _), one in zip(reads, found, strict=True):
            if one is None:
                yield _missing(path)
            elif (member := one[1]) is None:
                yield next(streams[one[0]])
            elif isinstance(data := next(streams[one[0]]), OSError):
                yield data if isinstance(data, PermissionError) else replaced(path)
            else:
                try:
                    yield (data if member[3] == PLAIN else unpack(data, *member[2:]))[offset : offset + length]
                except Damaged as problem:
                    yield DamagedFile(errno.EBADMSG, f"is damaged in the archive: {problem}", path)

    def _shown_by(self, folder: str) -> str | None:
        """The innermost of the archives' folders that is, or holds, this one."""
        if folder not in self._places:
            outer = folder
            while outer and outer not in self.archives:
                outer = outer.rpartition("/")[0]
            self._places[folder] = outer or None
        return self._places[folder]

    def _member(self, path: str) -> tuple[Archive, Member] | None:
        """None for a path that is in no archive."""
        if path.rstrip("/") in self.archives:
            raise _missing(path)
        [(archive, _, rows)] = self._look_up([path])
        if archive and rows[0] < 0:
            raise _missing(path)
        return (archive, Member(*archive.rows[rows[0]].tolist())) if archive else None

    def _look_up(self, paths: Sequence[str]) -> Iterator[tuple[Archive | None, list[int], Any]]:
        """For each archive, and for the paths in none: their places in `paths`, and their rows in the archive."""
        shares = collections.defaultdict(list)
        for place, folder in enumerate(map(self._shown_by, [path.rpartition("/")[0] for path in paths])):
            shares[folder].append(place)
        for folder, places in shares.items():
            if folder is None:
                yield None, places, None
            else:
                archive, start = self.archive(self.archives[folder]), len(folder) + 1
                names = os.fsencode("\0".join([paths[place][start:] for place in places])).split(b"\0")
                yield archive, places, archive.find(names)

    def _build(self, path: str) -> Archive:
        file, outer = self._extent(path), self._member(path)
        stamp = outer[0].stamp if outer else file.stamp
        return Archive.build(path, file, stamp or 0, self.work, outer[0] if outer else None)


def _mounted_again(work: str, receipt: dict[str, Any], archives: dict[str, str], above: dict[str, Any]) -> ArchiveStore:
    store = mounted()
    if not isinstance(store, ArchiveStore) or store.work != work:  # or else it keeps the indexes that it has loaded
        store = ArchiveStore(work)
    if store.archives != archives:
        store.archives, store._above, store._places = archives, above, {}
    store.receipt = receipt
    mount(store)
    return store


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except Damaged as problem:
        raise DataError(f"{path} is damaged in the archive: {problem}. Download or copy the archive again.") from None


def _missing(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such file in the archive", path)
