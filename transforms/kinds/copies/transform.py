"""The Beam steps that find copies."""

from typing import Any

import apache_beam as beam
import pyarrow as pa

from ...core.batch import Batch, Parcel, Rows, Spool, as_table, gather
from ...core.regroup import Each, Keyed, Regroup, Spread
from ...formats.images.tones import Tones
from ...stages.rejects import Ledger
from .candidates import find_candidates, partition_examples
from .confirm import confirm_copies
from .links import Links, link_examples

_PARTITION_ROWS = 200_000


class LinkCopies(beam.PTransform):
    """Batches of examples with `PICTURE_COLUMNS` -> the same, with `_copy_set`, `_joined` and `_repeated`.

    Signatures are shuffled by region, and close ones are confirmed from their files. Beam has no loops, so one worker
    closes the sets; it gets a few numbers for each example that may have a copy, and nothing for the others.
    With `drop`, the extra copies get a `_skip`. `ledger` holds the one Ledger of the input, or nothing.
    """

    def __init__(self, ledger: beam.PCollection, tones: Tones, *, drop: bool, spool: Spool) -> None:
        super().__init__()
        self._ledger, self._tones, self._drop, self._spool = ledger, tones, drop, spool

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        tones, drop, spool = self._tones, self._drop, self._spool

        def partition(rows: Rows, ledger: Ledger) -> Keyed:
            return partition_examples(as_table(rows), ledger.counts["usable"] // _PARTITION_ROWS + 1, drop)

        def search(pair: tuple[int, pa.Table]) -> list[Batch]:
            return spool.batches(list(find_candidates(pair[1])))

        def close(pair: tuple[int, list[Batch]]) -> list[Parcel[Links]]:
            return [spool.parcel(link_examples(gather(pair[1]), drop))]

        def mark(rows: Rows, links: list[Parcel[Links]]) -> list[Batch]:
            return [spool.extend(rows, (links[0].value if links else Links()).columns(as_table(rows)))]

        confirm = Each(lambda batch: [(0, spool.batch(confirm_copies(batch.table, tones)))])
        links = (
            examples
            | Regroup(partition, beam.pvalue.AsSingleton(self._ledger), spool=spool)
            | "Search" >> Each(search)
            | Spread()
            | "Confirm" >> confirm.with_output_types(tuple[int, Any])
            | beam.GroupByKey()
            | "Close" >> Each(close)
        )
        return examples | "Mark" >> Each(mark, beam.pvalue.AsList(links))
