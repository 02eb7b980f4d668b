"""Pairs the examples of two data sets, to find those that were added, removed, relabelled or moved."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import run_starts
from ...core.schema import Feature
from ...hashing import combine, hash_column, hash_each, mix
from ..examples_file import as_text, hashed_features, read_examples
from ..manifest import EXAMPLES
from ..statistics.cells import cells_of, holds_ids
from .changes import CHANCE, Change, Thresholds, percent
from .distances import noise
from .profile import Profile

_NAMED, _LISTED = 3, 100
_MOSTLY = 0.9


@dataclasses.dataclass(frozen=True)
class Identity:
    """What tells one example from another."""

    keys: Sequence[str]  # features
    content: Sequence[str]
    label: str | None
    is_by_file: bool  # then examples.parquet has it all


@dataclasses.dataclass(frozen=True)
class Pairing:
    """`old` and `new` have the columns split, key_hash and content; and may have key, label and mask_hash."""

    old: pa.Table
    new: pa.Table
    old_rows: np.ndarray
    new_rows: np.ndarray
    trusts_keys: bool  # two pictures may both be called 1.jpg, but two rows with one id are the same example

    @property
    def overlap(self) -> float:
        return len(self.old_rows) / min(len(self.old), len(self.new))

    def changes(self, thresholds: Thresholds) -> Iterator[Change]:
        old, new = self.old.take(self.old_rows), self.new.take(self.new_rows)

        def differs(name: str) -> np.ndarray:
            both_have = name in old.column_names and name in new.column_names
            return np.asarray(pc.not_equal(old[name], new[name])) if both_have else np.zeros(len(old), bool)

        edited = differs("content")
        is_same = ~edited | self.trusts_keys
        # Rows that are alike in all but their label may well be two examples.
        are_distinct = len(pc.unique(self.old["key_hash"])) >= _MOSTLY * len(self.old)
        kinds = [
            ("added", None, self.new.filter(_unpaired(self.new, self.new_rows)), 1.0, ""),
            ("removed", self.old.filter(_unpaired(self.old, self.old_rows)), None, thresholds.max_removed, ""),
        ]
        for verb, chosen, limit, column in (
            ("changed", edited, 1.0, ""),
            ("renamed", differs("key") & ~differs("label"), 1.0, "key"),
            ("relabelled", (differs("label") | differs("mask_hash")) & is_same, thresholds.max_relabelled, "label"),
            ("moved", differs("split") & is_same, thresholds.max_moved, "split"),
        ):
            kinds.append((verb, old.filter(chosen), new.filter(chosen), limit if are_distinct else 1.0, column))
        for verb, before, after, limit, column in kinds:
            if count := max(len(side) for side in (before, after) if side is not None):
                share = count / len(self.new if before is None else self.old)
                listed = _listed(before, after, column)
                named = [_spell(one) for one in listed[:_NAMED] if "key" in one]
                text = f"{count:,} {verb} ({percent(share)})" + f": {', '.join(named)}" * bool(named)
                facts = {"check": verb, "count": count, "share": round(share, 6), "examples": listed}
                yield Change("examples", "", text + ", ..." * (0 < len(named) < count), share > limit, facts)
        yield from self._repeats(thresholds)

    def _repeats(self, thresholds: Thresholds) -> Iterator[Change]:
        """An input that was loaded twice looks like growth, and changes no distribution."""
        counts = [len(side) - len(pc.unique(side["content"])) for side in (self.old, self.new)]
        before, after = counts[0] / len(self.old), counts[1] / len(self.new)
        by_chance = before * max(1, len(self.new) / len(self.old))  # more rows meet more of their like
        if after - by_chance > max(thresholds.max_shift, noise(len(self.old), len(self.new), CHANCE)):
            text = f"repeats of another example: {percent(before)} -> {percent(after)}"
            yield Change(
                "examples", "", text, True, {"check": "repeated", "count": counts[1], "share": round(after, 6)}
            )


def identity_of(old: Profile, new: Profile, keys: Sequence[str], label: str | None, shared: Sequence[str]) -> Identity:
    """`shared` are the features that can be compared."""
    has_key = "key" in shared and old.schema["key"].dtype == "bytes" and not old.schema["key"].shape
    if has_key and not keys and not label and all(EXAMPLES in p.dataset.files or _is_of_files(p) for p in (old, new)):
        return Identity(["key"], [], None, True)
    found = old.label(label)
    name = found.name if found and found.name in shared else None
    return Identity(keys, [other for other in shared if other != name], name, False)


def can_list(profile: Profile, identity: Identity) -> bool:
    is_listed = identity.is_by_file and EXAMPLES in profile.dataset.files
    return is_listed or (profile.has_records and profile.total <= profile.read_limit)


def pair_examples(old: Profile, new: Profile, identity: Identity) -> Pairing:
    """The surest pairs first. By content alone, a file is found again after it went into another class's folder."""
    tables = [_files(side) if identity.is_by_file else _rows(side, identity) for side in (old, new)]
    columns = [{name: _hashes(t[name]) for name in t.column_names if name != "key"} for t in tables]
    label = ["label"] * all("label" in some for some in columns)
    rounds = [["key_hash", "content", *label, "split"], ["key_hash", "content", *label], ["key_hash", "content"]]
    rounds += [["content", *label, "split"], ["content"]] * identity.is_by_file + [["key_hash"]]
    left, paired = [np.arange(len(table)) for table in tables], []
    for names in rounds:
        marks = [_numbered(combine(*(c[name][rows] for name in names))) for c, rows in zip(columns, left, strict=True)]
        _, *found = np.intersect1d(marks[0], marks[1], assume_unique=True, return_indices=True)
        paired.append([rows[places] for rows, places in zip(left, found, strict=True)])
        left = [np.delete(rows, places) for rows, places in zip(left, found, strict=True)]
    old_rows, new_rows = (np.concatenate(side) for side in zip(*paired, strict=True))
    return Pairing(tables[0], tables[1], old_rows, new_rows, not identity.is_by_file)


def _is_of_files(profile: Profile) -> bool:
    return "image_hash" in hashed_features(profile.schema)


def _files(profile: Profile) -> pa.Table:
    """From examples.parquet, or else the same columns from the records."""
    if EXAMPLES in profile.dataset.files:
        table = read_examples(
            profile.dataset.read_checked(EXAMPLES), ["key", "split", "label", "image_hash", "mask_hash"]
        )
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns["label"] = columns["label"].fill_null("")
        if table["label"].null_count == len(table):
            del columns["label"]
    else:
        hashed, label = hashed_features(profile.schema), profile.label("label")
        labels = [label] if label and not label.shape else []
        parts = [
            pa.table(
                {"key": as_text(part["key"]), "split": pa.repeat(split, len(part["key"]))}
                | {name: hash_each(part[feature.name].to_pylist()) for name, feature in hashed.items()}
                | {one.name: _spelled(profile, one, part[one.name]) for one in labels}
            )
            for split in profile.counts
            for part in profile.columns(split, [profile.schema["key"], *hashed.values(), *labels])
        ]
        table = pa.concat_tables(parts)
        columns = dict(zip(table.column_names, table.columns, strict=True))
    keys = hash_column(columns["key"])
    content = columns.pop("image_hash", keys)
    return pa.table(columns | {"key_hash": keys, "content": content})


def _rows(profile: Profile, identity: Identity) -> pa.Table:
    names = dict.fromkeys([*identity.keys, *identity.content, *filter(None, [identity.label])])
    features = [profile.schema[name] for name in names]
    hashers, parts = {feature.name: _Hasher(feature, profile.tokens(feature)) for feature in features}, []
    for split in profile.counts:
        for part in profile.columns(split, features):
            hashes = {name: hashers[name].rows(column) for name, column in part.items()}
            blank = np.zeros(len(part[features[0].name]), np.uint64)
            content = combine(blank, *(hashes[name] for name in identity.content))
            key = combine(*(hashes[name] for name in identity.keys)) if identity.keys else content
            columns = {"split": pa.repeat(split, len(key)), "key_hash": key, "content": content}
            if identity.keys:
                spelled = (_spelled(profile, profile.schema[name], part[name]) for name in identity.keys)
                columns["key"] = pc.binary_join_element_wise(*spelled, "/")
            if identity.label:
                columns["label"] = _spelled(profile, profile.schema[identity.label], part[identity.label])
            parts.append(pa.table(columns))
    return pa.concat_tables(parts)


class _Hasher:
    """Goes by tokens and not by ids, so that a row is found again after a vocabulary has changed."""

    def __init__(self, feature: Feature, tokens: list[Any] | None) -> None:
        self._feature, self._tokens = feature, tokens if holds_ids(feature, tokens) else None
        self._by_id = hash_each(repr(token).encode() for token in [*(self._tokens or ()), None])

    def rows(self, column: pa.Array) -> np.ndarray:
        values, lengths = cells_of(self._feature, column, self._tokens)
        if self._tokens is not None:
            hashes = self._by_id[np.where((values < 0) | (values >= len(self._tokens)), -1, values)]
        elif self._feature.dtype == "bytes":
            hashes = hash_each(values.to_pylist())
        else:
            hashes = mix(values.view(f"u{values.itemsize}"))
        if lengths is None:
            return hashes
        ends = np.cumsum(lengths)
        if self._tokens is None or self._feature.dtype == "int64":  # a multi-hot row has no order
            hashes = combine(hashes, np.arange(len(hashes)) - np.repeat(ends - lengths, lengths))
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])
        return sums[ends] - sums[ends - lengths]


def _spelled(profile: Profile, feature: Feature, column: pa.Array) -> pa.Array:
    if (tokens := profile.tokens(feature)) is None or feature.dtype != "int64":
        return as_text(column)
    coded = column.dictionary_encode()
    found = (tokens[n] if 0 <= n < len(tokens) else None for n in coded.dictionary.to_pylist())
    return pa.array(["" if token is None else str(token) for token in found], pa.string()).take(coded.indices)


def _hashes(column: pa.ChunkedArray) -> np.ndarray:
    return column.to_numpy() if column.type == pa.uint64() else hash_column(column)


def _numbered(hashes: np.ndarray) -> np.ndarray:
    """Tells equal hashes apart as the first, the second and so on."""
    order, places = np.argsort(hashes, kind="stable"), np.arange(len(hashes))
    numbers = np.empty(len(hashes), np.int64)
    numbers[order] = places - np.maximum.accumulate(places * run_starts(hashes[order]))
    return combine(hashes, numbers)


def _unpaired(table: pa.Table, rows: np.ndarray) -> np.ndarray:
    return np.bincount(rows, minlength=len(table)) == 0


def _listed(old: pa.Table | None, new: pa.Table | None, column: str) -> list[dict[str, Any]]:
    """The first few by key. Rows without a key have nothing to be named by."""
    table = new if old is None else old
    if table is None or "key" not in table.column_names:
        return []
    rows = pc.sort_indices(table["key"])[:_LISTED]
    columns = {"key": table["key"].take(rows)}
    if old is not None and new is not None and column in old.column_names and column in new.column_names:
        columns |= {"old": old[column].take(rows), "new": new[column].take(rows)}
    return pa.table(columns).to_pylist()


def _spell(example: dict[str, Any]) -> str:
    if example.get("old") == example["key"]:
        return f"{example['key']} -> {example['new']}"
    return example["key"] + (f" ({example['old']} -> {example['new']})" if "old" in example else "")
