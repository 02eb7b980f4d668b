"""What a writer notes about its shard's examples, and how Publish merges the notes of all shards.

The notes are staged files and not Beam elements, so that Publish holds only a few at a time.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import storage
from ..core.checksums import Entry, entry_of
from ..core.contents import Contents, Receipt
from ..dataset.example import Columns
from ..dataset.examples_file import ExamplesWriter, example_rows, hashed_features, lists_examples, stored_hashes
from ..dataset.manifest import EXAMPLES
from ..dataset.statistics.collector import Collector
from ..dataset.statistics.pictures import Portion
from ..dataset.statistics.summary import Summaries, dump_summaries, load_summaries, merge_summaries
from ..errors import DataError
from .plan import Plan, Shard
from .staging import stage, staged_file
from .workspace import Build

_NOTES_AT_ONCE = 16


class ShardSummary:
    """A writer shows it each slice of its rows, in order, with the feature columns that it made from them."""

    def __init__(self, shard: Shard, rows: pa.Table, contents: Contents, build: Build) -> None:
        self._shard, self._rows, self._build = shard, rows, build
        portion = Portion(shard.place, shard.among)
        self._collector = Collector(contents.schema, contents.vocabularies, contents.missing_values, portion)
        self._hashed = hashed_features(contents.schema) if lists_examples(rows) else {}
        self._hashes: dict[str, list[np.ndarray]] = {name: [] for name in self._hashed}
        self._odd: list[np.ndarray] = []

    def add(self, rows: pa.Table, columns: Columns) -> None:
        if self._build.is_dry:  # which only compares the records
            return
        if (odd := self._collector.add(columns, rows)) is not None:
            self._odd.append(odd)
        for name, feature in self._hashed.items():
            self._hashes[name].append(stored_hashes(feature, columns, rows))

    def stage(self, number: int, has_records: bool = True) -> Entry | None:
        """Stages a line of summaries, and after it any rows for examples.parquet. The result goes in the Receipt."""
        if self._build.is_dry:
            return None
        notes = pa.BufferOutputStream()
        notes.write(dump_summaries(self._collector.finish(len(self._rows))))
        if lists_examples(self._rows):
            hashes = {name: np.concatenate(parts) for name, parts in self._hashes.items()}
            odd = np.concatenate(self._odd) if self._odd else None
            table = example_rows(self._rows, self._shard.split, self._shard.path if has_records else None, hashes, odd)
            with pa.ipc.new_stream(notes, table.schema) as stream:
                stream.write_table(table)
        return stage(self._build, f"_summary-{number}", memoryview(notes.getvalue()))


class Merged(NamedTuple):
    by_split: dict[str, Summaries]
    files: list[Entry]  # examples.parquet, if there is one


def merge_shard_summaries(build: Build, plan: Plan, receipts: Sequence[Receipt]) -> Merged:
    """`receipts` are in the order of their shards. A writer of one's own may have left no summaries."""
    if not all(receipt.summary for receipt in receipts):
        return Merged({}, [])
    by_split: dict[str, Summaries] = {}
    file, writer = None, None
    with contextlib.ExitStack() as stack:
        for split, of_split in itertools.groupby(receipts, lambda receipt: plan.shards[receipt.number].split):
            entries = [receipt.summary for receipt in of_split if receipt.summary]
            for start in range(0, len(entries), _NOTES_AT_ONCE):
                summaries, tables = zip(*_read(build, entries[start : start + _NOTES_AT_ONCE]), strict=True)
                by_split[split] = merge_summaries([*filter(None, [by_split.get(split)]), *summaries])
                if tables[0] is not None:
                    if writer is None:
                        file = stack.enter_context(staged_file(build, EXAMPLES))
                        writer = stack.enter_context(ExamplesWriter(file, tables[0].schema))
                    writer.add(tables)
    return Merged(by_split, [file.entry] if file else [])


def _read(build: Build, entries: Sequence[Entry]) -> Iterator[tuple[Summaries, Any]]:
    paths, sizes = [build.staged(entry["path"]) for entry in entries], [entry["bytes"] for entry in entries]
    for entry, data in zip(entries, storage.read_many(paths, [0] * len(paths), sizes), strict=True):
        if isinstance(data, OSError) or entry_of(entry["path"], data) != entry:
            raise DataError(
                f"staged files have vanished from {build.workspace.work()}. Run the job again to write them anew."
            )
        line, _, rows = data.partition(b"\n")
        yield load_summaries(line), pa.ipc.open_stream(rows).read_all() if rows else None
