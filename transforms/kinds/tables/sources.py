"""A table's file, in any format: its columns, its pieces for workers, and its cells."""

import contextlib
import dataclasses
import urllib.parse
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from ... import storage
from ...blobs import changed, check_unchanged
from ...errors import DataError, UsageError
from ...formats import json_lines, parquet
from ...formats.delimited.blocks import Block, TextFile, check_width, read_blocks
from ...formats.delimited.cells import Cells, parse_block
from ...formats.delimited.dialect import Dialect, detect_dialect, find_column, name_key
from ...formats.nested import Path
from .config import NUMBER_TYPES, Column, FileSpec, Table

_FIRST_CONSTANT = 1 << 40  # beyond the positions of any file's own columns
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclasses.dataclass(frozen=True)
class TableFile:
    """Delimited text has `text` and `dialect`, JSON Lines has `text` alone, and Parquet has neither."""

    path: str
    text: TextFile | None = None
    dialect: Dialect | None = None
    is_empty: bool = False
    paths: tuple[Path, ...] = ()  # for JSON Lines and Parquet: the column at each position
    text_positions: frozenset[int] = frozenset()  # for Parquet: the columns that may hold text
    positions: dict[Column, int] = dataclasses.field(default_factory=dict)  # of the columns that are read
    constants: dict[int, str] = dataclasses.field(default_factory=dict)  # by position: columns from folder names
    numeric: frozenset[int] = frozenset()  # positions whose text is not needed, if the file has them as numbers
    delimiters: dict[int, str] = dataclasses.field(default_factory=dict)  # by position: of the lists of tokens
    # How the whole table spells its values; see notation.py.
    decimal: str | None = None
    time_formats: dict[str, str | None] = dataclasses.field(default_factory=dict)  # by field
    currencies: dict[str, str | None] = dataclasses.field(default_factory=dict)  # by field

    @property
    def first_line(self) -> int:
        return self.dialect.first_line if self.dialect else 1

    @property
    def is_json(self) -> bool:
        return self.text is not None and self.dialect is None

    @property
    def header(self) -> list[str] | None:
        return self.dialect.header if self.dialect else [".".join(path) for path in self.paths]


class Piece(NamedTuple):
    """Some whole rows: bytes of a text file, or a row group of a Parquet file."""

    start: int  # for Parquet, the group's number
    length: int
    line: int  # for Parquet, the row
    rows: int = 0  # for Parquet, as in RowGroup
    skipped: int = 0
    data: bytes | None = None  # where they cannot be read from `start`, as in a gzip file


@contextlib.contextmanager
def pinned(stamps: Mapping[str, int]) -> Iterator[None]:
    """Around the reading of listed files. If one was replaced meanwhile, that is the error, not what it caused."""
    try:
        yield
    finally:
        check_unchanged(list(stamps), list(stamps.values()))


def open_format(path: str, spec: FileSpec, encoding: str | None) -> tuple[TableFile, str | None]:
    """The file, with no columns chosen yet. Delimited text still lacks its dialect, and comes with its first lines."""
    if not storage.read(path, 0, 1):
        return TableFile(path, is_empty=True), None
    if spec.type == "parquet" or (spec.type is None and parquet.is_parquet(path)):
        columns = parquet.columns_of(path)
        texts = frozenset(at for at, (_, kind) in enumerate(columns) if not pa.types.is_primitive(kind))
        return TableFile(path, paths=tuple(inner for inner, _ in columns), text_positions=texts), None
    text = TextFile.at(path, encoding or spec.encoding or "utf-8", is_presumed=not encoding)
    head = text.head()
    may_be_json = spec.type is None and spec.delimiter is None
    if spec.type in (None, "jsonl") and not spec.delimiter and json_lines.is_json_array(head):
        raise DataError(f"{path} is one JSON array. Save it as JSON Lines, as `jq -c '.[]'` does.")
    if spec.type == "jsonl" or (may_be_json and json_lines.is_json_lines(path, head)):
        paths = json_lines.object_paths(json_lines.read_objects(head)[0].values())
        return TableFile(path, text, is_empty=not head.strip(), paths=tuple(paths)), None
    return TableFile(path, text), head


def open_table_file(table: Table, path: str, encoding: str | None = None) -> TableFile:
    """Finds the table's columns in one of its files. `encoding` overrides the config's."""
    file, head = open_format(path, table.files, encoding)
    if head is not None:
        dialect = _detect(table, head, partition_values(path))
        check_width(path, dialect)
        file = dataclasses.replace(file, dialect=dialect, is_empty=not dialect.width)
    if file.is_empty:
        return file
    file = with_columns(file, [column for field in table.fields for column in field.columns], partition_values(path))
    as_text = [field for field in table.fields if field.type not in NUMBER_TYPES or field.regex]
    needs_text = {file.positions[column] for field in as_text for column in field.columns}
    lists = [field for field in as_text if field.tokenizer.type == "split"]
    delimiters = {file.positions[field.columns[0]]: field.tokenizer.delimiter for field in lists}
    return dataclasses.replace(file, numeric=frozenset(file.positions.values()) - needs_text, delimiters=delimiters)


def partition_values(path: str) -> dict[str, str]:
    """The columns that folders such as `year=2024` stand for, as Hive, Spark and Arrow write them."""
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        urllib.parse.unquote(name): "" if value == _NO_PARTITION_VALUE else urllib.parse.unquote(value)
        for name, equals, value in folders
        if name and equals
    }


def with_columns(file: TableFile, columns: Collection[Column], partitions: dict[str, str]) -> TableFile:
    """A column that the file has itself wins over a folder's."""
    values = {name_key(name): value for name, value in partitions.items()}
    if file.is_json:
        file = _with_late_keys(file, [str(column) for column in columns if name_key(str(column)) not in values])
    header, positions, constants = file.header, dict[Column, int](), dict[int, str]()
    exact: dict[str, int | None] = {}
    for at, name in enumerate(header or ()):
        exact[name] = None if name in exact else at
    own = set(map(name_key, exact))
    for column in dict.fromkeys(columns):
        if isinstance(column, int):
            positions[column] = _checked_position(file, column)
        elif name_key(column) not in own and (file.is_json or name_key(column) in values):
            positions[column] = _FIRST_CONSTANT + len(constants)  # in JSON, a key that this file never has is missing
            constants[positions[column]] = values.get(name_key(column), "")
        else:
            found = exact.get(column)
            positions[column] = find_column(file.path, header, 0, column) if found is None else found
    if not positions.keys() - {column for column, at in positions.items() if at in constants} and header != []:
        positions[0] = 0  # to count the rows by
    return dataclasses.replace(file, positions=positions, constants=constants)


def check_keys_occur(table: Table, files: Iterable[TableFile]) -> None:
    """A JSON file may lack a key, but one that no file has is a slip in the config."""
    files = [file for file in files if not file.is_empty]
    if files and all(file.is_json for file in files):
        names = list({name: None for file in files for name in [*(file.header or ()), *partition_values(file.path)]})
        for column in {column for field in table.fields for column in field.columns}:
            if name_key(str(column)) not in map(name_key, names):
                find_column(files[0].path, names, 0, str(column))


def cut(spec: FileSpec, file: TableFile) -> Iterator[Piece]:
    """At least one piece. For text, it takes one quick pass over the file to find where rows end and to count lines."""
    pieces: Iterable[Piece] = ()
    if file.text and not file.is_empty:
        blocks = (
            read_blocks(file.text, file.dialect, spec.quoted) if file.dialect else json_lines.line_blocks(file.text)
        )
        seekable = file.text.seekable
        pieces = (Piece(offset, len(data), line, data=None if seekable else data) for offset, line, data in blocks)
    elif not file.is_empty:
        pieces = (Piece(*group) for group in parquet.row_groups(file.path))
    pieces = iter(pieces)
    yield next(pieces, Piece(0, 0, 1))
    yield from pieces


def read_cells(spec: FileSpec, file: TableFile, piece: Piece) -> Iterator[Cells]:
    for cells in _read_own_cells(spec, file, piece) if piece.length else ():
        cells.columns.update({at: pa.repeat(value, len(cells.lines)) for at, value in file.constants.items()})
        yield cells


def read_block(file: TableFile, piece: Piece) -> Block:
    data = piece.data or storage.read(file.path, piece.start, piece.length)
    if len(data) != piece.length:
        raise changed(file.path)
    return Block(piece.start, piece.line, data)


def _read_own_cells(spec: FileSpec, file: TableFile, piece: Piece) -> Iterator[Cells]:
    wanted = sorted(set(file.positions.values()) - set(file.constants))
    if file.text and file.dialect:
        yield parse_block(file.text, read_block(file, piece), file.dialect, spec.quoted, wanted, spec.type == "split")
        return
    paths = {at: file.paths[at] for at in wanted}
    if file.text:
        yield json_lines.parse_lines(file.text, read_block(file, piece), paths, file.numeric, file.delimiters)
    else:
        yield from parquet.read_row_group(file.path, parquet.RowGroup(*piece[:5]), paths)


def _with_late_keys(file: TableFile, names: list[str]) -> TableFile:
    """Searches the rest of a JSON file for the keys that its first rows lack."""
    paths = dict.fromkeys(file.paths)

    def still_sought() -> list[str]:
        known = {name_key(".".join(path)) for path in paths}
        return [name for name in names if name_key(name) not in known]

    if (sought := still_sought()) and file.text:
        for block in json_lines.line_blocks(file.text):
            paths |= dict.fromkeys(json_lines.paths_like(file.text.decode(block.data), sought))
            if not (sought := still_sought()):
                break
    return dataclasses.replace(file, paths=tuple(paths))


def _detect(table: Table, head: str, partitions: Collection[str]) -> Dialect:
    spec, of_folders = table.files, set(map(name_key, partitions))
    names = [column for field in table.fields for column in field.columns if isinstance(column, str)]
    names = [name for name in names if name_key(name) not in of_folders]
    expected = {name_key(name) for name in names or [field.given_name for field in table.read_fields]}
    has_columns = any(column not in (0, -1) for field in table.fields for column in field.columns)

    def detect(header: bool | None) -> Dialect:
        dialect = detect_dialect(
            head,
            delimiter=spec.delimiter,
            header=header,
            expect=expected,
            quoted=spec.quoted,
            escaped=spec.escaped,
            spaces=has_columns,
        )
        return dataclasses.replace(dialect, multiline=spec.multiline)

    if names or spec.header is not None:
        return detect(spec.header is not False)
    # With positions alone, a bad first row must not pass for a header, and vanish.
    dialect = detect(None)
    signs = sum(name_key(cell) in expected for cell in dialect.header or ())
    if spec.type != "split":
        signs += sum(field.type in NUMBER_TYPES for field in table.fields)
    return dialect if signs >= min(2, len(table.read_fields)) else detect(False)


def _checked_position(file: TableFile, position: int) -> int:
    if file.is_json:
        raise UsageError(
            f"{file.path} is JSON Lines, whose keys have no order; give each field a `column`, not a `pos`"
        )
    if file.dialect is None and not -len(file.paths) <= position < len(file.paths):
        raise UsageError(f"{file.path} has {len(file.paths)} columns, so none at position {position}")
    return position
