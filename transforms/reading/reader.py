"""A split as a sequence of NumPy records, without TensorFlow."""

import bisect
import functools
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import storage
from ..errors import UsageError
from ..schema import Feature
from ..tfrecord import FOOTER_BYTES, HEADER_BYTES
from .messages import example_type
from .padding import PAD_VALUES, is_padded
from .pixels import decode_image, raw_array
from .records import Damaged, payload_of
from .stored import StoredDataset

Record = dict[str, Any]
_FLOAT = np.dtype("<f4")


class Reader:
    """`reader[i]`, `len(reader)` and iteration give records as dicts, in their stored order. Every CRC is checked.

    It holds no open file and can be pickled, so it serves as a PyTorch Dataset or as a Grain source.

    features  The features to read; by default all.
    decode    Whether images, masks and raw arrays become arrays, and text becomes str. If not, they stay bytes.
    pad       Whether ragged features are padded to the schema's `pad_to`. By default only stacks of rows are.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str = "train",
        *,
        features: Iterable[str] | None = None,
        decode: bool = True,
        pad: bool | None = None,
    ) -> None:
        self._dataset, self._split = StoredDataset(path), split
        self._features, self._decode, self._pad = self._dataset.features(features), decode, pad
        self._shards = self._dataset.shards(split)
        self._paths = [self._dataset.path(shard["path"]) for shard in self._shards]
        self._starts = [0, *itertools.accumulate(self._dataset.shard_counts[split])]
        self._offsets: dict[int, np.ndarray] = {}  # by shard, read on first use

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Record]:
        return map(self._parse, self._dataset.records(self._split))

    def __getitem__(self, index: int) -> Record:
        path, number, offset, length = self._locate(index)
        return self._parse(payload_of(storage.read(path, offset, length), path, number))

    def __getitems__(self, indices: Sequence[int]) -> list[Record]:
        """PyTorch's DataLoader asks for a batch this way, which lets the reads overlap."""
        if not len(indices):
            return []
        paths, numbers, offsets, lengths = zip(*map(self._locate, indices), strict=True)
        records = []
        for data, path, number in zip(storage.read_many(paths, offsets, lengths), paths, numbers, strict=True):
            if isinstance(data, OSError):
                raise data
            records.append(self._parse(payload_of(data, path, number)))
        return records

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint.
        return f"Reader({self._dataset.folder!r}, {self._split!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_parse"} | {"_offsets": {}}

    def vocabulary(self, feature: str) -> list[Any]:
        """The tokens that a feature's ids stand for."""
        return self._dataset.vocabulary(feature)

    @functools.cached_property
    def _parse(self) -> Callable[[bytes], Record]:
        parse = example_type().FromString
        getters = [(f.name, _getter(f, self._decode, is_padded(f, self._pad))) for f in self._features]

        def record(payload: bytes) -> Record:
            stored = parse(payload).features.feature
            return {name: get(stored[name]) for name, get in getters}

        return record

    def _locate(self, index: int) -> tuple[str, int, int, int]:
        """The file, the record's number in it, its offset and its length."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{self!r} has {len(self):,} records, so none is number {index}")
        index = int(index) % len(self)
        shard = bisect.bisect_right(self._starts, index) - 1
        if shard not in self._offsets:
            self._offsets[shard] = self._read_index(self._shards[shard])
        number = index - self._starts[shard]
        start, end = self._offsets[shard][number : number + 2].tolist()
        return self._paths[shard], number, start, end - start

    def _read_index(self, shard: dict[str, Any]) -> np.ndarray:
        if "index" not in shard:
            raise UsageError(
                f"{self._dataset.folder} is compressed, so it can only be read in order. "
                "For random access, build it without --compression."
            )
        path = self._dataset.path(shard["index"])
        try:
            numbers = np.fromstring(storage.read(path), np.int64, sep=" ")
        except ValueError:
            numbers = np.zeros(0, np.int64)
        offsets = np.append(numbers[::2], shard["bytes"])
        fits = len(numbers) == 2 * shard["examples"] and np.array_equal(np.diff(offsets), numbers[1::2])
        if not fits or offsets[0] or numbers[1::2].min() < HEADER_BYTES + FOOTER_BYTES:
            raise Damaged(path, "it is not the index of its shard")
        return offsets


def _getter(feature: Feature, decode: bool, pad: bool) -> Callable[[Any], Any]:
    """From a Feature message to its value. This runs for every record, so all choices are made beforehand."""
    convert = _bytes_decoder(feature) if decode else None
    if not feature.shape:
        if feature.dtype == "int64":
            return lambda stored: np.int64(stored.int64.value[0])
        if feature.dtype == "float32":
            return lambda stored: np.frombuffer(stored.float32.value, _FLOAT)[0]
        return (lambda stored: convert(stored.bytes.value[0])) if convert else lambda stored: stored.bytes.value[0]

    def objects(stored: Any) -> np.ndarray:
        return np.fromiter(map(convert or bytes, stored.bytes.value), object)

    def integers(stored: Any) -> np.ndarray:
        return np.array(stored.int64.value[:], np.int64)

    def floats(stored: Any) -> np.ndarray:
        return np.frombuffer(stored.float32.value, _FLOAT).copy()  # PyTorch wants it writable

    flat = {"int64": integers, "float32": floats, "bytes": objects}[feature.dtype]
    shape = [-1 if size is None else size for size in feature.shape]
    shaped = flat if len(shape) == 1 else lambda stored: flat(stored).reshape(shape)
    if not pad:
        return shaped
    if feature.pad_to is None:
        raise UsageError(f"the schema gives no longest size for {feature.name}, so pad it when you make batches")
    filler = "" if feature.content == "text" and decode else PAD_VALUES[feature.dtype]

    def padded(stored: Any) -> np.ndarray:
        rows = shaped(stored)
        whole = np.full((max(feature.pad_to or 0, len(rows)), *shape[1:]), filler, rows.dtype)
        whole[: len(rows)] = rows
        return whole

    return padded


def _bytes_decoder(feature: Feature) -> Callable[[bytes], Any] | None:
    if feature.content == "text":
        return operator.methodcaller("decode", "utf-8", "surrogateescape")  # a key may be any file name
    if feature.content == "array":
        return lambda data: raw_array(feature, data).copy()
    return None if feature.content == "plain" else functools.partial(decode_image, feature)
