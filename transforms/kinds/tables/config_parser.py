"""Checks a config document and turns it into a Config."""

import codecs
import posixpath
from collections import Counter
from dataclasses import replace
from typing import Any

from ...core.settings import is_inside
from ...core.split_spec import is_split_name
from ...formats.delimited.dialect import ONE_COLUMN
from .config import (
    INTEGER_TYPES,
    NUMBER_TYPES,
    TYPES,
    Config,
    Field,
    FileSpec,
    Table,
)
from .config_fields import parse_fields
from .config_node import REQUIRED, Node, feature_name, suggest
from .config_tokens import share_vocabularies
from .features.parsing import with_features

_SPELLED_DELIMITERS = {r"\t": "\t", "none": ONE_COLUMN}  # YAML leaves \t as it is outside double quotes
_TABLE_KEYS = ("file", "fields", "key", "join", "where", "k_core", "sample", "only_used")
_FILE_KEYS = ("name", "splits", "type", "delimiter", "header", "encoding", "quoted", "escape", "multiline", "decimal")


def parse_config(document: Any, origin: str) -> Config:
    """`origin` names the document in errors."""
    root = Node(document, origin, keys=("tables", "meta", "main", "missing"))
    if "tables" in root and "meta" in root:
        root.fail("meta", "is another name for `tables`; give one of them")
    listed = root.child("meta" if "meta" in root else "tables")
    nodes = {name: listed.child(name, _TABLE_KEYS) for name in listed.values}
    if not nodes:
        listed.fail(None, "must name at least one table")
    main = root.text("main")
    if main is not None and main not in nodes:
        root.fail("main", f"names no table. {suggest(main, nodes)}")
    missing = root.child("missing", [kind for kind in TYPES if kind != "id"], {})

    fields = {name: parse_fields(node, name, name == main, missing) for name, node in nodes.items()}
    uses = Counter(field.name for own in fields.values() for field in own)
    tables = {}
    for name, node in nodes.items():
        if main is None and not is_split_name(name):
            node.fail(None, "cannot name a table's records: use letters, digits and _, and not the word 'all'")
        if "join" in node and name != main:
            node.fail("join", "belongs in the table that `main` names")
        shared = {field.name for field in fields[name] if uses[field.name] > 1 and name != main}
        tables[name] = _parse_table(node, name, name == main, _prefixed(fields[name], shared, name))
    if main is not None:
        tables = _join(nodes, tables, main)
    plain = Config(tuple(share_vocabularies(tables, root).values()), main)
    tables = {table.name: with_features(table, nodes[table.name], plain) for table in plain.tables}
    names = [field.name for table in tables.values() for field in table.fields]
    names += [one.name for table in tables.values() for one in table.user_lists]
    names += [table.sample.weight for table in tables.values() if table.sample]
    for name, count in Counter(map(str.lower, names)).items():
        if count > 1:
            listed.fail(None, f"has {count} fields named {name!r}; give each a `name` of its own")
    return Config(tuple(tables.values()), main)


def _parse_table(node: Node, name: str, is_main: bool, fields: list[Field]) -> Table:
    if "key" in node:
        key = tuple(_find_field(node, "key", wanted, fields).name for wanted in node.texts("key"))
    else:
        key = () if is_main else tuple(field.name for field in fields if field.type == "id")[:1]
    if any(field.number_list for field in fields if field.name in key):
        node.fail("key", "cannot be a list of numbers")
    files = _parse_files(node)
    if files.splits and not is_main:
        node.fail("file", "can have `splits` only in the table that `main` names")
    return Table(name, files, tuple(fields), key)


def _file_names(node: Node, key: str) -> tuple[str, ...]:
    names = tuple(map(posixpath.normpath, node.texts(key, REQUIRED)))
    if not names or not all(map(is_inside, names)):
        node.fail(key, "must name files inside --input, by relative paths")
    return names


def _parse_files(node: Node) -> FileSpec:
    if isinstance(node.values.get("file"), str | list):
        return FileSpec(_file_names(node, "file"))
    file = node.child("file", _FILE_KEYS)
    kind = file.choice("type", ("csv", "tsv", "jsonl", "parquet", "split"))
    splits, escape = _parse_splits(file), file.choice("escape", ("backslash", "none"))
    source = FileSpec(
        names=tuple(name for _, name in splits) if splits else _file_names(file, "name"),
        type=kind,
        delimiter=file.text("delimiter", {"split": ",", "tsv": "\t"}.get(kind)),
        header=file.get("header", bool),
        encoding=file.text("encoding"),
        quoted=file.get("quoted", bool, kind != "split"),
        decimal=file.choice("decimal", (".", ",")),
        escaped=escape and escape == "backslash",
        multiline=file.get("multiline", bool, False),
        splits=splits,
    )
    if set(source.delimiter or "") & set('\r\n"\0'):
        file.fail("delimiter", "must not hold a quote or a line break")
    if source.delimiter in _SPELLED_DELIMITERS:
        source = replace(source, delimiter=_SPELLED_DELIMITERS[source.delimiter])
    try:
        codecs.lookup(source.encoding or "utf-8")
    except (LookupError, ValueError):
        file.fail("encoding", f"is not a known encoding: {source.encoding!r}")
    return source


def _parse_splits(file: Node) -> tuple[tuple[str, str], ...] | None:
    if not isinstance(given := file.get("splits", (bool, dict), True), dict):
        return None if given else ()
    if "name" in file:
        file.fail("splits", "names the files already; leave out `name`")
    splits = file.child("splits")
    for split in splits.values:
        if not is_split_name(split):
            splits.fail(split, "cannot name a split: use letters, digits and _, and not the word 'all'")
    return tuple((split, name) for split in splits.values for name in _file_names(splits, split))


def _join(nodes: dict[str, Node], tables: dict[str, Table], main: str) -> dict[str, Table]:
    joins = nodes[main].child("join", [name for name in tables if name != main], {})
    joined = {main: tables[main]}
    for name, table in tables.items():
        if name == main:
            continue
        if name not in joins:
            joins.fail(name, f"is missing: name the field of {main!r} that holds the key of {name!r}")
        if len(table.key) != 1:
            nodes[name].fail("key", "must name one field, by which the table is joined")
        holder, holder_key, is_optional = joins, name, False
        if isinstance(joins.values[name], dict):
            holder, holder_key = joins.child(name, ("field", "how")), "field"
            is_optional = holder.choice("how", ("inner", "left")) == "left"
        own = _find_field(holder, holder_key, holder.text(holder_key, REQUIRED), list(tables[main].fields))
        key = next(field for field in table.fields if field.name == table.key[0])
        if (
            "float" in (own.type, key.type)
            or own.number_list
            or (own.type in INTEGER_TYPES) != (key.type in INTEGER_TYPES)
        ):
            joins.fail(name, f"joins a field of type {own.type} to a key of type {key.type}; use integers or text")
        for field in table.read_fields if is_optional else ():
            if field is not key and field.missing is None and _needs_a_value(field):
                advice = "the type int and a `missing`" if field.type == "id" else "a `missing`"
                joins.fail(name, f"is a left join, so the field {field.given_name!r} needs {advice}")
        joined[name] = replace(table, joined_on=own.name, is_optional=is_optional)
    return joined


def _needs_a_value(field: Field) -> bool:
    """Text and lists of any length can be empty."""
    return field.type in NUMBER_TYPES and not (field.number_list and field.number_list.length is None)


def _find_field(node: Node, key: str, wanted: str, fields: list[Field]) -> Field:
    read = [field for field in fields if field.index_of is None and not field.is_derived]
    for field in read:
        if wanted in (field.name, field.given_name):
            return field
    node.fail(key, f"names no field of the table: {wanted!r}. {suggest(wanted, [field.name for field in read])}")


def _prefixed(fields: list[Field], names: set[str], table: str) -> list[Field]:
    """Puts the table's name before the names that other tables use too."""
    new = {name: feature_name(f"{table}_{name}") for name in names}
    return [
        replace(field, name=new.get(field.name, field.name), index_of=new.get(field.index_of or "", field.index_of))
        for field in fields
    ]
