"""The scan's part: `where`, the fields that have an `expr`, and the values that a `transform` cannot take."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....errors import Unusable
from ..config import Field, Table
from ..numbers import Faults
from ..rows import ParsedRows, item_type
from ..sides import drop_unjoined
from ..table_set import TableSet
from .scaling import reject_outside_log1p
from .terms import FLOAT, INT, WHOLE_FLOAT, Term, compute


class Selected(NamedTuple):
    rows: ParsedRows
    left_out: int = 0
    seen: pa.Table | None = None  # of the rows that are left out: what negatives need to know


def select_rows(rows: ParsedRows, table: Table, table_set: TableSet) -> Selected:
    """Joins, filters and completes the rows. One that `where` leaves out is not rejected for what it did not need."""
    left_out, seen, needed = 0, None, _needed(table, table.where.columns if table.where else ())
    is_joined = not needed <= {field.name for field in table.fields}
    if table.where:
        rows = drop_unjoined(rows, table_set.sides) if is_joined else rows
        rows = _derive(rows, [field for field in table.fields if field.name in needed], table_set)
        kept = values_of(table.where, rows.values, table_set)
        left_out = len(kept) - int(kept.sum())
        if left_out and table_set.config.seen_columns:
            others = drop_unjoined(ParsedRows(rows.values.filter(~kept), rows.lines[~kept], []), table_set.sides)
            seen = others.values.select(table_set.config.seen_columns)
        rows = ParsedRows(rows.values.filter(kept), rows.lines[kept], rows.bad_rows) if left_out else rows
    rows = rows if is_joined else drop_unjoined(rows, table_set.sides)
    rows = _derive(rows, [field for field in table.fields if field.name not in needed], table_set)
    return Selected(reject_outside_log1p(table, rows), left_out, seen)


def values_of(term: Term, rows: pa.Table, table_set: TableSet) -> np.ndarray:
    return compute(term, lambda name: table_set.column(rows, name), len(rows))


def _needed(table: Table, names: Collection[str]) -> set[str]:
    """The names, and all that their expressions use."""
    needed = set(names)
    for field in reversed(table.fields):
        if field.expr and field.name in needed:
            needed |= set(field.expr.columns)
    return needed


def _derive(rows: ParsedRows, fields: list[Field], table_set: TableSet) -> ParsedRows:
    for field in fields:
        if field.expr:
            faults: Faults = {}
            values = _stored(field, values_of(stored_term(field), rows.values, table_set), faults)
            rows = rows._replace(values=rows.values.append_column(field.name, values)).without(faults)
    return rows


def stored_term(field: Field) -> Term:
    """The field's expression, in the type of its values. Floats for an int field are still to be checked."""
    assert field.expr
    if field.type == "float":
        return field.expr.cast("float32")
    return field.expr.cast(FLOAT if field.expr.dtype.startswith("float") else INT)


def _stored(field: Field, values: np.ndarray, faults: Faults) -> pa.Array:
    def reject(chosen: np.ndarray, reason: str, detail: str) -> None:
        faults.update(dict.fromkeys(np.flatnonzero(chosen).tolist(), Unusable(reason, f"{field.given_name}: {detail}")))

    if values.dtype.kind != "f":
        return pa.array(values).cast(item_type(field))
    is_missing = ~np.isfinite(values)
    if field.type == "int":
        misfits = ~is_missing & ((values != np.floor(values)) | (np.abs(values) >= WHOLE_FLOAT))
        reject(misfits, "not_a_number", "its `expr` gives no exact integer; use // or round(), or the type float")
        values = np.where(is_missing | misfits, 0, values).astype(np.int64)
    if field.missing is None:
        reject(is_missing, "missing_value", "its `expr` gives no number; set `missing` to give such rows a value")
    return pa.array(np.where(is_missing, values.dtype.type(field.missing or 0), values))
