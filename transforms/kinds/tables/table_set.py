"""Which listed file belongs to which table, and what every scan needs to know."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...columns import ID, SOURCE, numbers, one_array
from ...errors import DataError, UsageError
from ...stages.listing import UNREADABLE
from .config import Config, Table
from .given import given_splits
from .notation import FirstCells, first_cells, with_notation
from .sides import Side, load_side
from .sources import TableFile, check_keys_occur, open_table_file, pinned
from .tokens import identities

_LINE_BITS = 32
_READS_AT_ONCE = 8


class ListedFile(NamedTuple):
    table: Table
    file: TableFile
    source: bytes  # what reports call it


@dataclass(frozen=True)
class TableSet:
    """A config's tables, with their files opened and the side tables loaded.

    A row's `_id` is its place: its file's number among the `entries`, and its line below the header.
    """

    config: Config
    entries: list[ListedFile]  # by table, then in the order of the config's names
    sides: list[Side]
    given: dict[str, str]  # by path: the split of each of the main table's files, if they are named for splits

    def places(self, number: int, lines: np.ndarray) -> np.ndarray:
        entry = self.entries[number]
        if len(lines) and lines[-1] >> _LINE_BITS:
            raise DataError(f"{entry.file.path} has more than the limit of {1 << _LINE_BITS:,} lines; divide it")
        return (lines + ((number << _LINE_BITS) - entry.file.first_line)).view(np.uint64)

    def locate(self, place: int) -> tuple[ListedFile, int]:
        """A row's file and line."""
        entry = self.entries[place >> _LINE_BITS]
        return entry, place % (1 << _LINE_BITS) + entry.file.first_line

    @property
    def token_room(self) -> int:
        """How many tokens of one cell can be told apart, when a place and a token's index share 63 bits."""
        return 1 << 63 - _LINE_BITS - len(self.entries).bit_length()

    def has_column(self, rows: pa.Table, name: str) -> bool:
        return name in rows.column_names or any(name in side.values.column_names for side in self.sides)

    def column(self, rows: pa.Table, name: str) -> pa.Array:
        """A column of the rows themselves, or of the side table's rows that they join."""
        if side := next((side for side in self.sides if name in side.values.column_names), None):
            is_key = name == side.table.key[0]
            return one_array(rows[side.table.joined_on]) if is_key else side.joinable[name].take(side.positions(rows))
        return one_array(rows[name])

    def identities(self, rows: pa.Table, name: str) -> pa.Array:
        """The column, to tell users, items or groups apart by."""
        return identities(self.config.field(name), self.column(rows, name))

    def by_table(self, rows: pa.Table) -> list[tuple[Table, pa.Table]]:
        tables = self.config.written
        if len(tables) == 1:
            return [(tables[0], rows)]
        owners = np.array([self.config.tables.index(entry.table) for entry in self.entries])
        owner = owners[numbers(rows, ID) >> _LINE_BITS]
        return [(self.config.tables[number], rows.filter(owner == number)) for number in np.unique(owner)]


def matches(pattern: str, key: str) -> bool:
    """Whether a config's name stands for the file: as its name, as its folder, or by `*` and `?`."""
    if "*" not in pattern and "?" not in pattern and not key.startswith(pattern):
        return False
    expression = re.escape(pattern).replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
    # Spark and Hadoop leave _SUCCESS and _temporary/ beside a table's parts. A folder such as _day=1 is a partition.
    return re.fullmatch(rf"{expression}(/(([^_/][^/]*|[^/]*=[^/]*)/)*[^_/][^/]*)?", key, re.DOTALL) is not None


def load_table_set(config: Config, listing: pa.Table, encoding: str | None = None) -> TableSet:
    """`listing` has all the files, as `ListFiles` gives them. `encoding` overrides the config's."""
    files = listing.sort_by([("key", "ascending"), ("root", "ascending")]).to_pylist()
    chosen = [(table, file) for table in (*config.written, *config.sides) for file in _files_of(table, files)]
    own = [file for table, file in chosen if table.name == config.main]
    given = _given(config.written[0].files.splits, own)

    def opened(table: Table, listed: dict[str, Any]) -> tuple[TableFile, FirstCells]:
        path = os.fsdecode(listed["path"])
        if listed["stamp"] == UNREADABLE.stamp:
            raise DataError(f"{path} is a broken link, or no regular file that we may read")
        with pinned({path: listed["stamp"]}):
            file = open_table_file(table, path, encoding)
            return file, first_cells(table, file)

    entries = []
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:  # an object store takes long over each file's first rows
        for table in (*config.written, *config.sides):
            listed = [file for owner, file in chosen if owner is table]
            found, samples = zip(*pool.map(opened, [table] * len(listed), listed), strict=True)
            check_keys_occur(table, found)
            settled = with_notation(table, found, samples)
            entries += [ListedFile(table, file, row[SOURCE]) for file, row in zip(settled, listed, strict=True)]
    with pinned({os.fsdecode(file["path"]): file["stamp"] for table, file in chosen if table.joined_on}):
        sides = [load_side(table, [entry.file for entry in entries if entry.table is table]) for table in config.sides]
    return TableSet(config, entries, sides, given)


def _given(splits: tuple[tuple[str, str], ...] | None, files: list[dict[str, Any]]) -> dict[str, str]:
    """By path: the split that the config gives, or else the one that the file is named for."""
    keys = {os.fsdecode(file["path"]): os.fsdecode(file["key"]) for file in files}
    if splits is not None:
        given: dict[str, str] = {}
        for split, name in splits:
            for path in (path for path, key in keys.items() if matches(name, key)):
                if given.setdefault(path, split) != split:
                    raise UsageError(f"the config's `splits` put {path} into both {given[path]} and {split}")
        return given
    given = given_splits(list(keys))
    if given and (stray := next((path for path in keys if path not in given), None)):
        raise UsageError(
            f"the main table's files are named for splits ({', '.join(sorted(set(given.values())))}), but {stray} is "
            "not. Give each split's files under `splits` in the table's `file`, or set `splits: false` to split anew."
        )
    return given


def _files_of(table: Table, files: list[dict[str, Any]]) -> list[dict[str, Any]]:
    chosen: dict[bytes, dict[str, Any]] = {}
    for name in table.files.names:
        found = {file["path"]: file for file in files if matches(name, os.fsdecode(file["key"]))}
        if not found:
            raise UsageError(f"--input has no file {name!r}, which the table {table.name!r} is read from")
        chosen |= found
    return list(chosen.values())
