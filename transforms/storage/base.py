"""What a file system or an object store has to offer."""

import abc
import errno
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

CLUTTER = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found"})


class Stat(NamedTuple):
    size: int
    stamp: int  # a signed 64-bit number that changes whenever the content does


class Folder(NamedTuple):
    """Some of a folder's entries, by name. A large folder comes in several of these."""

    files: list[str]
    folders: list[str]
    stats: list[Stat] | None = None  # one for each file, where listing gives them free of charge


class Span(NamedTuple):
    path: str
    offset: int
    length: int


Read = tuple[str, int, int, int | None]  # path, offset, length, and the stamp that the file must have, if any


def replaced(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "Changed while it was in use", path)


class DamagedFile(OSError):
    """A member of an archive fails its check."""


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system."""
    return name[0] == "." or name.lower() in CLUTTER


class Store(abc.ABC):
    """Paths are literal, never patterns. Lasting failures are raised as the matching OSError."""

    @abc.abstractmethod
    def list_folder(self, path: str) -> Iterator[Folder]: ...

    def entries(self, path: str) -> Iterator[tuple[str, bool]]:
        """Each name in a folder, and whether it is a subfolder, for a caller that may need only the first few."""
        for page in self.list_folder(path):
            yield from ((name, False) for name in page.files)
            yield from ((name, True) for name in page.folders)

    @abc.abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abc.abstractmethod
    def stat(self, path: str) -> Stat:
        """Raises FileNotFoundError where there is no such file."""

    def stat_many(self, paths: Sequence[str]) -> list[tuple[int, int] | None]:
        """Each file's size and stamp; None for one that is missing or forbidden, or is a link to itself."""

        def stat(path: str) -> Stat | None:
            try:
                return self.stat(path)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP):
                    raise
                return None

        return [stat(path) for path in paths]

    @abc.abstractmethod
    def open(self, path: str) -> BinaryIO:
        """A seekable stream of the file's bytes."""

    @abc.abstractmethod
    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        """Up to `length` bytes from `offset`; by default the whole file."""

    @abc.abstractmethod
    def read_many(self, reads: Iterable[Read]) -> Iterator[bytes | OSError]:
        """The bytes of each read, in order, with reads overlapped and memory bounded.

        A missing, forbidden or damaged file gives its error as a value, and one with another stamp counts as missing.
        Any other failure is raised.
        """

    def view(self, span: Span) -> memoryview:
        """Like `read`, without a copy where the store allows that."""
        return memoryview(self.read(*span))

    @abc.abstractmethod
    def create(self, path: str, scratch: str | None = None) -> AbstractContextManager[BinaryIO]:
        """A stream whose bytes appear at `path`, whole, only if the block ends without an error.

        A store that needs a temporary name puts it in the folder `scratch`, by default beside `path`.
        """

    @abc.abstractmethod
    def move_many(self, moves: Sequence[tuple[str, str]]) -> list[str]:
        """Moves each source over its target. Returns the targets whose sources were not there."""

    def write_durably(self, path: str, data: bytes, scratch: str) -> None:
        """After a power cut, `path` holds all of the old bytes or all of the new; once this returns, the new."""
        with self.create(path, scratch) as file:
            file.write(data)

    def sync(self, paths: Sequence[str]) -> None:  # noqa: B027  (an object is durable once it is written)
        """Waits until these files and folders would survive a power cut. Missing ones are passed over."""

    @abc.abstractmethod
    def delete_if_unchanged(self, path: str, stamp: int) -> None:
        """Deletes the file, unless it is gone or has another stamp."""

    @abc.abstractmethod
    def delete_many(self, paths: Sequence[str]) -> None:
        """Deletes those of the files that exist."""

    @abc.abstractmethod
    def delete_tree(self, path: str) -> None:
        """Deletes a folder with all in it, if it exists."""

    def delete_if_empty(self, folder: str) -> None:  # noqa: B027  (an object store has no empty folders)
        """Deletes a folder that holds nothing."""

    def canonical(self, path: str) -> str:
        """The one spelling of a path, for comparisons."""
        return path.rstrip("/")

    def canonical_below(self, folder: str, name: str) -> str:
        """`canonical` for an entry of a folder whose own path is canonical already."""
        return posixpath.join(folder, name)
