"""The Beam steps of publishing."""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from ... import storage
from ...core.batch import Parcel
from ...core.checksums import Entry
from ...core.regroup import Each, Spread
from ...dataset.manifest import EXAMPLES, REJECTS, REPORT, REPORT_PAGE, RUN, listed_files, read_manifest
from ...errors import ShardwrightError, UsageError
from ..workspace import Build
from .reports import About, facts_of_this_run, stage_reports
from .switch import Switch, archives_receipt, move_into_place

_MOVES_AT_ONCE = 256
_REPORTS = (EXAMPLES, REJECTS, REPORT, REPORT_PAGE)


class Publish(beam.PTransform):
    """One Build -> the report, once the data set is in place. Each argument is the PCollection of its stage.

    `spread` divides the moving of the files among the workers. That pays in a bucket, where a move is a copy.
    """

    def __init__(
        self,
        about: About,
        *,
        receipts: beam.PCollection,
        plan: beam.PCollection,
        contents: beam.PCollection,
        ledger: beam.PCollection,
        duplicates: beam.PCollection,
        spread: bool = False,
    ) -> None:
        super().__init__()
        self._about, self._spread = about, spread
        self._sides = [beam.pvalue.AsSingleton(side) for side in (plan, contents, ledger)]
        self._sides += [beam.pvalue.AsList(side) for side in (receipts, duplicates)]

    def expand(self, build: beam.PCollection) -> beam.PCollection:
        about = self._about
        begun = build | "Begin" >> Each(lambda one, *sides: [(one, _begin(about, one, *sides))], *self._sides)
        if not self._spread:
            return begun | "Finish" >> Each(_move_and_commit)
        moved = begun | "Moves" >> Each(_moves) | Spread() | "Move" >> Each(_move)
        return begun | "Commit" >> Each(lambda pair, _: [_commit(*pair)], beam.pvalue.AsList(moved))


Begun = tuple[Build, Parcel[Switch] | None]  # None where there is nothing to switch


def _begin(about: About, build: Build, *results: Any) -> Parcel[Switch] | None:
    with _unless_published(build):
        if not build.workspace.holds(build.digest):  # else the runner is repeating this step
            manifest = stage_reports(about, build, *results)
            if build.is_dry:
                _compare(build, manifest)
                return None
            switch = Switch.prepare(build, manifest, facts_of_this_run())
            switch.begin()
            return build.workspace.spool.parcel(switch)
    return None


def _moves(begun: Begun) -> Iterator[tuple[Build, Parcel[list[Entry]]]]:
    build, switch = begun
    with _unless_published(build):
        entries = switch.value.entries if switch else []
        for start in range(0, len(entries), _MOVES_AT_ONCE):
            yield build, build.workspace.spool.parcel(entries[start : start + _MOVES_AT_ONCE])


def _move(work: tuple[Build, Parcel[list[Entry]]]) -> list[None]:
    build, entries = work
    with _unless_published(build):
        move_into_place(build, entries.value)
    return []


def _move_and_commit(begun: Begun) -> list[dict[str, Any]]:
    for work in _moves(begun):
        _move(work)
    return [_commit(*begun)]


def _commit(build: Build, switch: Parcel[Switch] | None) -> dict[str, Any]:
    with _unless_published(build):
        if switch:
            switch.value.commit()
    # Beam pickles this type. Its coder for a plain dict fails on a file name that is not UTF-8.
    report = collections.OrderedDict(storage.read_json(build.workspace.path(REPORT)))
    build.workspace.clean()
    return report


@contextlib.contextmanager
def _unless_published(build: Build) -> Iterator[None]:
    """A runner may run two copies of a step. The one that finishes first deletes what the other is reading."""
    try:
        yield
    except (OSError, ShardwrightError):
        if not build.workspace.holds(build.digest):
            raise


def _compare(build: Build, manifest: dict[str, Any]) -> None:
    """Ends a dry build. If it gave the files that the output has, run.json notes that, so that a rerun is quick."""

    def essence(described: dict[str, Any]) -> tuple[Any, ...]:
        files = [entry for entry in listed_files(described) if entry["path"] not in _REPORTS]
        return described["name"], storage.json_bytes(described["schema"]), files

    workspace = build.workspace
    if essence(manifest) != essence(read_manifest(workspace.output)):
        workspace.clean()
        raise UsageError(workspace.advice_to_overwrite)
    run = workspace.last_run() | {"digest": build.digest, "outline": build.outline} | archives_receipt()
    workspace.store.write_durably(workspace.path(RUN), storage.json_bytes(run), scratch=workspace.work())
