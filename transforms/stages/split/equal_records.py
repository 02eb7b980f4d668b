"""Equal rows of a pipeline of your own: events or copies."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import CONTENT, ID, one_array
from ...core.batch import INLINE, Rows, Spool, as_table
from ...core.inputs import hash_values, is_text, own_columns, require, with_derived
from ...core.regroup import Each
from .events import NumberEvents
from .free_text import FindFreeText, mark_events


class SeparateEqualRecords(beam.PTransform):
    """Batches whose equal rows share `_id` and `_content` -> the same with distinct ids, ready for AssignSplits.

    Equal rows are copies if they hold free text, or a list that is as much their own, such as a sentence's token ids.
    `free_text` names the columns that make rows copies; without it, the rows show them. An `_event` of false stays.
    """

    def __init__(self, free_text: Sequence[str] | None = None, spool: Spool = INLINE) -> None:
        super().__init__()
        self._named, self._spool = free_text, spool

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        named, spool = self._named, self._spool
        if named is None:
            found = beam.pvalue.AsList(rows | FindFreeText(_candidates))
            rows |= "Mark" >> Each(lambda batch, names: [mark_events(batch, names[0], spool)], found)
        else:
            rows |= "Mark" >> Each(lambda batch: [mark_events(batch, named, spool)])
        return rows | NumberEvents(spool, new_ids=True)


class IdentifyRows(beam.PTransform):
    """Tables -> tables. Those that have none of the columns `enough` get `_content` and `_id` from their values."""

    def __init__(self, transform: str, enough: Sequence[str], needed: Sequence[str], spool: Spool = INLINE) -> None:
        super().__init__()
        self._transform, self._enough, self._needed, self._spool = transform, enough, needed, spool

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        transform, enough, needed, spool = self._transform, self._enough, self._needed, self._spool

        def sort_out(rows: Rows) -> Iterator[Any]:
            if len(table := as_table(rows)):
                require(table, transform, *needed)
                if set(enough) & set(table.column_names):
                    yield beam.pvalue.TaggedOutput("ready", rows)
                else:
                    yield spool.revise(rows, lambda plain: with_derived(plain, transform, CONTENT, ID))

        parts = tables | "Derive" >> Each(sort_out).with_outputs("ready", main="derived")
        return (parts.ready, parts.derived | SeparateEqualRecords(spool=spool)) | beam.Flatten()


def _candidates(table: pa.Table) -> Iterator[tuple[str, pa.Array, bool]]:
    for name in own_columns(table):
        column = one_array(table[name])
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if is_text(column.type):
            yield name, column, False
        elif pa.types.is_nested(column.type) and not pa.types.is_struct(column.type):
            is_empty = np.asarray(pc.equal(pc.list_value_length(column).fill_null(0), 0))
            yield name, pa.array(hash_values(column), mask=is_empty).cast(pa.string()), True
