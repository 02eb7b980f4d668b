"""Drafts a config: which files make a table, which table is the main one, and which others join it."""

import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...core.split_spec import TRAIN, is_split_name
from ...errors import DataError
from ...formats.delimited.dialect import name_key
from ..layouts.split_names import splits_named
from .config import Column
from .config_parser import feature_name
from .draft_fields import draft_fields, field_name, sample_file
from .given import given_splits, splits_of, stem
from .numbers import to_integers


class Draft(NamedTuple):
    config: dict[str, Any]
    left_out: dict[str, str]  # why, by file


class _Table(NamedTuple):
    files: list[str]
    settings: dict[str, Any]
    sample: dict[Column, pa.Array]

    @property
    def columns(self) -> set[Column]:
        return set(map(_column_key, self.sample))

    @property
    def splits(self) -> set[str]:
        return set(splits_of(self.files).values())

    def keys(self, field: dict[str, Any]) -> pa.Array:
        cells = pc.utf8_trim_whitespace(self.sample[field.get("column") or field["pos"]].cast(pa.string()))
        return to_integers(cells.fill_null(""), None, {}) if field["type"] == "id" else cells


def draft_config(folder: str, names: Sequence[str], encoding: str | None = None) -> Draft:
    """`names` are files in `folder`, the largest first."""
    tables, left_out = _group([_Table([name], *sample_file(posixpath.join(folder, name), encoding)) for name in names])
    main = tables[0]
    if main.splits and TRAIN not in main.splits:  # a test file may well be the largest
        main = next((table for table in tables if TRAIN in table.splits), main)
    main_name = _table_name(main.files, folder)
    drafted, joins = {main_name: _describe(main)}, {}
    for side in (table for table in tables if table is not main):
        described = _describe(side)
        found = _find_join(main, drafted[main_name]["fields"], side, described["fields"])
        if isinstance(found, str):
            left_out |= dict.fromkeys(side.files, found)
            continue
        name, (field, key) = _table_name(side.files, folder), found
        name += f"_{len(drafted)}" * (name in drafted)
        key["type"] = "id" if key["type"] == "id" else "text"
        drafted[name], joins[name] = described | {"key": field_name(key)}, field_name(field)
    if joins:
        drafted[main_name]["join"] = joins
    return Draft({"main": main_name, "tables": drafted}, left_out)


def _column_key(column: Column) -> Column:
    return name_key(column) if isinstance(column, str) else column


def _group(files: list[_Table]) -> tuple[list[_Table], dict[str, str]]:
    """Files with the same columns become one table. Without a header, only the names of splits show that."""
    groups: dict[object, list[_Table]] = {}
    for file in files:
        is_known = file.splits or all(isinstance(column, str) for column in file.sample)
        groups.setdefault(frozenset(file.columns) if is_known else file.files[0], []).append(file)
    tables, left_out = [], dict[str, str]()
    for twins in groups.values():
        if given := given_splits([twin.files[0] for twin in twins]):
            strays = [twin.files[0] for twin in twins if twin.files[0] not in given]
            left_out |= dict.fromkeys(strays, "its name gives no split, unlike the other files with its columns")
            twins = [twin for twin in twins if twin.files[0] in given]
        samples = [{_column_key(column): cells for column, cells in twin.sample.items()} for twin in twins]
        sample = {}
        for column, cells in twins[0].sample.items():
            parts = [own[_column_key(column)] for own in samples]
            sample[column] = pa.concat_arrays([part for part in parts if part.type == cells.type])
        tables.append(_Table(sorted(twin.files[0] for twin in twins), twins[0].settings, sample))
    return tables, left_out


def _table_name(files: list[str], folder: str) -> str:
    """What the files' names share or, if that is nothing or a split's name, the folder's."""
    if len(files) == 1:
        choices = [files[0].partition(".")[0]]
    else:
        shared = os.path.commonprefix([stem(file) + "." for file in files])  # noqa: RUF071 - names, not paths
        choices = [re.sub(r"[\W_\d]*[^\W_\d]*$", "", shared), posixpath.basename(folder)]
        choices = [choice for choice in choices if not (given_splits(files) and splits_named([choice]))]
    return next(filter(is_split_name, map(feature_name, choices)), "rows")


def _describe(table: _Table) -> dict[str, Any]:
    if not (fields := draft_fields(table.sample)):
        raise DataError(f"{table.files[0]} has no column of numbers, times or text to draft a config from")
    return {"file": {"name": table.files if table.files[1:] else table.files[0], **table.settings}, "fields": fields}


def _find_join(
    main: _Table, fields: list[dict[str, Any]], side: _Table, side_fields: list[dict[str, Any]]
) -> tuple[dict[str, Any], dict[str, Any]] | str:
    """A field of the main table and the side table's key that it holds, or why there is none."""
    if main.splits and side.splits and not main.splits & side.splits:
        return "it is named for another split, but its columns differ from the main table's"
    why = "no key joins it to the main table"
    for key in side_fields:
        if "column" not in key or key["type"] not in ("id", "embedding"):
            continue
        for field in fields:
            if name_key(field_name(field)) != name_key(key["column"]) or field["type"] != key["type"]:
                continue
            if len(pc.unique(keys := side.keys(key))) < len(keys):
                continue
            if not pc.is_in(main.keys(field), keys.drop_null()).true_count:
                why = f"its first rows share no {key['column']!r} with the main table's"
            elif side.columns <= main.columns:  # such as a sample submission, whose ids start again from 0
                why = "it has no column that the main table lacks"
            else:
                return field, key
    return why
