"""The compressed streams that tables and tar files come in."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

import pyarrow as pa

MAGIC_BYTES = 10
# What a damaged stream raises. An OSError with an `errno` is the disk's instead.
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, OSError)
# By name: how such a file starts, and what opens it.
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda file: gzip.GzipFile(fileobj=file)),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", lambda file: pa.CompressedInputStream(file, "zstd")),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.BZ2File),
    "xz": (rb"\xfd7zXZ\0", lzma.LZMAFile),
}


def compression_of(start: bytes) -> str | None:
    """The compression that a file's first MAGIC_BYTES announce."""
    return next((name for name, (magic, _) in _COMPRESSIONS.items() if re.match(magic, start)), None)


def decompressed(file: BinaryIO, compression: str | None) -> BinaryIO:
    return _COMPRESSIONS[compression][1](file) if compression else file
