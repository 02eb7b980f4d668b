"""Checks a field's `dict` or `index`: how its cells become tokens, and its tokens a vocabulary."""

from collections.abc import Mapping
from dataclasses import replace

from ...stages.fit.vocabulary import ORDERS, VocabularyRule
from .config import VOCABULARY_TYPES, Field, Table, Tokenizer
from .config_node import REQUIRED, Node

_TOKENIZER_KEYS = ("type", "delimiter", "ignore", "trim", "map", "lower", "max_length")
_RULE_KEYS = ("sort", "order", "min_count", "top_k", "max_size", "unknown")
_TOKENIZERS = ("whole_content", "split", "words", "char_based")


def with_tokens(field: Field, field_node: Node, is_main: bool) -> Field:
    more = (*_RULE_KEYS, "allow_unknown", "vocabulary") if field.type in VOCABULARY_TYPES else ()
    node = field_node.child("dict", _TOKENIZER_KEYS + more, {})
    by = node.choice("type", _TOKENIZERS, "split" if "delimiter" in node else "whole_content")
    mapping, lower = node.child("map", default={}), node.get("lower", bool, False)
    cased = str.lower if lower else str
    renames = tuple((cased(token), mapping.get(token, str)) for token in mapping.values)
    ignored = tuple(map(cased, node.texts("ignore")))
    tokenizer = Tokenizer(
        by, node.text("delimiter", ","), ignored, node.get("trim", str, ""), renames, lower, node.count("max_length")
    )
    if field.flags:
        tokenizer = Tokenizer("split", "|")
        if any("|" in flag for flag in field.flags):
            node.fail(None, "cannot tell apart flags whose names hold '|'")
    field = replace(field, tokenizer=tokenizer)
    if "max_length" in node and (field.flags or not field.is_list or by == "whole_content"):
        node.fail("max_length", "counts the tokens of a list; give the `dict` a `type` such as `words`")
    if field.type == "hash":
        return field
    return replace(_with_rule(field, node, is_main), allows_unknown=node.get("allow_unknown", bool, False))


def index_field(field_node: Node, numbered: Field) -> Field:
    """The field that `index` adds."""
    if not isinstance(field_node.values["index"], dict):
        field = Field(field_node.name("index"), field_node.text("index"), "embedding", index_of=numbered.name)
        return replace(field, rule=VocabularyRule(unknown=True))
    node = field_node.child("index", ("name", "vocabulary", *_RULE_KEYS))
    return _with_rule(
        Field(node.name("name"), node.text("name", REQUIRED), "embedding", index_of=numbered.name), node, True
    )


def share_vocabularies(tables: Mapping[str, Table], root: Node) -> dict[str, Table]:
    """Gives all the fields of one vocabulary the same rule: the one that some of them state, or else the first's."""
    groups: dict[str, list[Field]] = {}
    for field in (field for table in tables.values() for field in table.fields if field.rule):
        groups.setdefault(field.vocabulary.lower(), []).append(field)
    shared = {}
    for first, *others in (fields for fields in groups.values() if len(fields) > 1):
        leader, *stating = [field for field in (first, *others) if field.states_rule] or [first]
        for other in stating:
            if (other.rule, other.max_size) != (leader.rule, leader.max_size):
                root.fail(
                    None,
                    f"has {leader.name} and {other.name} share the vocabulary {first.vocabulary!r}, with different "
                    "settings for it. Give them for one field only.",
                )
        assert leader.rule
        rule = leader.rule
        if not leader.states_rule:
            rule = replace(rule, unknown=any(field.rule and field.rule.unknown for field in (first, *others)))
        for field in (first, *others):
            shared[field.name] = replace(field, rule=rule, max_size=leader.max_size, shared_vocabulary=first.vocabulary)
    return {
        name: replace(table, fields=tuple(shared.get(field.name, field) for field in table.fields))
        for name, table in tables.items()
    }


def _with_rule(field: Field, node: Node, is_main: bool) -> Field:
    is_sorted = node.get("sort", bool, field.tokenizer.type == "whole_content")
    order = node.choice("order", ORDERS, "sorted" if is_sorted else "first_seen")
    min_count, top_k, max_size = node.count("min_count", 1), node.count("top_k"), node.count("max_size")
    # Where tokens are sure to be left out, they need an id.
    unknown = node.get("unknown", bool, is_main or min_count > 1 or bool(top_k or max_size))
    return replace(
        field,
        rule=VocabularyRule(order, min_count, top_k, unknown),
        max_size=max_size,
        states_rule=any(key in node for key in _RULE_KEYS),
        shared_vocabulary=node.name("vocabulary") if "vocabulary" in node else None,
    )
