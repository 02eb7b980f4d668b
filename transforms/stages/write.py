"""Pass two: a worker gathers a shard's compact rows, sorts them, and streams the records to the staging folder."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..columns import CONTENT, ID, SIZE, SPLIT, SPLIT_INPUTS, numbers, run_starts, with_column
from ..core import progress
from ..core.batch import INLINE, Batch, Parcel, Rows, Spool, as_table
from ..core.contents import Contents, Receipt
from ..core.inputs import with_derived, with_split
from ..core.regroup import Each, GroupBatches, Keyed, Spread
from ..dataset.example import Columns
from ..dataset.tfrecord import encode_records, index_lines
from .plan import Plan, Shard
from .staging import staged_file
from .summaries import ShardSummary
from .workspace import Build

_SLICE_BYTES = 2 << 20  # small enough to stay in the processor's cache
_SLICE_BYTES_PER_FEATURE = 64 << 10  # each feature costs some calls, however few rows there are
_SLICE_ROWS = 16_384
_SPENT_COLUMNS = (SPLIT, *SPLIT_INPUTS)


class ShardWriter(Protocol):
    def __call__(self, number: int, shard: Shard, rows: pa.Table, contents: Contents, build: Build) -> Receipt:
        """Stages the files for the rows, which are in their final order."""


class WriteShards(beam.PTransform):
    """Batches with `_split` -> a Receipt for each shard. One that an earlier try staged is not written again.

    `plan` and `contents` each hold one Parcel, and `build` one Build. `sizes` is as in PlanShards.
    """

    def __init__(
        self,
        writer: ShardWriter,
        plan: beam.PCollection,
        contents: beam.PCollection,
        build: beam.PCollection,
        *,
        sizes: Callable[[pa.Table, Contents], np.ndarray] | None = None,
        spool: Spool = INLINE,
    ) -> None:
        super().__init__()
        self._writer, self._sizes, self._spool = writer, sizes, spool
        self._plan, self._build = plan, build
        self._sides = [beam.pvalue.AsSingleton(side) for side in (plan, contents, build)]

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        writer, sizes = self._writer, self._sizes

        def write(
            pair: tuple[int, Iterable[Batch]], plan: Parcel[Plan], contents: Parcel[Contents], build: Build
        ) -> list[Receipt]:
            number, pieces = pair
            if saved := build.saved_receipt(number):  # the runner is repeating a bundle
                return [saved]
            # Not `gather`: sorting copies the rows anyway, a column at a time.
            rows = pa.concat_tables([piece.table for piece in pieces], promote_options="permissive")
            rows = _in_order(rows if sizes else with_derived(rows, "WriteShards", SIZE), plan.value)
            rows = with_column(rows, SIZE, sizes(rows, contents.value)) if sizes else rows
            receipt = writer(number, plan.value.shards[number], rows, contents.value, build)
            build.save_receipt(receipt)
            return [receipt]

        self._plan | "Expect" >> Each(_expect)
        staged = (
            self._build
            | "Noted" >> Each(lambda build: [(build, number) for number in build.noted_shards()])
            | Spread()
            | "CheckStaged" >> Each(lambda pair: filter(None, [pair[0].saved_receipt(pair[1])]))
        )
        finished = staged | "Numbers" >> Each(lambda receipt: [receipt.number])
        written = (
            examples
            | GroupBatches(_by_shard, self._sides[0], beam.pvalue.AsList(finished), spool=self._spool)
            | "Write" >> Each(write, *self._sides)
        )
        return (staged | "Receipts" >> Each(lambda receipt: [receipt]), written) | beam.Flatten()


@dataclasses.dataclass(frozen=True)
class RecordWriter:
    """Writes a TFRecord file and its index. `encode(rows, contents)` gives the feature columns of a few rows."""

    encode: Callable[[pa.Table, Contents], Columns]
    compression: str | None = None

    def __call__(self, number: int, shard: Shard, rows: pa.Table, contents: Contents, build: Build) -> Receipt:
        offsets, summary = [np.zeros(1, np.int64)], ShardSummary(shard, rows, contents, build)
        with staged_file(build, shard.path, self.compression) as records:
            for part in slices(rows, max(_SLICE_BYTES, _SLICE_BYTES_PER_FEATURE * len(contents.schema))):
                columns = self.encode(part, contents)
                data, bounds = encode_records(contents.schema, columns)
                summary.add(part, columns)
                offsets.append(bounds[1:] + offsets[-1][-1])
                records.write(data)
                progress.advance(progress.WRITE, len(part))
        entry = records.entry | {"examples": len(rows)}
        if self.compression:  # offsets are of no use in a compressed file
            return Receipt(number, len(rows), entry, [], summary=summary.stage(number))
        with staged_file(build, f"index/{shard.path}.idx") as index:
            whole = np.concatenate(offsets)
            for start in range(0, len(rows), _SLICE_ROWS):
                index.write(index_lines(whole[start : start + _SLICE_ROWS + 1]))
        return Receipt(number, len(rows), entry | {"index": index.path}, [index.entry], summary=summary.stage(number))


def slices(rows: pa.Table, size: int = _SLICE_BYTES) -> Iterator[pa.Table]:
    sizes = np.maximum(numbers(rows, SIZE).astype(np.int64), size // _SLICE_ROWS)
    starts = np.flatnonzero(run_starts((sizes.cumsum() - 1) // size)).tolist()
    return (rows.slice(start, end - start) for start, end in itertools.pairwise([*starts, len(rows)]))


def _expect(plan: Parcel[Plan]) -> list[None]:
    progress.expect(progress.WRITE, sum(split.examples for split in plan.value.splits.values()))
    return []


def _by_shard(rows: Rows, plan: Parcel[Plan], finished: list[int]) -> Keyed:
    table = with_derived(with_split(as_table(rows), "WriteShards"), "WriteShards", ID)
    shards, left_out = plan.value.shard_numbers(table), table[SPLIT].null_count
    table = table.drop_columns([name for name in _SPENT_COLUMNS if name in table.column_names])
    if not left_out and not finished:
        return table, shards
    is_open = np.ones(len(plan.value.shards) + 1, bool)
    is_open[finished] = is_open[-1] = False
    wanted = is_open[shards]
    progress.advance(progress.WRITE, len(table) - left_out - int(wanted.sum()))
    return table.filter(wanted), shards[wanted]


def _in_order(rows: pa.Table, plan: Plan) -> pa.Table:
    places = plan.order(rows)
    order = np.argsort(places)
    if not run_starts(places[order]).all():  # equal hashes must not leave the order to the runner
        order = np.lexsort((numbers(with_derived(rows, "WriteShards", CONTENT), CONTENT), places))
    return rows.take(order).combine_chunks()
