"""Caps classes by a seeded sample, before any file is opened."""

import dataclasses
from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import GIVEN, ID, LABEL, LEFT_OUT, SKIP, SPLIT, numbers, one_array, optional
from ...core.batch import INLINE, Batch, Parcel, Rows, Spool, as_table
from ...core.inputs import hash_values, is_kept
from ...core.regroup import Each
from ...core.split_spec import TRAIN
from ...errors import DataError, UsageError
from ...hashing import combine, hash_bytes, hash_column, ranks
from .cutoffs import Cutoffs, FindCutoffs, Ranked
from .equal_records import IdentifyRows


class BalanceClasses(beam.PTransform):
    """Batches with `key` and `_label` -> the same, with the surplus of each class marked as left out in `_skip`.

    A class keeps at most `cap` rows; by default as many as `reference` has, or else as the smallest class has. The
    reference class, unlabeled rows and given splits other than train are kept whole. `label` names another column of
    labels. Rows without a `key` are sampled by their `_id` or their values; `prepared` saves the steps for that.
    """

    def __init__(
        self,
        cap: int | None = None,
        *,
        reference: str | None = None,
        label: str = LABEL,
        seed: int = 0,
        spool: Spool = INLINE,
        prepared: bool = False,
    ) -> None:
        super().__init__()
        if cap is not None and cap < 0:
            raise UsageError(f"a class cap must be 0 or more, not {cap}")
        self._sampler = _Sampler(cap, reference, label, seed, spool)
        self._prepared = prepared

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        sampler = self._sampler
        if not self._prepared:
            files |= IdentifyRows("BalanceClasses", ("key", ID), [sampler.label], sampler.spool)
        cutoffs = files | FindCutoffs(sampler.ranked, sampler.targets, sampler.spool)
        return files | "Mark" >> Each(sampler.mark, beam.pvalue.AsList(cutoffs))


@dataclasses.dataclass(frozen=True)
class _Sampler:
    cap: int | None
    reference: str | None
    label: str
    seed: int
    spool: Spool

    def ranked(self, rows: Rows) -> Ranked:
        table = as_table(rows)
        table = table.filter(_is_candidate(table, self.label))
        names = numbers(table, ID) if "key" not in table.column_names else hash_values(one_array(table["key"]))
        names = combine(names, table["root"].to_numpy()) if {"key", "root"} <= set(table.column_names) else names
        return hash_column(table[self.label].cast(pa.string())), ranks(names, self.seed, "cap")

    def targets(self, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        if self.reference is None:
            return np.minimum(sizes, sizes.min() if self.cap is None else self.cap)[:, None]
        is_reference = classes == hash_bytes(self.reference.encode())
        if self.cap is None and not is_reference.any():
            raise DataError(f"no input has the label {self.reference!r}, so the other classes would be capped at 0")
        cap = sizes[is_reference][0] if self.cap is None else self.cap
        return np.where(is_reference, sizes, np.minimum(sizes, cap))[:, None]

    def mark(self, rows: Rows, cutoffs: list[Parcel[Cutoffs]]) -> Iterator[Batch]:
        table = as_table(rows)
        surplus = _is_candidate(table, self.label)
        if surplus.any():
            surplus[surplus.copy()] = cutoffs[0].value.shares(*self.ranked(table)) > 0
        yield self.spool.extend(rows, {SKIP: pc.if_else(surplus, LEFT_OUT, optional(table, SKIP, pa.string()))})


def _is_candidate(table: pa.Table, label: str) -> np.ndarray:
    split = optional(table, SPLIT if SPLIT in table.column_names else GIVEN, pa.string()).cast(pa.string())
    trains = pc.equal(split, TRAIN).fill_null(True)
    return is_kept(table) & np.asarray(pc.and_(trains, optional(table, label, pa.string()).is_valid()))
