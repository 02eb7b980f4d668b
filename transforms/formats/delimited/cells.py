"""Parses a block of delimited rows into columns of text: by Arrow where it is regular, and row by row where not."""

import codecs
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...columns import one_array
from .blocks import CR, LF, Block, TextFile, are_regular, count_lines, find_quotes
from .dialect import ONE_COLUMN, Dialect
from .splitting import escapes, restore_escapes, scan_rows
from .stray_quotes import check_no_rows_are_swallowed, line_starts

_SPARE_DELIMITER = b"\x1f"


class BadRow(NamedTuple):
    line: int
    reason: str
    detail: str
    cells: tuple[str, ...] = ()  # of a delimited row that has too few or too many


class Cells(NamedTuple):
    lines: np.ndarray
    columns: dict[int, pa.Array]
    bad_rows: list[BadRow]

    def head(self, rows: int) -> "Cells":
        if rows >= len(self.lines):
            return self
        columns = {position: column[:rows] for position, column in self.columns.items()}
        return Cells(self.lines[:rows], columns, [row for row in self.bad_rows if row.line < self.lines[rows]])


def parse_block(
    file: TextFile, block: Block, dialect: Dialect, quoted: bool, wanted: Collection[int], ragged: bool = False
) -> Cells:
    """The columns at the `wanted` positions, as text. With `ragged`, any row that has those is long enough."""
    data = block.data if block.data.isascii() else file.decode(block.data).encode()
    if dialect.escaped or dialect.aligned:
        data = dialect.tidied(data.decode(), quoted).encode() or b"\n"
    cells = _parse_regular(data, block.line, dialect, quoted, wanted)
    if cells is None:
        cells = _parse_row_by_row(data.decode(), block.line, dialect, quoted, wanted, ragged)
    may_span_lines = quoted and len(dialect.delimiter) == 1 and not dialect.multiline and b'"' in data
    if may_span_lines and len(cells.lines) + len(cells.bad_rows) < count_lines(data) + (data[-1] not in (LF, CR)):
        starts = np.union1d(cells.lines, np.array([row.line for row in cells.bad_rows], np.int64)) - block.line
        check_no_rows_are_swallowed(file.path, data, block.line, starts, dialect)
    for character, stand_in in escapes(dialect.delimiter) if dialect.escaped else ():
        if stand_in.encode() in data:
            cells.columns.update({at: pc.replace_substring(c, stand_in, character) for at, c in cells.columns.items()})
    return cells


def _parse_row_by_row(
    text: str, first_line: int, dialect: Dialect, quoted: bool, wanted: Collection[int], ragged: bool
) -> Cells:
    needed = max(position + 1 if position >= 0 else -position for position in wanted)
    named = max((position + 1 for position, name in enumerate(dialect.header or ()) if name), default=dialect.width)
    least = needed if ragged else max(needed, named)
    lines, rows, bad_rows = [], [], []
    has_backslashes = quoted and len(dialect.delimiter) == 1 and '\\"' in text
    for number, start, cells, _ in scan_rows(text, dialect.delimiter, quoted):
        line, fault = first_line + number - 1, None
        if not any(map(str.strip, cells)):
            continue
        if has_backslashes and _has_escaped_quote(cells, text, start):
            fault = "escaped_quote", 'a quoted cell has \\" in it; set `escape: backslash` in the config'
        elif len(cells) < least:
            fault = "short_row", f"the row has {len(cells)} of {least} cells"
        elif not ragged and any(map(str.strip, cells[max(least, dialect.width) :])):
            fault = "long_row", f"the row has {len(cells)} cells instead of {dialect.width}"
        if fault:
            bad_rows.append(BadRow(line, *fault, tuple(restore_escapes(cell, dialect.delimiter) for cell in cells)))
        else:
            lines.append(line)
            rows.append(cells)
    columns = {position: pa.array([cells[position] for cells in rows], pa.string()) for position in wanted}
    return Cells(np.array(lines, np.int64), columns, bad_rows)


def _has_escaped_quote(cells: list[str], text: str, start: int) -> bool:
    """Whether a cell has kept its opening quote, because an inner one has a backslash where a second quote belongs."""
    end = start + 2 * sum(len(cell) + 2 for cell in cells)
    return any(cell.startswith('"') and '\\"' in cell[:-1] and cell in text[start:end] for cell in cells)


def _parse_regular(data: bytes, line: int, dialect: Dialect, quoted: bool, wanted: Collection[int]) -> Cells | None:
    """Arrow's parser, for the usual block: rows of one length, and quotes only around cells. Otherwise None."""
    delimiter, width = dialect.delimiter.encode(), dialect.width
    if not -width <= min(wanted) <= max(wanted) < width or data.startswith(codecs.BOM_UTF8):
        return None
    quotes = find_quotes(data) if quoted and len(dialect.delimiter) == 1 else np.empty(0, np.int64)
    if len(quotes) % 2 or not are_regular(quotes, data, delimiter):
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
    if rows == count_lines(data) + (data[-1] not in (LF, CR)):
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
    octets, starts = np.frombuffer(data, np.uint8), line_starts(data)
    return np.flatnonzero((octets[starts] != LF) & (octets[starts] != CR) & (np.searchsorted(quotes, starts) % 2 == 0))
