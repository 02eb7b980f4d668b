"""A table's files: cut into pieces for workers, and read as columns of cells."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ... import storage
from ...blobs import changed
from ...errors import DataError, UsageError
from ...formats.delimited.blocks import Block, TextFile, check_width, read_blocks
from ...formats.delimited.cells import Cells, parse_block
from ...formats.delimited.dialect import Dialect, detect_dialect, find_column, name_key
from ...formats.delimited.splitting import split_rows
from .config import Column, Field, Table
from .numbers import detect_decimal
from .times import detect_layout

_NUMERIC_TYPES = ("id", "int", "float", "timestamp")
_SAMPLE_ROWS = 2000
_PARQUET_BATCH_ROWS = 1 << 16


@dataclasses.dataclass(frozen=True)
class TableFile:
    """A file, with all that its first rows told."""

    path: str
    positions: dict[Column, int]
    text: TextFile | None = None  # None for Parquet
    dialect: Dialect | None = None
    decimal: str | None = None
    time_formats: dict[str, str | None] = dataclasses.field(default_factory=dict)  # by field

    @property
    def first_line(self) -> int:
        return self.dialect.first_line if self.dialect else 1


class Piece(NamedTuple):
    """Some whole rows: bytes of a text file, or a row group of a Parquet file."""

    start: int  # for Parquet, the group's number
    length: int
    line: int  # for Parquet, the row
    data: bytes | None = None  # where they cannot be read from `start`, as in a gzip file


def is_parquet(path: str) -> bool:
    size = found.size if (found := storage.stat(path)) else 0
    named = path.lower().endswith((".parquet", ".pq"))
    return named or (size >= 12 and storage.read(path, 0, 4) == storage.read(path, size - 4, 4) == b"PAR1")


def open_table_file(table: Table, path: str, encoding: str | None = None) -> TableFile:
    """Finds the table's columns in one of its files. `encoding` overrides the config's."""
    source = table.source
    columns = [column for field in table.fields for column in field.columns]
    if source.type == "parquet" or (source.type is None and is_parquet(path)):
        names = parquet_schema(path).names
        positions = {column: _position(path, names, len(names), column) for column in columns}
        return TableFile(path, positions, decimal=source.decimal)

    text = TextFile.at(path, encoding or source.encoding or "utf-8")
    head = text.head()
    dialect = _detect(table, head)
    check_width(path, dialect)
    if not dialect.width:  # an empty file
        return TableFile(path, dict.fromkeys(columns, 0), text, dialect)
    positions = {column: _position(path, dialect.header, None, column) for column in columns}
    rows = itertools.islice(split_rows(head, dialect.delimiter, source.quoted), _SAMPLE_ROWS)
    sample = [cells for line, cells in rows if cells and line >= dialect.first_line]

    def cells_of(field: Field) -> list[str]:
        at = positions[field.columns[0]]
        return [] if field.regex else [row[at] for row in sample if -len(row) <= at < len(row)]

    floats = (cell for field in table.fields if field.type == "float" for cell in cells_of(field))
    layouts = {field.name: detect_layout(cells_of(field)) for field in table.fields if field.type == "timestamp"}
    return TableFile(path, positions, text, dialect, source.decimal or detect_decimal(floats), layouts)


def cut(table: Table, file: TableFile) -> Iterator[Piece]:
    """For text, it takes one quick pass over the file to find where rows end and to count lines."""
    if file.text is None or file.dialect is None:
        yield from row_groups(file.path)
        return
    is_empty = True
    for offset, line, data in read_blocks(file.text, file.dialect, table.source.quoted):
        yield Piece(offset, len(data), line, None if file.text.seekable else data)
        is_empty = False
    if is_empty:
        yield Piece(0, 0, 1)


def read_cells(table: Table, file: TableFile, piece: Piece) -> Iterator[Cells]:
    wanted = sorted(set(file.positions.values()))
    if not piece.length:
        return
    if file.text is None or file.dialect is None:
        yield from read_parquet(file.path, piece, wanted)
        return
    data = piece.data or storage.read(file.path, piece.start, piece.length)
    if len(data) != piece.length:
        raise changed(file.path)
    block, is_ragged = Block(piece.start, piece.line, data), table.source.type == "split"
    yield parse_block(file.text, block, file.dialect, table.source.quoted, wanted, is_ragged)


def row_groups(path: str) -> list[Piece]:
    with _open_parquet(path) as parquet:
        pieces, row = [], 1
        for number, group in enumerate(map(parquet.metadata.row_group, range(parquet.num_row_groups))):
            pieces.append(Piece(number, max(1, group.total_byte_size), row))
            row += group.num_rows
    return pieces or [Piece(0, 0, 1)]


def parquet_schema(path: str) -> pa.Schema:
    with _open_parquet(path) as parquet:
        return parquet.schema_arrow


@contextlib.contextmanager
def _open_parquet(path: str) -> Iterator[Any]:
    import pyarrow.parquet  # slow to import, and seldom needed

    with storage.store_for(path).open(path) as stream:
        try:
            yield pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise DataError(f"{path} cannot be read as Parquet: {error}") from error


def read_parquet(path: str, piece: Piece, wanted: list[int]) -> Iterator[Cells]:
    with _open_parquet(path) as parquet:
        names, row = parquet.schema_arrow.names, piece.line
        chosen = list({names[position]: None for position in wanted})
        for batch in parquet.iter_batches(_PARQUET_BATCH_ROWS, [piece.start], chosen, use_threads=False):
            yield Cells(np.arange(row, row + len(batch)), {at: batch[names[at]] for at in wanted}, [])
            row += len(batch)


def _detect(table: Table, head: str) -> Dialect:
    source = table.source
    names = [column for field in table.fields for column in field.columns if isinstance(column, str)]
    expected = {name_key(name) for name in names or [field.given_name for field in table.read_fields]}

    def detect(header: bool | None) -> Dialect:
        return detect_dialect(head, delimiter=source.delimiter, header=header, expect=expected, quoted=source.quoted)

    if names or source.header is not None:
        return detect(source.header is not False)
    # With positions alone, a bad first row must not pass for a header, and vanish.
    dialect = detect(None)
    signs = sum(name_key(cell) in expected for cell in dialect.header or ())
    if source.type != "split":
        signs += sum(field.type in _NUMERIC_TYPES for field in table.fields)
    return dialect if signs >= min(2, len(table.read_fields)) else detect(False)


def _position(path: str, header: list[str] | None, width: int | None, column: Column) -> int:
    if isinstance(column, str):
        return find_column(path, header, 0, column)
    if width is not None and not -width <= column < width:
        raise UsageError(f"{path} has {width} columns, so none at position {column}")
    return column
