"""Side tables, held whole by each worker, and the join of the main table's rows to them."""

import dataclasses
import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...columns import one_array
from ...core.key_index import KeyIndex
from ...errors import Unusable
from ...formats.delimited.cells import BadRow, Cells
from .config import Table
from .features.scaling import reject_outside_log1p
from .numbers import Faults, show
from .rows import ParsedRows, missing_value, nanos_column, parse_rows, value_type
from .sources import TableFile, cut, read_cells


@dataclasses.dataclass(frozen=True)
class Side:
    table: Table
    values: pa.RecordBatch  # in the order of the files, with each key once
    bad_rows: dict[str, list[BadRow]]  # by path
    rejected: dict[int | str, str]  # by key: where its rejected row is, and why
    unused: int = 0  # the rows that `only_used` has dropped

    def only(self, used: np.ndarray) -> "Side":
        values = self.values.filter(used[: len(self.values)])
        return dataclasses.replace(self, values=values, unused=len(self.values) - len(values))

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.values[self.table.key[0]])

    @cached_property
    def joinable(self) -> pa.RecordBatch:
        """The rows that `positions` refers to. For a left join, a row of missing values follows the real ones."""
        if not self.table.is_optional:
            return self.values
        blank = {field.name: missing_value(field) for field in self.table.read_fields}
        row = {name: 0 if blank.get(name) is None else blank[name] for name in self.values.column_names}
        return pa.concat_batches([self.values, pa.RecordBatch.from_pylist([row], self.values.schema)])

    def positions(self, main: pa.Table) -> np.ndarray:
        """The row that each row of the main table joins, once `drop_unjoined` has passed it."""
        positions = self.index.positions(one_array(main[self.table.joined_on]))
        return np.where(positions < 0, len(self.values), positions) if self.table.is_optional else positions


def load_side(table: Table, files: Sequence[TableFile]) -> Side:
    """Of rows with the same key, the first is kept."""
    # A split may go by any of the times.
    times = [field.name for field in table.read_fields if field.type == "timestamp" and not field.number_list]
    types = {field.name: value_type(field) for field in table.read_fields}
    schema = pa.schema(types | {nanos_column(name): pa.int32() for name in times})
    bad_rows: dict[str, list[BadRow]] = {file.path: [] for file in files}
    parts, rejected = [], dict[int | str, str]()
    for file in files:
        for cells in (cells for piece in cut(table.files, file) for cells in read_cells(table.files, file, piece)):
            rows = reject_outside_log1p(table, parse_rows(table, file, cells, times))
            parts.append((file, rows))
            bad_rows[file.path] += rows.bad_rows
            rejected.update(_rejected_keys(table, file, cells, rows.bad_rows))
    values = pa.concat_tables([schema.empty_table(), *(rows.values.select(schema.names) for _, rows in parts)])

    keys = one_array(values[table.key[0]])
    distinct = keys.dictionary_encode().indices.to_numpy()
    _, firsts = np.unique(distinct, return_index=True)
    if len(firsts) < len(keys):
        lines = np.concatenate([rows.lines for _, rows in parts])
        part = np.repeat(np.arange(len(parts)), [len(rows.lines) for _, rows in parts])
        for row in np.setdiff1d(np.arange(len(keys)), firsts).tolist():
            first = firsts[distinct[row]]
            detail = f"the key {show(str(keys[row]))} is also on line {lines[first]}"
            elsewhere = "" if parts[part[row]][0] is parts[part[first]][0] else " of an earlier file"
            bad_rows[parts[part[row]][0].path].append(BadRow(int(lines[row]), "repeated_key", detail + elsewhere))
        values = values.take(firsts)
    batch = pa.record_batch([one_array(column) for column in values.columns], schema=schema)
    return Side(table, batch, bad_rows, rejected)


def drop_unjoined(rows: ParsedRows, sides: Sequence[Side]) -> ParsedRows:
    """Even a left join drops the rows whose side row was rejected, since their values are not missing but unread."""
    faults: Faults = {}
    for side in sides:
        table = side.table
        if table.is_optional and not side.rejected:
            continue
        keys = one_array(rows.values[table.joined_on])
        unjoined = np.flatnonzero(side.index.positions(keys) < 0)
        for row, key in zip(unjoined.tolist(), keys.take(unjoined).to_pylist(), strict=True):
            if why := side.rejected.get(key):
                detail = f"the row {show(str(key))} of the table {table.name!r} was rejected ({why})"
                faults.setdefault(row, Unusable("rejected_side_row", f"{table.joined_on}: {detail}"))
            elif not table.is_optional:
                detail = (
                    f"the table {table.name!r} has no row {show(str(key))}; a join with `how: left` keeps such rows"
                )
                faults.setdefault(row, Unusable("unknown_key", f"{table.joined_on}: {detail}"))
    return rows.without(faults)


def _rejected_keys(
    table: Table, file: TableFile, cells: Cells, bad_rows: list[BadRow]
) -> Iterator[tuple[int | str, str]]:
    """The keys that can still be read in the bad rows."""
    if not bad_rows:
        return
    key = next(field for field in table.read_fields if field.name == table.key[0])
    at, by_line = file.positions[key.columns[0]], {row.line: row for row in bad_rows}
    uneven = [row for row in bad_rows if -len(row.cells) <= at < len(row.cells) and not key.flags]
    of_uneven = Cells(np.array([row.line for row in uneven]), {at: pa.array([row.cells[at] for row in uneven])}, [])
    for part in (cells, of_uneven) if uneven else (cells,):
        keys = parse_rows(dataclasses.replace(table, fields=(key,)), file, part)
        is_bad = np.isin(keys.lines, list(by_line))
        for line, value in zip(keys.lines[is_bad], keys.values[key.name].filter(is_bad).to_pylist(), strict=True):
            yield value, f"{posixpath.basename(file.path)}, line {line}: {by_line[line].detail}"
