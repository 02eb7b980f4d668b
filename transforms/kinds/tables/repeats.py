"""Rejects the rows whose key an earlier row has, wherever in the table's files that is."""

from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ...columns import CONTENT, ID, numbers, run_starts
from ...core import progress
from ...core.batch import Batch, Parcel, Spool
from ...core.regroup import Each, Merge, PartitionBy
from ...scan import Scanned
from ...stages.rejects import REJECT_COLUMNS, Ledger
from .numbers import show
from .table_set import TableSet


class RejectRepeatedKeys(beam.PTransform):
    """Batches of rows -> Scanned, whose ledger moves the repeats from usable to rejected."""

    def __init__(self, table_set: beam.PCollection, spool: Spool) -> None:
        super().__init__()
        self._table_set, self._spool = beam.pvalue.AsSingleton(table_set), spool

    def expand(self, examples: beam.PCollection) -> Scanned:
        spool = self._spool

        def screen(rows: pa.Table, table_set: Parcel[TableSet]) -> Iterator[Batch | beam.pvalue.TaggedOutput]:
            repeats = dict(find_repeats(rows, table_set.value))
            if repeats:
                ledger = Ledger.of(usable=-len(repeats), rejected=len(repeats))
                for name, amount in ledger.counts.items():
                    progress.count(name, amount)
                rejects = pa.array(list(repeats.values()), pa.struct(REJECT_COLUMNS))
                ledger.rejects.append(spool.batch(pa.Table.from_struct_array(rejects)))
                yield beam.pvalue.TaggedOutput("ledger", ledger)
                rows = rows.filter(~np.isin(numbers(rows, ID), np.fromiter(repeats, np.uint64)))
            yield spool.batch(rows)

        screened = (
            examples
            | PartitionBy(CONTENT, spool=spool)
            | "Screen" >> Each(screen, self._table_set).with_outputs("ledger", main="examples")
        )
        return Scanned(screened.examples, screened.ledger | Merge(Ledger.merge))


def find_repeats(rows: pa.Table, table_set: TableSet) -> Iterator[tuple[int, tuple[bytes, int, str, str]]]:
    """The `_id` and the reject of each repeat. Equal hashes name the suspects, and their keys decide."""
    hashes = np.sort(numbers(rows, CONTENT))
    suspects = rows.filter(np.isin(numbers(rows, CONTENT), hashes[~run_starts(hashes)])).sort_by(ID)
    for table, own in table_set.by_table(suspects):
        firsts: dict[tuple, int] = {}
        for place, *key in zip(*(own[name].to_pylist() for name in (ID, *table.key)), strict=True):
            if key and (first := firsts.setdefault(tuple(key), place)) != place:
                (entry, line), (first_entry, first_line) = table_set.locate(place), table_set.locate(first)
                elsewhere = "" if first_entry is entry else f" of {first_entry.source.decode(errors='replace')}"
                detail = f"the key {show(', '.join(map(str, key)))} is also on line {first_line}{elsewhere}"
                yield place, (entry.source, line, "repeated_key", detail)
