"""An output folder: the data set that is in it, and the work staged under `_work/`.

Every step here may be cut short, repeated, or run twice at once.
"""

import dataclasses
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from .. import storage
from ..core.batch import Spool
from ..core.checksums import damaged_files, entry_of, missing_files, seal, unseal
from ..core.contents import Receipt
from ..core.settings import is_inside
from ..dataset.manifest import MANIFEST, REJECTS, REPORT, RUN, find_manifest, listed_files, read_own
from ..errors import DataError, UsageError
from ..storage import mirror
from ..storage.lease import Lease

_REJECTS_NOTE = "rejects-entry.json"


@dataclasses.dataclass(frozen=True)
class Workspace:
    output: str
    lease: Lease | None = None  # on a disk, the run holds a lock on the folder instead

    @staticmethod
    def for_writing(output: str, lease: Lease | None = None) -> "Workspace":
        return Workspace(output, None if storage.is_local(output) else lease or Lease(output))

    def path(self, *names: str) -> str:
        return storage.join(self.output, *names)

    def work(self, *names: str) -> str:
        return self.path("_work", "shardwright", *names)

    @property
    def spool(self) -> Spool:
        return Spool(self.work("spool"))

    @property
    def store(self) -> storage.Store:
        return storage.store_for(self.output)

    @property
    def advice_to_overwrite(self) -> str:
        return (
            f"{self.output} holds a data set that was built from other input or settings. "
            "Add --overwrite to replace it, or choose another --output."
        )

    def keep_lease(self) -> None:
        if self.lease:
            self.lease.renew_if_due()

    def check_lease(self) -> None:
        """Asks the bucket. Call it just before a step that would harm another run's files."""
        if self.lease:
            self.lease.renew()

    def last_run(self) -> dict[str, Any]:
        """run.json, or nothing."""
        return read_own(self.path(RUN)) or {}

    def whole_manifest(self, run: dict[str, Any]) -> dict[str, Any] | None:
        """The manifest, if it is the one that `run` wrote, each file has the right size, and the report is sound."""
        try:
            data = storage.read(self.path(MANIFEST))
        except FileNotFoundError:
            return None
        checksum = entry_of(MANIFEST, data)["checksum"]
        manifest = find_manifest(self.output) if run and run.get("manifest", checksum) == checksum else None
        if manifest is None or missing_files(self.output, entries := list(listed_files(manifest))):
            return None
        return None if damaged_files(self.output, [entry for entry in entries if entry["path"] == REPORT]) else manifest

    def holds(self, digest: str) -> bool:
        run = self.last_run()
        return run.get("digest") == digest and self.whole_manifest(run) is not None

    def own_files(self) -> set[str]:
        """The names of the files that an earlier run published."""
        if run := self.last_run():
            names = {RUN, MANIFEST, *run["files"]}
        elif manifest := find_manifest(self.output):
            names = {MANIFEST, *(entry["path"] for entry in listed_files(manifest))}
        else:
            names = set()
        return set(filter(is_inside, names))

    def check_vacant(self, names: Sequence[str]) -> None:
        """Refuses to go on if one of these names is taken by a file that is not ours."""
        ours, present = self.own_files(), dict[str, tuple[set[str], set[str]]]()
        for name in names:
            parts = name.split("/")
            for depth, part in enumerate(parts):
                folder = self.path(*parts[:depth])
                if folder not in present:
                    pages = list(self.store.list_folder(folder)) if storage.is_folder(folder) else []
                    present[folder] = {n for p in pages for n in p.files}, {n for p in pages for n in p.folders}
                files, folders = present[folder]
                taken = "/".join(parts[: depth + 1])
                if (part in files and taken not in ours) or (taken == name and part in folders):
                    raise in_the_way(self.path(taken), "--output")

    def list_rejects(self, lines: bytes) -> str:
        """Saves a failed run's rejects, and returns their path."""
        path = self.path("_work", REJECTS)
        self._delete_rejects()
        if storage.stat(path) or storage.is_folder(path):  # somebody else's
            path = self.work(REJECTS)
        else:
            storage.write(self.work(_REJECTS_NOTE), seal(entry_of(REJECTS, lines)))
        storage.write(path, lines)
        return path

    def clean(self) -> None:
        """Deletes the work area, and ends the lease."""
        if self.lease and self.lease.is_taken():  # a late repeat of this step must spare the next run's work
            return
        self._delete_rejects()
        with ThreadPoolExecutor() as threads:  # freeing gigabytes takes a while, and the other workers are idle by now
            list(threads.map(self.store.delete_tree, map(self.work, ("scan", "spool"))))
        self.store.delete_tree(self.work())
        self.store.delete_if_empty(self.path("_work"))
        self.leave()

    def leave(self) -> None:
        """Ends the lease, and deletes this machine's copies of objects in the bucket."""
        if self.lease:
            mirror.delete_copies(self.work("spool"))
            self.lease.release()

    def prune(self, deleted: Sequence[str]) -> None:
        """Removes the folders that deleting these names has emptied."""
        for folder in sorted(parent_folders(deleted), reverse=True):
            self.store.delete_if_empty(self.path(folder))

    def _delete_rejects(self) -> None:
        entry = read_sealed(self.work(_REJECTS_NOTE))
        if entry and not damaged_files(self.path("_work"), [entry]):
            self.store.delete_many([self.path("_work", REJECTS)])


@dataclasses.dataclass(frozen=True)
class Build:
    """One attempt at a data set. A rerun has the same digest, and finds its work.

    digest   Stands for the settings, and for the place, name, size and stamp of each input.
    outline  The same without places and stamps. If only the digest differs, the content may be the same.
    is_dry   The files are only checksummed, to see whether the output already holds them.
    """

    workspace: Workspace
    digest: str
    outline: str = ""
    is_dry: bool = False

    def staged(self, name: str = "") -> str:
        """Where a file of the data set waits to be published."""
        return self.workspace.work("stage", self.digest, "files", name)

    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        if not is_inside(name):
            raise DataError(f"{name!r} cannot name a file inside the output folder")
        self.workspace.keep_lease()
        return open(os.devnull, "wb") if self.is_dry else self.workspace.store.create(self.staged(name))

    def delete_other_builds(self) -> None:
        self.workspace.check_lease()  # without it, the other build may be one that another run is about to publish
        store, folder = self.workspace.store, self.workspace.work("stage")
        pages = store.list_folder(folder) if storage.is_folder(folder) else ()
        for other in {name for page in pages for name in page.folders} - {self.digest}:
            store.delete_tree(storage.join(folder, other))

    def save(self, name: str, value: Any) -> None:
        """Notes plain values for a rerun."""
        storage.write(self._note(name), seal(value))

    def saved(self, name: str) -> Any:
        """None unless the note is there and sound."""
        return read_sealed(self._note(name))

    def save_receipt(self, receipt: Receipt) -> None:
        self.save(str(receipt.number), receipt)

    def noted_shards(self) -> list[int]:
        """The numbers of the shards that have a receipt, sound or not."""
        folder = self.workspace.work("stage", self.digest)
        pages = self.workspace.store.list_folder(folder) if storage.is_folder(folder) else ()
        stems = (name.removesuffix(".json") for page in pages for name in page.files)
        return [int(stem) for stem in stems if stem.isdecimal()]

    def saved_receipt(self, number: int) -> Receipt | None:
        """None unless every byte of the shard is staged as it was written."""
        fields = self.saved(str(number))
        receipt = Receipt(*fields) if fields else None
        return None if receipt is None or damaged_files(self.staged(), receipt.entries) else receipt

    def _note(self, name: str) -> str:
        return self.workspace.work("stage", self.digest, f"{name}.json")


def read_sealed(path: str) -> Any:
    try:
        return unseal(storage.read(path))
    except FileNotFoundError:
        return None


def parent_folders(names: Sequence[str]) -> set[str]:
    parents = {name.rpartition("/")[0] + "/" for name in names}
    return {parent[:end] for parent in parents for end, letter in enumerate(parent) if letter == "/" and end}


def in_the_way(path: str, option: str) -> UsageError:
    return UsageError(
        f"{path} is in the way, and shardwright replaces only files that it wrote. Move it, or choose another {option}."
    )
