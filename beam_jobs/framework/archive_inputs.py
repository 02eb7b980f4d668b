"""Opens the archives among a job's inputs, before the job sees its options."""

import contextlib
import dataclasses
import secrets
import tempfile
from collections.abc import Iterator
from typing import Any

from transforms import __version__, storage
from transforms.hashing import digest
from transforms.stages.workspace import Workspace
from transforms.storage.archives.mounts import Mounts

from .code_digest import code_digest
from .graph import find_option_files
from .job import Job
from .options import Options, flags_of


class ArchiveInputs:
    """A job whose options point into its archives."""

    def __init__(self, job_type: type[Job], options: Options, mounts: Mounts) -> None:
        self._mounts, self.keeps_work = mounts, False
        self.job = job_type(_resolved(options, mounts))
        self._folders = {root: self._archives_in(root) for root in self.job.roots() if not mounts.is_inside(root)}

    def fingerprint(self) -> str | None:
        """Stands for the settings and the whole input, if that is nothing but archives. It opens none of them."""
        if not all(self._folders.values()):
            return None
        job, mounts = self.job, self._mounts
        stats = storage.stat_many([path for path in find_option_files(job) if not mounts.is_inside(path)])
        settings = job.options.values("scan", "layout", "file")
        return digest(__version__, job.name, code_digest(type(job)), settings, job.roots(), mounts.files, stats)

    def open_inner_archives(self) -> None:
        """Those in a folder, or in an archive, that has no other input."""
        mounts, fingerprint = self._mounts, self.fingerprint()
        for root in self.job.roots():
            mounts.show_as_folders(root, self._folders[root] if root in self._folders else self._archives_in(root))
        if mounts.store:
            mounts.store.receipt = {"fingerprint": fingerprint, "paths": mounts.paths}

    def _archives_in(self, root: str) -> list[str]:
        return self._mounts.find_archives(root, self.job.is_example, self.job.options.output)


@contextlib.contextmanager
def archive_inputs(job_type: type[Job], options: Options, is_trial: bool) -> Iterator[ArchiveInputs]:
    """What had to be unpacked is deleted at the end, unless `keeps_work` is set for a job that is still running.

    A trial, which is a preview or a dry run, writes nothing to the output.
    """
    if is_trial:
        with tempfile.TemporaryDirectory(prefix="shardwright-archives-") as work, Mounts(work) as mounts:
            yield ArchiveInputs(job_type, options, mounts)
        return
    workspace, inputs = Workspace(options.output), None
    is_new = storage.is_local(options.output) and not storage.is_folder(options.output)
    # No run trusts what another has unpacked, so each has a folder of its own.
    work = workspace.work("archives", secrets.token_hex(8))
    with Mounts(work, lambda: workspace.last_run().get("archives")) as mounts:
        try:
            yield (inputs := ArchiveInputs(job_type, options, mounts))
        finally:
            if mounts.store and not (inputs and inputs.keeps_work):
                workspace.store.delete_tree(mounts.work)
                workspace.prune(["_work/shardwright/archives/"])
                if is_new:
                    workspace.store.delete_if_empty(options.output)


def _resolved(options: Options, mounts: Mounts) -> Options:
    def resolve(value: Any, as_folder: bool) -> Any:
        if isinstance(value, dict):
            return {key: resolve(item, as_folder) for key, item in value.items()}
        if type(value) is tuple:
            return tuple(resolve(item, as_folder) for item in value)
        return mounts.resolve(value, as_folder) if storage.is_path(value) else value

    flags, old = flags_of(type(options)), options.values("run", "file")
    new = {name: resolve(value, flags[name].role == "run") for name, value in old.items() if name != "output"}
    changes = {name: value for name, value in new.items() if value != old[name]}
    return dataclasses.replace(options, **changes) if changes else options
