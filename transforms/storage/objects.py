"""What Cloud Storage and S3 have in common: flat keys, slow requests, and no rename."""

import abc
import collections
import contextlib
import errno
import functools
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, BinaryIO, NamedTuple, cast

from ..errors import DataError, UsageError
from .base import Folder, Read, Stat, Store, replaced
from .range_reader import RangeReader

REQUESTS_AT_ONCE = 32
_READ_AHEAD_BYTES = 64 << 20
_STREAM_BUFFER_BYTES = 1 << 20
_SPOOL_BYTES = 16 << 20
_LAST_CHARACTER = "\U0010ffff"


class Page(NamedTuple):
    """One answer to a listing request, with whole keys."""

    objects: list[tuple[str, Stat]]
    prefixes: list[str]


class Conflict(Exception):
    """The object is not the version that a conditional request expected."""


class ObjectStore(Store):
    """A subclass makes single requests, with its client's retries; `_translate` says what their errors mean."""

    @abc.abstractmethod
    def _list(self, bucket: str, prefix: str, delimiter: str, start: str = "", size: int = 1000) -> Iterator[Page]:
        """Pages of up to `size` entries, in order, from the key `start`, which itself may be left out."""

    @abc.abstractmethod
    def _head(self, bucket: str, key: str) -> Stat: ...

    @abc.abstractmethod
    def _get(self, bucket: str, key: str, first: int, last: int | None, stamp: int | None) -> bytes:
        """Bytes `first` to `last`, inclusive. A range past the end gives none. Another stamp raises Conflict."""

    @abc.abstractmethod
    def _put_if(self, bucket: str, key: str, data: bytes, stamp: int | None) -> None:
        """Raises Conflict unless the object has that stamp or, for None, does not exist."""

    @abc.abstractmethod
    def _delete_if(self, bucket: str, key: str, stamp: int) -> None:
        """Raises Conflict if the object has another stamp."""

    @abc.abstractmethod
    def _put(self, bucket: str, key: str, file: IO[bytes], size: int) -> None: ...

    @abc.abstractmethod
    def _copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None: ...

    @abc.abstractmethod
    def _delete(self, bucket: str, key: str) -> None: ...

    @abc.abstractmethod
    def _translate(self, error: Exception, path: str) -> Exception | None:
        """Our error for one of the client's; None for any other."""

    def list_folder(self, path: str, after: str = "", up_to: str | None = None) -> Iterator[Folder]:
        """`after` and `up_to` pick a range of names. A folder's name counts with its slash."""
        bucket, prefix = _bucket_and_prefix(path)
        seen = False
        with self._errors(path):
            for page in self._list(bucket, prefix, "/", after and prefix + after):
                entries = {key[len(prefix) :]: stat for key, stat in page.objects}
                names = sorted([*entries, *(key[len(prefix) :] for key in page.prefixes)])
                if "/" in names:
                    raise DataError(f"{path}: some names below it hold two slashes in a row; rename them")
                seen = seen or bool(names)
                # This also drops the empty object with which consoles and mounts mark a folder.
                wanted = [name for name in names if after < name and (up_to is None or name <= up_to)]
                if wanted:
                    files = [name for name in wanted if not name.endswith("/")]
                    folders = [name[:-1] for name in wanted if name.endswith("/")]
                    yield Folder(files, folders, [entries[name] for name in files])
                if up_to is not None and names and names[-1] >= up_to:
                    return
        if prefix and not after and not seen:
            raise missing(path)

    def cut_points(self, path: str, after: str, count: int) -> list[str]:
        """Names that divide a folder's entries after `after` into about `count` ranges, found without listing them.

        Each request asks for one key and skips all others that begin alike, which finds how the names branch.
        """
        bucket, prefix = _bucket_and_prefix(path)

        def branches(stem: str) -> list[str]:
            found: list[str] = []
            start = prefix + max(stem, after)
            while len(found) < count:
                with self._errors(path):
                    pages = self._list(bucket, prefix + stem, "", start, size=2)
                    key = next((key for page in pages for key, _ in page.objects if key > start), None)
                if key is None or (branch := key[len(prefix) :][: len(stem) + 1]) in found:
                    break
                found.append(branch)
                start = prefix + branch + _LAST_CHARACTER
            return [branch for branch in found if not branch.endswith("/")]

        stems, points = [""], set[str]()
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            while stems and len(points) < count:
                levels = list(pool.map(branches, stems))
                stems = [branch for level in levels for branch in level]
                points.update(branch for level in levels for branch in level[1:])
        return sorted(point for point in points if point > after)

    def is_folder(self, path: str) -> bool:
        bucket, prefix = _bucket_and_prefix(path)
        with contextlib.suppress(FileNotFoundError), self._errors(path):
            return any(page.objects or not prefix for page in self._list(bucket, prefix, "", size=1))
        return False

    def stat(self, path: str) -> Stat:
        with self._unless_absent(path), self._errors(path):
            return self._head(*_bucket_and_key(path))

    def stat_many(self, paths: Sequence[str]) -> list[tuple[int, int] | None]:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(lambda path: Store.stat_many(self, [path])[0], paths))

    def open(self, path: str) -> BinaryIO:
        found = self.stat(path)
        return io.BufferedReader(
            RangeReader(functools.partial(self.read, path, stamp=found.stamp), found.size), _STREAM_BUFFER_BYTES
        )

    def read(self, path: str, offset: int = 0, length: int | None = None, stamp: int | None = None) -> bytes:
        if length == 0:  # HTTP has no empty range
            self.stat(path)
            return b""
        try:
            with self._unless_absent(path), self._errors(path):
                return self._get(*_bucket_and_key(path), offset, None if length is None else offset + length - 1, stamp)
        except Conflict:
            raise replaced(path) from None

    def read_many(self, reads: Iterable[Read]) -> Iterator[bytes | OSError]:
        def read(path: str, offset: int, length: int, stamp: int | None) -> bytes | OSError:
            try:
                return self.read(path, offset, length, stamp)
            except (FileNotFoundError, PermissionError) as error:
                return error

        pending: collections.deque[tuple[Future[bytes | OSError], int]] = collections.deque()
        pending_bytes = 0
        with _threads() as pool:
            for path, offset, length, stamp in reads:
                while pending and (len(pending) >= 4 * REQUESTS_AT_ONCE or pending_bytes + length > _READ_AHEAD_BYTES):
                    oldest, size = pending.popleft()
                    pending_bytes -= size
                    yield oldest.result()
                pending.append((pool.submit(read, path, offset, length, stamp), length))
                pending_bytes += length
            while pending:
                yield pending.popleft()[0].result()

    @contextlib.contextmanager
    def create(self, path: str, scratch: str | None = None) -> Iterator[BinaryIO]:
        # An upload from a finished file can be repeated, and a killed worker leaves no half-made object.
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            yield cast(BinaryIO, spool)
            size = spool.seek(0, io.SEEK_END)
            spool.seek(0)
            with self._errors(path):
                self._put(*_bucket_and_key(path), spool, size)

    def write_if_unchanged(self, path: str, data: bytes, stamp: int | None) -> None:
        """Writes nothing unless the object has that stamp or, for None, does not exist. Read it to see who won."""
        with contextlib.suppress(Conflict), self._errors(path):
            self._put_if(*_bucket_and_key(path), data, stamp)

    def delete_if_unchanged(self, path: str, stamp: int) -> None:
        with contextlib.suppress(Conflict, FileNotFoundError), self._errors(path):
            self._delete_if(*_bucket_and_key(path), stamp)

    def move_many(self, moves: Sequence[tuple[str, str]]) -> list[str]:
        def move(pair: tuple[str, str]) -> str | None:
            source, target = pair
            try:
                with self._unless_absent(source), self._errors(source):
                    self._copy(*_bucket_and_key(source), *_bucket_and_key(target))
            except FileNotFoundError:
                return target
            self._delete_if_there(source)
            return None

        return list(filter(None, _for_each(move, [(source, target) for source, target in moves if source != target])))

    def delete_many(self, paths: Sequence[str]) -> None:
        _for_each(self._delete_if_there, paths)

    def delete_tree(self, path: str) -> None:
        bucket, prefix = _bucket_and_prefix(path)
        root = f"{path.partition('://')[0]}://{bucket}/"
        with contextlib.suppress(FileNotFoundError), self._errors(path):
            for page in self._list(bucket, prefix, ""):
                self.delete_many([root + key for key, _ in page.objects])

    def _delete_if_there(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._errors(path):
            self._delete(*_bucket_and_key(path))

    @contextlib.contextmanager
    def _unless_absent(self, path: str) -> Iterator[None]:
        """A policy on `photos/*` does not cover the key `photos`, so asking for that is refused though it is absent."""
        try:
            yield
        except PermissionError:
            bucket, key = _bucket_and_key(path)
            try:
                with self._errors(path):
                    first = next(self._list(bucket, key, "", size=1)).objects
                is_absent = not first or first[0][0] != key
            except PermissionError:
                with self._errors(path):
                    next(self._list(bucket, key + "/", "", size=1))  # a folder, if only what is below it is allowed
                is_absent = True
            if is_absent:
                raise missing(path) from None
            raise

    @contextlib.contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (ours := self._translate(error, path)) is None:
                raise
            raise ours from error


def missing(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such object or bucket", path)


def forbidden(path: str) -> PermissionError:
    return PermissionError(errno.EACCES, "Permission denied", path)


def _split(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    if not bucket:
        raise UsageError(f"{path}: the bucket's name is missing")
    return bucket, key


def _bucket_and_key(path: str) -> tuple[str, str]:
    bucket, key = _split(path)
    if not key:
        raise missing(path)
    return bucket, key


def _bucket_and_prefix(path: str) -> tuple[str, str]:
    bucket, key = _split(path)
    key = key.rstrip("/")
    return bucket, key and key + "/"


@contextlib.contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _for_each(action: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(action, items))
