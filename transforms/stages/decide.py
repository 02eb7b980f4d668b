"""Decides whether the output is up to date, or which build to start."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam

from .. import storage
from ..core.checksums import Entry, damaged_files
from ..core.regroup import Each, Spread
from ..dataset.manifest import MANIFEST, find_manifest, listed_files
from ..errors import UsageError
from .publish.switch import Switch
from .workspace import Build, Workspace

# In every data set's digest. A release that may write other records for the same input puts its own version here.
EPOCH = "0.3.0"
_CHECKED_AT_ONCE = 4


class Wanted(NamedTuple):
    """The data set that a run should leave behind. `Build` explains the fields."""

    digest: str
    outline: str


class Decide(beam.PTransform):
    """One Wanted -> one Build, or nothing if the output already holds that data set.

    With `overwrite`, the data set in the output is read first, and is built again if any byte is damaged.
    `if_up_to_date` is called where there is nothing to do.
    """

    def __init__(self, workspace: Workspace, overwrite: bool, if_up_to_date: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self._workspace, self._overwrite, self._if_up_to_date = workspace, overwrite, if_up_to_date

    def expand(self, wanted: beam.PCollection) -> beam.PCollection:
        workspace, overwrite, if_up_to_date = self._workspace, self._overwrite, self._if_up_to_date

        def start(one: Wanted, damaged_runs: Sequence[str] = ()) -> list[Build]:
            if not (builds := list(_start(workspace, one, overwrite, damaged_runs))):
                if_up_to_date()
            return builds

        if not overwrite:
            return wanted | "Start" >> Each(start)
        damaged_runs = (
            wanted
            | "Published" >> Each(lambda one: _published_files(workspace, one))
            | Spread()
            | "Check" >> Each(lambda work: [work[0]] if damaged_files(workspace.output, work[1]) else [])
        )
        return wanted | "Start" >> Each(start, beam.pvalue.AsList(damaged_runs))


def _published_files(workspace: Workspace, wanted: Wanted) -> Iterator[tuple[str, list[Entry]]]:
    """The id of the run that published them, and a few files at a time."""
    run = workspace.last_run()
    if run.get("outline") == wanted.outline and (manifest := workspace.whole_manifest(run)):
        entries = listed_files(manifest)
        while some := list(itertools.islice(entries, _CHECKED_AT_ONCE)):
            yield run["id"], some


def _start(workspace: Workspace, wanted: Wanted, overwrite: bool, damaged_runs: Sequence[str]) -> Iterator[Build]:
    if workspace.lease:
        workspace.lease.acquire()
    Switch.resume(workspace)
    manifest_file = storage.stat(workspace.path(MANIFEST))
    run = workspace.last_run()
    is_wanted, is_damaged = run.get("digest") == wanted.digest, run.get("id") in damaged_runs
    is_whole = not is_damaged and workspace.whole_manifest(run) is not None
    if is_wanted and is_whole:
        workspace.clean()
    elif is_wanted or is_damaged:
        if manifest_file:  # it would go on marking a damaged data set as whole
            workspace.store.delete_if_unchanged(workspace.path(MANIFEST), manifest_file.stamp)
        yield Build(workspace, *wanted)
    elif not find_manifest(workspace.output) or overwrite:
        yield Build(workspace, *wanted)
    elif is_whole and _may_be_the_same(run, wanted):
        yield Build(workspace, *wanted, is_dry=True)
    else:
        workspace.store.delete_tree(workspace.work("spool"))
        workspace.prune(["_work/shardwright/spool"])
        workspace.leave()
        raise UsageError(workspace.advice_to_overwrite)


def _may_be_the_same(run: dict[str, Any], wanted: Wanted) -> bool:
    return run.get("outline", wanted.outline) == wanted.outline
