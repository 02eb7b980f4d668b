"""TFRecord framing: length, its checksum, payload, its checksum."""

import functools
import struct
from typing import NamedTuple, TypeVar

import fastcrc
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import limits
from .errors import DataError
from .example import Columns, by_length, feature_pieces, field_header, join, offsets_of
from .schema import Schema

HEADER_BYTES = 12
FOOTER_BYTES = 4
crc32c = fastcrc.crc32.iscsi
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
    """The masked checksum of each data[start:end]."""
    sums = [crc32c(data[start:end]) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    return mask(np.array(sums, np.uint32))


def mask(checksum: _Checksum) -> _Checksum:
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def index_lines(offsets: np.ndarray) -> memoryview:
    """DALI's index: `offset length` for each record."""
    starts = pa.array(offsets[:-1]).cast(pa.string()).view(pa.binary())
    lines = pc.binary_join_element_wise(starts, by_length(np.diff(offsets), b"%d\n".__mod__)[0], b" ")
    return memoryview(lines.buffers()[2])[: offsets_of(lines)[-1]]


@functools.lru_cache(maxsize=4096)
def _headers(features_length: int) -> bytes:
    example_header = field_header(features_length)
    length = struct.pack("<Q", len(example_header) + features_length)
    return length + struct.pack("<I", mask(crc32c(length))) + example_header
