"""A split as a sequence of NumPy records, without TensorFlow."""

import bisect
import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ... import storage
from ...errors import UsageError
from ..tfrecord import FOOTER_BYTES, HEADER_BYTES
from .numpy_parsing import NumpyParsing, Record
from .records import Damaged, in_chunks, payload_of, reading, unreadable
from .stored import StoredDataset

_CHUNK_BYTES = 128 << 10


class Reader:
    """`reader[i]`, `len(reader)` and iteration give records as dicts, in their stored order. Every CRC is checked.

    It holds no open file and can be pickled, so it serves as a PyTorch Dataset or as a Grain source. If a subclass
    overrides `__getitem__`, batches and iteration go through it too.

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
        self._parsing = NumpyParsing(self._dataset.features(features), decode, pad)
        self._shards = self._dataset.shards(split)
        self._paths = [self._dataset.path(shard["path"]) for shard in self._shards]
        self._starts = [0, *itertools.accumulate(self._dataset.shard_counts[split])]
        self._offsets: dict[int, np.ndarray] = {}  # by shard, read on first use

    def __init_subclass__(cls, **arguments: Any) -> None:
        # Decided for the class, so that one which overrides all three can call each on super() and get plain records.
        super().__init_subclass__(**arguments)
        if cls.__getitem__ is not Reader.__getitem__:
            for name, one_by_one in (("__iter__", _iterate_one_by_one), ("__getitems__", _get_one_by_one)):
                if getattr(cls, name) is getattr(Reader, name):
                    setattr(cls, name, one_by_one)

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Record]:
        chunks = in_chunks(self._dataset.records(self._split), _CHUNK_BYTES)
        return itertools.chain.from_iterable(map(self._parsing.records, chunks))

    def __getitem__(self, index: int) -> Record:
        path, number, offset, length = self._locate(index)
        try:
            record = storage.read(path, offset, length)
        except OSError as error:
            raise unreadable(path, error) from error
        return next(self._parsing.records([payload_of(record, path, number)]))

    def __getitems__(self, indices: Sequence[int]) -> list[Record]:
        """PyTorch's DataLoader asks for a batch this way, which lets the reads overlap."""
        if not len(indices):
            return []
        paths, numbers, offsets, lengths = zip(*map(self._locate, indices), strict=True)
        payloads = []
        for data, path, number in zip(storage.read_many(paths, offsets, lengths), paths, numbers, strict=True):
            if isinstance(data, OSError):
                raise unreadable(path, data) from data
            payloads.append(payload_of(data, path, number))
        return list(self._parsing.records(payloads))

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint.
        return f"Reader({self._dataset.folder!r}, {self._split!r})"

    def vocabulary(self, feature: str) -> list[Any]:
        """The tokens that a feature's ids stand for."""
        return self._dataset.vocabulary(feature)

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
        self._dataset.check_size(shard["path"])
        path = self._dataset.path(shard["index"])
        try:
            with reading(path):
                numbers = np.fromstring(storage.read(path), np.int64, sep=" ")
        except ValueError:
            numbers = np.zeros(0, np.int64)
        offsets = np.append(numbers[::2], shard["bytes"])
        fits = len(numbers) == 2 * shard["examples"] and np.array_equal(np.diff(offsets), numbers[1::2])
        if not fits or offsets[0] or numbers[1::2].min() < HEADER_BYTES + FOOTER_BYTES:
            raise Damaged(path, "it is not the index of its shard")
        return offsets


def _iterate_one_by_one(reader: Reader) -> Iterator[Record]:
    return (reader[index] for index in range(len(reader)))


def _get_one_by_one(reader: Reader, indices: Sequence[int]) -> list[Record]:
    return [reader[index] for index in indices]
