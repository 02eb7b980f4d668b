"""What the jobs share that make one example from each file."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import apache_beam as beam
import numpy as np
import pyarrow as pa

from transforms import columns as col
from transforms.core.batch import Batch, Rows, Spool
from transforms.core.escaping import name_bytes
from transforms.core.regroup import Each
from transforms.errors import DataError, UsageError
from transforms.hashing import combine, hash_column, hash_each
from transforms.kinds.labels.name_list import Entry, MatchNames, NameList, read_file_names
from transforms.kinds.layouts.names import GROUP_NAME, searcher

from .job import Job, Run
from .options import FileOptions, Options

FileOptionsT = TypeVar("FileOptionsT", bound=FileOptions)
_RECORD_OVERHEAD = 100


class FileJob(Job[FileOptionsT]):
    options_type: ClassVar[type[Options]] = FileOptions

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        return self.with_groups(self.with_listed_splits(files, run), run)

    def with_listed_splits(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        """Applies `--split-list`."""
        if not self.options.split_list:
            return files
        names = run.load("ReadSplitLists", self._read_split_lists)
        files |= "MatchSplitLists" >> MatchNames(names, (col.GIVEN,), spool=run.spool)
        return files | "LeaveOutUnlisted" >> each_table(_leave_out_unlisted, run.spool)

    def with_groups(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        """Applies `--group-by`."""
        return files | "Group" >> each_table(self._group, run.spool) if self.options.group_by else files

    def examples(self, tasks: pa.Table, contents: Sequence[int], sizes: Any, /, **own: Any) -> pa.Table:
        """The table that `scan` gives for usable `tasks`, from each one's content hash and payload size."""
        content = np.array(contents, np.uint64)
        table = col.only(tasks, "key", col.SOURCE, col.LABEL, col.GIVEN)
        added = {col.ID: combine(hash_each(tasks["key"].cast(pa.binary()).to_pylist()), content)}
        added |= {col.CONTENT: content, col.SIZE: np.asarray(sizes, np.int64) + np.full(len(tasks), _RECORD_OVERHEAD)}
        if GROUP_NAME in tasks.column_names:
            added[col.GROUP] = hash_column(tasks[GROUP_NAME])
        if self.options.stratify:
            added[col.STRATUM] = hash_column(_names(tasks, "--stratify", self.options.stratify))
        for name, values in (added | own).items():
            table = col.with_column(table, name, values)
        return table

    def _read_split_lists(self) -> NameList:
        entries = []
        for split, path in (self.options.split_list or {}).items():
            lines = read_file_names(path, self.options.encoding)
            if not lines:
                raise DataError(f"--split-list: {path} names no files, so {split} would be empty")
            entries += [Entry(name, (split,), os.path.basename(path), line) for line, name in lines]
        return NameList(entries)

    def _group(self, files: pa.Table) -> pa.Table:
        key = self.options.group_by or ""
        if key in ("label", "folder") or f"column:{key}" in files.column_names:
            return col.with_column(files, GROUP_NAME, _names(files, "--group-by", key))
        keys = col.decoded(files["key"])
        found = map(searcher(key, "group"), keys if "/" in key else map(os.path.basename, keys))
        groups = pa.array([None if group is None else name_bytes(group) for group in found], pa.binary())
        files = col.skip_where(files, groups.is_null(), "no_group", f"--group-by {key} does not match the name")
        return col.with_column(files, GROUP_NAME, groups)


def each_table(change: Callable[..., pa.Table], spool: Spool, *sides: Any) -> beam.ParDo:
    """A step that turns each batch into `change(table, *sides)`."""

    def step(rows: Rows, *values: Any) -> Iterator[Batch]:
        yield spool.revise(rows, lambda table: change(table, *values))

    return Each(step, *sides)


def _names(files: pa.Table, flag: str, key: str) -> pa.Array | pa.ChunkedArray:
    if f"column:{key}" in files.column_names:  # from a label file
        return files[f"column:{key}"]
    if key == "folder":
        return pa.array([name.rpartition(b"/")[0] for name in files["key"].to_pylist()], pa.binary())
    if key == "label" and (col.LABEL in files.column_names or col.LINE in files.column_names):
        return col.optional(files, col.LABEL, pa.string())
    raise UsageError(f"{flag} {key}: expected folder, or label in a job that has labels")


def _leave_out_unlisted(files: pa.Table) -> pa.Table:
    return col.skip_where(files, col.optional(files, col.GIVEN, pa.string()).is_null(), col.LEFT_OUT)
