"""Files by literal path, on a disk or in an object store.

Beam's FileSystems is not used: it expands `[1]` and `*` in names, and builds a client for each call.
"""

import json
import posixpath
from typing import Any

from ..errors import UsageError
from .base import Folder, Span, Stat, Store
from .local import LocalStore

__all__ = ["Folder", "Span", "Stat", "Store"]

_LOCAL = LocalStore()


def is_local(path: str) -> bool:
    return "://" not in path


def store_for(path: str) -> Store:
    if is_local(path):
        return _LOCAL
    raise UsageError(f"{path}: a path is local, or starts with gs:// or s3://")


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
