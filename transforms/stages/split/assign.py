"""Gives each example its split."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import (
    CONTENT,
    GIVEN,
    GROUP,
    JOINED,
    OCCURRENCE,
    SKIP,
    SPLIT,
    STRATUM,
    TIME,
    numbers,
    optional,
    run_starts,
    with_column,
)
from ...core.batch import INLINE, Batch, Parcel, Rows, Spool, as_table
from ...core.inputs import is_kept
from ...core.regroup import Each, PartitionBy
from ...core.split_spec import TRAIN, SplitSpec
from ...errors import UsageError
from ...hashing import ranks
from .by_time import count_newer, shares_since
from .cutoffs import Cutoffs, FindCutoffs, Ranked
from .equal_records import IdentifyRows
from .events import with_occurrence

_UNIT = "_unit"


class AssignSplits(beam.PTransform):
    """Batches of examples -> the same, with a `_split` column.

    A unit (a `_group`, else equal `_content`) is never divided; an event that NumberEvents has numbered is a unit of
    its own. An example with a `_given` split stays there, except that a requested `spec` divides the given `train`.
    `stratify` keeps proportions within each `_stratum`. An earlier `_split` counts as given, and rows that are left out
    stay so. Tables without `_content` or `_group` are split by their values; `prepared` saves the steps for that.
    """

    def __init__(
        self,
        spec: SplitSpec | str,
        *,
        seed: int = 0,
        stratify: bool = False,
        spool: Spool = INLINE,
        prepared: bool = False,
    ) -> None:
        super().__init__()
        spec = SplitSpec.parse(spec) if isinstance(spec, str) else spec
        if "last" in spec.kinds and not stratify:
            raise UsageError("--split with last:N needs --stratify COLUMN, to say whose last examples are meant")
        self._splitter = _Splitter(spec, seed, stratify, spool)
        self._prepared = prepared

    def default_label(self) -> str:
        return f"AssignSplits({self._splitter.spec})"

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        splitter = self._splitter
        spec, spool = splitter.spec, splitter.spool
        if not self._prepared:
            needed = [STRATUM] * splitter.stratify + [TIME] * spec.uses_time
            examples |= IdentifyRows("AssignSplits", (CONTENT, GROUP), needed, spool)
        if "last" in spec.kinds:
            examples |= PartitionBy(STRATUM, spool=spool)
        elif "count" in spec.kinds or (splitter.stratify and spec.kinds == {"fraction"}):
            if splitter.stratify:
                examples |= PartitionBy(_UNIT, _with_units, spool)
                examples |= "OneStratumForEachUnit" >> Each(lambda table: [spool.batch(settle_strata(table))])
            cutoffs = examples | FindCutoffs(splitter.ranked_open, splitter.targets, spool)
            return examples | "Assign" >> Each(splitter.assign, beam.pvalue.AsList(cutoffs))
        return examples | "Assign" >> Each(splitter.assign)


def in_split(table: pa.Table, name: str) -> pa.Table:
    split = table[SPLIT].combine_chunks()
    return table.filter(pc.equal(split.indices, split.dictionary.index(name).as_py()))


def apportion(sizes: np.ndarray, targets: Sequence[int], tie_breaks: np.ndarray) -> np.ndarray:
    """[stratum, share]: each target, divided among the strata in proportion, by largest remainder."""
    room = sizes.copy()
    shares = []
    for target in targets:
        exact = sizes.astype(object) * target  # can pass 2**63
        share = np.minimum((exact // int(sizes.sum())).astype(np.int64), room)
        order = np.lexsort((tie_breaks, -(exact % int(sizes.sum())).astype(np.int64)))
        while (missing := target - share.sum()) and (share < room).any():
            share[order[(share < room)[order]][:missing]] += 1
        room -= share
        shares.append(share)
    return np.stack(shares, 1)


def settle_strata(table: pa.Table) -> pa.Table:
    """Puts all of a unit's rows in its commonest stratum, or the strata could pull the unit apart."""
    units, strata = numbers(table, _UNIT), numbers(table, STRATUM)
    table = table.drop_columns(_UNIT)
    if run_starts(np.sort(units)).all():
        return table
    order = np.lexsort((strata, units))
    pairs = np.flatnonzero(run_starts(units[order], strata[order]))
    best = order[pairs[np.lexsort((-np.diff(pairs, append=len(order)), units[order[pairs]]))]]
    best = best[run_starts(units[best])]
    return with_column(table, STRATUM, strata[best][np.searchsorted(units[best], units)])


def _is_open(table: pa.Table, given: pa.Array) -> np.ndarray:
    return is_kept(table) & np.asarray(given.is_null())


def _units(table: pa.Table) -> np.ndarray:
    if JOINED in table.column_names:
        return numbers(table, JOINED)
    if GROUP in table.column_names:
        groups = table[GROUP]  # a job may group only some examples, such as the slices of a stack
        return (groups.fill_null(table[CONTENT]) if groups.null_count else groups).to_numpy()
    if OCCURRENCE in table.column_names:
        return with_occurrence(numbers(table, CONTENT), table[OCCURRENCE].fill_null(0).to_numpy())
    return numbers(table, CONTENT)


def _with_units(rows: Rows) -> pa.Table:
    table = as_table(rows)
    return with_column(table, _UNIT, _units(table))


@dataclasses.dataclass(frozen=True)
class _Splitter:
    spec: SplitSpec
    seed: int
    stratify: bool
    spool: Spool

    def assign(self, rows: Rows, cutoffs: Sequence[Parcel[Cutoffs]] = ()) -> Iterator[Batch]:
        table = as_table(rows)
        given = self._given(table)
        names, codes = [], np.full(len(table), -1, np.int8)
        if (is_open := _is_open(table, given)).any():
            names = self.spec.names
            shares = self._shares(self._open(table, given), cutoffs)
            codes[is_open] = np.where(shares < len(names), shares, -1)
        for name in given.drop_null().unique().to_pylist():
            if self.spec.requested and name in self.spec.names:
                raise UsageError(
                    f"the input already has a {name} split, which stays as it is. --split divides only its "
                    f"{TRAIN} split, so leave {name} out: for example --split val=0.1"
                )
            names = names if name in names else [*names, name]
            codes[pc.equal(given, name).fill_null(False).to_numpy(zero_copy_only=False)] = names.index(name)
        split = pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(names, pa.string()))
        yield self.spool.extend(rows, {SPLIT: split})

    def ranked_open(self, rows: Rows) -> Ranked:
        table = as_table(rows)
        return self._ranked(self._open(table, self._given(table)))

    def targets(self, strata: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return apportion(sizes, self.spec.targets(int(sizes.sum())), ranks(strata, self.seed, "remainder"))

    def _given(self, table: pa.Table) -> pa.Array:
        """Null where the split is ours to choose."""
        given = optional(table, SPLIT if SPLIT in table.column_names else GIVEN, pa.string()).cast(pa.string())
        if SKIP in table.column_names:
            given = pc.if_else(is_kept(table), given, None)
        return pc.if_else(pc.equal(given, TRAIN), None, given) if self.spec.requested else given

    def _open(self, table: pa.Table, given: pa.Array) -> pa.Table:
        is_open = _is_open(table, given)
        return table if is_open.all() else table.filter(is_open)

    def _ranked(self, table: pa.Table) -> Ranked:
        strata = numbers(table, STRATUM) if self.stratify else np.zeros(len(table), np.uint64)
        # An earlier split took the lowest ranks, so a second one needs an order of its own.
        purpose = f"split {self.spec.names}" if SPLIT in table.column_names else "split"
        return strata, ranks(_units(table), self.seed, purpose)

    def _shares(self, table: pa.Table, cutoffs: Sequence[Parcel[Cutoffs]]) -> np.ndarray:
        """The index in `spec.shares` for each row, or their number for the rest."""
        amounts = [share.amount for share in self.spec.shares]
        if self.spec.uses_time and (TIME not in table.column_names or GROUP in table.column_names):
            raise UsageError("--split with since: or last: needs a table with a time column, and no --group-by")
        if "since" in self.spec.kinds:
            return shares_since(table, amounts)
        strata, places = self._ranked(table)
        if cutoffs:
            return cutoffs[0].value.shares(strata, places)
        if "last" in self.spec.kinds:
            ends = [int(end) for end in itertools.accumulate(amounts)]
            return np.searchsorted(ends, count_newer(table, strata, places), "right")
        shares = np.zeros(len(table), np.int8)
        for end in itertools.accumulate(amounts):
            shares += places >= int(end * 2**63)
        return shares
