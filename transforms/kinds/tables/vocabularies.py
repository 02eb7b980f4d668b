"""The vocabularies of a table job: fitted on the counts, or kept from an earlier run and perhaps extended."""

import dataclasses
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...columns import one_array
from ...core import limits
from ...errors import DataError
from ...stages.fit.vocabulary import Vocabulary, VocabularyRule, build_vocabulary, merge_counts
from .config import Field
from .fitting import FITTED, TableCounts
from .unknown_tokens import check_tokens_are_known


def one_field_for_each(fields: Sequence[Field], new_by_nature: Callable[[Field], bool]) -> dict[str, Field]:
    """By vocabulary: the field that stands for all that share it. A one-hot field goes first, for its limit."""
    chosen: dict[str, Field] = {}
    for field in (field for field in fields if field.rule):
        other = chosen.get(field.vocabulary, field)
        allows_unknown = other.allows_unknown or field.allows_unknown or new_by_nature(field)
        leader = field if field.type == "one_hot_dense" else other
        chosen[field.vocabulary] = dataclasses.replace(leader, allows_unknown=allows_unknown)
    return chosen


def fit_vocabulary(
    field: Field, counted: TableCounts, earlier: Vocabulary | None, extend: bool
) -> tuple[Vocabulary, dict[str, int]]:
    """The field's vocabulary, and its entry in the report. An `earlier` one keeps all its ids."""
    counts = counted.token_counts((field.vocabulary, FITTED))
    held_out = {
        key[1]: counted.token_counts(key) for key in sorted(counted.counts) if key[0] == field.vocabulary and key[1]
    }
    if earlier is not None and not extend:
        vocabulary = earlier
    else:
        vocabulary = build_vocabulary(counts, field.rule or VocabularyRule())
        vocabulary = vocabulary if earlier is None else earlier.extended(vocabulary)
        vocabulary = _bounded(vocabulary, len(earlier or ()), counts, field)
    if field.type == "one_hot_dense" and len(vocabulary) > limits.MULTI_HOT_WIDTH:
        raise DataError(
            f"{field.given_name} has {len(vocabulary):,} tokens; the limit for one_hot_dense is "
            f"{limits.MULTI_HOT_WIDTH:,}. Set its `top_k`, or make it an embedding."
        )
    # Tokens that `min_count` or `top_k` leave out are known all the same.
    if earlier is not None and not extend:
        for split, own in ({"this input": counts} | held_out).items():
            check_tokens_are_known(field, earlier.array.drop_null(), "--vocab-from", own, split)
    elif held_out:
        known = one_array(counts["token"])
        known = known if earlier is None else earlier.extended(Vocabulary(known)).array.drop_null()
        for split, own in held_out.items():
            check_tokens_are_known(field, known, "train", own, split)
    holds_all = earlier is None and len(vocabulary) - vocabulary.array.null_count == len(counts)
    unknown = merge_counts(
        part.filter(vocabulary.ids(one_array(part["token"])) == vocabulary.unknown_id)
        for part in [*([] if holds_all else [counts]), *held_out.values()]
        if len(part)
    )
    return vocabulary, {
        "new": 0 if earlier is None else len(vocabulary) - len(earlier),
        "unknown": len(unknown),
        "unknown_occurrences": pc.sum(unknown["count"], min_count=0).as_py(),
    }


def growth_notes(field: Field, size: int, new: int) -> list[str]:
    """Lines for the summary, where --extend-vocab changed what a model may depend on."""
    advice = f"`max_size: {size - new}` in its `dict` would keep it"
    if new and field.type == "one_hot_dense":
        return [f"{field.name}: the one-hot width grew from {size - new:,} to {size:,}; {advice}"]
    if new and field.rule and field.rule.top_k and size - field.rule.unknown > field.rule.top_k and not field.max_size:
        return [
            f"{field.vocabulary}: the vocabulary grew past its top_k, from {size - new:,} to {size:,} ids; {advice}"
        ]
    return []


def _bounded(vocabulary: Vocabulary, kept: int, counts: pa.Table, field: Field) -> Vocabulary:
    """Cut to `max_size`. The first `kept` ids stay, and the most frequent of the other tokens fill the room."""
    if not field.max_size or len(vocabulary) <= field.max_size:
        return vocabulary
    new = vocabulary.array[kept:]
    if (room := field.max_size - kept - new.null_count) <= 0:
        return Vocabulary(vocabulary.array[: max(kept, field.max_size)])
    commonest = build_vocabulary(counts.filter(pc.is_in(counts["token"], new)), VocabularyRule(top_k=room))
    chosen = new.filter(pc.or_(new.is_null(), pc.is_in(new, commonest.array)))
    return Vocabulary(pa.concat_arrays([vocabulary.array[:kept], chosen]))
