"""Delimited text as people save it: finds the separator and the header, and reads small files whole."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ... import storage
from ...core import limits
from ...errors import DataError, UsageError

Row = tuple[int, list[str]]  # the line on which the row starts, and its cells

ONE_COLUMN = "\n"  # as a delimiter: each line is one cell

# On a tie the earlier wins: commas also occur in prose and decimals, and pipes in lists within a cell.
_DELIMITERS = ("\t", ";", ",", "|")
_SAMPLE_ROWS = 200
_TITLE_ROWS = 10
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r|\n|$)', re.IGNORECASE)
# Numbers, dates, colours and file names: what a header is unlikely to hold.
_VALUE = re.compile(r"[-+(\[]?\.?\d[\d\s.,:/()\[\]eETZ+%-]*|#[0-9a-fA-F]{6}|.*\.(?i:jpe?g|png|gif|bmp|tiff?|webp)")
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str] | None
    width: int  # cells in a row
    first_line: int  # the line, counted from 1, on which the data may start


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
    found = storage.stat(path)
    if found is None:
        raise UsageError(f"{path}: no such file")
    if found.size > limits.FILE_BYTES:
        raise DataError(f"{path} has {found.size:,} bytes; the limit for this kind of file is {limits.FILE_BYTES:,}")
    text = decode(storage.read(path), encoding, path).removeprefix("\ufeff")
    dialect = detect_dialect(text, delimiter=delimiter, header=header, expect=expect)
    rows = []
    for line, cells in split_rows(text, dialect.delimiter):
        if line >= dialect.first_line:
            if cells is None:
                raise DataError(f"{path}, line {line}: a quote is not closed")
            rows.append((line, [unicodedata.normalize("NFC", cell) for cell in cells]))
    return Sheet(path, dialect.header, rows)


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


def split_rows(text: str, delimiter: str, quoted: bool = True) -> Iterator[tuple[int, list[str] | None]]:
    """The rows that are not blank, with stripped cells. A row whose quote is never closed has None for cells."""
    for line, _, cells, unclosed in scan_rows(text, delimiter, quoted):
        if unclosed:
            yield line, None
            return
        if any(stripped := [cell.strip() for cell in cells]):
            yield line, stripped


def scan_rows(text: str, delimiter: str, quoted: bool) -> Iterator[tuple[int, int, list[str], bool]]:
    """Each row's line, offset and cells as they stand, and whether it opens a quote that the text does not close.

    A cell is quoted only if its closing quote ends it. The csv module would drop the quotes of `"Heat" wave`, and
    let the one in `"Heat` swallow rows up to the next.
    """
    quoted = quoted and len(delimiter) == 1
    line, start = 1, 0
    while start < len(text):
        whole = _LINE.match(text, start)
        if whole and not (quoted and '"' in whole[1]):
            yield line, start, whole[1].split(delimiter), False
            line, start = line + 1, whole.end()
            continue
        cells, unclosed = [], False
        for cell in _cell_pattern(delimiter).finditer(text, start):
            unclosed |= cell["open"] is not None
            cells.append(cell["plain"] if cell["quoted"] is None else cell["quoted"].replace('""', '"'))
            if cell["more"] is None:
                break
        yield line, start, cells, unclosed
        line, start = line + count_line_ends(text[start : cell.end()]), cell.end()


def count_line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


@functools.cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    mark, pad = re.escape(delimiter), "" if delimiter == " " else " *+"
    inside = '(?:[^"]++|"")*+'
    return re.compile(
        rf'(?:{pad}"(?P<quoted>{inside})"{pad}|(?P<open>(?={pad}"{inside}\Z))?(?P<plain>[^{mark}\r\n]*+))'
        rf"(?:\r\n?|\n|\Z|(?P<more>{mark}))"
    )


def detect_dialect(
    text: str,
    *,
    delimiter: str | None = None,
    header: bool | None = None,
    expect: Collection[str] = (),
    quoted: bool = True,
) -> Dialect:
    """Decides from the first rows of `text` whatever the arguments leave open."""
    text = text[: 2 * limits.LINE_BYTES]
    names = {name_key(name) for name in expect}
    first_line = 1
    if declared := _SEPARATOR_LINE.match(text):
        delimiter, first_line = delimiter or declared[1], 2

    def sample(candidate: str) -> list[Row]:
        rows = itertools.islice(split_rows(text, candidate, quoted), _SAMPLE_ROWS)
        return [(line, cells) for line, cells in rows if cells and line >= first_line]

    if delimiter is None:
        scores = {candidate: _score(sample(candidate), names) for candidate in _DELIMITERS}
        best = max(scores, key=lambda candidate: scores[candidate])
        delimiter = best if scores[best] > (0, 0.5) else ONE_COLUMN
    rows = sample(delimiter)
    width = _usual_width(rows)
    position = None if header is False or not rows else _find_header(rows, width, names, bool(header))
    if position is None:
        return Dialect(delimiter, None, width, first_line)
    line, cells = rows[position]
    return Dialect(delimiter, cells, len(cells), line + 1 + sum(map(count_line_ends, cells)))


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
    if any(_is_value(cell) for cell in cells):
        return first if hits[first] and _is_above_values(cells, below, names) else None
    return first if hits[first] or _is_above_values(cells, below) else None


def _is_title(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    return width > 1 and bool(cells[0]) and (filled == 1 or filled <= width // 2)


def _is_value(cell: str) -> bool:
    return len(cell) < 1000 and _VALUE.fullmatch(cell) is not None


def _is_above_values(cells: list[str], below: list[list[str]], only: set[str] | None = None) -> bool:
    """Whether some word among the cells tops a column of numbers, dates or file names."""
    for position, cell in enumerate(cells):
        if cell and not _is_value(cell) and (only is None or name_key(cell) in only):
            column = [row[position] for row in below if position < len(row) and row[position]]
            if column and sum(map(_is_value, column)) >= 0.9 * len(column):
                return True
    return False
