"""Collects single rows, such as those of ReadFromBigQuery, into tables that a schema types."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from ..columns import GIVEN, LABEL, NANOS, SKIP, SPLIT, TIME
from ..core.batch import Rows, as_table
from ..core.schema import Feature, Schema
from ..errors import DataError, UsageError

_BATCH_ROWS, _BATCH_BYTES = 50_000, 4 << 20
_TYPES = {"bytes": pa.binary(), "float32": pa.float32(), "int64": pa.int64()}
_OPTIONAL = dict.fromkeys((GIVEN, SPLIT, SKIP, LABEL), pa.string()) | {TIME: pa.int64(), NANOS: pa.int32()}


class BatchRows(beam.DoFn):
    """Dicts, named tuples or `beam.Row`s -> tables of the features and of the keys `more`. Tables pass as they are."""

    def __init__(self, schema: Schema, more: Sequence[str] = ()) -> None:
        self._schema, self._more = schema, more

    def start_bundle(self) -> None:
        self._rows: list[Mapping[str, Any]] = []
        self._bytes = 0

    def process(self, element: Any) -> Iterator[pa.Table]:
        if isinstance(element, Rows):
            yield as_table(element)
            return
        row = element._asdict() if hasattr(element, "_asdict") else element
        if not isinstance(row, Mapping):
            raise UsageError(
                f"WriteDataset takes Arrow tables, dicts, named tuples or beam.Rows, not {type(element).__name__}"
            )
        self._rows.append(row)
        self._bytes += sum(len(value) if isinstance(value, _SIZED) else 8 for value in row.values())
        if len(self._rows) >= _BATCH_ROWS or self._bytes >= _BATCH_BYTES:
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> list[pa.Table]:
        rows = self._rows
        self.start_bundle()
        return [rows_to_table(rows, self._schema, self._more)] if rows else []


_SIZED = (str, bytes, list, tuple)


def rows_to_table(rows: Sequence[Mapping[str, Any]], schema: Schema, more: Sequence[str] = ()) -> pa.Table:
    columns = {feature.name: _feature_column(feature, _values(rows, feature.name)) for feature in schema}
    try:
        for name in set(more) - set(columns):
            columns[name] = pa.array(_values(rows, name))
        keys = set().union(*rows)
        for name in [name for name in _OPTIONAL if name in keys]:
            columns[name] = pa.array([row.get(name) for row in rows], _OPTIONAL[name])
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"the values of {name!r} cannot be used: {error}") from None
    table = pa.table(columns)
    if SPLIT in keys and any(SPLIT not in row for row in rows):  # a null would leave them out
        raise UsageError(f"some rows have a {SPLIT!r} and others have none")
    return table


def _values(rows: Sequence[Mapping[str, Any]], name: str) -> list[Any]:
    try:
        return [row[name] for row in rows]
    except KeyError:
        keys = next(row for row in rows if name not in row)
        raise UsageError(f"WriteDataset needs the key {name!r}, but a row has: {', '.join(map(str, keys))}") from None


def _feature_column(feature: Feature, values: list[Any]) -> pa.Array:
    """None stays null, for the encoder to refuse unless its row is left out."""
    kind = _TYPES[feature.dtype]
    try:
        if len(feature.shape) > 1 or any(isinstance(value, np.ndarray) for value in values[:1]):
            values = [value if value is None or not feature.shape else np.ravel(value).tolist() for value in values]
        # Arrow infers the type first, as a direct conversion would cut 1.5 to 1.
        column = pa.array(values)
        if pa.types.is_temporal(column.type.value_type if pa.types.is_list(column.type) else column.type):
            raise TypeError("convert times to numbers or text first")
        return column.cast(pa.list_(kind) if feature.shape else kind, safe=feature.dtype == "int64")
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise DataError(
            f"a value does not fit the feature {feature.name}, {feature.dtype}{list(feature.shape)}: {error}"
        ) from None
