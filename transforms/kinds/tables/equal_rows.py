"""Equal rows of a table without a key: separate events in a log, but copies where they hold free text."""

import apache_beam as beam
import pyarrow as pa

from ...core.batch import Spool
from ...core.regroup import Each
from ...core.split_spec import SplitSpec
from ...stages.split.events import NumberEvents
from ...stages.split.free_text import FindFreeText, mark_events
from .config import Field, Table
from .rows import value_type


class SeparateEvents(beam.PTransform):
    """Batches of the main table's rows -> the same, marked so that AssignSplits keeps only copies together.

    `free_text` names the fields that hold free text. Without it, the rows show which do.
    """

    def __init__(self, table: Table, free_text: list[str] | None, spec: SplitSpec, spool: Spool) -> None:
        super().__init__()
        self._table, self._free_text, self._spec, self._spool = table, free_text, spec, spool

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        named, spool, is_last = self._free_text, self._spool, "last" in self._spec.kinds
        if named is None and (candidates := text_candidates(self._table)):
            found = beam.pvalue.AsSingleton(rows | FindFreeText(candidates))
            rows |= "Mark" >> Each(lambda batch, names: [mark_events(batch, names, spool)], found)
        elif named or is_last:
            rows |= "Mark" >> Each(lambda batch: [mark_events(batch, named or (), spool)])
        # last:N sorts each stratum on one worker, which tells equal events apart at no further cost.
        return rows if is_last else rows | NumberEvents(spool)


def text_candidates(table: Table) -> dict[str, bool]:
    """The fields that may hold free text, and whether the config declares each as prose."""
    fields = [field for field in table.read_fields if value_type(field) == pa.string() and not _is_tags(field)]
    return {field.name: field.type == "text" or field.is_list for field in fields}


def explain_copies(free_text: set[str]) -> list[str]:
    """A line for the summary, if any field holds free text."""
    if not free_text:
        return []
    return [f"free text: {', '.join(sorted(free_text))}; equal rows share a split (for a log, give --free-text none)"]


def _is_tags(field: Field) -> bool:
    is_split = field.tokenizer.type == "split" and bool(field.tokenizer.delimiter.strip())
    return is_split or bool(field.flags)
