"""Summarises every feature of one shard, from the columns that its records are made of."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...columns import SOURCE
from ...core.schema import Feature, Schema
from ..example import Columns, Encoded, Packed, as_arrow, offsets_of
from ..readers.pixels import is_picture
from .cells import Cells, cells_of, holds_ids, joined
from .numbers import Numbers, tally
from .pictures import PictureCollector, Portion
from .summary import Summaries, Summary, is_sampled, of_lengths, summarize
from .tokens import unknown_id_of

_HELD_BYTES = 32 << 20  # for all features. Summarising has a fixed cost, which a slice of a wide table would not repay.
_HELD_BYTES_PER_FEATURE = 1 << 20
_HELD_SUMMARIES, _HELD_SOURCES = 32, 16
_SAMPLED_VALUES = 1 << 16


def main_picture(schema: Schema) -> Feature | None:
    """The feature that is each example's image."""
    return next(filter(_is_single_picture, schema), None)


class Collector:
    """The result depends only on the rows, their order, and how they are cut into calls of `add`."""

    def __init__(
        self,
        schema: Schema,
        vocabularies: Mapping[str, Sequence[Any]],
        missing_values: Mapping[str, float],
        portion: Portion,
        effort: int = 1,
    ) -> None:
        room = min(_HELD_BYTES_PER_FEATURE, _HELD_BYTES // max(1, len(schema)))
        self._pictures = {f.name: PictureCollector(f, portion, effort) for f in schema if _is_single_picture(f)}
        self._features = {
            f.name: _FeatureCollector(f, vocabularies.get(f.vocabulary or ""), missing_values.get(f.name), room)
            for f in schema
        }
        self._main = main_picture(schema)
        self._taken: dict[int, tuple[Encoded, list[np.ndarray]]] = {}

    def add(self, columns: Columns, rows: pa.Table) -> np.ndarray | None:
        """`columns` were made from `rows`. Gives the main picture's kinds of oddness, as PictureCollector does."""
        odd = None
        for name, column in self._plain(columns).items():
            self._features[name].add(column)
            if pictures := self._pictures.get(name):
                feature = self._features[name].feature
                payloads = column if isinstance(column, list) else as_arrow(feature, column)
                kinds = pictures.add(payloads, rows, feature is self._main and SOURCE in rows.column_names)
                odd = kinds if feature is self._main else odd
        if len(self._taken) > _HELD_SOURCES:
            self._count_taken()
        return odd

    def finish(self, examples: int) -> Summaries:
        self._count_taken()
        summaries = {name: feature.finish(examples) for name, feature in self._features.items()}
        for name, pictures in self._pictures.items():
            summaries[name] = dataclasses.replace(summaries[name], values=pictures.finish())
        return summaries

    def _plain(self, columns: Columns) -> dict[str, Any]:
        """The columns by feature. Of rows that were taken from a side table, only the numbers are noted."""
        plain = {name: column for name, column in columns.items() if name in self._features}
        for encoded in [column for column in columns.values() if isinstance(column, Encoded)]:
            plain = {name: column for name, column in plain.items() if name not in encoded.names}
            own = self._plain(encoded.columns)
            if encoded.positions is None:
                plain |= own
                continue
            self._taken.setdefault(id(encoded.columns), (encoded, []))[1].append(encoded.positions)
            for name in own.keys() & self._pictures.keys():
                plain[name] = as_arrow(self._features[name].feature, own[name]).take(encoded.positions)
        return plain

    def _count_taken(self) -> None:
        for encoded, positions in self._taken.values():
            used, counts = tally(np.concatenate(positions).astype(np.int64, copy=False))
            for name, column in encoded.columns.items():
                if name in encoded.names and name in self._features and name not in self._pictures:
                    feature = self._features[name]
                    feature.add(as_arrow(feature.feature, column).take(used), counts)
        self._taken.clear()


class _FeatureCollector:
    def __init__(self, feature: Feature, tokens: Sequence[Any] | None, missing_value: float | None, room: int) -> None:
        self.feature, self._missing_value, self._room = feature, missing_value, room
        self._tokens = tokens if holds_ids(feature, tokens) else None
        self._vocabulary = None if self._tokens is None else (len(self._tokens), unknown_id_of(self._tokens))
        self._is_sampled, self._to_sample = is_sampled(feature) and not is_picture(feature), _SAMPLED_VALUES
        self._held: list[Cells] = []
        self._held_bytes = 0
        self._lengths: list[np.ndarray] = []  # of rows whose values are not held
        self._summaries: list[Summary] = []

    def add(self, column: Any, weights: np.ndarray | None = None) -> None:
        feature = self.feature
        if feature.content in ("image", "mask") and isinstance(column, list) and not feature.shape:
            self._lengths.append(np.fromiter(map(len, column), np.int64, len(column)))  # spares a copy of them
            return
        if isinstance(column, Packed):
            self._lengths.append(column.lengths)
            return
        cells = cells_of(feature, column, self._tokens)
        if self._is_sampled or (feature.dtype == "bytes" and feature.content != "text"):
            lengths = np.diff(offsets_of(cells.values)) if cells.lengths is None else cells.lengths
            self._lengths.append(lengths if weights is None else np.repeat(lengths, weights))
            if self._is_sampled and self._to_sample > 0:
                self._sample(cells.values)
        elif weights is not None:
            self._summarize(cells, weights)
        else:
            self._held.append(cells)
            self._held_bytes += cells.values.nbytes + 4 * cells.rows
            if self._held_bytes >= self._room:
                self._flush()

    def finish(self, examples: int) -> Summary:
        self._flush()
        if self._lengths:
            self._summaries.append(of_lengths(np.concatenate(self._lengths)))
        # Where tables share a data set, a record lacks the features of the other tables.
        if absent := examples - sum(summary.examples for summary in self._summaries):
            self._summaries.append(Summary(absent, absent))
        return Summary.merge(self._summaries)

    def _sample(self, values: Any) -> None:
        if self.feature.content == "array":
            kind, ends = np.dtype(self.feature.decoded_dtype).newbyteorder("<"), offsets_of(values)
            count = int(ends[-1] - ends[0]) // kind.itemsize
            values = np.frombuffer(values.buffers()[2] or b"", kind, count, int(ends[0]) if count else 0)
        some = values[: self._to_sample]
        self._to_sample -= len(some)
        if some.dtype.kind in "biuf":
            found = Numbers.of(some.astype(np.float32 if some.dtype.kind == "f" else np.int64))
            self._summaries.append(Summary(0, 0, None, found))

    def _flush(self) -> None:
        if self._held:
            self._summarize(joined(self._held), None)
            self._held, self._held_bytes = [], 0

    def _summarize(self, cells: Cells, weights: np.ndarray | None) -> None:
        self._summaries.append(summarize(self.feature, cells, weights, self._vocabulary, self._missing_value))
        if len(self._summaries) >= _HELD_SUMMARIES:
            self._summaries = [Summary.merge(self._summaries)]


def _is_single_picture(feature: Feature) -> bool:
    return is_picture(feature) and feature.content != "mask" and not feature.shape
