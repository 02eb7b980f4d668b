"""The switch from the old data set to the new one: remove the manifest, move the files, write the new manifest.

It is saved before it starts, so that a rerun can finish it. Each step may be repeated, or run twice at once.
"""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from ... import storage
from ...core.checksums import Entry, damaged_files, entry_of, seal
from ...dataset.manifest import MANIFEST, RUN, listed_files, new_manifest
from ...errors import DataError
from ..workspace import Build, Workspace, parent_folders, read_sealed

_SAVED = "publish.json"


@dataclasses.dataclass(frozen=True)
class Switch:
    build: Build
    manifest: dict[str, Any]
    run: dict[str, Any]
    stale: list[str]  # the old data set's files that the new one lacks

    @staticmethod
    def prepare(build: Build, manifest: dict[str, Any], facts: dict[str, Any]) -> "Switch":
        """Every file of the manifest is staged. Once this returns, even a power cut cannot lose the new data set."""
        workspace, names = build.workspace, [entry["path"] for entry in listed_files(manifest)]
        workspace.check_vacant([*names, MANIFEST, RUN])
        checksum = entry_of(MANIFEST, storage.json_bytes(manifest))["checksum"]
        # run.json repeats the names, so that they are known as ours even if the manifest is lost.
        run = new_manifest(digest=build.digest, outline=build.outline, **facts, manifest=checksum, files=names)
        run |= archives_receipt()
        stale = sorted(workspace.own_files() - {*names, MANIFEST, RUN})
        staged = [build.staged(name).removeprefix(workspace.path("")) for name in names]
        _sync(workspace, [*staged, *parent_folders(staged)])
        workspace.check_lease()
        _write(workspace, workspace.work(_SAVED), seal([manifest, run, stale]))
        return Switch(build, manifest, run, stale)

    @staticmethod
    def resume(workspace: Workspace) -> None:
        """Finishes a switch that was cut short, unless one of its files has been damaged since."""
        if saved := read_sealed(workspace.work(_SAVED)):
            manifest, run, stale = saved
            switch = Switch(Build(workspace, run["digest"]), manifest, run, stale)
            unstaged = damaged_files(switch.build.staged(), switch.entries)
            workspace.store.delete_many([switch.build.staged(entry["path"]) for entry in unstaged])
            if not damaged_files(workspace.output, unstaged):
                switch.begin()
                move_into_place(switch.build, switch.entries)
                switch.commit()
            workspace.store.delete_many([workspace.work(_SAVED)])

    @property
    def entries(self) -> list[Entry]:
        return list(listed_files(self.manifest))

    def begin(self) -> None:
        workspace = self.build.workspace
        path = workspace.path(MANIFEST)
        old = storage.stat(path)
        workspace.check_lease()  # after the look, so that `old` cannot be the manifest of a run that took over
        # Only the old manifest goes. Another copy of this step may have written the new one, even since we looked.
        if old and damaged_files(workspace.output, [self._manifest_entry]):
            workspace.store.delete_if_unchanged(path, old.stamp)
            _sync(workspace, [])
        workspace.store.delete_many([workspace.path(name) for name in self.stale])
        workspace.prune(self.stale)
        _write(workspace, workspace.path(RUN), storage.json_bytes(self.run))

    def commit(self) -> None:
        workspace = self.build.workspace
        _sync(workspace, sorted(parent_folders(self.run["files"])))
        workspace.check_lease()
        _write(workspace, workspace.path(MANIFEST), storage.json_bytes(self.manifest))

    @property
    def _manifest_entry(self) -> Entry:
        return entry_of(MANIFEST, storage.json_bytes(self.manifest))


def archives_receipt() -> dict[str, Any]:
    """For run.json, so that a rerun need not open the input's archives."""
    archives = storage.mounted()
    return {"archives": archives.receipt if archives else None}


def move_into_place(build: Build, entries: Sequence[Entry]) -> None:
    workspace = build.workspace
    workspace.check_lease()
    by_target = {workspace.path(entry["path"]): entry for entry in entries}
    unmoved = workspace.store.move_many([(build.staged(entry["path"]), path) for path, entry in by_target.items()])
    # Another copy of this step may have moved them. Or they are gone, and an old file has the same name.
    if damaged_files(workspace.output, [by_target[path] for path in unmoved]):
        raise DataError(f"staged files have vanished from {workspace.work()}. Run the job again to write them anew.")


def _sync(workspace: Workspace, names: Sequence[str]) -> None:
    """Those files and folders of the output, and the output folder itself, which may be new."""
    workspace.store.sync([*map(workspace.path, names), workspace.output, os.path.dirname(workspace.output)])


def _write(workspace: Workspace, path: str, data: bytes) -> None:
    workspace.store.write_durably(path, data, scratch=workspace.work())
