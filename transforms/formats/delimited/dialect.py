"""Delimited text as people save it: finds the separator and the header, and reads small files whole."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from ... import storage
from ...core import limits
from ...errors import DataError, UsageError
from .splitting import Row, count_line_ends, hide_escapes, restore_escapes, split_rows, squeeze, uses_backslashes

ONE_COLUMN = "\n"  # as a delimiter: each line is one cell
WHITESPACE = "whitespace"  # as a delimiter: any run of spaces and tabs

# On a tie the earlier wins: commas also occur in prose and decimals, and pipes in lists within a cell.
_DELIMITERS = ("\t", ";", ",", "|")
_SAMPLE_ROWS = 200
_TITLE_ROWS = 10
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=\r|\n|$)', re.IGNORECASE)
# Numbers, dates, colours and file names: what a header is unlikely to hold.
_VALUE = re.compile(r"[-+(\[]?\.?\d[\d\s.,:/()\[\]eETZ+%-]*|#[0-9a-fA-F]{6}|.*\.(?i:jpe?g|png|gif|bmp|tiff?|webp)")
_SPACED_DATE = re.compile(r"\d\d? [A-Za-z]+ \d{4}( [\d:]+)?|[-./\d]{8,10} \d\d?:[\d:.]+")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str] | None
    width: int  # cells in a row
    first_line: int  # the line, counted from 1, on which the data may start
    aligned: bool = False  # any run of spaces and tabs counts as the delimiter, which is a space
    escaped: bool = False  # a backslash escapes a quote, the delimiter or itself
    multiline: bool = False  # a quoted cell may hold lines that look like rows

    def tidied(self, text: str, quoted: bool) -> str:
        """The text as plain delimited text, line for line. Cells then need `restore_escapes`."""
        text = hide_escapes(text, self.delimiter) if self.escaped else text
        return squeeze(text, quoted) if self.aligned else text


@dataclass(frozen=True)
class Sheet:
    path: str
    header: list[str] | None
    rows: list[Row]

    def column(self, name_or_index: str) -> int:
        """The position of a column, given its name in any letter case or its position from 0."""
        width = len(self.header) if self.header else max((len(cells) for _, cells in self.rows), default=0)
        return find_column(self.path, self.header, width, name_or_index)


def read_sheet(
    path: str,
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    header: bool | None = None,
    expect: Collection[str] = (),
) -> Sheet:
    """Reads a small file whole. Cells are stripped, with accents composed. Blank rows are dropped.

    Rows may differ in length. A `delimiter` or `header` of None is detected. `expect` holds names that a header is
    likely to have.
    """
    check_small(path)
    text = decode(storage.read(path), encoding, path).removeprefix("\ufeff")
    dialect = detect_dialect(text, delimiter=delimiter, header=header, expect=expect)
    rows = []
    for line, cells in split_rows(dialect.tidied(_without_separator_line(text), True), dialect.delimiter):
        if cells is None:
            raise DataError(f"{path}, line {line}: a quote is not closed")
        if line >= dialect.first_line:
            cells = [restore_escapes(cell, dialect.delimiter) for cell in cells] if dialect.escaped else cells
            rows.append((line, [unicodedata.normalize("NFC", cell) for cell in cells]))
    return Sheet(path, dialect.header, rows)


def check_small(path: str) -> None:
    found = storage.stat(path)
    if found is None:
        raise UsageError(f"{path}: no such file")
    if found.size > limits.FILE_BYTES:
        raise DataError(f"{path} has {found.size:,} bytes; the limit for this kind of file is {limits.FILE_BYTES:,}")


def decode(data: bytes, encoding: str, path: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeError as error:
        raise undecodable(path, encoding) from error
    except LookupError as error:
        raise UsageError(f"--encoding: {encoding!r} is not a known text encoding") from error


def undecodable(path: str, encoding: str) -> DataError:
    return DataError(
        f"{path} is not {encoding} text. Name its encoding with --encoding, such as latin-1, cp1252 or utf-16."
    )


def detect_dialect(
    text: str,
    *,
    delimiter: str | None = None,
    header: bool | None = None,
    expect: Collection[str] = (),
    quoted: bool = True,
    escaped: bool | None = None,
    spaces: bool = False,
) -> Dialect:
    """Decides from the first rows of `text` whatever the arguments leave open. With `spaces`, those may delimit."""
    text = text[: 2 * limits.LINE_BYTES]
    names = {name_key(name) for name in expect}
    first_line = 1
    if declared := _SEPARATOR_LINE.match(text):
        text, delimiter, first_line = _without_separator_line(text), delimiter or declared[1], 2

    @functools.cache
    def reading(candidate: str) -> tuple[Dialect, list[Row]]:
        mark = " " if candidate == WHITESPACE else candidate
        is_escaped = quoted and uses_backslashes(text, mark) if escaped is None else escaped
        dialect = Dialect(mark, None, 0, first_line, candidate == WHITESPACE, is_escaped)
        rows = itertools.islice(split_rows(dialect.tidied(text, quoted), mark, quoted), _SAMPLE_ROWS)
        return dialect, [(line, cells) for line, cells in rows if cells]

    if delimiter is None:
        scores = {candidate: _score(reading(candidate)[1], names) for candidate in _DELIMITERS}
        best = max(scores, key=lambda candidate: scores[candidate])
        delimiter = best if scores[best] > (0, 0.5) else ONE_COLUMN
        if spaces and not scores[best][0] and all(len(cells) == 1 for _, cells in reading(delimiter)[1][:1]):
            gaps = [gap for gap in (" ", WHITESPACE) if _is_spaced(reading(gap)[1], names)]
            delimiter = min(gaps, key=lambda gap: _usual_width(reading(gap)[1]), default=delimiter)
    dialect, rows = reading(delimiter)
    width = _usual_width(rows)
    position = None if header is False or not rows else _find_header(rows, width, names, bool(header))
    if position is None:
        return replace(dialect, width=width)
    line, cells = rows[position]
    cells = [restore_escapes(cell, dialect.delimiter) for cell in cells]
    return replace(dialect, header=cells, width=len(cells), first_line=line + 1 + sum(map(count_line_ends, cells)))


def name_key(name: str) -> str:
    """`userId`, `User ID` and `user_id` name the same column."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def find_column(path: str, header: list[str] | None, width: int, wanted: str) -> int:
    for key in (str.strip, name_key):
        matches = [position for position, name in enumerate(header or ()) if key(name) == key(wanted)]
        if len(matches) > 1:
            raise UsageError(f"{path} has {len(matches)} columns named {wanted!r}; give one's position: {matches}")
        if matches:
            return matches[0]
    if wanted.isdecimal() and int(wanted) < width:
        return int(wanted)
    known = f"Its columns are {', '.join(map(repr, header))}" if header else f"It has {width} columns and no header"
    raise UsageError(f"{path} has no column {wanted!r}. {known}; positions count from 0.")


def _without_separator_line(text: str) -> str:
    return text[declared.end() :] if (declared := _SEPARATOR_LINE.match(text)) else text


def _is_spaced(rows: list[Row], names: set[str]) -> bool:
    """Names and sentences hold spaces too, so all rows must be cut alike, into known columns or one of numbers."""
    if len({len(cells) for _, cells in rows}) != 1 or len(rows[0][1]) < 2:
        return False
    if names & {name_key(" ".join(rows[0][1]))}:
        return False
    columns = list(zip(*(cells for _, cells in rows[1:]), strict=True))
    has_numbers = any(any(column) and all(map(is_value, filter(None, column))) for column in columns)
    is_one_date = all(_SPACED_DATE.fullmatch(" ".join(cells)) for _, cells in rows[1:])
    return _hits(rows[0][1], names) > 0 or (has_numbers and not is_one_date)


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _hits(cells: list[str], names: set[str]) -> int:
    return len(names.intersection(map(name_key, cells)))


def _score(rows: list[Row], names: set[str]) -> tuple[int, float]:
    """How well a delimiter fits: the expected names that it uncovers, then the share of rows that it cuts alike."""
    hits = max((_hits(cells, names) for _, cells in rows[:_TITLE_ROWS] if len(cells) > 1), default=0)
    titles = len(list(itertools.takewhile(lambda row: len(row[1]) == 1, rows[:_TITLE_ROWS])))
    if len(rows) - titles >= 2:
        rows = rows[titles:]
    width = _usual_width(rows)
    return hits, (sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0.0)


def _find_header(rows: list[Row], width: int, names: set[str], required: bool) -> int | None:
    """The header's position among the rows. Those above it are a title."""
    top = [cells for _, cells in rows[:_TITLE_ROWS]]
    first = next((position for position, cells in enumerate(top) if not _is_title(cells, width)), 0)
    hits = [_hits(cells, names) for cells in top]
    best = hits.index(max(hits))
    if hits[best] >= 2:
        return best
    if width == 1 and hits[best] and best:
        # A title is set apart by a blank line; without one, the name may be a value like those above it.
        apart = rows[best][0] > rows[best - 1][0] + 1
        if required or (apart and best <= 3):
            return best
    cells, below = top[first], [cells for _, cells in rows[first + 1 :]]
    if required:
        return first
    if any(is_value(cell) for cell in cells):
        return first if hits[first] and _is_above_values(cells, below, names) else None
    return first if hits[first] or _is_above_values(cells, below) else None


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    return width > 1 and bool(cells[0]) and (filled == 1 or filled <= width // 2)


def is_value(cell: str) -> bool:
    return len(cell) < 1000 and _VALUE.fullmatch(cell) is not None


def _is_above_values(cells: list[str], below: list[list[str]], only: set[str] | None = None) -> bool:
    """Whether some word among the cells tops a column of numbers, dates or file names."""
    for position, cell in enumerate(cells):
        if cell and not is_value(cell) and (only is None or name_key(cell) in only):
            column = [row[position] for row in below if position < len(row) and row[position]]
            if column and sum(map(is_value, column)) >= 0.9 * len(column):
                return True
    return False
