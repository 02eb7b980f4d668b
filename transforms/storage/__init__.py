"""Files by literal path, on a disk, in an object store, or in an archive.

Beam's FileSystems is not used: it expands `[1]` and `*` in names, and builds a client for each call.
"""

import functools
import itertools
import json
import os
import posixpath
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import UsageError
from .base import Folder, Read, Span, Stat, Store
from .local import LocalStore

if TYPE_CHECKING:
    from .archives.store import ArchiveStore

__all__ = ["Folder", "Span", "Stat", "Store"]

_LOCAL = LocalStore()
_archives: "ArchiveStore | None" = None
EXTRAS = {"gs": "gcp", "s3": "aws"}  # by scheme: the extra of ours that has its client


def is_local(path: str) -> bool:
    return "://" not in path


def is_path(value: object) -> bool:
    """Whether an option's value is one. Paths have been made absolute by then."""
    return isinstance(value, str) and (value.startswith("/") or not is_local(value))


def mount(archives: "ArchiveStore | None") -> None:
    """From now on, this process reads the paths that `archives` covers from there."""
    global _archives
    _archives = archives


def mounted() -> "ArchiveStore | None":
    return _archives


def paths_in(value: object) -> list[str]:
    """The paths in an option's value, which may be a dict or a tuple."""
    if isinstance(value, dict | tuple):
        return [path for item in (value.values() if isinstance(value, dict) else value) for path in paths_in(item)]
    return [str(value)] if is_path(value) else []


def store_for(path: str) -> Store:
    return _archives if _archives and _archives.covers(path) else real_store_for(path)


def real_store_for(path: str) -> Store:
    if is_local(path):
        return _LOCAL
    scheme = path.partition("://")[0]
    if scheme not in EXTRAS:
        raise UsageError(f"{path}: a path is local, or starts with gs:// or s3://")
    return _object_store(scheme, os.getpid())


@functools.cache
def _object_store(scheme: str, process: int) -> Store:
    """One client for each process: a forked one must not share its parent's connections."""
    try:
        if scheme == "gs":
            from .gcs import GcsStore

            return GcsStore()
        from .s3 import S3Store

        return S3Store()
    except ImportError as error:
        extra = EXTRAS[scheme]
        raise UsageError(
            f"{scheme}:// paths need the {extra} extra ({error}): in the checkout, run `pip install '.[{extra}]'`"
        ) from error


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def is_folder(path: str) -> bool:
    return store_for(path).is_folder(path)


def stat(path: str) -> Stat | None:
    """None where there is no such file."""
    try:
        return store_for(path).stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def stat_many(paths: Sequence[str]) -> list[tuple[int, int] | None]:
    """`Store.stat_many` for paths in any mix of stores."""
    found: dict[str, tuple[int, int] | None] = {}
    for store, share in itertools.groupby(sorted(set(paths)), store_for):
        some = list(share)
        found.update(zip(some, store.stat_many(some), strict=True))
    return [found[path] for path in paths]


def read(path: str, offset: int = 0, length: int | None = None) -> bytes:
    return store_for(path).read(path, offset, length)


def write(path: str, data: bytes | memoryview, scratch: str | None = None) -> None:
    with store_for(path).create(path, scratch) as file:
        file.write(data)


def read_json(path: str) -> Any:
    """One of our own JSON files, or None where there is none."""
    try:
        return json.loads(read(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def json_bytes(value: Any, indent: int | None = 2) -> bytes:
    """File names that are not UTF-8 come out as JSON escapes, which Python reads back to the same name."""
    return (json.dumps(value, indent=indent, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def read_many(
    paths: Sequence[str], offsets: Sequence[int], lengths: Sequence[int], stamps: Sequence[int] | None = None
) -> Iterator[bytes | OSError]:
    """`Store.read_many` for paths in any mix of stores."""
    expected: Sequence[int | None] = stamps or [None] * len(paths)
    spans = zip(paths, offsets, lengths, expected, strict=True)
    if _archives and any(map(_archives.covers, paths)):
        return _archives.read_many(spans)
    if is_local("\0".join(paths)):
        return _LOCAL.read_many(spans)
    stores = [store_for(path) for path in paths]
    shares: dict[Store, list[Read]] = {}
    for store, span in zip(stores, spans, strict=True):
        shares.setdefault(store, []).append(span)
    streams = {store: store.read_many(share) for store, share in shares.items()}
    return (next(streams[store]) for store in stores)
