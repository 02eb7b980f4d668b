"""Finds examples with the same content."""

from collections import OrderedDict
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import CONTENT, GIVEN, LABEL, REPEATED, SOURCE, SPLIT, numbers, only, optional, run_starts
from ...core.batch import INLINE, Rows, Spool, as_table
from ...core.escaping import name_text
from ...core.inputs import with_derived, with_split
from ...core.regroup import Each, Merge, PartitionBy
from ...core.split_spec import TRAIN

_SETS_SHOWN, _COPIES_SHOWN = 100, 10
_COUNTS = ("sets", "extra_copies", "across_splits", "label_conflicts")
_COPIES = "copies"  # how many examples a row stands for
_SAMPLE_ROWS = 1024


class FindDuplicates(beam.PTransform):
    """Batches -> one summary, as in report.json, or nothing if there are no examples."""

    def __init__(self, spool: Spool = INLINE) -> None:
        super().__init__()
        self._spool = spool

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        return (
            examples
            | PartitionBy(CONTENT, _written, self._spool)
            | "Compare" >> Each(lambda table: [find_duplicates(table)])
            | Merge(merge_duplicates)
        )


def find_duplicates(table: pa.Table) -> dict[str, Any]:
    contents = np.sort(numbers(table, CONTENT))
    repeated = contents[~run_starts(contents)]
    extra_copies = len(repeated)
    if _COPIES in table.column_names:
        more = table[_COPIES].fill_null(1).to_numpy() - 1
        repeated, extra_copies = np.append(repeated, numbers(table, CONTENT)[more > 0]), extra_copies + int(more.sum())
    if not len(repeated):
        return merge_duplicates([])
    table = table.filter(pc.is_in(table[CONTENT], pa.array(repeated)))
    table = table.set_column(1, SPLIT, table[SPLIT].cast(pa.string()))
    tallies = [(name, "count_distinct") for name in (SPLIT, LABEL) if name in table.column_names]
    sets = table.group_by(CONTENT, use_threads=False).aggregate(tallies)
    across = numbers(sets, f"{SPLIT}_count_distinct") > 1
    conflict = numbers(sets, f"{LABEL}_count_distinct") > 1 if len(tallies) > 1 else np.zeros_like(across)
    samples = []
    if SOURCE in table.column_names:
        for index in np.lexsort((numbers(sets, CONTENT), ~conflict, ~across))[:_SETS_SHOWN]:
            content = numbers(sets, CONTENT)[index]
            copies = table.filter(numbers(table, CONTENT) == content)
            shown = copies.sort_by([(name, "ascending") for name in reversed(copies.column_names)])[:_COPIES_SHOWN]
            members = [{name[1:]: value for name, value in row.items() if name != CONTENT} for row in shown.to_pylist()]
            samples.append(
                {
                    "content": f"{content:016x}",
                    "copies": len(copies),
                    "across_splits": bool(across[index]),
                    "label_conflict": bool(conflict[index]),
                    # Beam pickles an OrderedDict. Its coder for a plain dict fails on a name that is not UTF-8.
                    "members": [OrderedDict(member, source=name_text(member["source"])) for member in members],
                }
            )
    counts = (len(sets), extra_copies, int(across.sum()), int(conflict.sum()))
    return dict(zip(_COUNTS, counts, strict=True)) | {"samples": samples}


def merge_duplicates(parts: list[dict[str, Any]]) -> dict[str, Any]:
    samples = [sample for part in parts for sample in part["samples"]]
    samples.sort(key=lambda sample: (not sample["across_splits"], not sample["label_conflict"], sample["content"]))
    return {name: sum(part[name] for part in parts) for name in _COUNTS} | {"samples": samples[:_SETS_SHOWN]}


def _written(rows: Rows) -> pa.Table:
    """The examples that may have an equal. Where many have, one row stands for all that are alike."""
    whole = with_derived(as_table(rows), "FindDuplicates", CONTENT)
    if SPLIT not in whole.column_names:
        whole = whole.append_column(SPLIT, optional(whole, GIVEN, pa.string()).fill_null(TRAIN))
    whole = with_split(whole, "FindDuplicates")
    table = only(whole, CONTENT, SPLIT, LABEL, SOURCE)
    if REPEATED in whole.column_names:
        table = table.filter(whole[REPEATED].fill_null(True))
    if table[SPLIT].null_count:
        table = table.filter(table[SPLIT].is_valid())
    sample = np.sort(numbers(table, CONTENT)[:: len(table) // _SAMPLE_ROWS + 1])
    if SOURCE in table.column_names or run_starts(sample).all():
        return table
    table = table.unify_dictionaries()
    tally = table.group_by(table.column_names, use_threads=False).aggregate([([], "count_all")])
    return tally.select(table.column_names).append_column(_COPIES, tally["count_all"])
