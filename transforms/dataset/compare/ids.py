"""Compares vocabularies. A model that was trained on the old ids misreads every token whose id has changed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..readers.display import shorten, spell_token
from ..statistics.remarks import Entry
from .changes import CHANCE, Change
from .distances import is_chance

_NAMED, _LISTED = 3, 100
_NOTABLE_EXAMPLES, _NOTABLE_SHARE = 3, 0.02
_RARE_EXAMPLES = 5


class Numbering(NamedTuple):
    tokens: Sequence[Any]
    entries: Sequence[Entry]  # of a feature that uses it, for each split

    @property
    def examples(self) -> int:
        return sum(entry["count"] + entry["missing"] for entry in self.entries)

    @property
    def counts(self) -> dict[Any, int]:
        """Nothing unless the statistics list every token."""
        if any(entry.get("distinct") != len(entry.get("commonest", ())) for entry in self.entries):
            return {}
        counts: dict[Any, int] = {}
        for one in (one for entry in self.entries for one in entry["commonest"]):
            counts[one["token"]] = counts.get(one["token"], 0) + one["count"]
        return counts

    @property
    def is_closed(self) -> bool:
        """Whether it is a set of classes: without rare tokens, nothing suggests that more data brings new ones."""
        return min(self.counts.values(), default=0) >= _RARE_EXAMPLES

    @property
    def is_by_frequency(self) -> bool:
        listed = max(self.entries, key=lambda entry: entry["count"]).get("commonest", []) if self.entries else []
        return len(listed) > 1 and [one["id"] for one in listed] == sorted(one["id"] for one in listed)


def compare_ids(
    field: str, old: Numbering, new: Numbering, is_strict: bool, holds_classes: bool, are_related: bool
) -> Iterator[Change]:
    """`is_strict` and `holds_classes` fail any changed id. `are_related`: they share most examples."""
    before, after = ({token: number for number, token in enumerate(side.tokens)} for side in (old, new))
    moved = [token for token in before if after.get(token, before[token]) != before[token]]
    added, removed = (
        [token for token in after if token not in before],
        [token for token in before if token not in after],
    )
    # A token that takes over the id of one that is gone is misread just as a moved one is.
    reused = [token for token in removed if before[token] < len(new.tokens) and new.tokens[before[token]] not in before]
    for verb, tokens in (("added", added), ("removed", removed)):
        if tokens:
            text = f"{len(tokens):,} {verb}: {_some([_spell(token) for token in tokens[: _NAMED + 1]])}"
            # The last class can vanish without moving another.
            fails = verb == "removed" and holds_classes and _has_notable(tokens, old, new, are_related)
            yield Change("ids", field, text, fails, {"check": verb, "count": len(tokens), "tokens": tokens[:_LISTED]})
    if not moved and not reused:
        return
    is_reordered = [token for token in before if token in after] != [token for token in after if token in before]
    fails = (
        is_strict
        or holds_classes
        or (are_related and old.is_closed)
        or (is_reordered and are_related and not (old.is_by_frequency and new.is_by_frequency))
        or _has_notable(added, new, old, are_related)
        or _has_notable(removed, old, new, are_related)
    )
    named = [f"{_spell(token)} {before[token]} -> {after[token]}" for token in moved[: _NAMED + 1]]
    named += [f"{before[t]} was {_spell(t)} and is {_spell(new.tokens[before[t]])}" for t in reused[: _NAMED + 1]]
    tokens = [{"token": token, "old": before[token], "new": after.get(token)} for token in (moved + reused)[:_LISTED]]
    facts = {"check": "renumbered", "count": len(moved) + len(reused), "tokens": tokens}
    yield Change("ids", field, f"{facts['count']:,} renumbered: {_some(named)}", fails, facts)


def _has_notable(tokens: list[Any], own: Numbering, other: Numbering, are_related: bool) -> bool:
    """Whether one of these tokens, which the other data set lacks, is too common to have come or gone by chance."""
    counts = own.counts
    count = max((counts.get(token, 0) for token in tokens), default=0)
    if not count or not other.examples:
        return False
    if are_related and count >= max(_NOTABLE_EXAMPLES, _NOTABLE_SHARE * own.examples):
        return True
    is_common = count >= _NOTABLE_SHARE * own.examples
    return is_common and not is_chance(count, own.examples, other.examples, CHANCE / len(counts))


def _spell(token: Any) -> str:
    return shorten(spell_token(token), 40)


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:_NAMED]) + ", ..." * (len(texts) > _NAMED)
