"""Hashes that are the same on every machine. Splits and record order rest on them, so they must never change."""

import itertools
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

hash_bytes = xxhash.xxh3_64_intdigest
_OBJECTS_AT_ONCE = 4096  # more would make Python fetch fresh pages for them, each time


def mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser: a one-to-one scramble of 64-bit numbers."""
    mixed = values.astype(np.uint64)
    mixed += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def combine(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """One hash for each row of several columns of hashes or integers."""
    for other in others:
        first = mix(first) ^ other.astype(np.uint64, copy=False)
    return mix(first)


def hash_each(values: Iterable[bytes]) -> np.ndarray:
    return np.fromiter(map(hash_bytes, values), np.uint64)


def hash_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A hash of each text, bytes or integer value. Missing text hashes as empty text."""
    if pa.types.is_integer(column.type):
        return mix(column.to_numpy())
    coded = pc.dictionary_encode(column.cast(pa.binary()).fill_null(b""))
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    distinct = coded.dictionary
    parts = (
        distinct[start : start + _OBJECTS_AT_ONCE].to_pylist() for start in range(0, len(distinct), _OBJECTS_AT_ONCE)
    )
    return hash_each(itertools.chain.from_iterable(parts))[coded.indices.to_numpy()]


def ranks(hashes: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """A seeded place in [0, 2**63) for each hash. Each purpose has an order of its own."""
    salt = np.uint64(hash_bytes(f"{purpose}:{seed}".encode()))
    return (mix(hashes ^ salt) >> np.uint64(1)).view(np.int64)


def digest(*parts: Any) -> str:
    """A name for some bytes or plain values."""
    state = xxhash.xxh3_128()
    for part in parts:
        is_bytes = isinstance(part, bytes | memoryview | pa.Buffer)
        state.update(
            xxhash.xxh3_128_digest(part if is_bytes else json.dumps(part, sort_keys=True, default=repr).encode())
        )
    return state.hexdigest()
