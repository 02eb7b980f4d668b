"""Checks a config document and turns it into a Config."""

import codecs
import math
import posixpath
import re
from collections import Counter
from dataclasses import replace
from typing import Any

from ...core.settings import is_inside
from ...core.split_spec import is_split_name
from ...errors import Unusable
from ...stages.fit.vocabulary import ORDERS, VocabularyRule
from .config import INTEGER_TYPES, TYPES, VOCABULARY_TYPES, Column, Config, Field, Source, Table, Tokenizer
from .config_node import REQUIRED, Node, suggest
from .numbers import parse_float, parse_integer
from .times import UNITS, parse_time

_COMMON_KEYS = ("name", "type", "column", "pos", "regex", "strip")
_KEYS_OF_TYPE = {
    "id": ("index",),
    "int": ("missing", "index"),
    "float": ("missing",),
    "timestamp": ("missing", "format", "unit"),
    "text": ("missing",),
    "embedding": ("missing", "dict", "flags"),
    "one_hot_dense": ("missing", "dict", "flags"),
    "hash": ("missing", "dict", "buckets"),
}
_FIELD_KEYS = tuple(dict.fromkeys(key for keys in (_COMMON_KEYS, *_KEYS_OF_TYPE.values()) for key in keys))
_TOKENIZER_KEYS = ("type", "delimiter", "ignore")
_RULE_KEYS = ("sort", "order", "min_count", "top_k", "unknown")


def parse_config(document: Any, origin: str) -> Config:
    """`origin` names the document in errors."""
    root = Node(document, origin, keys=("tables", "meta", "main", "missing"))
    if "tables" in root and "meta" in root:
        root.fail("meta", "is another name for `tables`; give one of them")
    listed = root.child("meta" if "meta" in root else "tables")
    nodes = {name: listed.child(name, ("file", "fields", "key", "join")) for name in listed.values}
    if not nodes:
        listed.fail(None, "must name at least one table")
    main = root.text("main")
    if main is not None and main not in nodes:
        root.fail("main", f"names no table. {suggest(main, nodes)}")
    missing = root.child("missing", [kind for kind in TYPES if kind != "id"], {})

    fields = {name: _parse_fields(node, name, name == main, missing) for name, node in nodes.items()}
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
    for name, count in Counter(field.name.lower() for table in tables.values() for field in table.fields).items():
        if count > 1:
            listed.fail(None, f"has {count} fields named {name!r}; give each a `name` of its own")
    return Config(tuple(tables.values()), main)


def feature_name(name: str) -> str:
    """A name that is safe for a file and a tensor. One that starts with an underscore is the pipeline's own."""
    return re.sub(r"\W+", "_", name).strip("_")[:100]


def _parse_table(node: Node, name: str, is_main: bool, fields: list[Field]) -> Table:
    if "key" in node:
        key = tuple(_find_field(node, "key", wanted, fields).name for wanted in node.texts("key"))
    else:
        key = () if is_main else tuple(field.name for field in fields if field.type == "id")[:1]
    return Table(name, _parse_source(node), tuple(fields), key)


def _file_names(node: Node, key: str) -> tuple[str, ...]:
    names = tuple(map(posixpath.normpath, node.texts(key, REQUIRED)))
    if not names or not all(map(is_inside, names)):
        node.fail(key, "must name files inside --input, by relative paths")
    return names


def _parse_source(node: Node) -> Source:
    if isinstance(node.values.get("file"), str | list):
        return Source(_file_names(node, "file"))
    file = node.child("file", ("name", "type", "delimiter", "header", "encoding", "quoted", "decimal"))
    kind = file.choice("type", ("csv", "tsv", "parquet", "split"))
    source = Source(
        names=_file_names(file, "name"),
        type=kind,
        delimiter=file.text("delimiter", {"split": ",", "tsv": "\t"}.get(kind)),
        header=file.get("header", bool),
        encoding=file.text("encoding"),
        quoted=file.get("quoted", bool, kind != "split"),
        decimal=file.choice("decimal", (".", ",")),
    )
    if source.delimiter == r"\t":  # as YAML leaves it outside double quotes
        source = replace(source, delimiter="\t")
    if set(source.delimiter or "") & set('\r\n"\0'):
        file.fail("delimiter", "must not hold a quote or a line break")
    try:
        codecs.lookup(source.encoding or "utf-8")
    except (LookupError, ValueError):
        file.fail("encoding", f"is not a known encoding: {source.encoding!r}")
    return source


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
        own = _find_field(joins, name, joins.text(name), list(tables[main].fields))
        key = next(field for field in table.fields if field.name == table.key[0])
        if "float" in (own.type, key.type) or (own.type in INTEGER_TYPES) != (key.type in INTEGER_TYPES):
            joins.fail(name, f"joins a field of type {own.type} to a key of type {key.type}; use integers or text")
        joined[name] = replace(table, joined_on=own.name)
    return joined


def _find_field(node: Node, key: str, wanted: str, fields: list[Field]) -> Field:
    read = [field for field in fields if field.index_of is None]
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


def _parse_fields(table: Node, name: str, is_main: bool, missing: Node) -> list[Field]:
    fields: list[Field] = []
    for node in table.children("fields", _FIELD_KEYS):
        ids = sum(field.type == "id" for field in fields)
        field = _parse_field(node, f"{name}_id{ids + 1 if ids else ''}", is_main, missing)
        fields.append(field)
        if index := node.text("index"):
            feature = feature_name(index) or node.fail("index", "must hold a letter or a digit")
            fields.append(Field(feature, index, "embedding", rule=VocabularyRule(unknown=True), index_of=field.name))
    return fields


def _parse_field(node: Node, id_name: str, is_main: bool, missing: Node) -> Field:
    sequence = False
    if isinstance(node.values.get("type"), dict):
        spelled_out = node.child("type", ("name", "seq_type"))
        kind = spelled_out.choice("name", TYPES, REQUIRED)
        sequence = spelled_out.choice("seq_type", ("sequence", "no_sequence")) == "sequence"
    else:
        kind = node.choice("type", TYPES, REQUIRED)
    for key in node.values:
        if key not in (*_COMMON_KEYS, *_KEYS_OF_TYPE[kind]):
            node.fail(key, f"does not apply to a field of type {kind}")

    flags = node.child("flags", default={})
    columns = _parse_columns(node, flags)
    named_column = columns[0] if isinstance(columns[0], str) and not flags.values else None
    given_name = str(node.get("name", (str, int), named_column or (id_name if kind == "id" else REQUIRED)))
    field = Field(
        name=feature_name(given_name) or node.fail("name", "must hold a letter or a digit"),
        given_name=given_name,
        type=kind,
        columns=columns,
        flags=tuple(flags.values),
        strip=node.get("strip", bool, True),
        sequence=sequence,
        buckets=node.count("buckets", REQUIRED if kind == "hash" else 0),
        time_format=node.text("format"),
        time_unit=node.choice("unit", UNITS),
    )
    if "regex" in node:
        field = _with_regex(field, node.child("regex", ("pattern", "group_id", "strip")))
    if "dict" in _KEYS_OF_TYPE[kind]:
        keys = _TOKENIZER_KEYS + (_RULE_KEYS if kind in VOCABULARY_TYPES else ())
        field = _with_tokens(field, node.child("dict", keys, {}), is_main)
    if "missing" in node or kind in missing:
        field = _with_missing(field, *((node, "missing") if "missing" in node else (missing, kind)))
    return field


def _parse_columns(node: Node, flags: Node) -> tuple[Column, ...]:
    if sum(key in node for key in ("column", "pos", "flags")) > 1:
        node.fail(None, "must have only one of `column`, `pos` and `flags`")
    if flags.values:
        return tuple(flags.get(token, (int, str)) for token in flags.values)
    if "pos" in node:
        return (node.get("pos", int),)
    if "column" not in node and "name" not in node:
        node.fail(None, "needs a `column` (a name in the header) or a `pos` (a position from 0)")
    return (str(node.get("column" if "column" in node else "name", (str, int))),)


def _with_regex(field: Field, node: Node) -> Field:
    try:
        regex = re.compile(node.text("pattern", REQUIRED).strip())
    except (re.error, RecursionError, OverflowError) as error:
        node.fail("pattern", f"is not a regular expression: {error}")
    wanted = str(node.get("group_id", (int, str), min(regex.groups, 1)))
    group = {**regex.groupindex, **{str(number): number for number in range(regex.groups + 1)}}.get(wanted)
    if group is None:
        node.fail("group_id", f"is {wanted}, but the pattern has no such group")
    return replace(field, regex=regex, group=group, strip=node.get("strip", bool, field.strip))


def _with_tokens(field: Field, node: Node, is_main: bool) -> Field:
    by = node.choice("type", ("whole_content", "split", "char_based"), "split" if "delimiter" in node else None)
    tokenizer = Tokenizer(by or "whole_content", node.text("delimiter", ","), node.texts("ignore"))
    if field.flags:
        tokenizer = Tokenizer("split", "|")
        if any("|" in flag for flag in field.flags):
            node.fail(None, "cannot tell apart flags whose names hold '|'")
    if field.type == "hash":
        return replace(field, tokenizer=tokenizer)
    is_sorted = node.get("sort", bool, tokenizer.type == "whole_content")
    order = node.choice("order", ORDERS, "sorted" if is_sorted else "first_seen")
    min_count, top_k = node.count("min_count", 1), node.count("top_k")
    # Where tokens are sure to be left out, they need an id.
    unknown = node.get("unknown", bool, is_main or min_count > 1 or top_k is not None)
    return replace(field, tokenizer=tokenizer, rule=VocabularyRule(order, min_count, top_k, unknown))


def _with_missing(field: Field, node: Node, key: str) -> Field:
    text = str(node.get(key, (str, int, float)))
    try:
        if field.type == "float":
            return replace(field, missing=math.nan if text.lower() == "nan" else parse_float(text, "."))
        if field.type == "timestamp":
            return replace(field, missing=parse_time(text, None, "s"))
        return replace(field, missing=parse_integer(text, ".") if field.type == "int" else text)
    except Unusable as error:
        node.fail(key, f"does not suit the type {field.type}: {error}")
