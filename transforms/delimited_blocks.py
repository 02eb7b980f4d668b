"""Large delimited files: cut into blocks of whole rows, each of which is parsed into columns on its own."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import limits, storage
from .delimited import ONE_COLUMN, Dialect, decode, scan_rows, split_rows, undecodable
from .errors import DataError

BLOCK_BYTES = 2 << 20
_BLOCK_BYTES_PER_COLUMN = 1 << 16  # a wide table needs more bytes to make a batch worth its calls
_HEAD_BYTES = 1 << 16
# In these, a byte below 128 is always that ASCII character, so rows can be found without decoding.
_ASCII_SAFE = ("utf-8", "ascii", "iso8859-", "cp125", "mac-", "koi8-")
_FIRST_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")
_SPARE_DELIMITER = b"\x1f"
_QUOTE, _LF, _CR = b'"\n\r'


class Block(NamedTuple):
    offset: int
    line: int  # of its first byte
    data: bytes


class BadRow(NamedTuple):
    line: int
    reason: str
    detail: str


class Cells(NamedTuple):
    lines: np.ndarray
    columns: dict[int, pa.Array]
    bad_rows: list[BadRow]

    def head(self, rows: int) -> "Cells":
        if rows >= len(self.lines):
            return self
        columns = {position: column[:rows] for position, column in self.columns.items()}
        return Cells(self.lines[:rows], columns, [row for row in self.bad_rows if row.line < self.lines[rows]])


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
                if _count_lines(data) > 20 or len(data) > limits.LINE_BYTES:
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


def read_blocks(file: TextFile, dialect: Dialect, quoted: bool) -> Iterator[Block]:
    """The rows below the header, in blocks that end where a row ends."""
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
                    f"{file.path}, line {line + _count_lines(data[:end])}: the row is longer than the limit of "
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
                line += _count_lines(block.data)
            offset, rest = offset + end, data[end:]


def parse_block(
    file: TextFile, block: Block, dialect: Dialect, quoted: bool, wanted: Collection[int], ragged: bool = False
) -> Cells:
    """The columns at the `wanted` positions, as text. With `ragged`, any row that has those is long enough."""
    data = block.data if block.data.isascii() else file.decode(block.data).encode()
    regular = _parse_regular(data, block.line, dialect, quoted, wanted)
    if regular is not None:
        return regular

    needed = max(position + 1 if position >= 0 else -position for position in wanted)
    named = max((position + 1 for position, name in enumerate(dialect.header or ()) if name), default=dialect.width)
    least = needed if ragged else max(needed, named)
    lines, rows, bad_rows = [], [], []
    for number, _, cells, _ in scan_rows(data.decode(), dialect.delimiter, quoted):
        line = block.line + number - 1
        if not any(map(str.strip, cells)):
            continue
        if len(cells) < least:
            bad_rows.append(BadRow(line, "short_row", f"the row has {len(cells)} of {least} cells"))
        elif not ragged and any(map(str.strip, cells[max(least, dialect.width) :])):
            bad_rows.append(BadRow(line, "long_row", f"the row has {len(cells)} cells instead of {dialect.width}"))
        else:
            lines.append(line)
            rows.append(cells)
    columns = {position: pa.array([cells[position] for cells in rows], pa.string()) for position in wanted}
    return Cells(np.array(lines, np.int64), columns, bad_rows)


def _parse_regular(data: bytes, line: int, dialect: Dialect, quoted: bool, wanted: Collection[int]) -> Cells | None:
    """Arrow's parser, for the usual block: rows of one length, and quotes only around cells. Otherwise None."""
    delimiter, width = dialect.delimiter.encode(), dialect.width
    if not -width <= min(wanted) <= max(wanted) < width or data.startswith(codecs.BOM_UTF8):
        return None
    quotes = _find(data, _QUOTE) if quoted and len(dialect.delimiter) == 1 else np.empty(0, np.int64)
    if len(quotes) % 2 or not _are_regular(quotes, data, delimiter):
        return None
    columns = None
    if len(set(delimiter)) == 1 and dialect.delimiter != ONE_COLUMN:
        columns = _read_columns(data, delimiter, width, wanted, len(quotes) > 0)
    if columns is None and (len(delimiter) > 1 or width == 1) and not len(quotes) and _SPARE_DELIMITER not in data:
        replaced = data if dialect.delimiter == ONE_COLUMN else data.replace(delimiter, _SPARE_DELIMITER)
        columns = _read_columns(replaced, _SPARE_DELIMITER, width, wanted, False)
    if columns is None or _has_blank_row(columns.values()):
        return None
    rows = len(columns[min(wanted)])
    if rows == _count_lines(data) + (data[-1] not in (_LF, _CR)):
        return Cells(np.arange(line, line + rows), columns, [])
    return Cells(line + _row_lines(data, quotes), columns, [])


def _read_columns(
    data: bytes, delimiter: bytes, width: int, wanted: Collection[int], quoted: bool
) -> dict[int, pa.Array] | None:
    """Arrow splits on one byte, so it reads `::` as two colons around a column that has to be empty."""
    names = [str(position) for position in range((width - 1) * len(delimiter) + 1)]
    cells = names[:: len(delimiter)]
    types = {cells[position]: pa.string() for position in wanted} | dict.fromkeys(set(names) - set(cells), pa.null())
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=chr(delimiter[0]), quote_char=quoted and '"', newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[""], check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    return {position: one_array(table[cells[position]]) for position in wanted}


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """Unlike `combine_chunks`, copies nothing where there is one chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _has_blank_row(columns: Collection[pa.Array]) -> bool:
    blank = None
    for column in columns:
        empty = pc.equal(pc.binary_length(pc.utf8_ltrim_whitespace(column)), 0)
        blank = empty if blank is None else pc.and_(blank, empty)
        if not blank.true_count:
            return False
    return True


def _row_lines(data: bytes, quotes: np.ndarray) -> np.ndarray:
    """The lines, from 0, that are neither empty nor the continuation of a quoted cell."""
    octets = np.frombuffer(data, np.uint8)
    is_end = (octets == _LF) | (octets == _CR)
    is_end[:-1] &= (octets[:-1] != _CR) | (octets[1:] != _LF)
    starts = np.append(0, np.flatnonzero(is_end[:-1]) + 1)
    return np.flatnonzero(
        (octets[starts] != _LF) & (octets[starts] != _CR) & (np.searchsorted(quotes, starts) % 2 == 0)
    )


def _last_row_end(data: bytes, delimiter: str, quoted: bool) -> int:
    """Where the last row that is certainly whole ends. More data follows."""
    end = _last_line_end(data, len(data) - data.endswith(b"\r"))  # a line feed may yet follow
    if not quoted or len(delimiter) > 1 or _QUOTE not in data:
        return end
    quotes = _find(data, _QUOTE)
    while (before := np.searchsorted(quotes, end)) % 2:
        end = _last_line_end(data, quotes[before - 1])
    if end and _are_regular(quotes[:before], data, delimiter.encode()):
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


def _are_regular(quotes: np.ndarray, data: bytes, delimiter: bytes) -> bool:
    """Whether the quotes take turns to open a cell and to close it. A doubled quote does both."""
    octets = np.frombuffer(data, np.uint8)
    is_edge = np.zeros(256, bool)
    is_edge[[delimiter[-1], _QUOTE, _LF, _CR]] = True
    neighbours = np.concatenate([quotes[0::2] - 1, quotes[1::2] + 1])
    return bool(is_edge[octets.take(neighbours, mode="clip")].all())


def _find(data: bytes, octet: int) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == octet) if octet in data else np.empty(0, np.int64)


def _last_line_end(data: bytes, stop: int) -> int:
    feed = data.rfind(_LF, 0, stop)
    return max(feed, data.rfind(_CR, feed + 1, stop)) + 1


def _count_lines(data: bytes) -> int:
    octets = np.frombuffer(data, np.uint8)
    feeds = octets == _LF
    if _CR not in data:
        return int(np.count_nonzero(feeds))
    returns = octets == _CR
    return int(np.count_nonzero(feeds) + np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:]))
