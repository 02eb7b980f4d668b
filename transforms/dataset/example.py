"""Encodes columns as `tf.train.Example` messages, a batch at a time and without protobuf.

A message is a row of pieces: the values, and between them headers that depend on nothing but a length. Each
piece is made for all rows at once, and Arrow joins them with one copy.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.schema import Feature, Schema
from ..errors import DataError

Piece: TypeAlias = pa.BinaryArray | bytes  # for each row, or the same for all
_TABLE_LENGTHS = 8192
_LIST_TAGS = {"bytes": b"\x0a", "float32": b"\x12", "int64": b"\x1a"}
_ARROW_TYPES = {"bytes": pa.binary(), "float32": pa.float32(), "int64": pa.int64()}


@dataclasses.dataclass(frozen=True)
class Encoded:
    """Finished features for each row. A side table's are encoded once, and then taken by row number."""

    names: tuple[str, ...]
    rows: pa.BinaryArray
    # For the statistics: the columns that were encoded, and which of their rows these are. None: all, in order.
    columns: "Columns" = dataclasses.field(default_factory=dict)
    positions: np.ndarray | None = None

    def take(self, indices: Any) -> "Encoded":
        positions = np.asarray(indices) if self.positions is None else self.positions[indices]
        return Encoded(self.names, self.rows.take(indices), self.columns, positions)


@dataclasses.dataclass(frozen=True)
class Packed:
    """A column of lists whose numbers `pack_numbers` has encoded. The statistics see only their lengths."""

    rows: pa.BinaryArray
    lengths: np.ndarray


def pack_numbers(column: pa.Array) -> pa.BinaryArray:
    """The bytes of each row's number, or list of numbers. Those of several rows can be joined into one list."""
    is_list = pa.types.is_list(column.type)
    is_float = pa.types.is_floating(column.type.value_type if is_list else column.type)
    return _encode_values(Feature("numbers", "float32" if is_float else "int64", (None,) * is_list), column)


# By feature name: an Arrow array, a NumPy array with a row for each example, or a list. An Encoded has any key.
Columns = Mapping[str, Any]


def encode_features(features: Iterable[Feature], columns: Columns) -> Encoded:
    schema = Schema(features)
    return Encoded(tuple(feature.name for feature in schema), join(*feature_pieces(schema, columns)), columns)


def encode_examples(schema: Schema, columns: Columns) -> pa.BinaryArray:
    """One serialized Example for each row."""
    pieces, lengths = feature_pieces(schema, columns)
    header, header_lengths = by_length(lengths, field_header)
    return join([header, *pieces], lengths + header_lengths)


def feature_pieces(schema: Schema, columns: Columns) -> tuple[list[Piece], np.ndarray]:
    """The pieces of each row's Features message, and its length."""
    ready = [column for column in columns.values() if isinstance(column, Encoded)]
    done = {name for encoded in ready for name in encoded.names}
    pieces: list[Piece] = [encoded.rows for encoded in ready]
    lengths = [np.diff(offsets_of(encoded.rows)) for encoded in ready]
    for feature in schema:
        if feature.name not in done:
            if feature.name not in columns:
                raise DataError(f"there is no column for the feature {feature.name}")
            column = columns[feature.name]
            values = column.rows if isinstance(column, Packed) else _encode_values(feature, as_arrow(feature, column))
            value_lengths = np.diff(offsets_of(values))
            header, header_lengths = by_length(value_lengths, _entry_header(feature))
            pieces += [header, values]
            lengths.append(value_lengths + header_lengths)
    if len({len(column) for column in lengths}) != 1:
        raise DataError(f"the columns differ in length: {sorted({len(column) for column in lengths})}")
    return pieces, sum(lengths[1:], lengths[0].astype(np.int64))


def by_length(lengths: np.ndarray, make: Callable[[int], bytes]) -> tuple[Piece, np.ndarray | int]:
    """`make(length)` for each row, from few calls, and the lengths of the results."""
    if len(lengths) == 0 or lengths.min() == lengths.max():
        header = make(int(lengths[0]) if len(lengths) else 0)
        return header, len(header)
    table_size = 1 << int(lengths.max()).bit_length()
    if table_size <= min(16 * len(lengths), _TABLE_LENGTHS):  # many short rows, and most likely more to come
        headers = _table(make, table_size).take(lengths)
    else:
        coded = pa.array(lengths).dictionary_encode()
        headers = pa.array([make(length) for length in coded.dictionary.to_pylist()], pa.binary()).take(coded.indices)
    return headers, np.diff(offsets_of(headers))


@functools.lru_cache(maxsize=1024)
def _table(make: Callable[[int], bytes], size: int) -> pa.BinaryArray:
    return pa.array(map(make, range(size)), pa.binary())


def join(pieces: Sequence[Piece], lengths: np.ndarray) -> pa.BinaryArray:
    if len(lengths) == 0:
        return pa.array([], pa.binary())
    return pc.binary_join_element_wise(*pieces, b"")


def offsets_of(array: pa.BinaryArray) -> np.ndarray:
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def field_header(length: int, tag: bytes = b"\x0a") -> bytes:
    """What precedes a length-delimited field; by default field 1."""
    header = bytearray(tag)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes(header) + bytes([length])


@functools.lru_cache(maxsize=4096)
def _entry_header(feature: Feature) -> Callable[[int], bytes]:
    name = feature.name.encode()

    @functools.lru_cache(maxsize=1024)
    def header(length: int) -> bytes:
        # Numbers are packed in one field, which an empty list leaves out. A list of bytes brings its own fields.
        is_single_bytes = feature.dtype == "bytes" and not feature.shape
        inner = field_header(length) if is_single_bytes or (length and feature.dtype != "bytes") else b""
        inner = field_header(len(inner) + length, _LIST_TAGS[feature.dtype]) + inner
        inner = field_header(len(name)) + name + field_header(len(inner) + length, b"\x12") + inner
        return field_header(len(inner) + length) + inner

    return header


def as_arrow(feature: Feature, column: Any) -> pa.Array:
    if isinstance(column, np.ndarray) and column.ndim > 1:
        width = math.prod(column.shape[1:])
        return pa.ListArray.from_arrays(np.arange(len(column) + 1, dtype=np.int32) * width, column.reshape(-1))
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, list):
        if feature.dtype == "bytes" and not feature.shape and set(map(type, column)) == {bytes}:
            # Arrow would copy them again each time that its buffer grows.
            ends = np.fromiter(itertools.accumulate(map(len, column), initial=0), np.int32, len(column) + 1)
            return _binary(ends, b"".join(column))
        kind = _ARROW_TYPES[feature.dtype]
        return pa.array(column, pa.list_(kind) if feature.shape else kind)
    return column if isinstance(column, pa.Array) else pa.array(column)


def _encode_values(feature: Feature, column: pa.Array) -> pa.BinaryArray:
    """The bytes of each row's values."""
    try:
        flat = (column.flatten() if feature.shape else column).cast(
            _ARROW_TYPES[feature.dtype], feature.dtype == "int64"
        )
        counts = pc.list_value_length(column) if feature.shape else None
    except (pa.ArrowException, AttributeError) as error:
        raise DataError(f"feature {feature.name} is {feature.dtype}{list(feature.shape)}, not {column.type}") from error
    if column.null_count or flat.null_count:
        raise DataError(f"feature {feature.name} has a missing value")

    if feature.dtype == "float32":
        starts = np.arange(len(flat) + 1) if counts is None else _row_starts(feature, counts.to_numpy())
        return _binary((4 * starts).astype(np.int32), flat.to_numpy())
    if feature.dtype == "int64":
        offsets, data = _varints(flat.to_numpy())
    elif counts is None:
        return flat
    else:
        lengths = np.diff(offsets_of(flat))
        fields = join([by_length(lengths, field_header)[0], flat], lengths)
        offsets, data = offsets_of(fields), np.frombuffer(fields.buffers()[2] or b"", np.uint8)
    return _binary(offsets if counts is None else offsets[_row_starts(feature, counts.to_numpy())], data)


def _binary(offsets: np.ndarray, data: Any) -> pa.BinaryArray:
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def _row_starts(feature: Feature, counts: np.ndarray) -> np.ndarray:
    width = math.prod(size for size in feature.shape if size is not None)
    misfits = counts[counts % width != 0 if feature.is_ragged and width else counts != width]
    if len(misfits):
        raise DataError(f"feature {feature.name} has shape {list(feature.shape)}, but a row has {misfits[0]} values")
    return np.concatenate([[0], np.cumsum(counts)])


def _varints(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and bytes of the values in base 128. A negative number takes ten bytes."""
    unsigned = values.view(np.uint64)
    least, most = (int(unsigned.min()), int(unsigned.max())) if len(values) else (0, 0)
    narrowest, widest = (max(1, -(-bound.bit_length() // 7)) for bound in (least, most))
    rest = unsigned.astype(np.min_scalar_type(most))
    digits, is_used = np.empty((len(values), widest), np.uint8), np.ones((len(values), widest), bool)
    widths = np.full(len(values), narrowest, np.uint8)
    for place in range(widest - 1):
        digit = rest.astype(np.uint8)
        rest >>= 7
        if place + 1 < narrowest:
            digits[:, place] = digit | 0x80
        else:
            is_used[:, place + 1] = goes_on = rest != 0
            digits[:, place] = digit | goes_on.view(np.uint8) * np.uint8(0x80)
            widths += goes_on
    digits[:, -1] = rest
    if narrowest == widest:
        return np.arange(0, digits.size + 1, widest, dtype=np.int32), digits.reshape(-1)
    offsets = np.zeros(len(values) + 1, np.int32)
    np.cumsum(widths, out=offsets[1:])
    return offsets, digits.reshape(-1)[is_used.reshape(-1)]
