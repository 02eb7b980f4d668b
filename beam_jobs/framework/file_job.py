"""What the jobs share that make one example from each file."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import apache_beam as beam
import numpy as np
import pyarrow as pa

from transforms import columns as col
from transforms.core.batch import Batch, Parcel, Rows, Spool, as_table
from transforms.core.escaping import name_bytes
from transforms.core.regroup import Each, Merge
from transforms.errors import UsageError
from transforms.hashing import combine, hash_column, hash_each
from transforms.kinds.labels.name_list import MatchNames, read_split_lists
from transforms.kinds.layouts.detect import as_given
from transforms.kinds.layouts.file_layout import FileLayout
from transforms.kinds.layouts.half_unpacked import check_unpacked
from transforms.kinds.layouts.names import GROUP_NAME, searcher
from transforms.kinds.layouts.overview import FileGroup, group_files, merge_groups
from transforms.stages.listing import Inventory

from .job import Job, Run
from .options import FileOptions, Options

FileOptionsT = TypeVar("FileOptionsT", bound=FileOptions)
_RECORD_OVERHEAD = 100


class FileJob(Job[FileOptionsT]):
    options_type: ClassVar[type[Options]] = FileOptions

    def given_layout(self) -> FileLayout:
        """What the options say about the input's paths."""
        options, lists = self.options, self.options.split_list or {}
        return FileLayout(
            roots=tuple(self.roots()),
            patterns=options.pattern,
            exclude=options.exclude,
            split_lists=tuple(lists.items()),
        )

    def check_listing(self, found: Inventory) -> None:
        check_unpacked(found.unopened, found.files, self.given_layout())

    def from_overview(
        self,
        files: beam.PCollection,
        start: beam.PCollection,
        decide: Callable[[FileLayout, list[FileGroup]], Any],
        **forms: Any,
    ) -> beam.PCollection:
        """For `gather_context`: `decide(the given layout, what group_files finds in the listing)`, called once."""
        given = self.given_layout()
        parts = files | "Overview" >> Each(lambda rows: [group_files(as_table(rows), given, **forms)])
        whole = beam.pvalue.AsList(parts | "WholeOverview" >> Merge(merge_groups))
        return start | "Detect" >> Each(lambda _, groups: [decide(given, groups[0])], whole)

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        if self.options.pattern or self.options.exclude:
            layout = self.from_overview(files, run.start, as_given)
            files |= "ReadPaths" >> each_table(
                lambda t, found: found.read(t), run.spool, beam.pvalue.AsSingleton(layout)
            )
        return self.with_groups(self.with_listed_splits(files, run), run)

    def with_listed_splits(
        self, files: beam.PCollection, run: Run, layout_of: Callable[[Any], FileLayout] | None = None
    ) -> beam.PCollection:
        """Applies `--split-list`; or the lists of the layout that `layout_of` gives from the context."""
        given, spool, encoding = self.given_layout(), run.spool, self.options.encoding
        if not given.split_lists and not layout_of:
            return files

        def read(context: Parcel) -> list[Parcel]:
            layout = layout_of(context.value) if layout_of else given
            return [spool.parcel(read_split_lists(layout.split_lists, encoding))]

        names = run.context | "ReadSplitLists" >> Each(read)
        files |= "MatchSplitLists" >> MatchNames(names, (col.GIVEN,), spool=spool)
        return files | "LeaveOutUnlisted" >> each_table(_leave_out_unlisted, spool, beam.pvalue.AsSingleton(names))

    def with_groups(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        """Applies `--group-by`."""
        return files | "Group" >> each_table(self._group, run.spool) if self.options.group_by else files

    def examples(self, tasks: pa.Table, contents: Sequence[int], sizes: Any, /, **own: Any) -> pa.Table:
        """The table that `scan` gives for usable `tasks`, from each one's content hash and payload size."""
        content = np.array(contents, np.uint64)
        table = col.only(tasks, "key", col.SOURCE, col.LABEL, col.GIVEN, *col.PICTURE_COLUMNS)
        added = {col.ID: combine(hash_each(tasks["key"].cast(pa.binary()).to_pylist()), content)}
        added |= {col.CONTENT: content, col.SIZE: np.asarray(sizes, np.int64) + np.full(len(tasks), _RECORD_OVERHEAD)}
        if GROUP_NAME in tasks.column_names:
            added[col.GROUP] = hash_column(tasks[GROUP_NAME])
        if self.options.stratify:
            added[col.STRATUM] = hash_column(_names(tasks, "--stratify", self.options.stratify))
        for name, values in (added | own).items():
            table = col.with_column(table, name, values)
        return table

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


def _leave_out_unlisted(files: pa.Table, names: Parcel) -> pa.Table:
    if names.value is None:
        return files
    return col.skip_where(files, col.optional(files, col.GIVEN, pa.string()).is_null(), col.LEFT_OUT)
