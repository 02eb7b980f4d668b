"""How sampled tables relate: which is the main one, which join it, and which files are folds of the same rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....core.split_spec import TRAIN
from ....formats.delimited.dialect import name_key
from ....hashing import combine, hash_column
from ..config import Column
from ..given import split_hints, stem
from ..numbers import to_integers
from .fields import draft_fields, field_name
from .sampling import Sample
from .values import is_named_id

_MOST_FOLD_FILES = 60


class Join(NamedTuple):
    field: str  # of the main table
    key: Column  # of the side table
    is_left: bool


def column_keys(sample: Sample) -> dict[Column, Column]:
    """The columns, by names in which letter case and spaces do not count, unless only those tell two apart."""
    keys = {name_key(column) if isinstance(column, str) else column: column for column in sample.columns}
    return keys if len(keys) == len(sample.columns) else {column: column for column in sample.columns}


def choose_main(tables: list[Sample], sizes: Mapping[str, int]) -> Sample:
    """`tables` are by falling size. The largest may be a test file, or a catalogue that many short rows refer to."""
    largest = tables[0]
    if _hints(largest):
        return next((table for table in tables if TRAIN in _hints(table)), largest)

    def rows(table: Sample) -> float:
        return sum(sizes[name] for name in table.files) / table.row_bytes

    for table in sorted((table for table in tables if rows(table) > rows(largest)), key=rows, reverse=True):
        fields = draft_fields(table, ".", [])
        if isinstance(join := find_join(table, fields, largest), Join):
            references = _keys(table, next(field for field in fields if field_name(field) == join.field))
            if len(pc.unique(references)) < len(references):
                return table
    return largest


def find_join(main: Sample, fields: list[dict[str, Any]], side: Sample) -> Join | str:
    """How the side table joins the main one, or why it does not."""
    own, others = column_keys(side).keys(), column_keys(main).keys()
    if _hints(main) and _hints(side) and not _hints(main) & _hints(side):
        return "it is named for another split, but its columns differ from the main table's"
    why = "no key joins it to the main table"
    by_name = {name_key(field["column"]): field for field in fields if "column" in field}
    title = name_key(stem(side.files[0]).rpartition("/")[2])
    titles = [title, title.removesuffix("s"), title.removesuffix("ies") + "y"]
    for key in (key for key in draft_fields(side, ".", []) if "column" in key and "missing" not in key):
        name = name_key(key["column"])
        # The `id` of shops.csv is a sale's `shop_id`, and not the sale's own `id`.
        names = [f"{title}id" for title in titles if name == "id"] + [name]
        field = next((by_name[name] for name in names if name in by_name), None)
        if not field or not (kind := _kind_of_key(key)) or kind != _kind_of_key(field):
            continue
        if kind == "number" and not is_named_id(key["column"]) and name not in titles:
            continue
        keys, references = _keys(side, key), _keys(main, field)
        if len(pc.unique(keys)) < len(keys):
            continue
        if not (joining := pc.is_in(references, keys.drop_null()).true_count):
            why = f"its rows share no {key['column']!r} with the main table's"
        elif own <= others and name_key(field["column"]) == name:  # such as a sample submission
            why = "it has no column that the main table lacks"
        else:
            return Join(field_name(field), key["column"], "missing" in field or joining < len(references))
    return why


def other_folds(samples: list[Sample], splits: Mapping[str, str]) -> list[str]:
    """The files beside the first pair, where several pairs divide the same rows, as u1.base to u5.test do."""
    if not 4 <= len(samples) <= _MOST_FOLD_FILES:
        return []
    rows = {sample.files[0]: _row_hashes(sample) for sample in sorted(samples, key=lambda sample: sample.files)}
    trains = [name for name in rows if splits[name] == TRAIN]
    if not 2 <= len(trains) <= len(rows) - 2:
        return []
    shared = {
        name: [np.isin(rows[name], rows[train], assume_unique=True).mean() for train in trains]
        for name in rows
        if name not in trains
    }
    if not all(min(shares) < 0.02 and max(shares) > 0.2 for shares in shared.values()):
        return []
    kept = [trains[0], *(name for name, shares in shared.items() if shares[0] < 0.02)]
    return [name for name in rows if name not in kept] if len(kept) > 1 else []


def _row_hashes(sample: Sample) -> np.ndarray:
    columns = [sample.columns[column].cells for column in sorted(sample.columns, key=str)]
    return np.unique(combine(np.zeros(1, np.uint64), *(hash_column(c) for c in columns if c.type == pa.string())))


def _hints(table: Sample) -> set[str]:
    return {split for name in table.files for split in split_hints(name)}


def _kind_of_key(field: dict[str, Any]) -> str | None:
    if "list" in field or "dict" in field:
        return None
    return {"id": "number", "int": "number", "embedding": "text"}.get(field["type"])


def _keys(table: Sample, field: dict[str, Any]) -> pa.Array:
    cells = pc.utf8_trim_whitespace(table.columns[field["column"]].cells)
    return to_integers(cells, None, {}) if _kind_of_key(field) == "number" else cells
