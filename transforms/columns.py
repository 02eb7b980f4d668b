"""The columns that the core reads. All others belong to the job, and reach its `encode` unchanged."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .core.escaping import name_text

# Every example has these.
ID = "_id"  # uint64: a hash of what tells it from all others, such as its place in the input. Decides the order.
CONTENT = "_content"  # uint64: a hash of its content. Equal ones are duplicates and, unless events, share a split.
SIZE = "_size"  # integer: about how many bytes its record takes

# An example may have these.
GROUP = "_group"  # uint64: a hash of its group
STRATUM = "_stratum"  # uint64: a hash of its stratum
TIME = "_time"  # int64: seconds since 1970, UTC
NANOS = "_nanos"  # int32: nanoseconds to add to TIME
TIE = "_tie"  # uint64: of examples with the same time, the one with the larger number is the later
EVENT = "_event"  # bool: examples with the same content are separate events, and not copies of this one
GIVEN = "_given"  # string: the split that the user put it in, or null
LABEL = "_label"  # string: its label, or null
SOURCE = "_source"  # binary: what reports call it. Listed files have it too.
# Eight float32: the input picture's width and height, then its means and its deviations in red, green and blue, from
# 0 to 255. A reduced decode will do. The last six are NaN if it was not decoded.
MEASURED = "_measured"
SIGNATURE = "_signature"  # list of int16: see kinds/copies/signature.py
ORIGINAL = "_original"  # blob: the input picture, before any conversion
PICTURE_COLUMNS = (MEASURED, SIGNATURE, ORIGINAL)

FREE_TEXT = "_free_text"  # dictionary of strings: the column whose text makes it no event, for the summary

# NumberEvents adds these.
REPEATED = "_repeated"  # bool: another example has the same content
OCCURRENCE = "_occurrence"  # integer: how many equal events come before it. A batch without repeats lacks it.

# LinkCopies adds these and REPEATED.
COPY_SET = "_copy_set"  # uint64: the same for a picture and its copies. Without copies, it is the CONTENT.
JOINED = "_joined"  # uint64: its GROUP, or else its COPY_SET; but the same for groups that share a picture

SPLIT = "_split"  # dictionary of strings, added by AssignSplits. Null: left out.
# These are of no use to the writers.
SPLIT_INPUTS: tuple[str, ...] = (GIVEN, GROUP, STRATUM, TIME, NANOS, TIE, EVENT, FREE_TEXT, REPEATED, OCCURRENCE)
SPLIT_INPUTS += (SIGNATURE, ORIGINAL, COPY_SET, JOINED)

# A listed file that is not to be scanned has these.
SKIP = "_skip"  # string: LEFT_OUT, IGNORED or the reason to reject it. Null: scan it.
DETAIL = "_detail"  # string: that reason as a sentence
LINE = "_line"  # int64: the line of SOURCE, where the row stands for a line of a list
LEFT_OUT = "left_out"
IGNORED = "ignored"


def numbers(table: pa.Table, name: str) -> np.ndarray:
    return table[name].to_numpy()


def matrix(table: pa.Table, name: str) -> np.ndarray:
    """A column of lists of one length, as [row, place]."""
    lists = one_array(table[name])
    return lists.flatten().to_numpy().reshape(len(lists), lists.type.list_size)


def decoded(names: pa.Array | pa.ChunkedArray, decode: Callable[[bytes], str] = name_text) -> list[str]:
    """File names as text. For paths to open, pass `os.fsdecode`."""
    return decode(b"\0".join(names.to_pylist())).split("\0") if len(names) else []


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """Unlike `combine_chunks`, copies nothing where there is one chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def optional(table: pa.Table, name: str, kind: pa.DataType) -> pa.Array:
    """The column, or nulls where the table has none."""
    return table[name].combine_chunks() if name in table.column_names else pa.nulls(len(table), kind)


def with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    values = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, values)
    return table.append_column(name, values)


def only(table: pa.Table, *names: str) -> pa.Table:
    """Those of the columns that the table has."""
    return table.select([name for name in names if name in table.column_names])


def run_starts(*sorted_columns: np.ndarray) -> np.ndarray:
    """True at each row that differs from the one before it."""
    starts = np.ones(len(sorted_columns[0]), bool)
    starts[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in sorted_columns])
    return starts


def skip_where(table: pa.Table, chosen: Any, reason: str, detail: str | pa.Array | None = None) -> pa.Table:
    """Marks the chosen files as not to be scanned. An earlier mark stays."""
    fresh = pc.and_(pa.array(chosen, pa.bool_()), optional(table, SKIP, pa.string()).is_null())
    if not fresh.true_count:
        return table
    for name, value in ((SKIP, reason), (DETAIL, detail)):
        table = with_column(table, name, pc.if_else(fresh, value, optional(table, name, pa.string())))
    return table
