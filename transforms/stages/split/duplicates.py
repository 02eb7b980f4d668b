"""Finds examples with the same content, or in the same `_copy_set`."""

import copy
from collections import OrderedDict
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...blobs import Blob
from ...columns import (
    CONTENT,
    COPY_SET,
    GIVEN,
    GROUP,
    JOINED,
    LABEL,
    ORIGINAL,
    REPEATED,
    SKIP,
    SOURCE,
    SPLIT,
    numbers,
    only,
    optional,
    run_starts,
    with_column,
)
from ...core.batch import INLINE, Rows, Spool, as_table
from ...core.escaping import name_text
from ...core.inputs import with_derived, with_split
from ...core.regroup import Each, Merge, PartitionBy
from ...core.split_spec import TRAIN

_SETS_SHOWN, _COPIES_SHOWN, _ALL_PICTURED = 100, 10, 4
_COUNTS = ("sets", "extra_copies", "across_splits", "label_conflicts")
_RARE_COUNTS = ("dropped", "joining_groups")  # listed only where there are any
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
    dropped = table[SPLIT].null_count
    if not len(repeated):
        return merge_duplicates([{"dropped": dropped, "samples": []}])
    table = table.filter(pc.is_in(table[CONTENT], pa.array(repeated)))
    table = table.set_column(1, SPLIT, table[SPLIT].cast(pa.string()))
    tallies = [(name, "count_distinct") for name in (SPLIT, LABEL, GROUP, JOINED) if name in table.column_names]
    sets = table.group_by(CONTENT, use_threads=False).aggregate([*tallies, (SPLIT, "count")])
    across, conflict, in_groups, in_units = (
        optional(sets, f"{name}_count_distinct", pa.int64()).fill_null(0).to_numpy() > 1
        for name in (SPLIT, LABEL, GROUP, JOINED)
    )
    extra_copies += np.count_nonzero(numbers(sets, f"{SPLIT}_count") == 0) - table[SPLIT].null_count
    samples = []
    if SOURCE in table.column_names:
        for index in np.lexsort((numbers(sets, CONTENT), ~conflict, ~across))[:_SETS_SHOWN]:
            content = numbers(sets, CONTENT)[index]
            copies = table.filter(numbers(table, CONTENT) == content)
            samples.append(
                {
                    "content": f"{content:016x}",
                    "copies": len(copies),
                    "across_splits": bool(across[index]),
                    "label_conflict": bool(conflict[index]),
                    "members": _members(copies),
                }
            )
    counts = (len(sets), extra_copies, across.sum(), conflict.sum(), dropped, (in_groups & ~in_units).sum())
    return merge_duplicates([dict(zip(_COUNTS + _RARE_COUNTS, map(int, counts), strict=True)) | {"samples": samples}])


def merge_duplicates(parts: list[dict[str, Any]]) -> dict[str, Any]:
    samples = [sample for part in parts for sample in part["samples"]]
    samples.sort(key=lambda sample: (not sample["across_splits"], not sample["label_conflict"], sample["content"]))
    counts = {name: sum(part.get(name, 0) for part in parts) for name in _COUNTS + _RARE_COUNTS}
    return {name: n for name, n in counts.items() if n or name in _COUNTS} | {"samples": samples[:_SETS_SHOWN]}


def take_originals(duplicates: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Blob]]:
    """The summary as report.json has it, and the addresses of its members' pictures, by source."""
    duplicates, originals = copy.deepcopy(duplicates), {}
    for member in (member for sample in duplicates["samples"] for member in sample["members"]):
        if blob := member.pop("original", None):
            path, offset, length, checksum = blob
            originals[member["source"]] = bytes.fromhex(path), offset, length, checksum
    return duplicates, originals


def _members(copies: pa.Table) -> list[OrderedDict[str, Any]]:
    """A few of a set. In a large one, one of each split and label comes first, so that its problem shows."""
    kinds = only(copies, SPLIT, LABEL).column_names
    copies = copies.sort_by([(name, "ascending") for name in (SOURCE, *reversed(kinds))])
    numbered = copies.select(kinds).append_column("row", pa.array(np.arange(len(copies))))
    firsts = sorted(numbered.group_by(kinds, use_threads=False).aggregate([("row", "min")])["row_min"].to_pylist())
    firsts = firsts if len(copies) > _ALL_PICTURED else []
    rows = list(dict.fromkeys([*firsts, *range(min(len(copies), _COPIES_SHOWN))]))[:_COPIES_SHOWN]
    members = []
    for row in only(copies, SPLIT, LABEL, SOURCE, ORIGINAL).take(rows).to_pylist():
        # Beam pickles an OrderedDict. Its coder for a plain dict fails on a name that is not UTF-8.
        member = OrderedDict({name[1:]: value for name, value in row.items()}, source=name_text(row[SOURCE]))
        if blob := row.get(ORIGINAL):
            member["original"] = [blob["path"].hex(), blob["offset"], blob["length"], blob["hash"]]
        members.append(member)
    return members


def _written(rows: Rows) -> pa.Table:
    """The examples that may have an equal. Where many have, one row stands for all that are alike."""
    whole = with_derived(as_table(rows), "FindDuplicates", CONTENT)
    if SPLIT not in whole.column_names:
        whole = whole.append_column(SPLIT, optional(whole, GIVEN, pa.string()).fill_null(TRAIN))
    whole = with_split(whole, "FindDuplicates")
    table = only(whole, CONTENT, SPLIT, LABEL, SOURCE)
    is_wanted = table[SPLIT].is_valid()
    if COPY_SET in whole.column_names:  # a dropped copy stays in, with no split
        table = only(with_column(whole, CONTENT, whole[COPY_SET]), *table.column_names, ORIGINAL, GROUP, JOINED)
        is_wanted = pc.or_(is_wanted, optional(whole, SKIP, pa.string()).is_valid())
    if REPEATED in whole.column_names:
        is_wanted = pc.and_(is_wanted, whole[REPEATED].fill_null(True))
    if not pc.all(is_wanted, min_count=0).as_py():
        table = table.filter(is_wanted)
    sample = np.sort(numbers(table, CONTENT)[:: len(table) // _SAMPLE_ROWS + 1])
    if SOURCE in table.column_names or run_starts(sample).all():
        return table
    table = table.unify_dictionaries()
    tally = table.group_by(table.column_names, use_threads=False).aggregate([([], "count_all")])
    return tally.select(table.column_names).append_column(_COPIES, tally["count_all"])
