"""Checks the `fields` of a table's config, and turns them into Fields."""

import math
import re
from dataclasses import replace

from ...core import limits
from ...errors import Unusable
from .config import NUMBER_TYPES, TYPES, Column, Field, NumberList
from .config_node import REQUIRED, Node, feature_name
from .config_tokens import index_field, with_tokens
from .features.steps import parse_steps
from .numbers import parse_float, parse_integer
from .times import UNITS, parse_time

_COMMON_KEYS = ("name", "type", "column", "pos", "regex", "strip")
_KEYS_OF_TYPE = {
    "id": ("index",),
    "int": ("missing", "index", "currency", "list", "expr", "transform"),
    "float": ("missing", "round", "currency", "list", "expr", "transform"),
    "timestamp": ("missing", "format", "unit", "list", "transform"),
    "text": ("missing",),
    "embedding": ("missing", "dict", "flags", "expr"),
    "one_hot_dense": ("missing", "dict", "flags", "expr"),
    "hash": ("missing", "dict", "buckets", "expr"),
}
_FIELD_KEYS = tuple(dict.fromkeys(key for keys in (_COMMON_KEYS, *_KEYS_OF_TYPE.values()) for key in keys))
USER_LIST_KEYS = {"history": ("of", "by", "length", "time", "where"), "negatives": ("of", "by", "count", "sampling")}


def field_nodes(table: Node) -> tuple[list[Node], list[Node]]:
    """The entries of `fields` that become Fields, and those that become users' lists."""
    plain, lists = list[Node](), list[Node]()
    for node in table.children("fields", None):
        own = USER_LIST_KEYS.get(str(node.values.get("type")).strip().lower())
        keys = ("name", "type", *own) if own else _FIELD_KEYS
        (lists if own else plain).append(Node(node.values, node.origin, node.path, keys))
    return plain, lists


def parse_fields(table: Node, name: str, is_main: bool, missing: Node) -> list[Field]:
    fields: list[Field] = []
    for node in field_nodes(table)[0]:
        ids = sum(field.type == "id" for field in fields)
        field = _parse_field(node, f"{name}_id{ids + 1 if ids else ''}", is_main, missing)
        fields.append(field)
        if "index" in node:
            fields.append(index_field(node, field))
    if all(field.is_derived or field.index_of for field in fields):
        table.fail("fields", "needs a field that is read from a column")
    return fields


def _parse_field(node: Node, id_name: str, is_main: bool, missing: Node) -> Field:
    sequence = False
    if isinstance(node.values.get("type"), dict):
        spelled_out = node.child("type", ("name", "seq_type"))
        kind = spelled_out.choice("name", TYPES, REQUIRED)
        sequence = spelled_out.choice("seq_type", ("sequence", "no_sequence")) == "sequence"
    else:
        kind = node.choice("type", (*TYPES, *USER_LIST_KEYS), REQUIRED)
    for key in node.values:
        if key not in (*_COMMON_KEYS, *_KEYS_OF_TYPE[kind]):
            node.fail(key, f"does not apply to a field of type {kind}")

    flags = node.child("flags", default={})
    columns = _parse_columns(node, flags)
    named_column = columns[0] if columns and isinstance(columns[0], str) and not flags.values else None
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
        rounds=node.get("round", bool, False),
        currency=node.text("currency"),
        number_list=_parse_number_list(node),
        time_format=node.text("format"),
        time_unit=node.choice("unit", UNITS),
        is_derived="expr" in node,
        steps=parse_steps(node),
    )
    if "regex" in node:
        field = _with_regex(field, node.child("regex", ("pattern", "group_id", "strip")))
    if "dict" in _KEYS_OF_TYPE[kind]:
        field = with_tokens(field, node, is_main)
    if "missing" in node or kind in missing:
        field = _with_missing(field, *((node, "missing") if "missing" in node else (missing, kind)))
    if field.number_list and (field.steps or field.fills_mean):
        node.fail("list", "cannot go with a `transform` or `missing: mean`")
    return field


def _parse_columns(node: Node, flags: Node) -> tuple[Column, ...]:
    if "expr" in node:
        for key in ("column", "pos", "flags", "regex", "list", "currency"):
            if key in node:
                node.fail(key, "does not apply to a field with an `expr`")
        return ()
    if sum(key in node for key in ("column", "pos", "flags")) > 1:
        node.fail(None, "must have only one of `column`, `pos` and `flags`")
    if flags.values:
        return tuple(flags.get(token, (int, str)) for token in flags.values)
    if "pos" in node:
        return (node.get("pos", int),)
    if "column" not in node and "name" not in node:
        node.fail(None, "needs a `column` (a name in the header) or a `pos` (a position from 0)")
    return (str(node.get("column" if "column" in node else "name", (str, int))),)


def _parse_number_list(node: Node) -> NumberList | None:
    given = node.get("list", (bool, dict), False)
    if given is False:
        return None
    if "index" in node:
        node.fail("index", "does not apply to a list")
    if given is True:
        return NumberList()
    inner = node.child("list", ("length", "delimiter"))
    if inner.count("length", 1) > limits.MULTI_HOT_WIDTH:
        inner.fail("length", f"is past the limit of {limits.MULTI_HOT_WIDTH:,}")
    return NumberList(inner.count("length"), inner.text("delimiter"))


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


def _with_missing(field: Field, node: Node, key: str) -> Field:
    if isinstance(node.values[key], dict):
        field, node, key = replace(field, missing_is_reserved=True), node.child(key, ("reserved",)), "reserved"
    text = str(node.get(key, (str, int, float), REQUIRED))
    if text.lower() == "mean" and field.type in NUMBER_TYPES:
        if field.type != "float" or field.missing_is_reserved:
            node.fail(key, "can be `mean` only for the type float, since a mean has a fraction")
        return replace(field, missing=math.nan, fills_mean=True)
    try:
        if field.type == "float":
            return replace(field, missing=math.nan if text.lower() == "nan" else parse_float(text, "."))
        if field.type == "timestamp":
            return replace(field, missing=parse_time(text, None, "s"))
        return replace(field, missing=parse_integer(text, ".") if field.type == "int" else text)
    except Unusable as error:
        node.fail(key, f"does not suit the type {field.type}: {error}")
