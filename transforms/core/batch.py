"""The element type of every step: an Arrow table that is cheap to pass on.

A runner copies each element several times between stages, and the local one keeps them all in memory. So a large
table is written once, to a spool folder that all workers share, and only its address travels.
"""

import dataclasses
import functools
import pickle
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import pyarrow as pa

from .. import storage
from ..columns import with_column
from ..errors import UsageError
from ..hashing import digest
from ..storage import Span

_T = TypeVar("_T")
Stored = bytes | Span
_LOCAL_INLINE_BYTES, _REMOTE_INLINE_BYTES = 8 << 10, 1 << 20


@dataclasses.dataclass(frozen=True)
class Batch:
    """Rows, as one or more sets of columns. A later column replaces an earlier one of the same name."""

    rows: int
    parts: tuple[Stored, ...]

    def __len__(self) -> int:
        return self.rows

    @property
    def table(self) -> pa.Table:
        table, *additions = (deserialize(_load(part)) for part in self.parts)
        for addition in additions:
            for name in addition.column_names:
                table = with_column(table, name, addition[name])
        return table


Rows: TypeAlias = Batch | pa.Table | pa.RecordBatch


def as_table(rows: Rows) -> pa.Table:
    if isinstance(rows, Batch):
        return rows.table
    if isinstance(rows, pa.RecordBatch):
        return pa.Table.from_batches([rows])
    if not isinstance(rows, pa.Table):
        raise UsageError(f"this transform takes Arrow tables, not {type(rows).__name__}; only WriteDataset takes rows")
    return rows


def gather(batches: Iterable[Batch]) -> pa.Table:
    """All the rows in one table."""
    return concat([batch.table for batch in batches])


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive").combine_chunks()


@dataclasses.dataclass(frozen=True)
class Parcel(Generic[_T]):
    """A side input that each worker process unpacks once, not once for each bundle."""

    digest: str
    stored: Stored = dataclasses.field(compare=False)

    @property
    def value(self) -> _T:
        return _unpack(self)


@dataclasses.dataclass(frozen=True)
class Spool:
    """Makes batches and parcels. Without a folder, they carry their bytes with them."""

    folder: str | None = None

    def batch(self, table: pa.Table) -> Batch:
        return self.batches([table])[0]

    def batches(self, tables: Sequence[pa.Table]) -> list[Batch]:
        stored = self._store([serialize(table) for table in tables])
        return [Batch(len(table), (part,)) for table, part in zip(tables, stored, strict=True)]

    def extend(self, rows: Rows, columns: dict[str, Any]) -> Batch:
        """The same rows with more columns. The old ones are not copied."""
        batch = rows if isinstance(rows, Batch) else self.batch(as_table(rows))
        return Batch(batch.rows, batch.parts + self.batch(pa.table(columns)).parts)

    def revise(self, rows: Rows, change: Callable[[pa.Table], pa.Table]) -> Batch:
        """`change(table)`. Where that keeps the rows and only adds or replaces columns, the others are not copied."""
        old = as_table(rows)
        new = change(old)
        if not isinstance(rows, Batch) or len(new) != len(old) or not set(old.column_names) <= set(new.column_names):
            return self.batch(new)
        kept = {name for name in old.column_names if new[name].equals(old[name])}
        fresh = {name: new[name] for name in new.column_names if name not in kept}
        return self.extend(rows, fresh) if fresh else rows

    def parcel(self, value: _T) -> Parcel[_T]:
        from apache_beam.internal.cloudpickle import cloudpickle  # can send the classes of a user's script

        data = cloudpickle.dumps(value, protocol=5)
        return Parcel(digest(data), self._store([pa.py_buffer(data)])[0])

    def _store(self, buffers: list[pa.Buffer]) -> list[Stored]:
        if self.folder is None or travels_inline(self.folder, [len(buffer) for buffer in buffers]):
            return [buffer.to_pybytes() for buffer in buffers]
        path = storage.join(self.folder, digest(*buffers))  # named by content, so a retry writes the same file
        spans: list[Stored] = []
        with storage.store_for(path).create(path) as file:
            offset = 0
            for buffer in buffers:
                file.write(memoryview(buffer))
                spans.append(Span(path, offset, len(buffer)))
                offset += len(buffer)
        return spans


INLINE = Spool()


def travels_inline(folder: str, sizes: Sequence[int]) -> bool:
    """An object store answers far more slowly than a runner's shuffle, so it pays only where each piece is large."""
    return sum(sizes) <= (_LOCAL_INLINE_BYTES if storage.is_local(folder) else len(sizes) * _REMOTE_INLINE_BYTES)


def serialize(table: pa.Table) -> pa.Buffer:
    table = table.combine_chunks()
    measure = pa.MockOutputStream()  # a growing buffer would be copied again and again
    _write(table, measure)
    buffer = pa.allocate_buffer(measure.size())
    _write(table, pa.FixedSizeBufferWriter(buffer))
    return buffer


def serialized_pieces(table: pa.Table) -> list[bytes | pa.Buffer]:
    """The bytes of `serialize`, mostly as views of the table's own memory."""
    pieces: list[bytes | pa.Buffer] = []
    _write(table.combine_chunks(), pa.PythonFile(types.SimpleNamespace(write=pieces.append, closed=False), "w"))
    return pieces


def deserialize(data: bytes | memoryview) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(data), options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def _write(table: pa.Table, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def _load(stored: Stored) -> bytes | memoryview:
    return stored if isinstance(stored, bytes) else storage.store_for(stored.path).view(stored)


@functools.lru_cache(maxsize=4)
def _unpack(parcel: Parcel) -> Any:
    return pickle.loads(_load(parcel.stored))  # written by this run, a moment ago
