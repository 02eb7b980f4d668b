"""What Cloud Storage and S3 have in common: flat keys, slow requests, and no rename."""

import abc
import collections
import contextlib
import errno
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, BinaryIO, NamedTuple, cast

from ..errors import DataError, ShardwrightError, UsageError
from .base import Folder, Stat, Store

REQUESTS_AT_ONCE = 32
_READ_AHEAD_BYTES = 64 << 20
_STREAM_BUFFER_BYTES = 1 << 20
_SPOOL_BYTES = 16 << 20


class StoreFailure(ShardwrightError):
    """The service failed even after retries. It is no OSError, so that nothing takes it for a fault of one input."""


class Page(NamedTuple):
    """One answer to a listing request, with whole keys."""

    objects: list[tuple[str, Stat]]
    prefixes: list[str]


class ObjectStore(Store):
    """A subclass makes single requests, with its client's retries; `_translate` says what their errors mean."""

    @abc.abstractmethod
    def _list(self, bucket: str, prefix: str, delimiter: str, page_size: int = 1000) -> Iterator[Page]: ...

    @abc.abstractmethod
    def _head(self, bucket: str, key: str) -> Stat: ...

    @abc.abstractmethod
    def _get(self, bucket: str, key: str, first: int, last: int | None) -> bytes:
        """Bytes `first` to `last`, inclusive. A range past the end gives none."""

    @abc.abstractmethod
    def _put(self, bucket: str, key: str, file: IO[bytes], size: int) -> None: ...

    @abc.abstractmethod
    def _copy(self, bucket: str, key: str, to_bucket: str, to_key: str) -> None: ...

    @abc.abstractmethod
    def _delete(self, bucket: str, key: str) -> None: ...

    @abc.abstractmethod
    def _translate(self, error: Exception, path: str) -> Exception | None:
        """Our error for one of the client's; None for any other."""

    def list_folder(self, path: str) -> Iterator[Folder]:
        bucket, prefix = _bucket_and_prefix(path)
        empty = True
        with self._errors(path):
            for page in self._list(bucket, prefix, "/"):
                empty = empty and not page.objects and not page.prefixes
                # Consoles and mounts mark a folder with an empty object named like it.
                files = [(key[len(prefix) :], stat) for key, stat in page.objects if not key.endswith("/")]
                folders = [key[len(prefix) : -1] for key in page.prefixes]
                if "" in folders:
                    raise DataError(f"{path}: some names below it hold two slashes in a row; rename them")
                if files or folders:
                    yield Folder([name for name, _ in files], folders, [stat for _, stat in files])
        if empty and prefix:
            raise missing(path)

    def is_folder(self, path: str) -> bool:
        bucket, prefix = _bucket_and_prefix(path)
        with contextlib.suppress(FileNotFoundError), self._errors(path):
            return any(page.objects or not prefix for page in self._list(bucket, prefix, "", page_size=1))
        return False

    def stat(self, path: str) -> Stat:
        with self._errors(path):
            return self._head(*_bucket_and_key(path))

    def open(self, path: str) -> BinaryIO:
        return io.BufferedReader(_RangeReader(self, path), _STREAM_BUFFER_BYTES)

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        if length == 0:  # HTTP has no empty range
            self.stat(path)
            return b""
        with self._errors(path):
            return self._get(*_bucket_and_key(path), offset, None if length is None else offset + length - 1)

    def read_many(self, spans: Iterable[tuple[str, int, int]]) -> Iterator[bytes | OSError]:
        def read(path: str, offset: int, length: int) -> bytes | OSError:
            try:
                return self.read(path, offset, length)
            except (FileNotFoundError, PermissionError) as error:
                return error

        pending: collections.deque[tuple[Future[bytes | OSError], int]] = collections.deque()
        pending_bytes = 0
        with _threads() as pool:
            for path, offset, length in spans:
                while pending and (len(pending) >= 4 * REQUESTS_AT_ONCE or pending_bytes + length > _READ_AHEAD_BYTES):
                    oldest, size = pending.popleft()
                    pending_bytes -= size
                    yield oldest.result()
                pending.append((pool.submit(read, path, offset, length), length))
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

    def move_many(self, moves: Sequence[tuple[str, str]]) -> None:
        def move(pair: tuple[str, str]) -> None:
            source, target = pair
            try:
                with self._errors(source):
                    self._copy(*_bucket_and_key(source), *_bucket_and_key(target))
            except FileNotFoundError:
                self.stat(target)
            else:
                self._delete_if_there(source)

        _for_each(move, [(source, target) for source, target in moves if source != target])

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
    def _errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (ours := self._translate(error, path)) is None:
                raise
            raise ours from error


class _RangeReader(io.RawIOBase):
    def __init__(self, store: Store, path: str) -> None:
        self._store, self._path = store, path
        self._size = store.stat(path).size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self._size)

    def _next(self, length: int) -> bytes:
        length = min(length, self._size - self._position)
        data = self._store.read(self._path, self._position, length) if length > 0 else b""
        self._position += len(data)
        return data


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


def _for_each(action: Callable[[Any], None], items: Sequence[Any]) -> None:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(action, items))
