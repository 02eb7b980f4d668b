"""Parquet files, a row group at a time, with nested columns made flat."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import storage
from ..errors import DataError
from .delimited.cells import Cells
from .nested import Path, leaf, leaves

_BATCH_ROWS = 1 << 16
_BATCH_BYTES = 32 << 20
_READ_BYTES = 4 << 20  # without a limit, a group's whole column is read at once
_FEW_GROUPS = 8


class RowGroup(NamedTuple):
    """A row group, or a part of one."""

    number: int
    size: int  # in bytes, unpacked
    first_row: int  # in the file, from 1
    rows: int
    skipped: int = 0  # rows of the group before this part


def is_parquet(path: str) -> bool:
    if path.lower().endswith((".parquet", ".pq", ".parq")):
        return True
    size = found.size if (found := storage.stat(path)) else 0
    return size >= 12 and storage.read(path, 0, 4) == b"PAR1" and storage.read(path, size - 4, 4) == b"PAR1"


def columns_of(path: str) -> list[tuple[Path, pa.DataType]]:
    with _opened(path) as parquet:
        return list(leaves(parquet.schema_arrow))


def row_groups(path: str) -> list[RowGroup]:
    """Those that have rows. Of an odd few, a large last one is halved, so that they can be shared out evenly.

    More parts would not pay: to reach a part, the rows before it have to be decoded.
    """
    groups, row = [], 1
    with _opened(path) as parquet:
        for number, group in enumerate(map(parquet.metadata.row_group, range(parquet.num_row_groups))):
            # A column of few distinct values takes far less room in the file than it will in memory.
            size = max(1, group.total_byte_size, 4 * group.num_rows * group.num_columns)
            is_odd_one = number % 2 == 0 and number + 1 == parquet.num_row_groups < _FEW_GROUPS
            half = group.num_rows // 2 if size > _BATCH_BYTES and is_odd_one else 0
            for skipped, rows in ((0, half), (half, group.num_rows - half)):
                groups += (
                    [RowGroup(number, size * rows // group.num_rows, row + skipped, rows, skipped)] if rows else []
                )
            row += group.num_rows
    return groups


def read_row_group(path: str, group: RowGroup, wanted: Mapping[int, Path]) -> Iterator[Cells]:
    """The columns keep their types. A row's number stands for its line."""
    with _opened(path) as parquet:
        start, names = -group.skipped, list({name: None for name, *_ in wanted.values()})
        batch_rows = max(1, min(_BATCH_ROWS, group.rows * _BATCH_BYTES // group.size))
        for whole in parquet.iter_batches(batch_rows, [group.number], names, use_threads=False):
            batch, row = whole[max(0, -start) : group.rows - start], group.first_row + max(0, start)
            start += len(whole)
            if twice := [name for name in names if batch.schema.get_field_index(name) < 0]:
                raise DataError(f"{path} has several columns named {twice[0]!r}")
            columns = {at: leaf(batch[inner[0]], inner[1:]) for at, inner in wanted.items()}
            if len(batch):
                yield Cells(np.arange(row, row + len(batch)), columns, [])
            if start >= group.rows:
                break


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    import pyarrow.parquet  # slow to import, and seldom needed

    with storage.store_for(path).open(path) as stream:
        try:
            yield pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=_READ_BYTES)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise
            raise DataError(f"{path} cannot be read as Parquet: {error}") from error
