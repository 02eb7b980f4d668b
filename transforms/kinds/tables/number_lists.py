"""Cells that hold several numbers, such as a sequence of ids or an embedding."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import Unusable
from ...hashing import hash_column
from .config import Field
from .numbers import Faults, without_missing


def split_lists(field: Field, cells: pa.Array) -> pa.Array:
    """Lists of text, or null for a missing cell. `[1, 2]`, `[1 2]`, `{1,2}` and `1 2` are alike."""
    cells = pc.utf8_trim_whitespace(pc.utf8_trim(without_missing(cells), "[](){}"))
    if delimiter := field.number_list and field.number_list.delimiter:
        lists = pc.split_pattern(cells, delimiter)
    else:
        lists = pc.split_pattern_regex(cells, r"\s*,\s*|\s+")
    return pc.if_else(pc.equal(cells, ""), pa.scalar([], lists.type), lists)


def checked_lists(field: Field, lists: pa.Array, of_items: Faults, faults: Faults) -> pa.Array:
    """Gives each row the fault of its first bad item, and fills the missing lists."""
    length = field.number_list and field.number_list.length
    starts = lists.offsets.to_numpy()
    for item in sorted(of_items):
        row, fault = int(np.searchsorted(starts, item, "right")) - 1, of_items[item]
        faults.setdefault(row, Unusable(fault.reason, f"item {item - starts[row] + 1}: {fault.detail}"))
    if lists.null_count and (not length or field.missing is not None):
        lists = lists.fill_null(pa.scalar([field.missing] * (length or 0), lists.type))
    if length:
        lengths = pc.list_value_length(lists).fill_null(-1).to_numpy()
        absent = Unusable("missing_value", "the list is missing; set `missing` in the config to fill it")
        for row in np.flatnonzero(lengths != length).tolist():
            misfit = Unusable("wrong_length", f"the list has {lengths[row]} numbers instead of {length}")
            faults.setdefault(row, absent if lengths[row] < 0 else misfit)
    return lists


def hash_lists(lists: pa.Array) -> np.ndarray:
    """A hash of each list's numbers."""
    items = lists.flatten().to_numpy()
    items = items + items.dtype.type(0)  # so that -0.0 counts as 0.0
    ends = np.append(0, np.cumsum(pc.list_value_length(lists).to_numpy(), dtype=np.int64)) * items.itemsize
    return hash_column(pa.Array.from_buffers(pa.large_binary(), len(lists), [None, *map(pa.py_buffer, (ends, items))]))
