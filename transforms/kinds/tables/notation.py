"""How a table spells numbers and dates, where its config does not say: decided once, from all files' first rows."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import UsageError
from ...formats import json_lines
from ...formats.delimited.splitting import split_rows
from .config import NUMBER_TYPES, Field, Table
from .numbers import EITHER_MARK, detect_currency, shown_marks, without_currency
from .sources import TableFile, cut, read_cells
from .times import detect_layout

_SAMPLE_ROWS = 2000
_ISO_OR_NUMBER = re.compile(r"\d{4}-\d\d-\d\d|\d+$")

FirstCells = dict[str, list[str]]  # by field: distinct cells that are more than digits


def first_cells(table: Table, file: TableFile) -> FirstCells:
    """Of the fields that hold one number or time, written as text."""
    fields = [f for f in table.read_fields if f.type in NUMBER_TYPES and not f.regex and not f.number_list]
    if file.is_empty or not fields:
        return {}
    positions = {field.name: file.positions[field.columns[0]] for field in fields}
    columns = _first_columns(table, file, set(positions.values()) - set(file.constants))
    return {
        name: [cell for cell in dict.fromkeys(columns.get(at, ())) if not cell.isdigit() and len(cell) < 100]
        for name, at in positions.items()
    }


def with_notation(table: Table, files: Sequence[TableFile], samples: Sequence[FirstCells]) -> list[TableFile]:
    """The files, with one decimal mark for the table, and one currency sign or date format for each field."""

    def pooled(field: Field) -> list[str]:
        return [cell for sample in samples for cell in sample.get(field.name, ())]

    currencies, layouts, marks = {}, {}, set[str]()
    for field in table.read_fields:
        if field.type == "timestamp":
            layouts[field.name] = detect_layout(cell for cell in pooled(field) if not _ISO_OR_NUMBER.match(cell))
        elif field.type in ("int", "float") and (own := pooled(field)):
            cells = pa.array(own)
            currencies[field.name] = sign = field.currency or detect_currency(cells)
            marks |= shown_marks(without_currency(cells, sign) if sign else cells)
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    may_be_comma = any(file.dialect and file.dialect.delimiter == ";" for file in files)
    decimal = table.files.decimal or (
        marks.pop() if len(marks) == 1 else EITHER_MARK if marks or may_be_comma else None
    )

    def settled(file: TableFile, sample: FirstCells) -> TableFile:
        if file.is_json and table.files.decimal == ",":
            raise UsageError(f"{file.path} is JSON Lines, whose numbers have a decimal point; remove `decimal`")
        has_iso = {name for name in layouts if any(map(_ISO_OR_NUMBER.match, sample.get(name, ())))}
        return dataclasses.replace(
            file,
            decimal=None if file.is_json and decimal != "." else decimal,
            time_formats={name: layout for name, layout in layouts.items() if sample.get(name) and name not in has_iso},
            currencies=currencies,
        )

    return list(map(settled, files, samples))


def _first_columns(table: Table, file: TableFile, wanted: set[int]) -> dict[int, list[str]]:
    if file.text and (dialect := file.dialect):
        rows = split_rows(dialect.tidied(file.text.head(), table.files.quoted), dialect.delimiter, table.files.quoted)
        sample = [cells for line, cells in itertools.islice(rows, _SAMPLE_ROWS) if cells and line >= dialect.first_line]
        return {at: [row[at] for row in sample if -len(row) <= at < len(row)] for at in wanted}
    if file.text:
        objects = list(json_lines.read_objects(file.text.head())[0].values())
        columns = json_lines.text_columns(objects, {at: file.paths[at] for at in wanted})
    else:
        texts = [at for at in wanted if at in file.text_positions]
        narrow = dataclasses.replace(file, positions={at: at for at in texts}, constants={})
        batches = read_cells(table.files, narrow, next(cut(table.files, narrow))) if texts else ()
        columns = next((cells.head(_SAMPLE_ROWS).columns for cells in batches), {})
    texts_only = {at: column for at, column in columns.items() if column.type == pa.string()}
    return {at: pc.utf8_trim_whitespace(column.drop_null()).to_pylist() for at, column in texts_only.items()}
