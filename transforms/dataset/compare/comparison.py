"""Runs every check on two data sets."""

import dataclasses
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ...core.schema import Feature
from ...errors import UsageError
from ..readers.display import spell_type
from ..statistics.cells import is_multi_hot
from ..statistics.remarks import Entry
from .changes import CHANCE, DEVIATIONS, SECTIONS, Change, Thresholds, percent
from .distances import Shares, is_chance
from .distributions import Judge, pooled_classes
from .examples import can_list, identity_of, pair_examples
from .ids import Numbering, compare_ids
from .profile import Profile
from .scaling import compare_scales, is_rescaled, without_fill

Features = dict[str, dict[str, Entry]]


@dataclasses.dataclass(frozen=True)
class Comparison:
    old: Profile
    new: Profile
    features: tuple[Features, Features]
    thresholds: Thresholds
    changes: list[Change]
    notes: list[str]  # what could not be compared

    @property
    def failures(self) -> list[Change]:
        return [change for change in self.changes if change.fails]

    def to_json(self) -> dict[str, Any]:
        sides = {"old": self.old, "new": self.new}
        return {
            "ok": not self.failures,
            **{name: {"path": p.given_path, "examples": p.total, "splits": p.counts} for name, p in sides.items()},
            "thresholds": dataclasses.asdict(self.thresholds),
            "changes": [change.to_json() for change in self.changes],
            "notes": self.notes,
        }


def compare(
    old: Profile,
    new: Profile,
    thresholds: Thresholds,
    *,
    keys: Sequence[str] = (),
    label: str | None = None,
    ignore: Collection[str] = (),
    allow: Collection[str] = (),
    strict_ids: bool = False,
) -> Comparison:
    """`ignore` names features to leave out, and `allow` sections whose changes do not fail."""
    alike = [f.name for f in old.schema if f.name in new.schema and _kind(old, f) == _kind(new, new.schema[f.name])]
    _check_names(old, new, alike, keys, label, ignore)
    shared, notes = [name for name in alike if name not in ignore], []
    features = old.features(new.missing_values), new.features(old.missing_values)
    judge = Judge(thresholds, CHANCE / max(1, len(shared)), max(0, 1 - old.total / new.total))
    changes = [*_schema(old, new, ignore), *_counts(old, new, thresholds)]

    if all(classes := [pooled_classes(side.report) for side in (old, new)]):
        before, after = map(Shares.of_counts, classes)
        changes += judge.tokens("classes", "", before, after, (old.total, new.total))
    for name in shared if all(features) else ():
        # A class is judged once, above; and a key is only a name.
        if name != "key" and not (all(classes) and name in ("label", "label_id", "label_hot")):
            changes += _values(old, new, features, name, judge)
    if not all(features):
        notes.append("The features were not compared: one data set has neither statistics nor records.")

    identity, are_related = identity_of(old, new, keys, label, shared), True
    if shared and can_list(old, identity) and can_list(new, identity):
        pairing = pair_examples(old, new, identity)
        changes += pairing.changes(thresholds)
        are_related = pairing.overlap >= 0.5
    elif shared and old.has_records and new.has_records:
        notes.append(f"Single examples were not compared. That needs --read-limit {max(old.total, new.total)}.")
    else:
        notes.append("Single examples were not compared: there is no list of them, or no feature in common.")
    changes += _ids(old, new, features, shared, label, strict_ids, are_related)

    changes = [dataclasses.replace(change, fails=False) if change.section in allow else change for change in changes]
    changes.sort(key=lambda change: (SECTIONS.index(change.section), not change.fails))
    shown = [{name: entries for name, entries in side.items() if name in shared} for side in features]
    return Comparison(old, new, (shown[0], shown[1]), thresholds, changes, notes)


def _check_names(
    old: Profile, new: Profile, alike: list[str], keys: Sequence[str], label: str | None, ignore: Collection[str]
) -> None:
    single = [name for name in alike if not old.schema[name].shape]
    either = list(dict.fromkeys(feature.name for side in (old, new) for feature in side.schema))
    for flag, names, known in (
        ("key", keys, single),
        ("label", [label] if label else [], single),
        ("ignore", ignore, either),
    ):
        for name in names:
            if name not in known:
                raise UsageError(f"--{flag} {name}: expected one of these features: {', '.join(known)}")


def _values(
    old: Profile, new: Profile, features: tuple[Features, Features], name: str, judge: Judge
) -> Iterator[Change]:
    entries = [list(side[name].values()) for side in features]
    before, after = old.fitted.get(name, {}), new.fitted.get(name, {})
    if "filled_share" in before and "filled_share" in after:
        trained = (old.counts.get("train", old.total), new.counts.get("train", new.total))
        yield from judge.missing(name, (before["filled_share"], after["filled_share"]), trained, "and filled")
    if before != after and ("fill" in before or "fill" in after):
        entries = list(map(without_fill, entries))
    if before != after and (is_rescaled(before) or is_rescaled(after)):
        yield from judge.gaps(name, *entries)
        yield from compare_scales(name, before, after, (old.total, new.total), entries)
    else:
        yield from judge.feature(old.schema[name], *entries)


def _kind(profile: Profile, feature: Feature) -> tuple[Any, ...]:
    """What a reader relies on. The length of a multi-hot row follows its vocabulary, and is judged with that."""
    tokens = profile.tokens(feature)
    shape = (*feature.shape[:-1], "tokens") if tokens is not None and is_multi_hot(feature, tokens) else feature.shape
    return feature.dtype, shape, feature.content, feature.decoded_dtype, bool(feature.vocabulary)


def _schema(old: Profile, new: Profile, ignore: Collection[str]) -> Iterator[Change]:
    olds, news = ({feature.name: feature for feature in side.schema} for side in (old, new))
    for name in olds | news:
        before, after = olds.get(name), news.get(name)
        facts = {"old": before and before.to_json(), "new": after and after.to_json()}
        if name in ignore or before == after:
            continue
        if before and after:
            # A size that varies in one sample may happen to be fixed in another.
            sizes = zip(before.decoded_shape, after.decoded_shape, strict=False)
            fails = _kind(old, before) != _kind(new, after) or any(a and b and a != b for a, b in sizes)
            yield Change("schema", name, f"{spell_type(before)} -> {spell_type(after)}", fails, facts)
        elif feature := before or after:
            yield Change("schema", name, f"{'removed' if before else 'added'} ({spell_type(feature)})", True, facts)


def _counts(old: Profile, new: Profile, thresholds: Thresholds) -> Iterator[Change]:
    def change(split: str, before: int, after: int, fails: bool) -> Change:
        ratio = f" ({'+' * (after > before)}{percent(after / before - 1)})" if before else ""
        return Change("counts", split, f"{before:,} -> {after:,} examples{ratio}", fails, {"old": before, "new": after})

    def is_excessive(before: float, after: float) -> bool:
        is_within = before * (1 - thresholds.max_shrink) <= after <= before * (1 + thresholds.max_growth)
        is_exact = (thresholds.max_shrink if after < before else thresholds.max_growth) == 0
        return not is_within and (is_exact or abs(after - before) > DEVIATIONS * math.sqrt(before + after))

    if old.total != new.total:
        yield change("", old.total, new.total, is_excessive(old.total, new.total))
    for split in old.counts | new.counts:
        before, after = old.counts.get(split, 0), new.counts.get(split, 0)
        if before != after:
            is_lost = not after and not is_chance(before, old.total, new.total, CHANCE) and thresholds.max_shrink < 1
            is_cut = after < before and is_excessive(before, after) and after / new.total < before / old.total / 2
            yield change(split, before, after, is_lost or is_cut)
    before, after = (side.report["inputs"]["rejected"] for side in (old, new))
    if before != after:
        yield Change("counts", "rejected", f"{before:,} -> {after:,} inputs", False, {"old": before, "new": after})


def _ids(
    old: Profile,
    new: Profile,
    features: tuple[Features, Features],
    shared: list[str],
    label: str | None,
    is_strict: bool,
    are_related: bool,
) -> Iterator[Change]:
    target = old.label(label)
    for field, name in {old.schema[name].vocabulary or "": name for name in shared}.items():
        tokens = [side.tokens(side.schema[name]) for side in (old, new)]
        if tokens[0] is not None and tokens[1] is not None:
            entries = [list(side.get(name, {}).values()) for side in features]
            holds_classes = old.schema[name].content == "mask" or field == (target and target.vocabulary)
            holds_classes |= name == "label_hot" or "/class/" in name
            before, after = Numbering(tokens[0], entries[0]), Numbering(tokens[1], entries[1])
            yield from compare_ids(field, before, after, is_strict, holds_classes, are_related)
