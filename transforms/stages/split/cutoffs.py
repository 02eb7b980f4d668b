"""Finds where to cut each stratum, in rank order, to take exact numbers of rows, without sorting them all.

Pass one counts rows in bins of ranks. Pass two sorts only the bins that a cut can fall in.
"""

import dataclasses
from collections.abc import Callable, Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ...columns import numbers, run_starts
from ...core.batch import INLINE, Parcel, Rows, Spool
from ...core.regroup import Each, Keyed, Merge, Regroup

Ranked = tuple[np.ndarray, np.ndarray]  # each row's stratum (uint64) and rank (from hashing.ranks)
_CELL_BITS = 17
_PARTITION_ROWS = 500_000


@dataclasses.dataclass(frozen=True)
class Cutoffs:
    strata: np.ndarray  # sorted
    last_ranks: np.ndarray  # [stratum, share]: the last rank in that share or an earlier one; -1 if there is none

    def shares(self, strata: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The share that each row falls in. Rows past the last cut get the number of shares."""
        return (ranks[:, None] > self.last_ranks[np.searchsorted(self.strata, strata)]).sum(1)

    @staticmethod
    def merge(parts: "list[Cutoffs]") -> "Cutoffs":
        strata = np.concatenate([part.strata for part in parts])
        order = np.argsort(strata)
        return Cutoffs(strata[order], np.concatenate([part.last_ranks for part in parts])[order])


class FindCutoffs(beam.PTransform):
    """Batches -> one Parcel of Cutoffs, or nothing if `ranked` gives no rows.

    `targets(strata, their row counts)` gives the rows wanted, as [stratum, share]. Rows of equal rank stay together,
    so a share takes them until it has at least its target.
    """

    def __init__(
        self,
        ranked: Callable[[Rows], Ranked],
        targets: Callable[[np.ndarray, np.ndarray], np.ndarray],
        spool: Spool = INLINE,
    ) -> None:
        super().__init__()
        self._ranked, self._targets, self._spool = ranked, targets, spool

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        ranked, targets, spool = self._ranked, self._targets, self._spool
        search = beam.pvalue.AsList(
            batches
            | "Bin" >> Each(lambda rows: _Histogram.of(*ranked(rows)))
            | "Histogram" >> Merge(_Histogram.merge)
            | "Narrow" >> Each(lambda histogram: [spool.parcel(_Search.of(histogram, targets))])
        )
        return (
            batches
            | Regroup(lambda rows, found: _candidates(found, *ranked(rows)), search, spool=spool)
            | "Cut" >> Each(lambda pair, found: [found[0].value.cut(*pair)], search)
            | "Collect" >> Merge(Cutoffs.merge)
            | "Pack" >> Each(lambda cutoffs: [spool.parcel(cutoffs)])
        )


def _bits(strata: int) -> int:
    return max(0, _CELL_BITS - (strata - 1).bit_length())


@dataclasses.dataclass(frozen=True)
class _Histogram:
    strata: np.ndarray  # sorted
    counts: np.ndarray  # [stratum, bin]

    @staticmethod
    def of(strata: np.ndarray, ranks: np.ndarray) -> "Iterator[_Histogram]":
        if len(strata):
            distinct, codes = np.unique(strata, return_inverse=True)
            bits = _bits(len(distinct))
            counts = np.bincount(codes << bits | ranks >> 63 - bits, minlength=len(distinct) << bits)
            yield _Histogram(distinct, counts.reshape(len(distinct), -1))

    @staticmethod
    def merge(parts: "list[_Histogram]") -> "_Histogram":
        strata = np.unique(np.concatenate([part.strata for part in parts]))
        counts = np.zeros((len(strata), 1 << _bits(len(strata))), np.int64)
        for part in parts:
            coarse = part.counts.reshape(len(part.strata), counts.shape[1], -1).sum(2)
            counts[np.searchsorted(strata, part.strata)] += coarse
        return _Histogram(strata, counts)


@dataclasses.dataclass(frozen=True)
class _Search:
    strata: np.ndarray
    counts: np.ndarray  # [stratum, bin]
    targets: np.ndarray  # [stratum, share]
    is_open: np.ndarray  # [stratum, bin]: a cut may fall inside
    partitions: int

    @staticmethod
    def of(histogram: _Histogram, targets: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "_Search":
        counts = histogram.counts
        wanted = targets(histogram.strata, counts.sum(1))
        ends = counts.cumsum(1)
        is_open = np.zeros(counts.shape, bool)
        is_open[np.arange(len(counts)), counts.argmax(1)] = True  # so that every stratum reaches pass two
        for share, earliest in enumerate(wanted.cumsum(1).T):
            # Each earlier share may have run over, by no more than the fullest bin.
            latest = earliest + share * counts.max(1)
            is_open |= (ends >= earliest[:, None]) & (ends - counts < latest[:, None])
        partitions = int(counts[is_open].sum()) // _PARTITION_ROWS + 1
        return _Search(histogram.strata, counts, wanted, is_open, partitions)

    @property
    def shift(self) -> int:
        return 63 - _bits(len(self.strata))

    def cut(self, partition: int, candidates: pa.Table) -> Cutoffs:
        mine = np.arange(partition, len(self.strata), self.partitions)
        # A closed bin stands in as one heavy row at its last rank.
        rows, bins = np.nonzero(~self.is_open[mine] & (self.counts[mine] > 0))
        codes = np.concatenate([numbers(candidates, "code"), mine[rows]])
        ranks = np.concatenate([numbers(candidates, "rank"), bins << self.shift | (1 << self.shift) - 1])
        weights = np.concatenate([np.ones(len(candidates), np.int64), self.counts[mine[rows], bins]])
        order = np.argsort(ranks)
        order = order[np.argsort(codes[order].astype(np.min_scalar_type(len(self.strata))), kind="stable")]
        codes, ranks = codes[order], ranks[order]
        unit_ends = np.roll(run_starts(codes, ranks), -1)
        ranks, totals = ranks[unit_ends], weights[order].cumsum()[unit_ends]

        sizes = self.counts[mine].sum(1)
        ends = sizes.cumsum()
        taken, last = ends - sizes, np.full(len(mine), -1)
        last_ranks = []
        for target in self.targets[mine].T:
            goal = np.minimum(taken + target, ends)
            unit = np.searchsorted(totals, goal)
            last, taken = np.where(goal > taken, ranks[unit], last), np.where(goal > taken, totals[unit], taken)
            last_ranks.append(last)
        return Cutoffs(self.strata[mine], np.stack(last_ranks, 1))


def _candidates(found: list[Parcel[_Search]], strata: np.ndarray, ranks: np.ndarray) -> Keyed:
    if not found:
        return pa.table({}), strata
    search = found[0].value
    codes = np.searchsorted(search.strata, strata)
    keep = search.is_open[codes, ranks >> search.shift]
    return pa.table({"code": codes[keep], "rank": ranks[keep]}), codes[keep] % search.partitions
