"""Cells to typed values: one column for each field, and a reason for each row that is unusable."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import DataError, Unusable
from ...formats.delimited.cells import BadRow, Cells
from .config import INTEGER_TYPES, Field, Table
from .numbers import Faults, map_distinct, show, to_floats, to_integers
from .sources import TableFile
from .times import floor_seconds, to_nanos, to_seconds


class Rows(NamedTuple):
    values: pa.Table
    lines: np.ndarray
    bad_rows: list[BadRow]

    def without(self, faults: Faults) -> "Rows":
        if not faults:
            return self
        keep = np.ones(len(self.lines), bool)
        keep[list(faults)] = False
        bad_rows = [BadRow(int(self.lines[row]), fault.reason, fault.detail) for row, fault in faults.items()]
        return Rows(self.values.filter(keep), self.lines[keep], self.bad_rows + bad_rows)


def value_type(field: Field) -> pa.DataType:
    """Token fields stay text until their vocabularies exist."""
    return pa.int64() if field.type in INTEGER_TYPES else pa.float32() if field.type == "float" else pa.string()


def nanos_column(name: str) -> str:
    """The column that holds the fractions of a second of the timestamp field `name`."""
    return f"{name} nanos"


def parse_rows(table: Table, file: TableFile, cells: Cells, exact_times: Collection[str] = ()) -> Rows:
    """The timestamp fields named in `exact_times` get a `nanos_column` too."""
    faults: Faults = {}
    values = {}
    for field in table.read_fields:
        own: Faults = {}
        columns = [cells.columns[file.positions[column]] for column in field.columns]
        column = _join_flags(field, file, columns, own) if field.flags else columns[0]
        values[field.name] = _fill_missing(
            field, _convert(field, table, file, column, own), field.name in table.key, own
        )
        if field.type == "timestamp" and field.name in exact_times:
            values[nanos_column(field.name)] = _nanos(field, table, file, column)
        for row, fault in own.items():
            faults.setdefault(row, Unusable(fault.reason, f"{field.given_name}: {fault.detail}"))
    return Rows(pa.table(values), cells.lines, cells.bad_rows).without(faults)


def _convert(field: Field, table: Table, file: TableFile, column: pa.Array, faults: Faults) -> pa.Array:
    if column.type != pa.string() and not field.regex and (typed := _keep_typed(field, column)) is not None:
        return typed
    cells = _cells(field, table, file, column, faults)
    if field.type == "timestamp":
        return to_seconds(cells, field.time_format or file.time_formats.get(field.name), field.time_unit, faults)
    is_typed = pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
    decimal = "." if is_typed else file.decimal
    if field.type == "float":
        return to_floats(cells, decimal, faults)
    return to_integers(cells, decimal, faults) if field.type in INTEGER_TYPES else cells


def _nanos(field: Field, table: Table, file: TableFile, column: pa.Array) -> pa.Array:
    is_typed = not field.regex and (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))
    cells = column if is_typed else _cells(field, table, file, column, {})
    return to_nanos(cells, field.time_format or file.time_formats.get(field.name), field.time_unit)


def _cells(field: Field, table: Table, file: TableFile, column: pa.Array, faults: Faults) -> pa.Array:
    """The text that the field's value is read from."""
    cells = _as_text(field, file, column)
    if field.regex or value_type(field) == pa.string():
        cells = pc.utf8_trim_whitespace(cells) if field.strip else _strip_line_ends(field, table, file, cells)
    if field.regex:
        cells = map_distinct(cells, pa.string(), lambda cell: _extract(field, cell), faults).fill_null("")
        cells = pc.utf8_trim_whitespace(cells) if field.strip else cells
    return cells


def _keep_typed(field: Field, column: pa.Array) -> pa.Array | None:
    """A Parquet column that needs no parsing. Anything doubtful goes by way of text, and its checks."""
    kind = column.type
    if field.type == "timestamp":
        return floor_seconds(column) if pa.types.is_timestamp(kind) or pa.types.is_date(kind) else None
    if field.type not in ("id", "int", "float"):
        return None
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        return None
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column.cast(pa.float64()))
    try:
        values = column.cast(value_type(field), safe=field.type != "float")
    except pa.ArrowInvalid:
        return None
    return None if pc.is_finite(values).false_count else values


def _as_text(field: Field, file: TableFile, column: pa.Array) -> pa.Array:
    try:
        if field.tokenizer.type == "split" and (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
            lists, delimiter = column.cast(pa.list_(pa.string())), field.tokenizer.delimiter
            if lists.flatten().null_count or pc.match_substring(lists.flatten(), delimiter).true_count:
                raise DataError(
                    f"{file.path}: a list of {field.given_name} holds a null or its delimiter {delimiter!r}"
                )
            column = pc.binary_join(lists, delimiter)
        text = column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(f"{file.path}: a column of type {column.type} cannot be read as {field.given_name}") from error
    return text.fill_null("") if text.null_count else text


def _strip_line_ends(field: Field, table: Table, file: TableFile, cells: pa.Array) -> pa.Array:
    """The lines of a `split` file are stripped before they are split, whatever a field says."""
    if table.source.type == "split" and file.dialect:
        position = file.positions[field.columns[0]]
        if position == 0:
            cells = pc.ascii_ltrim_whitespace(cells)
        if position in (-1, file.dialect.width - 1):
            cells = pc.ascii_rtrim_whitespace(cells)
    return cells


def _extract(field: Field, cell: str) -> str | None:
    match = field.regex and field.regex.match(cell)
    if match:
        return match[field.group]
    if not cell and field.missing is not None:
        return None
    raise Unusable("regex_miss", f"{show(cell)} does not match the field's pattern")


def _join_flags(field: Field, file: TableFile, columns: list[pa.Array], faults: Faults) -> pa.Array:
    """The names of the flags that are set, as one cell."""
    names = []
    for name, column in zip(field.flags, columns, strict=True):
        flags = to_integers(_as_text(field, file, column), file.decimal, faults).fill_null(0)
        for row in np.flatnonzero(flags.to_numpy() >> 1).tolist():
            faults.setdefault(row, Unusable("not_a_number", f"the flag {name!r} is neither 0 nor 1"))
        names.append(pc.if_else(pc.equal(flags, 1), name + field.tokenizer.delimiter, ""))
    return pc.binary_join_element_wise(*names, "")


def _fill_missing(field: Field, values: pa.Array, is_key: bool, faults: Faults) -> pa.Array:
    is_text = values.type == pa.string()
    if field.missing is not None:
        return pc.if_else(pc.equal(values, ""), field.missing, values) if is_text else values.fill_null(field.missing)
    if (is_key and is_text) or values.null_count:
        advice = "" if is_key or field.type == "id" else "; set `missing` in the config to give such cells a value"
        fault = Unusable("missing_value", f"the cell is empty or marked as missing{advice}")
        for row in np.flatnonzero(pc.equal(values, "") if is_text else values.is_null()).tolist():
            faults.setdefault(row, fault)
    return values
