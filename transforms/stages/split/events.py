"""Numbers equal events, such as the rows of a click log, so that each gets a split of its own.

The first of several equal events keeps their common hash, and the others mix their number into it. How many of them
each split gets thus depends on their count alone, and a further one moves none of the others. Only a tally of each
batch is shuffled, so a row that is repeated a million times travels once for each batch.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...columns import CONTENT, EVENT, ID, OCCURRENCE, REPEATED, numbers, one_array, run_starts
from ...core.batch import INLINE, Batch, Rows, Spool, as_table, gather
from ...core.inputs import hash_values, require
from ...core.regroup import Each, PartitionBy, split_by_key
from ...hashing import combine

_BATCH, _CONTEXT, _COUNT, _BEFORE = "batch", "context", "count", "before"
_STEERING = (col.GIVEN, col.SPLIT, col.SKIP, col.GROUP, col.STRATUM, col.TIME, col.NANOS, col.TIE)


class NumberEvents(beam.PTransform):
    """Batches with `_id`, `_content` and perhaps `_event` -> the same, ready for AssignSplits.

    Without an `_event` column, every row is an event. Equal events are numbered in the order of their `_id`. Where
    they share their `_id` too, set `new_ids`: each then gets its own, or they would all go to one place in one shard.
    """

    def __init__(self, spool: Spool = INLINE, *, new_ids: bool = False) -> None:
        super().__init__()
        self._spool, self._new_ids = spool, new_ids

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        spool, new_ids = self._spool, self._new_ids
        # Rows are numbered together only if these match too: a row of test.csv must move none of train.csv.
        alike = _STEERING if new_ids else (col.GIVEN,)

        def name(table: pa.Table) -> int:
            """Batches may share a name only if they hold the same rows."""
            require(table, "NumberEvents", ID, CONTENT)
            ids = numbers(table, ID)
            return (
                int(combine(ids, numbers(table, CONTENT), _contexts(table, alike)).sum() if new_ids else ids.min())
                % 2**63
            )

        def tally(rows: Rows) -> pa.Table:
            table = as_table(rows)
            batch = name(table)
            counted = tally_contents(numbers(table, CONTENT), _contexts(table, alike))
            return counted.append_column(_BATCH, pa.array(np.full(len(counted), batch)))

        def offsets(tallies: pa.Table) -> Iterator[tuple[int, tuple[bool, Batch]]]:
            repeats = count_earlier(tallies)
            names, codes = np.unique(numbers(repeats, _BATCH), return_inverse=True)
            pieces = split_by_key(repeats.drop_columns(_BATCH), codes)
            for code, piece in zip(pieces, spool.batches(list(pieces.values())), strict=True):
                yield int(names[code]), (False, piece)

        def number(pair: tuple[int, Iterable[tuple[bool, Any]]]) -> Iterator[Batch]:
            pieces = [piece for is_rows, piece in pair[1] if not is_rows]
            repeats = gather(pieces) if pieces else None
            for twin, rows in enumerate(rows for is_rows, rows in pair[1] if is_rows):
                if repeats is None:
                    yield spool.extend(rows, {REPEATED: pa.repeat(False, len(rows))})
                else:
                    table = as_table(rows)
                    yield spool.extend(rows, number_rows(table, _contexts(table, alike), repeats, twin, new_ids))

        keyed = tuple[int, Any]
        examples |= "SkipEmpty" >> Each(lambda rows: [rows] if len(rows) else [])
        batches = examples | "Name" >> Each(lambda rows: [(name(as_table(rows)), (True, rows))]).with_output_types(
            keyed
        )
        found = examples | PartitionBy(CONTENT, tally, spool) | "Offsets" >> Each(offsets).with_output_types(keyed)
        return (batches, found) | beam.Flatten() | beam.GroupByKey() | "Number" >> Each(number)


def tally_contents(contents: np.ndarray, contexts: np.ndarray) -> pa.Table:
    """A batch's distinct rows, with their counts. To save bytes, columns of all zeros or all ones are left out."""
    if (contexts != contexts[0]).any():
        order = np.lexsort((contexts, contents))
        contents, contexts = contents[order], contexts[order]
        starts = run_starts(contents, contexts)
    else:
        contents = np.sort(contents)
        starts = run_starts(contents)
    columns = {CONTENT: contents} | ({_CONTEXT: contexts} if contexts.any() else {})
    if starts.all():
        return pa.table(columns)
    counts = np.diff(np.flatnonzero(starts), append=len(contents))
    return pa.table({name: values[starts] for name, values in columns.items()} | {_COUNT: counts})


def count_earlier(tallies: pa.Table) -> pa.Table:
    """For each batch's share of a content that is repeated: how many equal rows the earlier batches hold."""
    ordered = np.sort(numbers(tallies, CONTENT))
    repeated = ordered[~run_starts(ordered)]
    if _COUNT in tallies.column_names:
        repeated = np.concatenate([repeated, numbers(tallies, CONTENT)[_filled(tallies, _COUNT, 1) > 1]])
    tallies = tallies.filter(pc.is_in(tallies[CONTENT], pa.array(repeated))) if len(repeated) else tallies[:0]
    contents, contexts = numbers(tallies, CONTENT), _filled(tallies, _CONTEXT, 0).astype(np.uint64)
    kinds, batches = combine(contents, contexts), numbers(tallies, _BATCH)
    order = np.lexsort((batches, kinds))
    kinds, batches, counts = kinds[order], batches[order], _filled(tallies, _COUNT, 1)[order]
    before = counts.cumsum() - counts
    before -= np.maximum.accumulate(before * run_starts(kinds))
    first = run_starts(kinds, batches)
    return pa.table({"kind": kinds[first], _BATCH: batches[first], _BEFORE: before[first]})


def number_rows(
    table: pa.Table, contexts: np.ndarray, repeats: pa.Table, twin: int, new_ids: bool
) -> dict[str, np.ndarray]:
    """The new columns of one batch. `twin` counts the batches before it that hold the very same rows."""
    kinds, ids = combine(numbers(table, CONTENT), contexts), numbers(table, ID)
    entries = pc.index_in(kinds, repeats["kind"].combine_chunks()).fill_null(-1).to_numpy()
    rows = np.flatnonzero(entries >= 0)
    rows = rows[np.lexsort((ids[rows], entries[rows]))]
    own, position = entries[rows], np.arange(len(rows))
    within = position - np.maximum.accumulate(position * run_starts(own))
    occurrences = np.zeros(len(table), np.int64)
    occurrences[rows] = numbers(repeats, _BEFORE)[own] + twin * np.bincount(own)[own] + within
    added = {REPEATED: entries >= 0} | ({ID: with_occurrence(ids, occurrences)} if new_ids else {})
    if EVENT in table.column_names:
        occurrences *= numbers(table, EVENT)
    return added | {OCCURRENCE: occurrences.astype(np.min_scalar_type(occurrences.max()))}


def with_occurrence(hashes: np.ndarray, occurrences: np.ndarray) -> np.ndarray:
    hashes, later = hashes.copy(), np.flatnonzero(occurrences)
    hashes[later] = combine(hashes[later], occurrences[later])
    return hashes


def _contexts(table: pa.Table, names: Iterable[str]) -> np.ndarray:
    contexts = np.zeros(len(table), np.uint64)
    for name in names:
        if name in table.column_names:
            column = one_array(table[name])  # a null counts as no column, since batches may differ in that
            contexts = np.where(np.asarray(column.is_valid()), combine(contexts, hash_values(column)), contexts)
    return contexts


def _filled(table: pa.Table, name: str, default: int) -> np.ndarray:
    return table[name].fill_null(default).to_numpy() if name in table.column_names else np.full(len(table), default)
