"""examples.parquet: a row for each example of a file job, so that a prediction can be traced to its file."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns import LABEL, SOURCE, one_array, optional
from ..core.schema import Feature, Schema
from ..hashing import hash_each
from .example import Columns, as_arrow
from .readers.pixels import is_picture
from .statistics.collector import main_picture
from .statistics.pictures import ODD_KINDS

_ROW_GROUP = 1 << 17


def lists_examples(rows: pa.Table) -> bool:
    """Whether the examples come from files, each under a key."""
    return {"key", SOURCE} <= set(rows.column_names)


def hashed_features(schema: Schema) -> dict[str, Feature]:
    """By the column that holds the hash of their stored bytes."""
    mask = next((f for f in schema if is_picture(f) and f.content == "mask" and not f.shape), None)
    return {name: f for name, f in (("image_hash", main_picture(schema)), ("mask_hash", mask)) if f is not None}


def stored_hashes(feature: Feature, columns: Columns, rows: pa.Table) -> np.ndarray:
    """A blob that is stored as it is brings its hash along."""
    kind = rows[feature.name].type if feature.name in rows.column_names else None
    if feature.content != "array" and isinstance(kind, pa.StructType) and kind.get_field_index("hash") >= 0:
        return one_array(rows[feature.name]).field("hash").to_numpy()
    column = columns.get(feature.name, [b""] * len(rows))
    return hash_each(column if isinstance(column, list) else as_arrow(feature, column).cast(pa.binary()).to_pylist())


def example_rows(
    rows: pa.Table, split: str, shard: str | None, hashes: dict[str, np.ndarray], odd: np.ndarray | None
) -> pa.Table:
    """One shard's rows. `shard` is None where the examples are files of their own."""
    count = len(rows)
    columns = {
        "key": as_text(one_array(rows["key"])),
        "split": pa.repeat(split, count),
        "shard": pa.repeat(pa.scalar(shard, pa.string()), count),
        "index": pa.nulls(count, pa.int64()) if shard is None else np.arange(count),
        "label": optional(rows, LABEL, pa.string()).cast(pa.string()),
        "source": as_text(one_array(rows[SOURCE])),
        **hashes,
    }
    if odd is not None:
        columns["odd"] = pa.array(ODD_KINDS).take(pa.array(odd, mask=odd < 0))
    return pa.table(columns)


def as_text(names: pa.Array) -> pa.Array:
    """Parquet's text is UTF-8, so a stray byte in a name becomes an escape."""
    with contextlib.suppress(pa.ArrowInvalid):
        return names.cast(pa.string())
    return pa.array([name.decode(errors="backslashreplace") for name in names.to_pylist()], pa.string())


class ExamplesWriter(contextlib.ExitStack):
    """Streams tables into one Parquet file. `file` needs only a `write` method."""

    def __init__(self, file: Any, schema: pa.Schema) -> None:
        import pyarrow.parquet as pq  # table jobs should not wait for it

        super().__init__()
        repeating = [name for name in ("split", "shard", "label", "odd") if name in schema.names]
        self._writer = self.enter_context(pq.ParquetWriter(_Sink(file), schema, use_dictionary=repeating))
        self._held: list[pa.Table] = []
        self.callback(self._flush)

    def add(self, tables: Iterable[pa.Table]) -> None:
        self._held += tables
        if sum(map(len, self._held)) >= _ROW_GROUP:
            self._flush()

    def _flush(self) -> None:
        if self._held:
            self._writer.write_table(pa.concat_tables(self._held), _ROW_GROUP)
            self._held = []


class _Sink:
    closed = False

    def __init__(self, file: Any) -> None:
        self.write = file.write

    def close(self) -> None:
        self.closed = True


def read_examples(data: bytes, columns: Sequence[str]) -> pa.Table:
    """Those of the columns that the file has."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(data))
    return file.read([name for name in columns if name in file.schema_arrow.names])
