"""Nested Arrow columns as flat ones. A struct's fields get names such as `geo.zone`; a list stays a list."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

Path = tuple[str, ...]  # a column's name, and the names of the fields on the way down


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def leaves(fields: pa.Schema | pa.StructType, above: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    """Each flat column and the type of its items.

    A list of structs counts as a list for each field, and a map as the lists `key` and `value`.
    """
    for field in fields:
        kind, path = field.type, (*above, field.name)
        while is_list(kind):
            kind = kind.value_type
        if pa.types.is_map(kind):
            kind = _entries(kind)
        yield from leaves(kind, path) if pa.types.is_struct(kind) else [(path, kind)]


def leaf(column: pa.Array, path: Path) -> pa.Array:
    """The values at `path` below the column, without dictionary or extension types, and lists as `pa.list_`."""
    if isinstance(column, pa.ExtensionArray):
        if column.type.extension_name == "arrow.uuid":
            return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_map(column.type):
        column = column.cast(pa.list_(_entries(column.type)))
    if is_list(column.type):
        return with_items(column, leaf(column.flatten(), path))
    if path:
        return leaf(pc.struct_field(column, [column.type.get_field_index(path[0])]), path[1:])
    is_text = pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type)
    return column.cast(pa.string()) if is_text else column


def with_items(lists: pa.Array, items: pa.Array) -> pa.ListArray:
    """Lists of the same lengths, which hold `items` in the place of `lists.flatten()`."""
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0).cast(pa.int32()))
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pa.ListArray.from_arrays(offsets, items, mask=lists.is_null() if lists.null_count else None)


def _entries(kind: pa.MapType) -> pa.StructType:
    return pa.struct([pa.field("key", kind.key_type, nullable=False), pa.field("value", kind.item_type)])
