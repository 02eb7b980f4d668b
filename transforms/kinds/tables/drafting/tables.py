"""Drafts a config: which files make a table, which table is the main one, and which others join it."""

import os
import posixpath
import re
from collections import defaultdict
from typing import Any, NamedTuple

import pyarrow as pa

from ....core.split_spec import is_split_name
from ....errors import DataError
from ...layouts.split_names import splits_named
from ..config import Column
from ..config_node import feature_name
from ..given import given_splits, split_hints, stem
from ..table_set import matches
from .fields import draft_decimal, draft_fields, field_name, keep_unique_tokens
from .files import Found, describe_others, find_files, is_surely_a_table, shortest_names
from .relations import choose_main, column_keys, find_join, other_folds
from .sampling import Sample, Sampled, joined, sample_file

_FILE_BYTES, _ALL_BYTES, _LEAST_BYTES = 32 << 20, 256 << 20, 64 << 10  # to sample


class Draft(NamedTuple):
    config: dict[str, Any]
    remarks: list[str]  # what is left out and why, and the guesses that need a look


def draft_config(place: str, encoding: str | None = None) -> Draft:
    """`place` is a table's file, or a folder of them."""
    found = find_files(place)
    left_out, remarks = describe_others(found.others), list[str]()
    samples, empty = _sample_all(found, encoding, left_out)
    tables = sorted(_group(samples, left_out), key=lambda table: -sum(found.sizes[name] for name in table.files))
    main = choose_main(tables, found.sizes)
    everything = {*found.sizes, *found.others} - empty

    main_name = _table_name(main.files, found.folder)
    drafted, joins = {main_name: _describe(main, everything, encoding, remarks, is_main=True)}, {}
    for side in (table for table in tables if table is not main):
        join = find_join(main, drafted[main_name]["fields"], side)
        if isinstance(join, str):
            left_out |= dict.fromkeys(side.files, join)
            continue
        name = _table_name(side.files, found.folder)
        name += f"_{len(drafted)}" * (name in drafted)
        drafted[name] = _describe(side, everything, encoding, remarks, may_lack=join.key if join.is_left else None)
        key = next(field for field in drafted[name]["fields"] if field.get("column") == join.key)
        key["type"] = "id" if key["type"] in ("id", "int") else "text"
        drafted[name]["key"] = field_name(key)
        joins[name] = {"field": join.field, "how": "left"} if join.is_left else join.field
        if join.is_left:
            refer = "refer" if side.is_whole else "may refer"
            remarks.append(f"Some rows {refer} to no row of {name!r}; a left join keeps them, with missing values.")
    keep_unique_tokens(main, drafted[main_name]["fields"])
    if joins:
        drafted[main_name]["join"] = joins
    names = [name for table in drafted.values() for name in _file_names(table["file"])]
    left_out |= {file: "it has no rows" for file in sorted(empty) if not any(matches(name, file) for name in names)}
    reasons = [f"Left out {name!r}: {why}." for name, why in left_out.items()]
    return Draft({"main": main_name, "tables": drafted}, reasons + list(dict.fromkeys(remarks)))


def _file_names(file: dict[str, Any]) -> list[str]:
    given = [file["name"]] if "name" in file else file["splits"].values()
    return [name for names in given for name in ([names] if isinstance(names, str) else names)]


def _sample_all(found: Found, encoding: str | None, left_out: dict[str, str]) -> tuple[list[Sample], set[str]]:
    """The samples that have rows, largest file first, and the names of the files that have none."""
    samples, empty = [], set()
    budget = max(_LEAST_BYTES, min(_FILE_BYTES, _ALL_BYTES // len(found.sizes)))
    names = sorted(found.sizes, key=lambda name: -found.sizes[name])
    for name in names:
        try:
            sample = sample_file(found.folder, name, encoding, budget)
        except DataError as error:
            if is_surely_a_table(name) or split_hints(name) or name == names[0]:
                raise
            left_out[name] = str(error).rstrip(".")
            continue
        if sample.columns:
            samples.append(sample)
        elif sample.unreadable or (found.sizes[name] and not is_surely_a_table(name)):
            left_out[name] = "it has no rows of text or numbers"
        else:
            empty.add(name)
    if not samples:
        raise DataError(f"{posixpath.join(found.folder, names[0])} has no rows to draft a config from")
    return samples, empty


def _group(samples: list[Sample], left_out: dict[str, str]) -> list[Sample]:
    """Files with the same columns become one table. Without a header, their names must be alike too."""
    named_for_splits = given_splits([sample.files[0] for sample in samples])
    groups: dict[object, list[Sample]] = defaultdict(list)
    json_parts: dict[str, object] = {}
    firsts: dict[str, Sample] = {}
    for sample in samples:
        name = sample.files[0]
        family = re.sub(
            r"(?<==)[^/]*|(?<=part-)[^/]*|[0-9a-f]{32}|\d+", "", name
        )  # the same for the parts of one table
        if name in named_for_splits:
            family = re.sub(r"[^\W_]+", lambda word: "" if splits_named([word[0]]) else word[0], family)
        is_plain = sample.settings.get("header", True) or name in named_for_splits
        key: object = frozenset(column_keys(sample)), None if is_plain else family
        first = firsts.setdefault(family, sample)
        if sample.settings["type"] != "jsonl" and name not in named_for_splits and re.search(r"=.*/|(^|/)part-", name):
            _check_same_columns(first, sample)
        # A part or a split of a JSON table may happen to lack a key.
        groups[json_parts.setdefault(family, key) if sample.settings["type"] == "jsonl" else key].append(sample)
    tables = []
    for twins in groups.values():
        names = [twin.files[0] for twin in twins]
        if given := given_splits(names):
            kept, why = list(given), "its name gives no split, unlike the other files with its columns"
        else:
            kept, why = [name for name in names if "/" not in name] or names, "it is in a subfolder, and may be a copy"
        left_out |= dict.fromkeys(sorted(set(names) - set(kept)), why)
        if given:
            folds = other_folds([twin for twin in twins if twin.files[0] in given], given)
            left_out |= dict.fromkeys(folds, "it is another fold of the same rows")
        tables.append(_merged([twin for twin in twins if twin.files[0] not in left_out]))
    return tables


def _check_same_columns(one: Sample, other: Sample) -> None:
    for having, lacking in ((one, other), (other, one)):
        for key, column in column_keys(having).items():
            if key not in column_keys(lacking):
                raise DataError(
                    f"{having.files[0]} and {lacking.files[0]} are parts of one table, but only the first has the "
                    f"column {column!r}. Draft from the second, and give the folder as the config's `name`."
                )


def _merged(twins: list[Sample]) -> Sample:
    table = Sample(sorted(twin.files[0] for twin in twins), {}, is_whole=all(twin.is_whole for twin in twins))
    for name in dict.fromkeys(name for twin in twins for name in twin.settings):
        if len(values := {twin.settings[name] for twin in twins if name in twin.settings}) == 1:
            table.settings[name] = values.pop()
        else:
            table.settings[name] = None
            table.remarks.append(
                f"The files of {table.files[0]!r} differ in their `{name}`, so the draft leaves it open."
            )
    keyed = [column_keys(twin) for twin in twins]
    gap = Sampled(pa.array([""]), pa.null())
    for key, column in {key: column for own in reversed(keyed) for key, column in own.items()}.items():
        parts = [twin.columns[own[key]] if key in own else gap for twin, own in zip(twins, keyed, strict=True)]
        table.columns[column] = joined(parts)
    table.columns = {column: table.columns[column] for column in twins[0].columns} | table.columns
    for twin in twins:
        table.unreadable |= twin.unreadable
        table.remarks += twin.remarks
    return table


def _table_name(files: list[str], folder: str) -> str:
    """What the files' names share or, if that is nothing or a split's name, the folder's."""
    shared = os.path.commonprefix([stem(file) + "." for file in files])  # noqa: RUF071 - names, not paths
    if "/" in shared and "=" not in shared.partition("/")[0]:
        choices = [shared.partition("/")[0]]
    elif len(files) == 1 and "/" not in shared:
        choices = [files[0].partition(".")[0]]
    else:
        choices = ["" if "=" in shared else re.sub(r"[\W_\d]*[^\W_\d]*$", "", shared), posixpath.basename(folder)]
        choices = [name for name in choices if name != "part" and not (given_splits(files) and splits_named([name]))]
    return next(filter(is_split_name, map(feature_name, choices)), "rows")


def _describe(
    table: Sample,
    everything: set[str],
    encoding: str | None,
    remarks: list[str],
    is_main: bool = False,
    may_lack: Column | None = None,
) -> dict[str, Any]:
    """A table's config. A pattern for its files must match no other of `everything`."""
    remarks += table.remarks + [f"Left out the column {column!r}: {why}." for column, why in table.unreadable.items()]
    if given := given_splits(table.files) if is_main else {}:
        files = {split: {name for name in given if given[name] == split} for split in sorted(set(given.values()))}
        file: dict[str, Any] = {"splits": {s: shortest_names(own, everything - own) for s, own in files.items()}}
        for column, value in re.findall(r"([^/=]+)=([^/]*)/", table.files[0]):
            if splits_named([value]) and len(table.columns) > 1 and column in table.columns:
                del table.columns[column]
                remarks.append(f"Left out the column {column!r}: it gives the splits.")
    else:
        file = {"name": shortest_names(table.files, everything - set(table.files))}
        file |= {"splits": False} if is_main and len(table.files) > 1 else {}
    kind = table.settings["type"]
    decimal = draft_decimal(table, remarks)
    file |= table.settings
    if kind == "csv":
        file = file | {"quoted": file.get("quoted", True), "escape": file.get("escape", "none")}
    if kind != "parquet":
        file["encoding"] = encoding or "utf-8"
    decimal = "." if kind == "jsonl" and decimal else decimal
    file = {key: value for key, value in (file | {"decimal": decimal}).items() if value is not None}
    return {"file": file, "fields": draft_fields(table, decimal, remarks, may_lack)}
