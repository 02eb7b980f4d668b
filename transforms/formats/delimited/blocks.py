"""Large delimited files: cut into blocks of whole rows, which workers can parse on their own."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ... import storage
from ...core import limits
from ...errors import DataError
from .dialect import Dialect, decode, scan_rows, split_rows, undecodable

BLOCK_BYTES = 2 << 20
_BLOCK_BYTES_PER_COLUMN = 1 << 16  # a wide table needs more bytes to make a batch worth its calls
_HEAD_BYTES = 1 << 16
# In these, a byte below 128 is always that ASCII character, so rows can be found without decoding.
_ASCII_SAFE = ("utf-8", "ascii", "iso8859-", "cp125", "mac-", "koi8-")
_FIRST_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")
_QUOTE, LF, CR = b'"\n\r'


class Block(NamedTuple):
    offset: int
    line: int  # of its first byte
    data: bytes


@dataclass(frozen=True)
class TextFile:
    path: str
    encoding: str
    compressed: bool

    @classmethod
    def at(cls, path: str, encoding: str) -> "TextFile":
        decode(b"\0\0\0\0", encoding, path)  # refuses an unknown name
        return cls(path, codecs.lookup(encoding).name, storage.read(path, 0, 2) == b"\x1f\x8b")

    @property
    def seekable(self) -> bool:
        """Whether a block's offset is its place in the file."""
        return not self.compressed and self.encoding.startswith(_ASCII_SAFE)

    def decode(self, data: bytes) -> str:
        return decode(data, self.encoding if self.encoding.startswith(_ASCII_SAFE) else "utf-8", self.path)

    def head(self) -> str:
        """Enough whole lines to tell the dialect by."""
        with self.open() as read:
            data = b""
            while chunk := read(max(_HEAD_BYTES, len(data))):
                data += chunk
                if count_lines(data) > 20 or len(data) > limits.LINE_BYTES:
                    data = data[: _last_line_end(data, len(data))]
                    break
        text = self.decode(data).removeprefix("\ufeff")
        if 4 * text[:100].count("\0") > len(text[:100]):  # UTF-16 without a BOM passes for UTF-8
            raise undecodable(self.path, self.encoding)
        return text

    @contextlib.contextmanager
    def open(self) -> Iterator[Callable[[int], bytes]]:
        """Gives a function that reads on, in bytes that `decode` takes."""
        with storage.store_for(self.path).open(self.path) as file:
            stream = gzip.GzipFile(fileobj=file) if self.compressed else file
            try:
                if self.encoding.startswith(_ASCII_SAFE):
                    yield stream.read
                else:
                    text = io.TextIOWrapper(stream, self.encoding, newline="")
                    yield lambda size: text.read(size).encode()
            except UnicodeError as error:
                raise undecodable(self.path, self.encoding) from error
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise DataError(f"{self.path} is a damaged gzip file: {error}") from error


def check_width(path: str, dialect: Dialect) -> None:
    if dialect.width > limits.COLUMNS:
        raise DataError(f"{path} has {dialect.width:,} columns; the limit is {limits.COLUMNS:,}")


def read_blocks(file: TextFile, dialect: Dialect, quoted: bool) -> Iterator[Block]:
    """The rows below the header, in blocks that end where a row ends."""
    check_width(file.path, dialect)
    size = min(max(BLOCK_BYTES, dialect.width * _BLOCK_BYTES_PER_COLUMN), limits.LINE_BYTES)
    offset, line, rest = 0, 1, b""
    with file.open() as read:
        while (chunk := read(size)) or rest:
            data = rest + chunk
            if offset == 0 and data.startswith(codecs.BOM_UTF8):
                offset, data = len(codecs.BOM_UTF8), data[len(codecs.BOM_UTF8) :]
            in_rows = line >= dialect.first_line
            end = _last_row_end(data, dialect.delimiter, quoted and in_rows) if chunk else len(data)
            if len(data) > limits.LINE_BYTES and not 0 < end >= len(data) - limits.LINE_BYTES:
                raise DataError(
                    f"{file.path}, line {line + count_lines(data[:end])}: the row is longer than the limit of "
                    f"{limits.LINE_BYTES:,} bytes, or a quote is not closed"
                )
            start = 0
            while line < dialect.first_line and start < end and (skipped := _FIRST_LINE.match(data, start)):
                line, start = line + 1, skipped.end()
            if start:
                end = start  # quotes count from here on
            elif end:
                block = Block(offset, line, data[:end])
                if not chunk:
                    _check_quotes_are_closed(file, block, dialect.delimiter, quoted)
                yield block
                line += count_lines(block.data)
            offset, rest = offset + end, data[end:]


def _last_row_end(data: bytes, delimiter: str, quoted: bool) -> int:
    """Where the last row that is certainly whole ends. More data follows."""
    end = _last_line_end(data, len(data) - data.endswith(b"\r"))  # a line feed may yet follow
    if not quoted or len(delimiter) > 1 or _QUOTE not in data:
        return end
    quotes = find_quotes(data)
    while (before := np.searchsorted(quotes, end)) % 2:
        end = _last_line_end(data, quotes[before - 1])
    if end and are_regular(quotes[:before], data, delimiter.encode()):
        return end
    # As Latin-1, offsets in the text are offsets in the bytes.
    for _, start, _, unclosed in scan_rows(data.decode("latin-1"), chr(delimiter.encode()[-1]), quoted):
        end = start
        if unclosed:
            break
    return end


def _check_quotes_are_closed(file: TextFile, last: Block, delimiter: str, quoted: bool) -> None:
    for line, cells in split_rows(file.decode(last.data), delimiter, quoted):
        if cells is None:
            raise DataError(
                f"{file.path}, line {last.line + line - 1}: a quote is not closed. "
                "If quotes mean nothing in this file, set `quoted: false` in the config."
            )


def are_regular(quotes: np.ndarray, data: bytes, delimiter: bytes) -> bool:
    """Whether the quotes take turns to open a cell and to close it. A doubled quote does both."""
    octets = np.frombuffer(data, np.uint8)
    is_edge = np.zeros(256, bool)
    is_edge[[delimiter[-1], _QUOTE, LF, CR]] = True
    neighbours = np.concatenate([quotes[0::2] - 1, quotes[1::2] + 1])
    return bool(is_edge[octets.take(neighbours, mode="clip")].all())


def find_quotes(data: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == _QUOTE) if _QUOTE in data else np.empty(0, np.int64)


def _last_line_end(data: bytes, stop: int) -> int:
    feed = data.rfind(LF, 0, stop)
    return max(feed, data.rfind(CR, feed + 1, stop)) + 1


def count_lines(data: bytes) -> int:
    octets = np.frombuffer(data, np.uint8)
    feeds = octets == LF
    if CR not in data:
        return int(np.count_nonzero(feeds))
    returns = octets == CR
    return int(np.count_nonzero(feeds) + np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:]))
