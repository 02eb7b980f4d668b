"""What lets each public transform take the output of any other: checks, left-out rows and derived columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns import CONTENT, ID, SIZE, SKIP, SOURCE, SPLIT, one_array, with_column
from ..errors import UsageError
from ..hashing import combine, hash_column, mix

_ORIGINS = {SPLIT: " AssignSplits adds it."}


def require(table: pa.Table, transform: str, *names: str) -> None:
    for name in names:
        if name not in table.column_names:
            have = ", ".join(table.column_names) or "none"
            raise UsageError(f"{transform} needs a column {name!r}, but the rows have: {have}.{_ORIGINS.get(name, '')}")


def own_columns(table: pa.Table) -> list[str]:
    """Those that hold the user's data."""
    return sorted(name for name in table.column_names if not name.startswith("_"))


def is_kept(table: pa.Table) -> np.ndarray:
    """False for a row that an earlier step left out, by a `_skip` or by a null `_split`."""
    kept = np.ones(len(table), bool)
    if SKIP in table.column_names:
        kept &= table[SKIP].is_null().to_numpy()
    if SPLIT in table.column_names:
        kept &= table[SPLIT].is_valid().to_numpy()
    return kept


def with_split(table: pa.Table, transform: str) -> pa.Table:
    """The table with `_split` as AssignSplits gives it: a dictionary, and null for every row that is left out."""
    require(table, transform, SPLIT)
    if pa.types.is_dictionary(table[SPLIT].type) and SKIP not in table.column_names:
        return table
    names = pc.if_else(is_kept(table), one_array(table[SPLIT].cast(pa.string())), None)
    return with_column(table, SPLIT, names.dictionary_encode())


def with_derived(table: pa.Table, transform: str, *names: str) -> pa.Table:
    """Adds those of `_content`, `_id` and `_size` that are named and missing, from the values of the own columns."""
    missing = [name for name in names if name not in table.column_names]
    if missing and not own_columns(table):
        require(table, transform, *missing)
    is_listing = {"key", "stamp", SOURCE} <= set(table.column_names)  # moving or touching a file must not matter
    columns = [one_array(table[name]) for name in (["key"] if is_listing else own_columns(table))] if missing else []
    if SIZE in missing:
        table = with_column(table, SIZE, sum(map(_sizes, columns)))
    if hashed := [name for name in missing if name in (CONTENT, ID)]:
        hashes = combine(*map(hash_values, columns))
        for name in hashed:
            table = with_column(table, name, hashes)
    return table


def hash_values(column: pa.Array) -> np.ndarray:
    """A hash of each value, of any Arrow type. Text and integers hash as in `hash_column`."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return hash_values(column.dictionary_decode())
    if pa.types.is_struct(kind):
        return combine(np.zeros(len(column), np.uint64), *map(hash_values, column.flatten()))
    if pa.types.is_nested(kind):
        items, starts, lengths = _items(column)
        places = np.arange(len(items)) - np.repeat(starts, lengths)
        return combine(_sums(combine(hash_values(items), places), starts, lengths), lengths)
    if is_text(kind) or (pa.types.is_integer(kind) and not column.null_count):
        return hash_column(column)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        values = column.fill_null(0).to_numpy()
        hashes = mix((values.astype(np.float64) + 0.0).view(np.uint64) if pa.types.is_floating(kind) else values)
        return np.where(np.asarray(column.is_valid()), hashes, hash_column(pa.array([""])))
    return hash_column(column.cast(pa.string()))


def is_text(kind: pa.DataType) -> bool:
    """Text or bytes."""
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(
        kind
    )


def _sizes(column: pa.Array) -> np.ndarray:
    if is_text(column.type):
        return pc.binary_length(column).fill_null(0).to_numpy().astype(np.int64) + 16
    if pa.types.is_nested(column.type) and not pa.types.is_struct(column.type):
        items, starts, lengths = _items(column)
        return _sums(_sizes(items) - 12, starts, lengths) + 16
    return np.full(len(column), 16)


def _items(lists: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """All items, and where each list starts and how long it is."""
    if pa.types.is_map(lists.type):
        lists = lists.cast(pa.list_(pa.struct([lists.type.key_field, lists.type.item_field])))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    return lists.flatten(), lengths.cumsum() - lengths, lengths


def _sums(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    totals = np.concatenate([np.zeros(1, values.dtype), values.cumsum()])
    return totals[starts + lengths] - totals[starts]
