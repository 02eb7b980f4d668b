"""Reads a class file: names, with a colour or a pixel value for each."""

import re
from typing import NamedTuple

from ...errors import DataError
from ...formats.delimited.dialect import Sheet, name_key, read_sheet

MAX_CLASSES = 256  # a stored mask has 8 bits

Colour = tuple[int, int, int]

_HEADINGS = {
    "name": ("name", "classname", "classnames", "labelname", "class", "classes", "label", "category"),
    "value": ("value", "pixelvalue", "id", "classid", "labelid", "index", "idx"),
    "colour": ("rgb", "color", "colour", "hex", "rgbvalues", "colorrgb"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
}
_GAP = r"[\s,;:]+"
_NUMBER = r"\d{1,5}(?:[.,]\d+)?(?:[eE]\+?0?\d)?"  # spreadsheets also write 64 as 64,0 and 6.4E+01
_COLOUR = rf"#[0-9a-fA-F]{{6}}|[(\[]?\d{{1,5}}(?:{_GAP}\d{{1,5}}){{2}}[)\]]?"
_NAME = r"[^\W\d_].*?|\d+[^\W\d_].*?|_.*?"
# Rows under no header, as in CamVid's label_colors.txt. The first form that fits is taken.
_ROW_FORMS = [
    re.compile(form)
    for form in (
        rf"(?P<colour>{_COLOUR}){_GAP}(?P<name>{_NAME})",
        rf"(?:(?P<value>\d+){_GAP})?(?P<name>{_NAME}){_GAP}(?P<colour>{_COLOUR}):*",
        rf"(?P<value>\d+){_GAP}(?P<name>{_NAME})",
        rf"(?P<name>{_NAME})[\t,;:]\s*(?P<value>\d+)",
        r"(?P<name>[^\t]+)",
    )
]
_LONGEST_ROW = 500


class _Row(NamedTuple):
    line: int
    name: str
    colour: Colour | None
    value: int | None


def read_class_file(path: str, encoding: str) -> tuple[tuple[str, ...], tuple[Colour, ...], tuple[int, ...]]:
    """The names, the colours if it gives any, and the pixel values, which by default count up from 0."""
    sheet = read_sheet(path, encoding=encoding, expect=[name for names in _HEADINGS.values() for name in names])
    rows = _rows(sheet)
    if not 0 < len(rows) <= MAX_CLASSES:
        raise DataError(f"{path} lists {len(rows):,} classes; a mask can hold 1 to {MAX_CLASSES}")
    if all(row.name.isdecimal() and not row.colour and row.value is None for row in rows):
        raise DataError(f"{path} holds only numbers; give each class a name")
    for field in ("colour", "value", "name"):
        _check_column(path, rows, field)
    names = tuple(row.name for row in rows)
    colours = tuple(row.colour for row in rows if row.colour)
    values = tuple(id_ if row.value is None else row.value for id_, row in enumerate(rows))
    return names, colours, values


def _rows(sheet: Sheet) -> list[_Row]:
    keys = [name_key(cell) for cell in sheet.header or ()]
    columns = {
        field: keys.index(found[0]) for field, names in _HEADINGS.items() if (found := [n for n in names if n in keys])
    }
    if {"red", "green", "blue"} <= columns.keys() and "name" not in columns:
        spare = [position for position in range(len(keys)) if position not in columns.values()]
        columns |= {"name": spare[0]} if spare else {}
    if "name" in columns:
        return [_by_columns(sheet.path, line, cells, columns) for line, cells in sheet.rows]
    rows = [_by_form(sheet.path, line, cells) for line, cells in sheet.rows if not _is_comment(cells[0])]
    if any(row.colour for row in rows):
        while rows[0].colour is None and not re.search(r"\d\W+\d", rows[0].name):  # a title
            del rows[0]
    return rows


def _is_comment(cell: str) -> bool:
    return cell.startswith("#") and not re.match(_COLOUR, cell)


def _by_columns(path: str, line: int, cells: list[str], columns: dict[str, int]) -> _Row:
    fields = {field: cells[position] if position < len(cells) else "" for field, position in columns.items()}
    if {"red", "green", "blue"} <= fields.keys():
        fields["colour"] = " ".join(str(_number(path, line, fields[name])) for name in ("red", "green", "blue"))
    return _row(path, line, fields)


def _by_form(path: str, line: int, cells: list[str]) -> _Row:
    text = "\t".join(filter(None, cells))
    for form in _ROW_FORMS if len(text) <= _LONGEST_ROW else ():
        if (match := form.fullmatch(text)) and "\t" not in match["name"]:
            return _row(path, line, {field: found for field, found in match.groupdict().items() if found})
    raise DataError(f"{path}, line {line}: cannot tell name from colour in {text[:80]!r}. Add a header: name,r,g,b")


def _row(path: str, line: int, fields: dict[str, str]) -> _Row:
    if not fields["name"]:
        raise DataError(f"{path}, line {line}: the class has no name")
    colour = _colour(path, line, fields["colour"]) if "colour" in fields else None
    return _Row(line, fields["name"], colour, _number(path, line, fields["value"]) if "value" in fields else None)


def _number(path: str, line: int, text: str) -> int:
    if not re.fullmatch(_NUMBER, text) or not (number := float(text.replace(",", "."))).is_integer():
        raise DataError(f"{path}, line {line}: expected a whole number from 0 up, found {text[:40]!r}")
    return int(number)


def _colour(path: str, line: int, text: str) -> Colour:
    if re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        red, green, blue = bytes.fromhex(text[-6:])
        return red, green, blue
    if re.fullmatch(_COLOUR, text):
        red, green, blue = map(int, re.findall(r"\d+", text))
        if max(red, green, blue) <= 255:
            return red, green, blue
    raise DataError(f"{path}, line {line}: a colour is three numbers from 0 to 255, or #RRGGBB, not {text[:40]!r}")


def _check_column(path: str, rows: list[_Row], field: str) -> None:
    if all(getattr(row, field) is None for row in rows):
        return
    seen: dict[object, _Row] = {}
    for row in rows:
        cell = getattr(row, field)
        if cell is None:
            raise DataError(f"{path}, line {row.line}: {row.name!r} has no {field}, though other classes have one")
        if (first := seen.setdefault(cell, row)) is not row:
            raise DataError(f"{path}, line {row.line}: the {field} {cell!r} is repeated from line {first.line}")
