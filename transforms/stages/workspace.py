"""An output folder's life: what is in it, the work staged under `_work/`, and the switch from old to new.

Every step here may be cut short, repeated, or run twice at once.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from .. import __version__, storage
from ..core.batch import Spool
from ..core.contents import Receipt
from ..core.settings import is_inside
from ..dataset.manifest import MANIFEST, REJECTS, RUN, find_manifest, listed_files, new_manifest, parse_own, read_own
from ..errors import DataError, UsageError

# In every data set's digest. Only a release that must outdate all earlier data sets puts its own version here.
EPOCH = "0.1.0"


@dataclasses.dataclass(frozen=True)
class Workspace:
    output: str

    def path(self, *names: str) -> str:
        return storage.join(self.output, *names)

    def work(self, *names: str) -> str:
        return self.path("_work", "shardwright", *names)

    @property
    def spool(self) -> Spool:
        return Spool(self.work("spool"))

    @property
    def rejects(self) -> str:
        """Where a failed run lists its rejects."""
        return self.path("_work", REJECTS)

    @property
    def store(self) -> storage.Store:
        return storage.store_for(self.output)

    def start(self, digest: str, overwrite: bool) -> "Build | None":
        """The build to do, or None if the output already holds the data set that `digest` stands for."""
        if plan := read_own(self.work("publish.json")):
            self._carry_out(plan)
        if self.holds(digest):
            self.clean()
            return None
        if find_manifest(self.output) and self._published_digest() != digest and not overwrite:
            self.store.delete_tree(self.work("spool"))
            self._prune(["_work/shardwright/spool"])
            raise UsageError(
                f"{self.output} holds a data set that was built from other input or settings. "
                "Add --overwrite to replace it, or choose another --output."
            )
        if storage.is_folder(self.work("stage")):
            others = [name for page in self.store.list_folder(self.work("stage")) for name in page.folders]
            for other in set(others) - {digest}:
                self.store.delete_tree(self.work("stage", other))
        return Build(self, digest)

    def check_vacant(self, names: list[str]) -> None:
        """Refuses to go on if one of these names is taken by a file that is not ours."""
        ours, present = self._published(), dict[str, tuple[set[str], set[str]]]()
        for name in names:
            parts = name.split("/")
            for depth, part in enumerate(parts):
                folder = "/".join(parts[:depth])
                if folder not in present:
                    pages = (
                        list(self.store.list_folder(self.path(folder))) if storage.is_folder(self.path(folder)) else []
                    )
                    present[folder] = {n for p in pages for n in p.files}, {n for p in pages for n in p.folders}
                files, folders = present[folder]
                taken = "/".join(parts[: depth + 1])
                if (part in files and taken not in ours) or (taken == name and part in folders):
                    raise UsageError(
                        f"{self.path(taken)} is in the way, and shardwright replaces only files that it wrote. "
                        "Move it, or choose another --output."
                    )

    def publish(self, build: "Build", manifest: dict[str, Any], run: dict[str, Any]) -> None:
        names = [entry["path"] for entry in listed_files(manifest)]
        self.check_vacant([*names, MANIFEST, RUN])
        # run.json repeats the names, so that they are known as ours even if the manifest is lost.
        run = new_manifest(digest=build.digest, **run, files=names)
        plan = new_manifest(manifest=manifest, run=run, stale=sorted(self._published() - {*names, MANIFEST, RUN}))
        storage.write(self.work("publish.json"), storage.json_bytes(plan, None), self.work("stage"))
        self._carry_out(plan)
        self.clean()

    def holds(self, digest: str) -> bool:
        manifest = find_manifest(self.output) if self._published_digest() == digest else None
        return manifest is not None and not missing_files(self.output, list(listed_files(manifest)))

    def clean(self) -> None:
        self.store.delete_many([self.rejects])
        with ThreadPoolExecutor() as threads:  # freeing gigabytes takes a while, and the other workers are idle by now
            list(threads.map(self.store.delete_tree, map(self.work, ("scan", "spool"))))
        self.store.delete_tree(self.work())
        self.store.delete_if_empty(self.path("_work"))

    def _carry_out(self, plan: dict[str, Any]) -> None:
        build, entries = Build(self, plan["run"]["digest"]), list(listed_files(plan["manifest"]))
        self.store.delete_many([self.path(MANIFEST)])
        self.store.delete_many([self.path(name) for name in plan["stale"]])
        self._prune(plan["stale"])
        storage.write(self.path(RUN), storage.json_bytes(plan["run"]), self.work("stage"))
        try:
            self.store.move_many([(build.staged(entry["path"]), self.path(entry["path"])) for entry in entries])
            is_whole = not missing_files(self.output, entries)
        except FileNotFoundError:
            is_whole = False
        if is_whole:
            storage.write(self.path(MANIFEST), storage.json_bytes(plan["manifest"]), self.work("stage"))
        self.store.delete_many([self.work("publish.json")])
        if not is_whole:
            raise DataError(f"staged files have vanished from {self.work()}. Run the job again to write them anew.")

    def _published(self) -> set[str]:
        """The names of the files that an earlier run published."""
        manifest, run = find_manifest(self.output), read_own(self.path(RUN))
        names = {MANIFEST, *(entry["path"] for entry in listed_files(manifest))} if manifest else set()
        names |= {RUN, MANIFEST, *run["files"]} if run else set()
        return set(filter(is_inside, names))

    def _published_digest(self) -> str | None:
        run = read_own(self.path(RUN))
        return run["digest"] if run else None

    def _prune(self, deleted: list[str]) -> None:
        """Removes the folders that deleting these names has emptied."""
        folders = {name[:end] for name in deleted for end, letter in enumerate(name) if letter == "/"}
        for folder in sorted(folders, reverse=True):
            self.store.delete_if_empty(self.path(folder))


@dataclasses.dataclass(frozen=True)
class Build:
    """One attempt at the data set that `digest` stands for. A rerun has the same digest, and finds its work."""

    workspace: Workspace
    digest: str

    def staged(self, name: str = "") -> str:
        """Where a file of the data set waits to be published."""
        return self.workspace.work("stage", self.digest, "files", name)

    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        if not is_inside(name):
            raise DataError(f"{name!r} cannot name a file inside the output folder")
        return self.workspace.store.create(self.staged(name))

    def save(self, name: str, value: Any) -> None:
        """Notes plain values for a rerun."""
        storage.write(self._note(name), storage.json_bytes(new_manifest(release=__version__, value=value), None))

    def saved(self, names: Sequence[str]) -> list[Any]:
        """Those of the notes that exist. Another release's do not count, since it may have written other bytes."""
        paths = list(map(self._note, names))
        stats = self.workspace.store.stat_many(paths)
        spans = [(path, 0, stat[0]) for path, stat in zip(paths, stats, strict=True) if stat]
        notes = (parse_own(data) for data in self.workspace.store.read_many(spans) if isinstance(data, bytes))
        return [note["value"] for note in notes if note and "value" in note and note.get("release") == __version__]

    def save_receipt(self, receipt: Receipt) -> None:
        self.save(str(receipt.number), receipt)

    def noted_shards(self) -> list[int]:
        """The numbers of the shards that have a receipt, sound or not."""
        folder = self.workspace.work("stage", self.digest)
        pages = self.workspace.store.list_folder(folder) if storage.is_folder(folder) else ()
        stems = (name.removesuffix(".json") for page in pages for name in page.files)
        return [int(stem) for stem in stems if stem.isdecimal()]

    def saved_receipts(self, numbers: Iterable[int]) -> list[Receipt]:
        """For those of the shards that are staged whole."""
        receipts = [Receipt(*fields) for fields in self.saved(list(map(str, numbers)))]
        missing = missing_files(self.staged(), [entry for receipt in receipts for entry in receipt.entries])
        return [receipt for receipt in receipts if missing.isdisjoint(entry["path"] for entry in receipt.entries)]

    def _note(self, name: str) -> str:
        return self.workspace.work("stage", self.digest, f"{name}.json")


def missing_files(folder: str, entries: list[dict[str, Any]]) -> set[str]:
    """The paths of the entries whose files are absent, or of another size."""
    found = storage.store_for(folder).stat_many([storage.join(folder, entry["path"]) for entry in entries])
    return {entry["path"] for stat, entry in zip(found, entries, strict=True) if not stat or stat[0] != entry["bytes"]}
