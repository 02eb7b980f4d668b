"""The k-core: the rows that remain once every rare key has lost its rows, again and again until none is rare.

A pipeline cannot loop, and no worker may hold all rows. So all workers count each key. Then they count the rows that
fall with the rare keys, and pick out the rows of the keys that are at risk. One worker peels those few rows in
memory, however many rounds that takes. That ends it, unless a key that seemed safe has become rare. Then that worker
repeats the survey by itself, reading one batch at a time.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..columns import numbers, run_starts
from ..core.batch import Batch, Parcel, Spool, gather
from ..core.key_index import KeyIndex
from ..core.regroup import Each, Merge
from .fit.vocabulary import is_worth_merging

_HELD_ROWS = 4_000_000
_RISK_FACTOR = 4  # at first, a key with more than this many times the rows that it needs counts as safe
Keys = Sequence[np.ndarray]  # for each column: an int64 for each row


@dataclasses.dataclass(frozen=True)
class Core:
    """The keys that are not known to be rare."""

    keys: Keys  # sorted
    at_risk: Sequence[np.ndarray]
    is_final: bool
    rows: int  # that remain, once it is final
    totals: Sequence[tuple[np.ndarray, np.ndarray]]  # for each column: all keys, and their counts in all rows

    @property
    def found(self) -> int:
        return int(self.totals[0][1].sum())

    @functools.cached_property
    def _indexes(self) -> list[KeyIndex]:
        return [KeyIndex(pa.array(keys)) for keys in self.keys]

    def positions(self, rows: Keys) -> np.ndarray:
        """[column, row]: the key's place, or -1."""
        return np.stack([index.positions(pa.array(keys)) for index, keys in zip(self._indexes, rows, strict=True)])


class Survey(NamedTuple):
    """What a Core does to some rows."""

    counts: list[list[Batch]]  # for each column: `key` and `count` in the rows that fall, or without a Core in all
    at_risk: list[Batch]  # the keys of the other rows that have a key at risk

    @staticmethod
    def of(rows: Keys, core: Core | None, spool: Spool) -> "Survey":
        at_risk = []
        if core:
            places = core.positions(rows)
            alive = (places >= 0).all(0)
            chosen = alive & np.any(
                [np.append(risks, False)[own] for risks, own in zip(core.at_risk, places, strict=True)], 0
            )
            at_risk = [spool.batch(pa.table({str(at): keys[chosen] for at, keys in enumerate(rows)}))]
            rows = [keys[~alive] for keys in rows]
        counts = [pa.table(list(_tally(keys, np.ones(len(keys), np.int64))), ["key", "count"]) for keys in rows]
        return Survey([[batch] for batch in spool.batches(counts)], at_risk)

    @staticmethod
    def merge(parts: Sequence["Survey"], spool: Spool) -> "Survey":
        counts = []
        for of_column in zip(*(part.counts for part in parts), strict=True):
            batches = [batch for some in of_column for batch in some]
            is_due = len(batches) > 64 and is_worth_merging(list(map(len, batches)))
            counts.append([spool.batch(pa.table(list(_totals(batches)), ["key", "count"]))] if is_due else batches)
        return Survey(counts, [batch for part in parts for batch in part.at_risk])


class KeepKCore(beam.PTransform):
    """Batches -> those of the rows in the k-core, those of the other rows, and one Parcel of the Core.

    `keys(table, side)` gives the key columns, and `least` how many rows a key of each needs. `side` holds one element.
    `set_aside(table)` says what to keep of the other rows; without it, they are dropped.
    """

    def __init__(
        self,
        keys: Callable[..., Keys],
        least: Sequence[int],
        side: beam.PCollection,
        spool: Spool,
        set_aside: Callable[[pa.Table], pa.Table] | None = None,
    ) -> None:
        super().__init__()
        self._keys, self._least, self._side = keys, least, beam.pvalue.AsSingleton(side)
        self._spool, self._set_aside = spool, set_aside

    def expand(self, batches: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection, beam.PCollection]:
        keys, least, side, spool, set_aside = self._keys, self._least, self._side, self._spool, self._set_aside
        merge = functools.partial(Survey.merge, spool=spool)

        def survey(batch: Batch, context: object, core: Parcel[Core] | None = None) -> list[Survey]:
            if core and core.value.is_final:
                return []
            return [Survey.of(keys(batch.table, context), core.value if core else None, spool)]

        def finish(core: Parcel[Core], context: object, surveys: list[Survey], rows: Iterable[Batch]) -> list[Parcel]:
            if core.value.is_final:
                return [core]
            last = settle(
                peel(surveys[0], least, core.value), least, lambda: (keys(b.table, context) for b in rows), spool
            )
            return [spool.parcel(last)]

        def divide(batch: Batch, context: object, core: Parcel[Core]) -> Iterator[Batch | beam.pvalue.TaggedOutput]:
            if core.value.rows == core.value.found:
                yield batch
                return
            table = batch.table
            alive = (core.value.positions(keys(table, context)) >= 0).all(0)
            if alive.any():
                yield batch if alive.all() else spool.batch(table.filter(alive))
            if set_aside and not alive.all():
                yield beam.pvalue.TaggedOutput("others", spool.batch(set_aside(table).filter(~alive)))

        counted = batches | "Count" >> Each(survey, side) | "Totals" >> Merge(merge)
        first = counted | "First" >> Each(lambda totals: [spool.parcel(peel(totals, least, None))])
        # A stock FnApiRunner can hand over an empty side input if the same PCollection is a later main input.
        side_first, side_batches = (
            elements | f"Copy{name}" >> Each(lambda one: [one])
            for name, elements in (("First", first), ("Rows", batches))
        )
        surveys = (
            batches | "Survey" >> Each(survey, side, beam.pvalue.AsSingleton(side_first)) | "Risks" >> Merge(merge)
        )
        core = first | "Finish" >> Each(finish, side, beam.pvalue.AsList(surveys), beam.pvalue.AsIter(side_batches))
        divided = batches | "Divide" >> Each(divide, side, beam.pvalue.AsSingleton(core)).with_outputs(
            "others", main="kept"
        )
        return divided.kept, divided.others, core


def settle(core: Core, least: Sequence[int], read: Callable[[], Iterable[Keys]], spool: Spool) -> Core:
    """Surveys the batches that `read` gives until nothing changes."""
    while not core.is_final:
        surveys: list[Survey] = []
        for rows in read():
            surveys = [Survey.merge([*surveys, Survey.of(rows, core, spool)], spool)]
        core = peel(surveys[0], least, core)
    return core


def peel(survey: Survey, least: Sequence[int], earlier: Core | None) -> Core:
    """Drops all the rows that it can from those in hand, and chooses the keys to watch in the next survey."""
    surveyed = list(map(_totals, survey.counts))
    totals = earlier.totals if earlier else surveyed
    keys, counts = tuple(own for own, _ in totals), [own.copy() for _, own in totals]
    for own_keys, own, (fallen, lost) in zip(keys, counts, surveyed, strict=True) if earlier else ():
        own[np.searchsorted(own_keys, fallen)] -= lost
    if survey.at_risk:
        rows = gather(survey.at_risk).columns
        _drop_rare([np.searchsorted(own, held.to_numpy()) for own, held in zip(keys, rows, strict=True)], counts, least)
    is_final = not any(((own > 0) & (own < needed)).any() for own, needed in zip(counts, least, strict=True))
    alive = [own >= needed for own, needed in zip(counts, least, strict=True)]
    at_risk = []
    for own, needed in zip((own[kept] for own, kept in zip(counts, alive, strict=True)), least, strict=True):
        order, chosen = np.argsort(own, kind="stable"), np.zeros(len(own), bool)
        chosen[order[own[order].cumsum() <= _HELD_ROWS // len(least)]] = True
        at_risk.append(chosen if earlier else chosen & (own // _RISK_FACTOR <= needed))
    keys = tuple(own[kept] for own, kept in zip(keys, alive, strict=True))
    return Core(keys, at_risk, is_final, int(counts[0].sum()), totals)


def _drop_rare(places: Keys, counts: Sequence[np.ndarray], least: Sequence[int]) -> None:
    """Lowers the counts by the rows that fall. Each round looks only at the rows of the keys that just became rare."""
    orders = [np.argsort(own) for own in places]
    bounds = [np.append(0, np.bincount(own, minlength=len(n)).cumsum()) for own, n in zip(places, counts, strict=True)]
    is_held = np.ones(len(places[0]), bool)
    rare = [np.flatnonzero(own < needed) for own, needed in zip(counts, least, strict=True)]
    while any(map(len, rare)):
        parts = []
        for keys, order, starts in zip(rare, orders, bounds, strict=True):
            sizes = starts[keys + 1] - starts[keys]
            parts.append(order[np.repeat(starts[keys + 1] - sizes.cumsum(), sizes) + np.arange(sizes.sum())])
        falling = np.unique(np.concatenate(parts))
        falling = falling[is_held[falling]]
        is_held[falling] = False
        for column, (own, needed) in enumerate(zip(counts, least, strict=True)):
            touched, lost = np.unique(places[column][falling], return_counts=True)
            own[touched] -= lost
            rare[column] = touched[(own[touched] < needed) & (own[touched] + lost >= needed)]


def _totals(batches: Sequence[Batch]) -> tuple[np.ndarray, np.ndarray]:
    table = gather(batches)
    return _tally(numbers(table, "key"), numbers(table, "count"))


def _tally(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and the sum of each one's counts."""
    if not len(keys):
        return keys, counts
    if int(keys.max()) - (least := int(keys.min())) < 4 * len(keys):
        sums = np.bincount(keys - least, counts)
        return (present := np.flatnonzero(sums)) + least, sums[present].astype(np.int64)
    order = np.argsort(keys)
    starts = np.flatnonzero(run_starts(keys[order]))
    return keys[order[starts]], np.add.reduceat(counts[order], starts)
