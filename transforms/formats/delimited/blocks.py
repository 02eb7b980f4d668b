"""Large delimited files: cut into blocks of whole rows, which workers can parse on their own."""

import codecs
import contextlib
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ... import storage
from ...core import limits
from ...errors import DataError
from ...storage.compression import DAMAGE, MAGIC_BYTES, compression_of, decompressed
from .dialect import Dialect, decode, undecodable
from .splitting import scan_rows, split_rows

BLOCK_BYTES = 2 << 20
_BLOCK_BYTES_PER_COLUMN = 1 << 16  # a wide table needs more bytes to make a batch worth its calls
_HEAD_BYTES = 1 << 16
# In these, a byte below 128 is always that ASCII character, so rows can be found without decoding.
_ASCII_SAFE = ("utf-8", "ascii", "iso8859-", "cp125", "mac-", "koi8-")
_FIRST_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")
_QUOTE, LF, CR = b'"\n\r'


class StrayQuotes(DataError):
    """The file may be one in which quotes are ordinary characters."""


class Block(NamedTuple):
    offset: int
    line: int  # of its first byte
    data: bytes


@dataclass(frozen=True)
class TextFile:
    path: str
    encoding: str
    compression: str | None
    is_presumed: bool = False  # the user did not name the encoding for this run, so the bytes may speak against it

    @classmethod
    def at(cls, path: str, encoding: str, is_presumed: bool = False) -> "TextFile":
        decode(b"\0\0\0\0", encoding, path)  # refuses an unknown name
        compression = compression_of(storage.read(path, 0, MAGIC_BYTES))
        return cls(path, codecs.lookup(encoding).name, compression, is_presumed)

    @property
    def seekable(self) -> bool:
        """Whether a block's offset is its place in the file."""
        return not self.compression and self.encoding.startswith(_ASCII_SAFE)

    def decode(self, data: bytes) -> str:
        if self.is_presumed and self.encoding.startswith(("iso8859-", "cp125")) and _is_utf8_beyond_ascii(data):
            raise DataError(
                f"{self.path} should be {self.encoding} text, but it looks like UTF-8. Add --encoding utf-8, or "
                f"--encoding {self.encoding} to read it as that all the same."
            )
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
            stream = decompressed(file, self.compression)
            try:
                if self.encoding.startswith(_ASCII_SAFE):
                    yield stream.read
                else:
                    text = io.TextIOWrapper(stream, self.encoding, newline="")
                    yield lambda size: text.read(size).encode()
            except UnicodeError as error:
                raise undecodable(self.path, self.encoding) from error
            except DAMAGE as error:
                if not self.compression or getattr(error, "errno", None):
                    raise
                raise DataError(f"{self.path} is a damaged {self.compression} file: {error}") from error


def _is_utf8_beyond_ascii(data: bytes) -> bool:
    return not data.isascii() and data.decode(errors="ignore").encode() == data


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
            end = _last_row_end(data, dialect, quoted and in_rows) if chunk else len(data)
            # Only the first row can be too long, as the others lie within the last chunk.
            if len(data) > limits.LINE_BYTES + 1 and not _last_row_end(
                data[: limits.LINE_BYTES + 2], dialect, quoted and in_rows
            ):
                raise DataError(
                    f"{file.path}, line {line}: the row is longer than the limit of "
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
                    _check_quotes_are_closed(file, block, dialect, quoted)
                yield block
                line += count_lines(block.data)
            offset, rest = offset + end, data[end:]


def _last_row_end(data: bytes, dialect: Dialect, quoted: bool) -> int:
    """Where the last row that is certainly whole ends. More data follows."""
    delimiter = dialect.delimiter
    end = _last_line_end(data, len(data) - data.endswith(b"\r"))  # a line feed may yet follow
    if not quoted or len(delimiter) > 1 or _QUOTE not in data:
        return end
    if dialect.escaped:  # as `Dialect.tidied` does, but so that no byte moves
        for character in (b"\\", b'"', delimiter.encode()):
            data = data.replace(b"\\" + character, b"_" * (1 + len(character)))
    data = data.replace(b"\t", b" ") if dialect.aligned else data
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


def _check_quotes_are_closed(file: TextFile, last: Block, dialect: Dialect, quoted: bool) -> None:
    if not quoted or _QUOTE not in last.data:
        return
    for line, cells in split_rows(dialect.tidied(file.decode(last.data), quoted), dialect.delimiter, quoted):
        if cells is None:
            raise StrayQuotes(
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
