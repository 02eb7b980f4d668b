"""Cells to typed values: one column for each field, and a reason for each row that is unusable."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import DataError, Unusable
from ...formats.delimited.cells import BadRow, Cells
from ...formats.nested import is_list, with_items
from .config import INTEGER_TYPES, Field, Table
from .number_lists import checked_lists, split_lists
from .numbers import FLOAT64_WHOLE, Faults, map_distinct, show, to_float32, to_floats, to_integers, without_currency
from .sources import TableFile
from .times import floor_seconds, plain_seconds, to_nanos, to_seconds


class ParsedRows(NamedTuple):
    values: pa.Table
    lines: np.ndarray
    bad_rows: list[BadRow]

    def without(self, faults: Faults) -> "ParsedRows":
        if not faults:
            return self
        keep = np.ones(len(self.lines), bool)
        keep[list(faults)] = False
        bad_rows = [BadRow(int(self.lines[row]), fault.reason, fault.detail) for row, fault in faults.items()]
        return ParsedRows(self.values.filter(keep), self.lines[keep], self.bad_rows + bad_rows)


def item_type(field: Field) -> pa.DataType:
    """Token fields stay text until their vocabularies exist."""
    return pa.int64() if field.type in INTEGER_TYPES else pa.float32() if field.type == "float" else pa.string()


def value_type(field: Field) -> pa.DataType:
    return pa.list_(item_type(field), field.number_list.length or -1) if field.number_list else item_type(field)


def missing_value(field: Field) -> Any:
    """What a missing cell becomes. None if it is a reject."""
    if field.number_list:
        return [field.missing] * (field.number_list.length or 0)
    return "" if field.missing is None and item_type(field) == pa.string() else field.missing


def nanos_column(name: str) -> str:
    """The column that holds the fractions of a second of the timestamp field `name`."""
    return f"{name} nanos"


def parse_rows(table: Table, file: TableFile, cells: Cells, exact_times: Collection[str] = ()) -> ParsedRows:
    """The timestamp fields named in `exact_times` get a `nanos_column` too."""
    faults: Faults = {}
    values = {}
    for field in table.read_fields:
        own: Faults = {}
        columns = [cells.columns[file.positions[column]] for column in field.columns]
        column = _join_flags(field, file, columns, own) if field.flags else columns[0]
        convert = _convert_lists if field.number_list else _convert_and_fill
        values[field.name] = convert(field, table, file, column, own)
        if field.type == "timestamp" and field.name in exact_times:
            values[nanos_column(field.name)] = _nanos(field, table, file, column)
        for row, fault in own.items():
            faults.setdefault(row, Unusable(fault.reason, f"{field.given_name}: {fault.detail}"))
    return ParsedRows(pa.table(values), cells.lines, cells.bad_rows).without(faults)


def _convert_and_fill(field: Field, table: Table, file: TableFile, column: pa.Array, faults: Faults) -> pa.Array:
    values = None if field.regex else _keep_typed(field, column, faults)
    if values is None:
        values = _parse(field, file, _cells(field, table, file, column, faults), column.type, faults)
    return _fill_missing(field, values, field.name in table.key, faults)


def _convert_lists(field: Field, table: Table, file: TableFile, column: pa.Array, faults: Faults) -> pa.Array:
    lists = column if is_list(column.type) else split_lists(field, _cells(field, table, file, column, faults))
    items, of_items = lists.flatten(), dict[int, Unusable]()
    if (values := _keep_typed(field, items, of_items)) is None:
        values = _parse(field, file, _as_text(field, file, items), items.type, of_items)
    return checked_lists(field, with_items(lists, _fill_missing(field, values, False, of_items)), of_items, faults)


def _parse(field: Field, file: TableFile, cells: pa.Array, stored_as: pa.DataType, faults: Faults) -> pa.Array:
    if field.type == "timestamp":
        return to_seconds(cells, field.time_format or file.time_formats.get(field.name), field.time_unit, faults)
    is_typed = pa.types.is_floating(stored_as) or pa.types.is_decimal(stored_as)
    decimal = "." if is_typed or (field.number_list and not field.number_list.delimiter) else file.decimal
    if sign := field.currency or file.currencies.get(field.name):
        cells = without_currency(cells, sign)
    if field.type == "float":
        return to_floats(cells, decimal, faults, field.rounds)
    return to_integers(cells, decimal, faults) if field.type in INTEGER_TYPES else cells


def _nanos(field: Field, table: Table, file: TableFile, column: pa.Array) -> pa.Array:
    is_typed = not field.regex and (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))
    cells = column if is_typed else _cells(field, table, file, column, {})
    return to_nanos(cells, field.time_format or file.time_formats.get(field.name), field.time_unit)


def _cells(field: Field, table: Table, file: TableFile, column: pa.Array, faults: Faults) -> pa.Array:
    """The text that the field's value is read from."""
    cells = _as_text(field, file, column)
    if field.regex or item_type(field) == pa.string():
        cells = pc.utf8_trim_whitespace(cells) if field.strip else _strip_line_ends(field, table, file, cells)
    if field.regex:
        cells = map_distinct(cells, pa.string(), lambda cell: _extract(field, cell), faults).fill_null("")
        cells = pc.utf8_trim_whitespace(cells) if field.strip else cells
    return cells


def _keep_typed(field: Field, column: pa.Array, faults: Faults) -> pa.Array | None:
    """A Parquet or JSON column that needs no parsing. Anything doubtful goes by way of text, and its checks."""
    kind = column.type
    if field.type == "timestamp":
        if kind == pa.int64() and not field.time_format:
            return plain_seconds(column, field.time_unit)
        return floor_seconds(column) if pa.types.is_timestamp(kind) or pa.types.is_date(kind) else None
    if field.type not in ("id", "int", "float"):
        return None
    if pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if kind == pa.float16() else column
        column = pc.if_else(is_nan, None, column) if (is_nan := pc.is_nan(column)).true_count else column
    elif not (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return None
    if field.type == "float":
        is_exact = column.type == pa.float32()
        return column if is_exact else to_float32(column.cast(pa.float64(), safe=False), faults, field.rounds)
    if pa.types.is_floating(kind):
        fault = Unusable("inexact_number", "the file holds it as a float, which has lost its last digits")
        _mark(pc.greater(pc.abs(column.cast(pa.float64())), float(FLOAT64_WHOLE)), fault, faults)
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return None


def as_text(column: pa.Array) -> pa.Array:
    """A typed column, with whole floats in full where Arrow would write 1.7e+12, and with "" for null."""
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float32()) if column.type == pa.float16() else column
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less_equal(pc.abs(column), float(FLOAT64_WHOLE)))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        column = pc.coalesce(whole.cast(pa.string()), column.cast(pa.string()))
    text = column.cast(pa.string())
    return text.fill_null("") if text.null_count else text


def _as_text(field: Field, file: TableFile, column: pa.Array) -> pa.Array:
    try:
        if field.tokenizer.type == "split" and is_list(column.type):
            items, delimiter = as_text(column.flatten()), field.tokenizer.delimiter
            if pc.match_substring(items, delimiter).true_count:
                raise DataError(f"{file.path}: a list of {field.given_name} holds its delimiter {delimiter!r}")
            column = pc.binary_join(with_items(column, items), delimiter)
        return as_text(column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        advice = "; a list needs `list: true`, or a `delimiter` in its `dict`" * is_list(column.type)
        raise DataError(
            f"{file.path}: a column of type {column.type} cannot be read as {field.given_name}{advice}"
        ) from error


def _strip_line_ends(field: Field, table: Table, file: TableFile, cells: pa.Array) -> pa.Array:
    """The lines of a `split` file are stripped before they are split, whatever a field says."""
    if table.files.type == "split" and file.dialect:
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
        _mark(
            pa.array(flags.to_numpy() >> 1 != 0),
            Unusable("not_a_number", f"the flag {name!r} is neither 0 nor 1"),
            faults,
        )
        names.append(pc.if_else(pc.equal(flags, 1), name + field.tokenizer.delimiter, ""))
    return pc.binary_join_element_wise(*names, "")


def _fill_missing(field: Field, values: pa.Array, is_key: bool, faults: Faults) -> pa.Array:
    is_text = values.type == pa.string()
    if field.missing is not None:
        fill = pa.scalar(field.missing, values.type)
        if field.missing_is_reserved:
            detail = (
                f"the cell holds {field.missing!r}, which `missing` reserves for missing cells; reserve another value"
            )
            _mark(pc.equal(values, fill), Unusable("reserved_value", detail), faults)
        return pc.if_else(pc.equal(values, ""), fill, values) if is_text else values.fill_null(fill)
    if (is_key and is_text) or values.null_count:
        advice = "" if is_key or field.type == "id" else "; set `missing` in the config to give such cells a value"
        fault = Unusable("missing_value", f"the cell is empty or marked as missing{advice}")
        _mark(pc.equal(values, "") if is_text else values.is_null(), fault, faults)
    return values


def _mark(chosen: pa.Array, fault: Unusable, faults: Faults) -> None:
    for row in pc.indices_nonzero(chosen).to_pylist():
        faults.setdefault(row, fault)
