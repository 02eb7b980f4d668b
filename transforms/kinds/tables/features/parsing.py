"""Checks the keys of a config that refer to other fields: `expr`, `where`, `k_core`, `sample` and users' lists."""

from collections.abc import Sequence
from dataclasses import replace

from ....core import limits
from ..config import INTEGER_TYPES, Config, Field, Table
from ..config_fields import USER_LIST_KEYS, field_nodes
from ..config_node import REQUIRED, Node, suggest
from .expressions import BadExpression, parse_expression
from .spec import Sample, UserList
from .terms import BOOL, FLOAT, FLOAT32, TEXT, Term


def with_features(table: Table, node: Node, config: Config) -> Table:
    """The table, with what `node` says beside its files and read fields."""
    nodes, list_nodes = field_nodes(node)
    derived = [field_node for field_node in nodes if "expr" in field_node]
    if table.joined_on:
        for wrong, key in [(node, "where")] * ("where" in node) + [(one, "expr") for one in derived]:
            wrong.fail(key, "belongs in the main table, where it can use this table's fields too")
    elif "only_used" in node:
        node.fail("only_used", "applies to a table that is joined to the main one")
    if table.name != config.main:
        for wrong, key in [(node, key) for key in ("k_core", "sample") if key in node] + [
            (n, "type") for n in list_nodes
        ]:
            wrong.fail(key, "needs this table to be the one that `main` names")

    others = [field for side in config.sides for field in side.fields]
    fields, pending = list(table.fields), [at for at, field in enumerate(table.fields) if field.is_derived]
    for at, field_node in zip(pending, derived, strict=True):
        earlier = [field for place, field in enumerate(fields) if place < at or not field.is_derived]
        fields[at] = replace(fields[at], expr=_formula(field_node, fields[at], [*earlier, *others]))
    known, cores = [*fields, *others], node.child("k_core", default={})
    return replace(
        table,
        fields=tuple(fields),
        where=_condition(node, known),
        k_core=tuple((_single(cores, name, name, known).value, cores.count(name)) for name in cores.values),
        sample=_sample(node.child("sample", ("where", "keep", "weight")), known) if "sample" in node else None,
        user_lists=tuple(_user_list(one, fields, known) for one in list_nodes),
        only_used=node.get("only_used", bool, False),
    )


def _find(node: Node, key: str, wanted: str, fields: Sequence[Field]) -> Field:
    """By its feature's name, or else as the config or the file's header spells it."""
    found = [field for field in fields if field.name == wanted]
    found = found or [field for field in fields if field.given_name == wanted]
    found = found or [field for field in fields if field.columns == (wanted,)]
    if not found:
        node.fail(key, f"names no field that it can use: {wanted!r}. {suggest(wanted, [f.name for f in fields])}")
    return found[0]


def _single(node: Node, key: str, wanted: str, fields: Sequence[Field], allows_float: bool = False) -> Field:
    field = _find(node, key, wanted, fields)
    if field.number_list or field.is_list or (field.type == "float" and not allows_float):
        node.fail(key, f"needs a field with one id or token in each row, which {field.given_name!r} is not")
    return field


def _expression(node: Node, key: str, fields: Sequence[Field]) -> Term:
    try:
        return parse_expression(
            str(node.get(key, (str, int, float, bool))), lambda name: _find(node, key, name, fields)
        )
    except BadExpression as error:
        node.fail(key, str(error))


def _condition(node: Node, fields: Sequence[Field]) -> Term | None:
    if "where" not in node:
        return None
    term = _expression(node, "where", fields)
    if term.dtype != BOOL:
        node.fail("where", "must be true or false for each row, as in `rating >= 4`")
    return term


def _formula(node: Node, field: Field, fields: Sequence[Field]) -> Term:
    term = _expression(node, "expr", fields)
    if term.dtype == TEXT:
        node.fail("expr", "must give a number, or true or false")
    if term.dtype in (FLOAT, FLOAT32) and field.type not in ("int", "float"):
        node.fail("expr", "gives a float, which is no token; derive an int field first, and use that here")
    return term


def _sample(node: Node, fields: Sequence[Field]) -> Sample:
    keep = node.number("keep", REQUIRED)
    if not 0 < keep <= 1:
        node.fail("keep", f"must be more than 0 and at most 1, not {keep}")
    weight = node.name("weight", "weight")
    if any(field.name.lower() == weight.lower() for field in fields):
        node.fail(None, f"adds the feature {weight!r}, but a field has that name; give it another with `weight: NAME`")
    return Sample(float(keep), _condition(node, fields), weight)


def _user_list(node: Node, own: Sequence[Field], fields: Sequence[Field]) -> UserList:
    kind = node.choice("type", USER_LIST_KEYS)
    name = node.name("name", kind)
    of = _single(node, "of", node.text("of", REQUIRED), fields, allows_float=True)
    by = _single(node, "by", node.text("by", REQUIRED), fields)
    size_key, most = ("length", limits.HISTORY_LENGTH) if kind == "history" else ("count", limits.NEGATIVES)
    if (length := node.count(size_key, REQUIRED)) > most:
        node.fail(size_key, f"is past the limit of {most:,}")
    if kind == "history":
        if of.type == "text":
            node.fail("of", "names a field of text; make it an embedding or a hash")
        return UserList(name, kind, of.name, by.value, length, _time(node, own, fields), _condition(node, fields))

    if not of.rule:
        node.fail("of", "needs a field with a vocabulary to draw from: an embedding, or the `index` of an id")
    if any(field.is_derived and field.name in (of.value, by.value) for field in fields):
        node.fail(None, "cannot go by a field that has an `expr`")
    by_popularity = node.choice("sampling", ("uniform", "popularity")) == "popularity"
    return UserList(name, kind, of.name, by.value, length, by_popularity=by_popularity)


def _time(node: Node, own: Sequence[Field], fields: Sequence[Field]) -> str:
    if "time" in node:
        field = _find(node, "time", node.text("time"), fields)
        if field.type not in INTEGER_TYPES or field.number_list:
            node.fail("time", f"names a field of type {field.type}, not timestamp or int")
        return field.name
    times = [field for field in own if field.type == "timestamp" and not field.number_list]
    if len(times) != 1:
        node.fail("time", f"is missing: the table has {len(times)} timestamp fields, so name the one that orders it")
    return times[0].name
