"""Works out how a file is written, and takes cells from all over it."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .... import storage
from ....errors import DataError
from ....formats import json_lines
from ....formats.delimited.blocks import StrayQuotes, TextFile, check_width
from ....formats.delimited.cells import Cells
from ....formats.delimited.dialect import ONE_COLUMN, WHITESPACE, Dialect, name_key
from ....formats.delimited.splitting import uses_backslashes
from ....formats.nested import Path, is_list, with_items
from ..config import Column, FileSpec
from ..rows import as_text
from ..sources import Piece, TableFile, cut, open_format, partition_values, read_block, read_cells
from .dialect import guess_dialect

_T = TypeVar("_T")
LIST_DELIMITER = "\x1f"  # for the items of a JSON or Parquet list, which do not hold it
_PIECE_BYTES = 2 << 20
_MOST_JSON_COLUMNS = 10_000


class Sampled(NamedTuple):
    """Some of a column's cells."""

    cells: pa.Array  # text with "" for null, or lists of that
    stored_as: pa.DataType  # in the file; for a list, the type of its items


@dataclasses.dataclass
class Sample:
    """Of one file, or of all the files of a table."""

    files: list[str]
    settings: dict[str, Any]  # keys of the config's `file`. One that the sample says nothing about is absent.
    columns: dict[Column, Sampled] = dataclasses.field(default_factory=dict)  # none if there are no rows
    is_whole: bool = True
    unreadable: dict[Column, str] = dataclasses.field(default_factory=dict)  # why, for the other columns
    remarks: list[str] = dataclasses.field(default_factory=list)

    @property
    def row_bytes(self) -> float:
        """About how long a row is."""
        return sum(cells.nbytes / len(cells) for cells, _ in self.columns.values())


def sample_file(folder: str, name: str, encoding: str | None, budget: int) -> Sample:
    """Takes about `budget` bytes."""
    file, head = open_format(storage.join(folder, name), FileSpec(()), encoding)
    sample = Sample([name], {})
    if file.is_empty:
        return sample
    if head is not None:
        file, parts = _read_delimited(file, head, budget, sample)
    elif file.text:
        file, parts = _read_json(file, file.text, budget, sample)
    else:
        sample.settings["type"] = "parquet"
        file = dataclasses.replace(file, positions={at: at for at in range(len(file.paths))})
        _, parts = _read(FileSpec(()), file, budget, sample)
    if not (rows := sum(len(part.lines) for part in parts)):
        if bad := next((row for part in parts for row in part.bad_rows), None):
            raise DataError(f"{file.path} has no usable row. Line {bad.line}: {bad.detail}")
        return sample
    keys = [name_key(title) for title in file.header or ()]
    uses, exact_uses = Counter(keys), Counter(file.header or ())
    for at in parts[0].columns:
        column = (
            file.header[at] if file.header and (file.is_json or (keys[at] and exact_uses[file.header[at]] == 1)) else at
        )
        try:
            sample.columns[column] = joined([_as_sampled(part.columns[at]) for part in parts])
        except pa.ArrowException:
            sample.unreadable[column] = f"its type, {parts[0].columns[at].type}, holds neither text nor numbers"
    for column, (cells, _) in list(sample.columns.items()):
        is_unnamed = isinstance(column, int) and file.header and not keys[column] and cells.type == pa.string()
        if is_unnamed and not pc.max(pc.binary_length(cells)).as_py():  # as a delimiter at each line's end leaves
            del sample.columns[column]
            sample.unreadable[column] = "it has neither a name nor a value"
    for column, value in partition_values(name).items():
        if name_key(column) not in uses:
            sample.columns[column] = Sampled(pa.repeat(value, rows), pa.string())
    return sample


def joined(parts: list[Sampled]) -> Sampled:
    """Where some parts hold lists, the others count as missing lists."""
    lists = [part for part in parts if is_list(part.cells.type)]
    cells = [
        p.cells if not lists or is_list(p.cells.type) else pa.nulls(len(p.cells), lists[0].cells.type) for p in parts
    ]
    kinds = {part.stored_as for part in lists or parts} - {pa.null()}
    is_float = any(map(pa.types.is_floating, kinds)) and all(map(pa.types.is_primitive, kinds))
    return Sampled(
        pa.concat_arrays(cells), kinds.pop() if len(kinds) == 1 else pa.float64() if is_float else pa.string()
    )


def _as_sampled(column: pa.Array) -> Sampled:
    if is_list(column.type):
        return Sampled(with_items(column, as_text(column.flatten())), column.type.value_type)
    return Sampled(as_text(column), column.type)


def _spread(items: Iterable[_T], most: int) -> tuple[list[_T], bool]:
    """Evenly spaced items with the first and the last, and whether they are all. Only so many are held at a time."""
    kept, step, last = [], 1, []
    for number, item in enumerate(items):
        last = [item] * bool(number % step)
        kept += [item] * (not last)
        if len(kept) > most:
            kept, step, last = kept[::2], 2 * step, kept[-1:] * (len(kept) % 2 == 0)
    return kept + last, step == 1


def _read(spec: FileSpec, file: TableFile, budget: int, sample: Sample) -> tuple[list[Piece], list[Cells]]:
    pieces, is_all = _spread(cut(spec, file), max(4, budget // _PIECE_BYTES))
    step = max(1, round(sum(piece.length for piece in pieces) / budget))
    sample.is_whole = is_all and step == 1
    return pieces, [_thinned(cells, step) for piece in pieces for cells in read_cells(spec, file, piece)]


def _thinned(cells: Cells, step: int) -> Cells:
    """Every so many rows, and the first gap of each column."""
    if step == 1:
        return cells
    gaps = (pc.equal(c, "") if c.type == pa.string() else c.is_null(nan_is_null=True) for c in cells.columns.values())
    firsts = [at for gap in gaps if (at := pc.index(gap, True).as_py()) >= 0]
    rows = np.union1d(np.arange(0, len(cells.lines), step), np.array(firsts, np.int64))
    return Cells(cells.lines[rows], {at: column.take(rows) for at, column in cells.columns.items()}, cells.bad_rows)


def _read_json(file: TableFile, text: TextFile, budget: int, sample: Sample) -> tuple[TableFile, list[Cells]]:
    """Every block is searched for keys, since one that a single row has is a column too."""
    paths: dict[Path, None] = {}
    objects: list[dict[str, Any]] = []

    def blocks_without_news() -> Iterator[str]:
        for block in json_lines.line_blocks(text):
            rows = text.decode(block.data)
            if paths and json_lines.has_only(block.data, paths):
                yield rows
                continue
            found = list(json_lines.read_objects(rows)[0].values())
            if paths.keys() >= set(own := json_lines.object_paths(found)):
                yield rows
                continue
            paths.update(dict.fromkeys(own))
            objects.extend(found)
            if len(paths) > _MOST_JSON_COLUMNS:
                raise DataError(
                    f"{file.path} has more than {_MOST_JSON_COLUMNS:,} different keys; write its config by hand"
                )

    blocks, is_all = _spread(blocks_without_news(), max(4, budget // _PIECE_BYTES))
    step = max(1, round(4 * sum(map(len, blocks)) / budget))  # Python parses these, so it takes fewer
    for rows in blocks:
        objects.extend(json_lines.read_objects("\n".join(rows.split("\n")[::step]))[0].values())
    sample.settings["type"], sample.is_whole = "jsonl", is_all and step == 1
    wanted = dict(enumerate(json_lines.object_paths(objects)))
    cells = Cells(
        np.arange(len(objects)), json_lines.text_columns(objects, wanted, dict.fromkeys(wanted, LIST_DELIMITER)), []
    )
    return dataclasses.replace(file, paths=tuple(wanted.values())), [cells]


class _Reading(NamedTuple):
    file: TableFile
    dialect: Dialect
    quoted: bool
    parts: list[Cells]
    blocks: list[bytes]

    def has(self, text: bytes) -> bool:
        return any(text in block for block in self.blocks)

    def cells_like(self, pattern: str) -> int:
        columns = (column for part in self.parts for column in part.columns.values())
        return sum(pc.match_substring_regex(column, pattern).true_count for column in columns)

    @property
    def has_escapes(self) -> bool:
        blocks = [block.decode(errors="replace") for block in self.blocks if b'\\"' in block][:3]
        return bool(blocks) and all(uses_backslashes(block, self.dialect.delimiter) for block in blocks)

    @property
    def needs_no_quoting(self) -> bool:
        """Of a reading without quoting: all rows are even, and nothing shows a program that quotes."""
        if self.dialect.width < 2 or any(part.bad_rows for part in self.parts) or self.has(b'""'):
            return False
        rows = sum(len(part.lines) for part in self.parts)
        return '"' not in "".join(self.dialect.header or ()) and self.cells_like(r'^\s*".*"\s*$') < 0.2 * rows


def _read_delimited(file: TableFile, head: str, budget: int, sample: Sample) -> tuple[TableFile, list[Cells]]:
    def read(quoted: bool, escaped: bool | None) -> _Reading:
        dialect = guess_dialect(head, quoted, escaped)
        check_width(file.path, dialect)
        positions: dict[Column, int] = {at: at for at in range(dialect.width)}
        own = dataclasses.replace(file, dialect=dialect, positions=positions, is_empty=not dialect.width)
        pieces, parts = _read(FileSpec((), quoted=quoted), own, budget, sample)
        return _Reading(own, dialect, quoted, parts, [read_block(own, piece).data for piece in pieces if piece.length])

    try:
        reading = read(True, None)
    except StrayQuotes:
        reading = read(False, False)
        if reading.has_escapes:
            reading = read(True, True)
        elif not reading.needs_no_quoting:
            raise
    else:
        if not reading.dialect.escaped and reading.has_escapes:
            reading = read(True, True)
        elif reading.dialect.delimiter == "\t" and not reading.dialect.escaped and reading.has(b'"'):
            plain = read(False, False) if reading.cells_like('"') else None  # quotes that no program doubled
            reading = plain if plain and plain.needs_no_quoting else reading

    dialect = reading.dialect
    delimiter = WHITESPACE if dialect.aligned else "none" if dialect.delimiter == ONE_COLUMN else dialect.delimiter
    sample.settings |= {"type": "csv", "delimiter": delimiter, "header": dialect.header is not None}
    sample.settings |= {"quoted": reading.quoted} if reading.has(b'"') or '"' in head else {}
    sample.settings |= {"escape": "backslash" if dialect.escaped else "none"} if reading.has(b'\\"') else {}
    if dialect.header and (title := head.lstrip().splitlines()[0].strip()) and dialect.first_line > 2:
        is_title = (
            not title.lstrip('"').lower().startswith(("sep=", dialect.header[0].partition("\n")[0].lower() or "\0"))
        )
        sample.remarks += [f"Left out the title of {sample.files[0]!r}, which starts {title[:40]!r}."] * is_title
    if dialect.header and not reading.cells_like(r"^\s*[-+]?\d"):
        sample.remarks.append(f"{sample.files[0]!r} has only words, so check that its first row is a header.")
    if not reading.quoted:
        sample.remarks.append(f"Quotes in {sample.files[0]!r} do not pair up around cells, so they are read as text.")
    return reading.file, reading.parts
