"""Finds whole rows that two stray quotes have turned into one cell with line breaks."""

import re

import numpy as np

from .blocks import CR, LF, StrayQuotes
from .dialect import Dialect, is_value
from .splitting import scan_rows

_MOSTLY = 0.8  # the swallowed lines may include a bad row
_GAP = re.compile(r"(?i)|n/?a|nan|null|none|[-?]|\\N|#\S+")


def check_no_rows_are_swallowed(path: str, data: bytes, first_line: int, rows: np.ndarray, dialect: Dialect) -> None:
    """`rows` has the lines of `data`, counted from 0 and in order, on which rows start."""
    octets, starts = np.frombuffer(data, np.uint8), np.append(line_starts(data), len(data))
    marks = np.flatnonzero(octets == dialect.delimiter.encode()[-1]) if dialect.width > 1 else np.empty(0, np.int64)
    is_whole_row = np.diff(np.searchsorted(marks, starts)) == dialect.width - 1
    is_whole_row[rows] = False
    owners = np.unique(np.searchsorted(rows, np.flatnonzero(is_whole_row)) - 1)
    bounds = starts[np.append(rows, len(starts) - 1)]
    for row in owners[owners >= 0].tolist():
        text = data[bounds[row] : bounds[row + 1]].decode()
        if swallowed := _swallowed_lines(text, dialect):
            line = first_line + int(rows[row])
            raise StrayQuotes(
                f"{path}, line {line}: a quote opens a cell that runs on for {swallowed + 1:,} lines, and each of them "
                "looks like a row of its own. If quotes are ordinary characters in this file, set `quoted: false` in "
                "the config. If this is one cell, set `multiline: true`."
            )


def line_starts(data: bytes) -> np.ndarray:
    octets = np.frombuffer(data, np.uint8)
    is_end = octets == LF
    if CR in data:
        is_end[:-1] |= (octets[:-1] == CR) & ~is_end[1:]
    return np.append(0, np.flatnonzero(is_end[:-1]) + 1)


def _swallowed_lines(text: str, dialect: Dialect) -> int:
    """How many lines after the first belong to the row that `text` starts with, if they look like rows. Otherwise 0."""
    delimiter = dialect.delimiter
    scanned = scan_rows(text, delimiter, True)
    cells, end = next(scanned)[2], next(scanned, (0, len(text)))[1]
    lines = [line.split(delimiter) for line in re.split("[\r\n]+", text[:end]) if line.strip()]
    numeric = [at for at, cell in enumerate(cells) if is_value(cell.strip())] if len(cells) == dialect.width else []
    is_prose = delimiter in ",; " and not re.search(f"{re.escape(delimiter)} ", text[: text.find('"') + 1])

    def is_row(line: list[str]) -> bool:
        if len(line) != dialect.width:
            return False
        numbers = [line[at].strip() for at in numeric]
        if any(map(is_value, numbers)):
            return True
        if numbers and len(line) == 2 and not all(line):  # indented code, or a verse that ends in a comma
            return False
        if numbers and delimiter != "\t" and not any(map(_GAP.fullmatch, numbers)):  # text seldom holds tabs
            return False
        return not (is_prose and any(cell.startswith(" ") for cell in line[1:]))  # as in "Springfield, IL"

    return len(lines) - 1 if len(lines) > 1 and sum(map(is_row, lines)) >= _MOSTLY * len(lines) else 0
