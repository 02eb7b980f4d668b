"""The way out for a pipeline of your own: a data set's records as Arrow tables."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..core.regroup import Each, Spread
from ..core.schema import Feature, Schema
from ..dataset.readers.messages import message_types, stored_values
from ..dataset.readers.records import in_chunks
from ..dataset.readers.stored import StoredDataset
from ..errors import DataError

_BATCH_BYTES = 4 << 20


class ReadDataset(beam.PTransform):
    """Pipeline -> tables of one split, in the form that `WriteDataset` takes: a feature with a shape is a flat list."""

    def __init__(self, path: str | os.PathLike[str], split: str = "train") -> None:
        super().__init__()
        self._path, self._split = os.fspath(path), split

    def default_label(self) -> str:
        return f"ReadDataset({self._path}, {self._split})".replace("/", "|")  # Beam nests labels at a slash

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        path, split = self._path, self._split

        def shards(_: bytes) -> Iterator[dict[str, Any]]:
            yield from StoredDataset(path).shards(split)

        def tables(shard: dict[str, Any]) -> Iterator[pa.Table]:
            dataset = StoredDataset(path)
            for records in in_chunks(dataset.records_of(shard), _BATCH_BYTES):
                yield decode_examples(dataset.schema, records)

        return begin | beam.Impulse() | "Shards" >> Each(shards) | Spread() | "Read" >> Each(tables)


def decode_examples(schema: Schema, records: Iterable[bytes]) -> pa.Table:
    examples = [stored_values(message_types().example.FromString(record)) for record in records]
    return pa.table({feature.name: _column(feature, examples) for feature in schema})


def _column(feature: Feature, examples: list[dict[str, Any]]) -> pa.Array:
    rows: list[Any] = [example[feature.name].items if feature.name in example else [] for example in examples]
    lengths = np.fromiter(map(len, rows), np.int32, len(rows))
    if feature.dtype == "bytes":
        flat = pa.array(list(itertools.chain.from_iterable(rows)), pa.binary())
    else:
        flat = pa.array(np.concatenate([np.zeros(0, feature.dtype), *filter(len, rows)]))
    if feature.shape:
        return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), flat)
    if (lengths != 1).any():
        raise DataError(f"a record does not have exactly one value for {feature.name}")
    return flat
