"""Cells that hold several numbers, such as a sequence of ids or an embedding."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import Unusable
from ...hashing import combine
from .config import Field
from .numbers import Faults, without_missing

_BASE = 0x9E3779B97F4A7C15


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
    if not length:
        return lists
    lengths = pc.list_value_length(lists).fill_null(-1).to_numpy()
    absent = Unusable("missing_value", "the list is missing; set `missing` in the config to fill it")
    for row in np.flatnonzero(is_misfit := lengths != length).tolist():
        misfit = Unusable("wrong_length", f"the list has {lengths[row]} numbers instead of {length}")
        faults.setdefault(row, absent if lengths[row] < 0 else misfit)
    lists = pc.if_else(is_misfit, None, lists) if is_misfit.any() else lists
    return lists.cast(pa.list_(lists.type.value_type, length))  # which Arrow shuffles several times as fast


def hash_lists(lists: pa.Array) -> np.ndarray:
    """A hash of each list's numbers: the sum of each one's bits times a power of an odd number, by its position."""
    items, lengths = lists.flatten().to_numpy(), pc.list_value_length(lists).to_numpy().astype(np.int64)
    bits = items.view(np.uint64) if items.dtype == np.int64 else (items + np.float32(0)).view(np.uint32)  # no -0.0
    starts, size = np.cumsum(lengths) - lengths, 1 << len(items).bit_length()
    terms = np.zeros(len(items) + 1, np.uint64)
    np.multiply(bits, _powers(_BASE, size)[: len(items)], out=terms[:-1])
    # The powers run on through all the lists, so each sum is divided by the power at which its list starts.
    sums = np.add.reduceat(terms, starts) * _powers(pow(_BASE, -1, 2**64), size)[starts]
    return combine(np.where(lengths > 0, sums, 0), lengths)


@functools.lru_cache(maxsize=8)
def _powers(base: int, count: int) -> np.ndarray:
    return np.cumprod(np.full(count, base, np.uint64))
