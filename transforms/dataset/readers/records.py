"""Takes TFRecord files apart, and checks every CRC on the way."""

import contextlib
import functools
import gzip
import io
import itertools
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from ... import storage
from ...errors import DataError
from ..tfrecord import FOOTER_BYTES, HEADER_BYTES, crc32c, mask

_LONGEST_RECORD = 2 << 30  # where protocol buffers end
_BUFFER_BYTES = 128 << 10
_FOOTER = struct.Struct("<I")


class Damaged(DataError):
    """A file's bytes are not what was written."""

    def __init__(self, path: str, detail: str = "") -> None:
        # Beam raises a step's error anew from its message alone, and as a RuntimeError if that fails.
        super().__init__(f"{path} is damaged: {detail}" if detail else path)
        self.path, self.detail = path, detail

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Damaged, (self.path, self.detail)


def unreadable(path: str, error: OSError) -> DataError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return DataError(f"{path} is missing")
    return DataError(f"{path} cannot be read: {error.strerror or error}")


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Turns the errors of opening and reading the file into DataError."""
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from error


def read_records(path: str, compression: str | None = None) -> Iterator[bytes]:
    """Each record's payload."""
    with reading(path), storage.store_for(path).open(path) as file:
        yield from records_in(file, path, compression)


def records_in(file: Any, path: str, compression: str | None = None) -> Iterator[bytes]:
    """Reads the file to its end."""
    read = io.BufferedReader(gzip.GzipFile(fileobj=file, mode="rb") if compression else file, _BUFFER_BYTES).read
    try:
        for number in itertools.count():
            header = read(HEADER_BYTES)
            if not header:
                return
            length = _length_in(header)
            if length is None:
                raise _bad_header(path, number, header)
            payload, footer = read(length), read(FOOTER_BYTES)
            if footer != _FOOTER.pack(mask(crc32c(payload))):
                raise _bad_payload(path, number, footer)
            yield payload
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Damaged(path, f"its gzip stream is broken ({error})") from None


def in_chunks(payloads: Iterable[bytes], chunk_bytes: int) -> Iterator[list[bytes]]:
    chunk, size = [], 0
    for payload in payloads:
        chunk.append(payload)
        size += len(payload)
        if size >= chunk_bytes:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def payload_of(record: bytes, path: str, number: int) -> bytes:
    """For one whole record, as an index locates it."""
    length = _length_in(record[:HEADER_BYTES])
    if length is None:
        raise _bad_header(path, number, record[:HEADER_BYTES])
    payload, footer = record[HEADER_BYTES : HEADER_BYTES + length], record[HEADER_BYTES + length :]
    if footer != _FOOTER.pack(mask(crc32c(payload))):
        raise _bad_payload(path, number, footer)
    return payload


def starts_with_record(path: str, compression: str | None) -> bool:
    with reading(path):
        head = storage.read(path, 0, 4096)
    try:
        head = zlib.decompressobj(wbits=31).decompress(head, HEADER_BYTES) if compression else head
    except zlib.error:
        return False
    return _length_in(head[:HEADER_BYTES]) is not None


@functools.lru_cache(maxsize=4096)
def _length_in(header: bytes) -> int | None:
    length = int.from_bytes(header[:8], "little")
    return length if header[8:] == _FOOTER.pack(mask(crc32c(header[:8]))) and length < _LONGEST_RECORD else None


def _bad_header(path: str, number: int, header: bytes) -> Damaged:
    return Damaged(path, f"record {number:,} " + ("is cut short" if len(header) < HEADER_BYTES else "has a bad length"))


def _bad_payload(path: str, number: int, footer: bytes) -> Damaged:
    return Damaged(path, f"record {number:,} " + ("is cut short" if len(footer) < FOOTER_BYTES else "fails its CRC"))
