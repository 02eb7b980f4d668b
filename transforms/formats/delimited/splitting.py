"""Cuts text into rows and cells in Python. `cells.py` lets Arrow do it where the text is regular."""

import functools
import re
from collections.abc import Iterator

Row = tuple[int, list[str]]  # the line on which the row starts, and its cells

# Unicode sets these code points aside for a program's own use. They stand for escaped characters during parsing.
_STAND_INS = "\ufdd0\ufdd1\ufdd2"
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_QUOTED_OR_GAP = re.compile(r'(?<!\S)("(?:[^"]++|"")*+")(?!\S)|(?<![^\r\n])[ \t]+|[ \t]+(?![^\r\n])|([ \t]+)')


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


def escapes(delimiter: str) -> list[tuple[str, str]]:
    """Each character that a backslash can escape, and its stand-in. A backslash before any other is text."""
    return list(zip(("\\", '"', delimiter), _STAND_INS, strict=True))


def hide_escapes(text: str, delimiter: str) -> str:
    for character, stand_in in escapes(delimiter):
        text = text.replace("\\" + character, stand_in)
    return text


def restore_escapes(cell: str, delimiter: str) -> str:
    for character, stand_in in escapes(delimiter):
        cell = cell.replace(stand_in, character)
    return cell


def uses_backslashes(text: str, delimiter: str) -> bool:
    r"""Whether quotes within cells are written `\"`: some are, and that reading leaves no other quote over."""
    if '\\"' not in text or len(delimiter) > 1:
        return False
    rows = scan_rows(hide_escapes(text, delimiter), delimiter, True)
    return not any('"' in cell for _, _, cells, _ in rows for cell in cells)


def squeeze(text: str, quoted: bool) -> str:
    """Columns that are aligned with spaces and tabs, with one space between cells."""
    if quoted and '"' in text:
        return _QUOTED_OR_GAP.sub(lambda found: found[1] or " " * bool(found[2]), text)
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace("\r ", "\r").replace(" \n", "\n").replace(" \r", "\r").strip(" ")


@functools.cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    mark, pad = re.escape(delimiter), "" if delimiter == " " else " *+"
    inside = '(?:[^"]++|"")*+'
    return re.compile(
        rf'(?:{pad}"(?P<quoted>{inside})"{pad}|(?P<open>(?={pad}"{inside}\Z))?(?P<plain>[^{mark}\r\n]*+))'
        rf"(?:\r\n?|\n|\Z|(?P<more>{mark}))"
    )
