"""A table that fits in memory, such as a label file, as columns of the exact text."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..errors import DataError
from . import json_lines, parquet
from .delimited.blocks import BLOCK_BYTES, TextFile, read_blocks
from .delimited.cells import BadRow, Cells, parse_block
from .delimited.dialect import check_small, detect_dialect, find_column
from .nested import Path, is_list


@dataclass(frozen=True)
class SmallTable:
    path: str
    header: list[str] | None
    columns: list[pa.Array]  # of text, with "" for null. A list in JSON or Parquet is a list of text.
    lines: np.ndarray  # for Parquet and a JSON array, the numbers of the rows
    bad_rows: list[BadRow]
    delimiter: str | None = None  # None for JSON and Parquet

    def column(self, name_or_index: str) -> int:
        """The position of a column, given its name in any letter case or its position from 0."""
        return find_column(self.path, self.header, len(self.columns), name_or_index)


def read_table(
    path: str,
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    header: bool | None = None,
    expect: Collection[str] = (),
    quoted: bool = True,
) -> SmallTable:
    """Reads delimited text, JSON Lines, a JSON array of objects or Parquet. Cells keep their spaces.

    A `delimiter` or `header` of None is detected. `expect` holds names that a header is likely to have.
    """
    check_small(path)
    if parquet.is_parquet(path):
        paths = {at: inner for at, (inner, _) in enumerate(parquet.columns_of(path))}
        parts = (cells for group in parquet.row_groups(path) for cells in parquet.read_row_group(path, group, paths))
        return _joined(path, _names(paths.values()), len(paths), list(parts))
    file = TextFile.at(path, encoding)
    head = file.head()
    if delimiter is None and (json_lines.is_json_array(head) or json_lines.is_json_lines(path, head)):
        return _read_json(file, json_lines.is_json_array(head))
    dialect = detect_dialect(head, delimiter=delimiter, header=header, expect=expect, quoted=quoted)
    blocks = read_blocks(file, dialect, quoted) if dialect.width else ()
    cells = [parse_block(file, block, dialect, quoted, range(dialect.width)) for block in blocks]
    return _joined(path, dialect.header, dialect.width, cells, dialect.delimiter)


def _read_json(file: TextFile, is_array: bool) -> SmallTable:
    with file.open() as read:
        text = file.decode(b"".join(iter(lambda: read(BLOCK_BYTES), b""))).removeprefix("\ufeff")
    objects, bad_rows = json_lines.read_array(text, file.path) if is_array else json_lines.read_objects(text)
    paths = dict(enumerate(json_lines.object_paths(objects.values())))
    cells = Cells(np.fromiter(objects, np.int64), json_lines.text_columns(list(objects.values()), paths), bad_rows)
    return _joined(file.path, _names(paths.values()), len(paths), [cells])


def _names(paths: Iterable[Path]) -> list[str]:
    return [".".join(path) for path in paths]


def _joined(
    path: str, header: list[str] | None, width: int, parts: Sequence[Cells], delimiter: str | None = None
) -> SmallTable:
    columns = []
    for at in range(width):
        column = pa.concat_arrays([part.columns[at] for part in parts] or [pa.array([], pa.string())])
        try:
            is_lists = is_list(column.type)
            columns.append(
                column.cast(pa.list_(pa.string()) if is_lists else pa.string()).fill_null([] if is_lists else "")
            )
        except pa.ArrowException as error:
            raise DataError(f"{path}: column {at} is of type {column.type}, and cannot be read as text") from error
    lines = np.concatenate([np.empty(0, np.int64), *(part.lines for part in parts)])
    return SmallTable(path, header, columns, lines, [row for part in parts for row in part.bad_rows], delimiter)
