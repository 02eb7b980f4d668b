"""Side tables, held whole by each worker, and the join of the main table's rows to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...columns import one_array
from ...core.key_index import KeyIndex
from ...errors import Unusable
from ...formats.delimited.cells import BadRow
from .config import Table
from .numbers import Faults, show
from .rows import Rows, nanos_column, parse_rows, value_type
from .sources import TableFile, cut, read_cells


@dataclass(frozen=True)
class Side:
    table: Table
    values: pa.RecordBatch  # in the order of the files, with each key once
    bad_rows: dict[str, list[BadRow]]  # by path

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.values[self.table.key[0]])

    def positions(self, main: pa.Table) -> np.ndarray:
        """The row that each row of the main table joins, or -1."""
        return self.index.positions(one_array(main[self.table.joined_on]))


def load_side(table: Table, files: Sequence[TableFile]) -> Side:
    """Of rows with the same key, the first is kept."""
    times = [field.name for field in table.read_fields if field.type == "timestamp"]  # a split may go by any of them
    types = {field.name: value_type(field) for field in table.read_fields}
    schema = pa.schema(types | {nanos_column(name): pa.int32() for name in times})
    pieces = ((file, piece) for file in files for piece in cut(table, file))
    parts = [
        (file, parse_rows(table, file, cells, times))
        for file, piece in pieces
        for cells in read_cells(table, file, piece)
    ]
    bad_rows: dict[str, list[BadRow]] = {file.path: [] for file in files}
    for file, rows in parts:
        bad_rows[file.path] += rows.bad_rows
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
    return Side(table, pa.record_batch([one_array(column) for column in values.columns], schema=schema), bad_rows)


def drop_unjoined(rows: Rows, sides: Sequence[Side]) -> Rows:
    faults: Faults = {}
    for side in sides:
        unjoined = np.flatnonzero(side.positions(rows.values) < 0)
        keys = rows.values[side.table.joined_on].take(unjoined).to_pylist()
        for row, key in zip(unjoined.tolist(), keys, strict=True):
            detail = f"{side.table.joined_on}: the table {side.table.name!r} has no row {show(str(key))}"
            faults.setdefault(row, Unusable("unknown_key", detail))
    return rows.without(faults)
