"""Pass two for tables: the schema, and rows as feature columns."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import numbers, one_array
from ...core.schema import DType, Feature, Schema
from ...dataset.example import Encoded, Packed, encode_features
from ...stages.fit.vocabulary import Vocabulary
from .config import NUMBER_TYPES, Field, Table
from .features import scaling
from .features.terms import FLOAT32, Term
from .fitting import Range
from .table_set import TableSet
from .tokens import to_feature

_READY_BYTES = 256 << 20  # a larger side table is encoded again for each row that joins it
_FEATURE_OVERHEAD = 12
_RECORD_OVERHEAD = 19


@dataclasses.dataclass(frozen=True)
class Encoder:
    table_set: TableSet
    vocabularies: Mapping[str, Vocabulary]  # by field
    ranges: Mapping[str, Range]
    scales: Mapping[str, Term]
    item_weights: Mapping[str, np.ndarray]  # for each list of negatives, by id

    @cached_property
    def features(self) -> dict[str, Feature]:
        config = self.table_set.config
        features = [self._feature(field) for field in config.features]
        for one in config.written[0].user_lists:
            item = self._feature(config.field(one.of))
            features.append(dataclasses.replace(item, name=one.name, shape=(None,), pad_to=one.length))
        if sample := config.written[0].sample:
            features.append(Feature(sample.weight, "float32"))
        return {feature.name: feature for feature in features}

    @cached_property
    def schema(self) -> Schema:
        """Where tables share a data set, a record has only its own table's features, so that each is a list."""
        if len(self.table_set.config.written) == 1:
            return Schema(self.features.values())
        return Schema(
            feature if feature.is_ragged else dataclasses.replace(feature, shape=(None, *feature.shape), pad_to=1)
            for feature in self.features.values()
        )

    def encode(self, rows: pa.Table) -> dict[str, Any]:
        """`rows` are of one table."""
        [(table, rows)] = self.table_set.by_table(rows)
        columns: dict[str, Any] = {}
        for side in self.table_set.sides:
            positions = side.positions(rows)
            if (ready := self._ready_sides.get(side.table.name)) is not None:
                columns[f"_{side.table.name}"] = ready.take(positions)
            else:
                columns |= self._columns(_looked_up(side.table), pa.table(side.joinable.take(positions)))
            if of_key := [field for field in side.table.features if field not in _looked_up(side.table)]:
                columns |= self._columns(of_key, pa.table({side.table.key[0]: rows[side.table.joined_on]}))
        done = {name for ready in self._ready_sides.values() for name in ready.names}
        columns |= self._columns([field for field in table.features if field.name not in done], rows)
        columns |= {
            one.name: Packed(one_array(rows[one.name]), numbers(rows, one.lengths_column)) for one in table.user_lists
        }
        columns |= {table.sample.weight: rows[table.sample.weight]} if table.sample else {}
        if len(self.table_set.config.written) == 1:
            return columns
        own = encode_features([self.features[field.name] for field in table.features], columns)
        return {table.name: dataclasses.replace(own, names=tuple(self.features))}

    def values(self, field: Field, parsed: pa.Array) -> pa.Array:
        """The field's values as the records hold them."""
        if field.name in self.scales:
            return pa.array(scaling.apply(self.scales[field.name], parsed))
        return to_feature(field, parsed, self.vocabularies.get(field.name))

    def sizes(self, rows: pa.Table) -> np.ndarray:
        """About how many bytes each record takes."""
        sizes = np.full(len(rows), _RECORD_OVERHEAD)
        for table in self.table_set.config.written:
            if table.read_fields[0].name in rows.column_names:
                first = rows[table.read_fields[0].name]
                sizes += self._sizes(table.features, rows) * (np.asarray(first.is_valid()) if first.null_count else 1)
            for one in table.user_lists:
                sizes += pc.binary_length(rows[one.name]).to_numpy() + (len(one.name) + _FEATURE_OVERHEAD)
            sizes += len(table.sample.weight) + _FEATURE_OVERHEAD + 4 if table.sample else 0
        for side in self.table_set.sides:
            each = self._side_sizes[side.table.name]
            sizes += each if isinstance(each, int) else each[side.positions(rows)]
        return sizes

    @cached_property
    def _side_sizes(self) -> dict[str, np.ndarray | int]:
        """One size stands for a side table whose rows are much alike."""
        sizes: dict[str, np.ndarray | int] = {}
        for side in self.table_set.sides:
            each = np.zeros(len(side.joinable), np.int64) + self._sizes(side.table.features, pa.table(side.joinable))
            sizes[side.table.name] = int(each.mean()) if each.max() <= 2 * each.mean() else each
        return sizes

    @cached_property
    def _ready_sides(self) -> dict[str, Encoded]:
        """Each side row's finished features, with the main table's field that holds its key."""
        ready: dict[str, Encoded] = {}
        [main, *_] = self.table_set.config.written
        for side in self.table_set.sides:
            if np.mean(self._side_sizes[side.table.name]) * len(side.values) <= _READY_BYTES:
                values = pa.table(side.joinable).append_column(side.table.joined_on, side.joinable[side.table.key[0]])
                done = {name for other in ready.values() for name in other.names}
                keys = [
                    field
                    for field in main.features
                    if field.value == side.table.joined_on and not side.table.is_optional
                ]
                fields = [
                    *(field for field in keys if field.name not in done and field.type != "one_hot_dense"),
                    *_looked_up(side.table),
                ]
                if fields:
                    features = [self.features[field.name] for field in fields]
                    ready[side.table.name] = encode_features(features, self._columns(fields, values))
        return ready

    def _columns(self, fields: Sequence[Field], rows: pa.Table) -> dict[str, pa.Array]:
        return {field.name: self.values(field, one_array(rows[field.value])) for field in fields}

    def _sizes(self, fields: Sequence[Field], rows: pa.Table) -> np.ndarray | int:
        fixed, varying = 0, 0
        for field in fields:
            fixed += len(field.name) + _FEATURE_OVERHEAD
            if field.type == "one_hot_dense":
                fixed += 4 * len(self.vocabularies[field.name])
            elif field.number_list:
                varying += pc.list_value_length(rows[field.value]).fill_null(0).to_numpy() * (
                    2 if field.type == "int" else 4
                )
            elif field.type == "text" or field.is_list:
                lengths = pc.binary_length(rows[field.value]).fill_null(0).to_numpy()
                lengths = lengths // 3 if field.tokenizer.type in ("split", "words") else lengths
                varying += (
                    np.minimum(lengths, min(2 * most, 2**31 - 1)) if (most := field.tokenizer.max_length) else lengths
                )
            else:
                fixed += 4 if field.type in ("float", "timestamp") else 2
        return fixed + varying

    def _feature(self, field: Field) -> Feature:
        if field.type == "text":
            return Feature(field.name, "bytes", content="text")
        if field.name in self.scales:
            return Feature(field.name, "float32" if self.scales[field.name].dtype == FLOAT32 else "int64")
        longest = self.ranges[field.name].most if field.name in self.ranges else None
        if field.type in NUMBER_TYPES:
            shape = (field.number_list.length,) if field.number_list else ()
            dtype: DType = "float32" if field.type == "float" else "int64"
            return Feature(field.name, dtype, shape, pad_to=longest if shape == (None,) else None)
        vocabulary = field.vocabulary if field.rule else None
        if field.type == "one_hot_dense":
            return Feature(field.name, "float32", (len(self.vocabularies[field.name]),), vocabulary=vocabulary)
        return Feature(
            field.name,
            "int64",
            (None,) * field.is_list,
            vocabulary=vocabulary,
            pad_to=longest if field.is_list else None,
        )


def _looked_up(side: Table) -> list[Field]:
    """The features that come from the side's row. A left join may find none, but the main table still has the key."""
    return [field for field in side.features if not (side.is_optional and field.value == side.key[0])]
