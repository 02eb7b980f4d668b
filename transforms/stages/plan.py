"""Cuts each split, in a seeded order, into shards of even size."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..columns import ID, LABEL, SIZE, SPLIT, numbers
from ..core.batch import INLINE, Parcel, Rows, Spool, as_table
from ..core.contents import Contents
from ..core.inputs import require, with_derived, with_split
from ..core.regroup import Each, Merge
from ..core.settings import Layout
from ..core.split_spec import SplitSpec
from ..errors import DataError, UsageError
from ..hashing import ranks

# Up to this many examples are cut exactly, and more by this many bins of ranks. Either way one worker holds them.
_BIN_BITS = 17
_BINS, _SHIFT = 1 << _BIN_BITS, 63 - _BIN_BITS


class Shard(NamedTuple):
    split: str
    path: str  # within the data set
    place: int = 0  # it is this one, from 0,
    among: int = 1  # of so many in its split


class SplitPlan(NamedTuple):
    examples: int
    classes: dict[str, int]
    first_shard: int
    starts: np.ndarray  # the first rank of each shard but the first

    def shards_at(self, ranks: np.ndarray) -> np.ndarray:
        return (self.first_shard + np.searchsorted(self.starts, ranks, "right")).astype(np.int32)


@dataclasses.dataclass(frozen=True)
class Plan:
    seed: int
    splits: dict[str, SplitPlan]
    shards: list[Shard]
    left_out: int
    empty: list[str]

    def to_json(self) -> list[Any]:
        splits = {name: (*split[:-1], split.starts.tolist()) for name, split in self.splits.items()}
        return [self.seed, splits, self.shards, self.left_out, self.empty]

    @staticmethod
    def from_json(fields: list[Any]) -> "Plan":
        seed, splits, shards, left_out, empty = fields
        plans = {name: SplitPlan._make([*rest, np.array(starts, np.int64)]) for name, (*rest, starts) in splits.items()}
        return Plan(seed, plans, list(map(Shard._make, shards)), left_out, empty)

    def order(self, table: pa.Table) -> np.ndarray:
        return _order(table, self.seed)

    def shard_numbers(self, table: pa.Table) -> np.ndarray:
        """-1 for an example that is left out."""
        order, shards = self.order(table), np.full(len(table), -1, np.int32)
        for name, chosen in _by_split(table):
            if name in self.splits:
                split = self.splits[name]
                if split.examples > _BINS:
                    np.copyto(shards, self._shards_by_bin[name].take(order >> _SHIFT), where=chosen)
                else:
                    shards[chosen] = split.shards_at(order[chosen])
        return shards

    @functools.cached_property
    def _shards_by_bin(self) -> dict[str, np.ndarray]:
        """A large split is cut between bins, and looking those up is far quicker than a search."""
        firsts = np.arange(_BINS) << _SHIFT
        return {name: split.shards_at(firsts) for name, split in self.splits.items() if split.examples > _BINS}


class PlanShards(beam.PTransform):
    """Batches with `_split` -> one Parcel of a Plan, or nothing if there are no examples.

    `contents` holds one Parcel of Contents. `sizes(table, contents)` may replace the `_size` column. The splits that
    `spec` requests must not come out short.
    """

    def __init__(
        self,
        contents: beam.PCollection,
        layout: Layout,
        *,
        seed: int = 0,
        spec: SplitSpec | None = None,
        sizes: Callable[[pa.Table, Contents], np.ndarray] | None = None,
        spool: Spool = INLINE,
    ) -> None:
        super().__init__()
        self._contents, self._layout, self._seed = beam.pvalue.AsSingleton(contents), layout, seed
        self._spec, self._sizes, self._spool = spec, sizes, spool

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        layout, seed, spec, sizes, spool = self._layout, self._seed, self._spec, self._sizes, self._spool

        def measure(rows: Rows, contents: Parcel[Contents]) -> list[_Census]:
            table = with_derived(with_split(as_table(rows), "PlanShards"), "PlanShards", ID, *([] if sizes else [SIZE]))
            if contents.value.has_classes:
                require(table, "PlanShards", LABEL)
            weights = sizes(table, contents.value) if sizes else numbers(table, SIZE)
            return [_Census.of(table, _order(table, seed), weights, contents.value.has_classes)]

        return (
            examples
            | "Measure" >> Each(measure, self._contents)
            | "Census" >> Merge(_Census.merge)
            | "Cut" >> Each(lambda census: [spool.parcel(_plan(census, layout, seed, spec))])
        )


def _order(table: pa.Table, seed: int) -> np.ndarray:
    return ranks(numbers(table, ID), seed, "order")


def _by_split(table: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
    split = table[SPLIT].combine_chunks()
    codes = split.indices.fill_null(-1).to_numpy()
    return ((name, codes == code) for code, name in enumerate(split.dictionary.to_pylist()))


class _Sizes(NamedTuple):
    """One split's bytes by rank. The form depends on the number of examples alone, never on how they were merged."""

    examples: int
    ranks: np.ndarray | None  # of each example, or None where `weights` is by bin
    weights: np.ndarray

    @staticmethod
    def merge(parts: "list[_Sizes]") -> "_Sizes":
        examples = sum(part.examples for part in parts)
        exact = [part for part in parts if part.ranks is not None]
        places = np.concatenate([np.zeros(0, np.int64), *(part.ranks for part in exact if part.ranks is not None)])
        weights = np.concatenate([np.zeros(0, np.int64), *(part.weights for part in exact)])
        if examples <= _BINS:
            return _Sizes(examples, places, weights)
        binned = np.bincount(places >> _SHIFT, weights, _BINS).astype(np.int64)
        return _Sizes(examples, None, sum((part.weights for part in parts if part.ranks is None), binned))

    def starts(self, layout: Layout) -> np.ndarray:
        if self.ranks is None:
            places, weights = np.flatnonzero(self.weights) << _SHIFT, self.weights[self.weights > 0]
        else:
            places, codes = np.unique(self.ranks, return_inverse=True)
            weights = np.bincount(codes, self.weights).astype(np.int64)
        total = int(weights.sum())
        count = layout.shard_count(len(places), total)
        steps = np.arange(1, count)
        cuts = np.searchsorted(weights.cumsum() - weights / 2, steps * (total / count))
        # A huge record can put several cuts in one place. Move them apart, so that no shard is empty.
        return places[np.clip(np.maximum.accumulate(cuts - steps), 0, len(places) - count) + steps]


class _Census(NamedTuple):
    sizes: dict[str, _Sizes]
    classes: collections.Counter[tuple[str, str]]
    left_out: int

    @staticmethod
    def of(table: pa.Table, order: np.ndarray, weights: np.ndarray, has_classes: bool) -> "_Census":
        census = _Census({}, collections.Counter(), table[SPLIT].null_count)
        for name, chosen in _by_split(table):
            part = _Sizes(int(chosen.sum()), order[chosen], np.maximum(weights[chosen].astype(np.int64), 1))
            census.sizes[name] = _Sizes.merge([part])
            if has_classes:
                labels, counts = table[LABEL].filter(chosen).drop_null().value_counts().flatten()
                census.classes.update(
                    {(name, k): n for k, n in zip(labels.to_pylist(), counts.to_pylist(), strict=True)}
                )
        return census

    @staticmethod
    def merge(parts: "list[_Census]") -> "_Census":
        names = {name for part in parts for name in part.sizes}
        sizes = {name: _Sizes.merge([part.sizes[name] for part in parts if name in part.sizes]) for name in names}
        classes: collections.Counter[tuple[str, str]] = collections.Counter()
        for part in parts:
            classes.update(part.classes)
        return _Census(sizes, classes, sum(part.left_out for part in parts))


def _plan(census: _Census, layout: Layout, seed: int, spec: SplitSpec | None) -> Plan:
    counts = {name: sizes.examples for name, sizes in census.sizes.items()}
    if spec and spec.requested:
        _check_requested(spec, counts)
    splits, shards = {}, list[Shard]()
    for name in sorted(
        (name for name in counts if counts[name]), key=lambda name: (name[:5] != "train", name == "test", name)
    ):
        starts = census.sizes[name].starts(layout)
        classes = {label: count for (split, label), count in sorted(census.classes.items()) if split == name}
        splits[name] = SplitPlan(counts[name], classes, len(shards), starts)
        among = len(starts) + 1
        shards += [Shard(name, layout.file_name(name, place, among), place, among) for place in range(among)]
    if len({shard.path for shard in shards}) < len(shards):
        raise UsageError(f"--file-template {layout.template} gives several shards one name; it needs {{split}}")
    return Plan(seed, splits, shards, census.left_out, sorted(name for name in counts if not counts[name]))


def _check_requested(spec: SplitSpec, counts: dict[str, int]) -> None:
    wanted = dict.fromkeys(spec.names, 1) | {s.name: int(s.amount) for s in spec.shares if s.kind == "count"}
    for name, least in wanted.items():
        if (got := counts.get(name, 0)) < least:
            outcome = f"leaves {name} empty" if not got else f"finds only {got:,} of the {least:,} examples for {name}"
            raise DataError(
                f"--split {spec} {outcome}. There are {sum(counts.values()):,} examples in all, and a group or a set "
                "of identical examples is never divided."
            )
