"""TFRecord framing: length, its checksum, payload, its checksum."""

import functools
import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import fastcrc
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core import limits
from ..core.schema import Schema
from ..errors import DataError
from .example import Columns, by_length, feature_pieces, field_header, join, offsets_of

HEADER_BYTES = 12
FOOTER_BYTES = 4
crc32c = fastcrc.crc32.iscsi
_SMALL_RECORD_BYTES = 1000
_COPIES_AT_ONCE = 512  # more would make Python fetch fresh pages for them, each time
_Checksum = TypeVar("_Checksum", int, np.ndarray)


class Records(NamedTuple):
    data: memoryview  # framed records, one after the other
    offsets: np.ndarray  # where each starts, and where the last ends


def encode_records(schema: Schema, columns: Columns) -> Records:
    """One framed Example for each row."""
    pieces, lengths = feature_pieces(schema, columns)
    if len(lengths) and lengths.max() > limits.RECORD_BYTES:
        raise DataError(f"a record has {lengths.max():,} bytes; the limit is {limits.RECORD_BYTES:,}")
    framed = join([by_length(lengths, _headers)[0], *pieces, bytes(FOOTER_BYTES)], lengths)
    offsets = offsets_of(framed)
    data = memoryview(framed.buffers()[2] or bytearray()).cast("B")[: offsets[-1]]
    footers = offsets[1:] - FOOTER_BYTES
    checksums = payload_checksums(data, offsets[:-1] + HEADER_BYTES, footers)
    if len(footers):
        np.ndarray(len(data) - 3, "<u4", data, strides=(1,))[footers] = checksums
    return Records(data, offsets)


def payload_checksums(data: memoryview, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The masked checksum of each data[start:end]. The ranges are in order, and do not overlap."""
    payloads: Iterator[bytes | memoryview]
    if len(data) < len(starts) * _SMALL_RECORD_BYTES:
        payloads = itertools.chain.from_iterable(_copies(data, starts, ends))
    else:
        payloads = (data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True))
    return mask(np.fromiter(map(crc32c, payloads), np.uint32, len(starts)))


def _copies(data: memoryview, starts: np.ndarray, ends: np.ndarray) -> Iterator[list[bytes]]:
    """Arrow copies a small payload in a fraction of the time that Python takes to slice it."""
    bounds = np.stack([starts, ends], 1).astype(np.int64)
    every_other = b"\x55" * (len(starts) // 4 + 1)  # the gaps between payloads are nulls
    spans = pa.Array.from_buffers(
        pa.large_binary(), bounds.size - 1, list(map(pa.py_buffer, (every_other, bounds, data)))
    )
    for start in range(0, len(spans), 2 * _COPIES_AT_ONCE):
        yield np.asarray(spans[start : start + 2 * _COPIES_AT_ONCE])[::2].tolist()


def mask(checksum: _Checksum) -> _Checksum:
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def index_lines(offsets: np.ndarray) -> memoryview:
    """DALI's index: `offset length` for each record."""
    starts = pa.array(offsets[:-1]).cast(pa.string()).view(pa.binary())
    lines = pc.binary_join_element_wise(starts, by_length(np.diff(offsets), _length_and_line_end)[0], b" ")
    return memoryview(lines.buffers()[2])[: offsets_of(lines)[-1]]


def _length_and_line_end(length: int) -> bytes:
    return b"%d\n" % length


@functools.lru_cache(maxsize=4096)
def _headers(features_length: int) -> bytes:
    example_header = field_header(features_length)
    length = struct.pack("<Q", len(example_header) + features_length)
    return length + struct.pack("<I", mask(crc32c(length))) + example_header
