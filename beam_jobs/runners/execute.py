"""Runs a job's graph, here or on a cluster."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, TestOptions

from transforms import storage
from transforms.core.progress import Listener
from transforms.dataset.manifest import REPORT, RUN, read_manifest, read_own
from transforms.errors import ShardwrightError, UsageError
from transforms.stages.workspace import Workspace
from transforms.storage.lease import CLUSTER_SECONDS, LOCAL_SECONDS, Lease

from ..framework.archive_inputs import ArchiveInputs, archive_inputs
from ..framework.graph import build_graph, check_old_rejects
from ..framework.job import Job
from ..framework.options import Options
from ..framework.preview import Preview, preview_graph, read_preview
from .failures import explained_failures


class Outcome(NamedTuple):
    output: str
    report: dict[str, Any] | None  # None if the job is still running
    was_up_to_date: bool = False
    job_id: str | None = None


def execute(
    job_type: type[Job],
    options: Options,
    beam_flags: Sequence[str],
    listener: Listener | None = None,
    may_fork: bool = False,
) -> Outcome:
    if storage.is_local(options.output):  # before an archive's index is saved there
        _check_output(options.output)
    is_dry = bool(beam_flags) and bool(PipelineOptions(list(beam_flags)).view_as(TestOptions).dry_run)
    if is_dry and "dataflow" not in options.runner.lower():  # Beam's other runners would run the job all the same
        raise UsageError("--dry_run works only with DataflowRunner. To try a job without writing, use --preview.")
    with archive_inputs(job_type, options, is_trial=is_dry) as inputs:
        check_paths(inputs.job)
        if outcome := _unchanged_archives(inputs):
            return outcome
        inputs.open_inner_archives()
        outcome = _run(inputs.job, beam_flags, listener, may_fork)
        inputs.keeps_work = outcome.report is None
        return outcome


def _unchanged_archives(inputs: ArchiveInputs) -> Outcome | None:
    """The graph tells an up-to-date output by listing the input, which would mean reading whole tar files."""
    job, workspace = inputs.job, Workspace(inputs.job.options.output)
    if job.options.overwrite or job.options.no_wait or not (fingerprint := inputs.fingerprint()):
        return None
    run = workspace.last_run()
    if (run.get("archives") or {}).get("fingerprint") != fingerprint or not workspace.whole_manifest(run):
        return None
    if storage.is_folder(workspace.work()):  # another run is at work, or has left some to finish
        return None
    check_old_rejects(job)
    job.finish()
    return Outcome(workspace.output, storage.read_json(workspace.path(REPORT)), was_up_to_date=True)


def _run(job: Job, beam_flags: Sequence[str], listener: Listener | None, may_fork: bool) -> Outcome:
    options = job.options
    earlier_run: str | None = None
    seconds = LOCAL_SECONDS if options.runs_locally else CLUSTER_SECONDS
    workspace = Workspace.for_writing(options.output, Lease(options.output, seconds))
    with (
        _locked(options.output),
        explained_failures(),
        contextlib.ExitStack() as renewing,
        contextlib.ExitStack() as held,
    ):

        def build(pipeline: beam.Pipeline, will_run: bool = True) -> None:
            nonlocal earlier_run
            # Only now, since the local workers are forked first, and a fork must copy no thread.
            if workspace.lease and will_run:
                workspace.lease.acquire()
                held.callback(_leave, workspace)
                renewing.enter_context(workspace.lease.kept_alive())
            earlier_run = workspace.last_run().get("id")
            build_graph(pipeline, job, lease=workspace.lease)

        if options.runs_locally:
            from .local.runner import run_locally  # a remote run must not depend on Beam's private parts

            run_locally(build, options.workers, beam_flags, listener, may_fork)
        else:
            from .remote import run_remotely

            finished, job_id = run_remotely(job, beam_flags, build)
            if not finished:
                held.pop_all()  # the job's workers end the lease
                return Outcome(options.output, None, job_id=job_id)
        read_manifest(options.output)
        was_up_to_date = earlier_run == workspace.last_run().get("id")
        return Outcome(options.output, storage.read_json(workspace.path(REPORT)), was_up_to_date)


def _leave(workspace: Workspace) -> None:
    with contextlib.suppress(ShardwrightError, OSError):  # the run's own failure says more, and the lease will lapse
        workspace.leave()


def preview(job_type: type[Job], options: Options) -> Preview:
    """Runs the job on a sample, in this process and in a temporary folder."""
    from .local.runner import run_locally

    with (
        archive_inputs(job_type, options, is_trial=True) as inputs,
        tempfile.TemporaryDirectory(prefix="shardwright-preview-") as folder,
        explained_failures(),
    ):
        check_paths(job := inputs.job)
        inputs.open_inner_archives()
        run_locally(lambda pipeline: preview_graph(pipeline, job, folder), workers=1)
        return read_preview(job, folder)


def check_paths(job: Job) -> None:
    output = job.options.output
    for root in job.roots():
        if not storage.is_folder(root) and storage.stat(root) is None:
            raise UsageError(f"the input {root} does not exist")
        inner, outer = (storage.store_for(path).canonical(path) + "/" for path in (output or "/", root))
        if output and inner == outer:
            raise UsageError("--output must not be the input folder itself; a folder inside it will do")
        if inner.startswith(outer) and _holds_input(job, output):
            raise UsageError(f"--output {output} holds input files, which would be left out; choose a new folder")
    _check_output(output)


def _check_output(output: str) -> None:
    if output and storage.stat(output):
        raise UsageError(f"--output must be a folder, but {output} is a file")


def _holds_input(job: Job, folder: str) -> bool:
    if not storage.is_folder(folder) or read_own(storage.join(folder, RUN)):
        return False
    return any(
        any(job.wants(storage.join(folder, name)) for name in page.files if name[0] != ".")
        or any(_holds_input(job, storage.join(folder, name)) for name in page.folders if name != "_work")
        for page in storage.store_for(folder).list_folder(folder)
    )


@contextlib.contextmanager
def _locked(output: str) -> Iterator[None]:
    """The lock is on the folder itself, so it needs no file, and ends with the process however that ends."""
    if not storage.is_local(output):
        yield
        return
    is_new = not os.path.isdir(output)
    os.makedirs(output, exist_ok=True)
    folder = os.open(output, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_new = False
            raise ShardwrightError(f"another run is writing to {output}") from None
        except OSError:  # some network file systems cannot lock a folder
            pass
        yield
    finally:
        if is_new:
            storage.store_for(output).delete_if_empty(output)
        os.close(folder)
