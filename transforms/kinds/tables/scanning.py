"""Pass one for tables: files to tasks, and tasks to rows with the columns that splitting needs."""

import itertools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ...columns import CONTENT, GIVEN, ID, LEFT_OUT, NANOS, SOURCE, TIE, TIME
from ...core.batch import concat
from ...formats.delimited.blocks import BLOCK_BYTES
from ...formats.delimited.cells import BadRow
from ...formats.nested import is_list
from ...hashing import combine, hash_column
from ...scan import Findings
from .config import Table
from .features.derived import select_rows
from .number_lists import hash_lists
from .rows import nanos_column, parse_rows
from .sources import Piece, TableFile, cut, pinned, read_cells
from .table_set import TableSet

_JSON_BULK = 14  # JSON repeats its keys in every row, so it takes more bytes to make a batch worth its calls
WHERE = "left_out_by_where"  # a count in the Ledger
SET_ASIDE = "_set_aside"  # a column and a count: such rows are passed on for negatives to avoid, and are no examples
_FILTERED_BULK = 6  # so does a table of which `where` may keep few rows
_TASK = pa.schema(
    {
        "key": pa.binary(),
        SOURCE: pa.binary(),
        **dict.fromkeys(("size", "stamp", "entry", "start", "length", "line", "rows", "skipped"), pa.int64()),
        "data": pa.binary(),
        "is_first": pa.bool_(),
    }
)


def group_files(listing: pa.Table, table_set: TableSet) -> Iterator[dict[int, int]]:
    """{entry's number: its stamp} for the files to scan. Small ones go together, or each would be a tiny batch."""
    listed = {os.fsdecode(file["path"]): file for file in listing.to_pylist()}
    group, size = dict[int, int](), 0
    for number, (table, file, _) in enumerate(table_set.entries):
        if file.path in listed and not table.joined_on:
            group[number], size = listed[file.path]["stamp"], size + listed[file.path]["size"]
            if size >= BLOCK_BYTES:
                yield group
                group, size = {}, 0
    if group:
        yield group


def cut_tasks(group: Mapping[int, int], table_set: TableSet, pieces: int | None = None) -> Iterator[pa.Table]:
    """A task for each piece of the files, or for their first `pieces`. A stamp outdates a changed file's saved scan."""
    tasks, size = [], 0
    for number, stamp in group.items():
        table, file, source = table_set.entries[number]
        for index, piece in enumerate(_pinned_pieces(table, file, stamp, pieces)):
            task = {"key": b"%d:%d" % (number, index), SOURCE: source, "size": piece.length, "stamp": stamp}
            tasks.append(task | {"entry": number, "is_first": number == index == 0, **piece._asdict()})
            if (size := size + piece.length // (_JSON_BULK if file.is_json else 1)) >= BLOCK_BYTES // 2 * (
                _FILTERED_BULK if table.where else 1
            ):
                yield pa.Table.from_pylist(tasks, _TASK)
                tasks, size = [], 0
    if tasks:
        yield pa.Table.from_pylist(tasks, _TASK)


def _pinned_pieces(table: Table, file: TableFile, stamp: int, most: int | None) -> Iterator[Piece]:
    with pinned({file.path: stamp}):
        yield from itertools.islice(cut(table.files, file), most)


def scan_tasks(
    tasks: pa.Table, table_set: TableSet, findings: Findings, split_by: Mapping[str, str], limit: int | None = None
) -> pa.Table | None:
    """`split_by` names the field behind `_group`, `_stratum`, `_time` or `_tie`. `limit` cuts each block short."""
    files = zip(tasks["entry"].to_pylist(), tasks["stamp"].to_pylist(), strict=True)
    with pinned({table_set.entries[number].file.path: stamp for number, stamp in files}):
        return _scan(tasks, table_set, findings, split_by, limit)


def _scan(
    tasks: pa.Table, table_set: TableSet, findings: Findings, split_by: Mapping[str, str], limit: int | None
) -> pa.Table | None:
    history_times = {one.time for one in table_set.config.written[0].user_lists if one.time}
    scanned, exact_times = [], history_times | ({split_by[TIME]} if TIME in split_by else set())
    for task in tasks.to_pylist():
        if task["is_first"]:  # every worker has the side tables, but their faults count once
            bad_rows = {side.table.name: side.bad_rows for side in table_set.sides}
            for entry in table_set.entries:
                _reject(findings, entry.source, bad_rows.get(entry.table.name, {}).get(entry.file.path, []))
        table, file, source = table_set.entries[task["entry"]]
        for cells in read_cells(table.files, file, Piece(*(task[name] for name in Piece._fields))):
            rows = parse_rows(table, file, cells.head(limit) if limit else cells, exact_times)
            rows, left_out, seen = select_rows(rows, table, table_set)
            aside = len(seen) if seen else 0
            findings.counts.update({WHERE: left_out, SET_ASIDE: aside, LEFT_OUT: left_out - aside})
            if seen:
                scanned.append(seen.append_column(SET_ASIDE, pa.repeat(True, aside)))
            _reject(findings, source, rows.bad_rows)
            if len(rows.lines):
                values = rows.values.append_column(ID, pa.array(table_set.places(task["entry"], rows.lines)))
                if table_set.given:
                    values = values.append_column(GIVEN, pa.repeat(table_set.given[file.path], len(values)))
                values = _with_core_columns(values, table, table_set, split_by)
                scanned.append(_without_spent_nanos(values, exact_times, history_times))
    return concat(scanned) if scanned else None


def _with_core_columns(values: pa.Table, table: Table, table_set: TableSet, split_by: Mapping[str, str]) -> pa.Table:
    identity = table.key or [field.name for field in table.read_fields]
    added: dict[str, Any] = {CONTENT: combine(*(_bits(values[name]) for name in identity))}
    if table_set.config.main is None:
        added[CONTENT] = added[CONTENT] ^ hash_column(pa.array([table.name]))
        added[GIVEN] = pa.repeat(table.name, len(values))
    for column, name in split_by.items():
        if column in (TIME, TIE):
            added[column] = table_set.column(values, name)
        else:
            added[column] = combine(_bits(table_set.identities(values, name)))
    if TIME in split_by and table_set.has_column(values, nanos := nanos_column(split_by[TIME])):
        added[NANOS] = table_set.column(values, nanos)
    for name, array in added.items():
        values = values.append_column(name, pa.array(array))
    return values


def _without_spent_nanos(values: pa.Table, times: set[str], history_times: set[str]) -> pa.Table:
    """A history needs the fractions of a second only where there are any."""
    for time in times:
        name = nanos_column(time)
        if name in values.column_names and not (time in history_times and values[name].to_numpy().any()):
            values = values.drop_columns(name)
    return values


def _bits(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Integers that are equal where the values are."""
    if column.type == pa.string():
        return hash_column(column)
    if is_list(column.type):
        return hash_lists(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
    numbers = column.to_numpy()
    return numbers.view(np.uint64) if column.type == pa.int64() else (numbers + np.float32(0)).view(np.uint32)


def _reject(findings: Findings, source: bytes, bad_rows: list[BadRow]) -> None:
    for row in bad_rows:
        findings.reject(source, row.reason, row.detail, row.line)
