"""Runs a pipeline on this machine with FnApiRunner. Beam's `DirectRunner` would first try to download Prism."""

import contextlib
from collections.abc import Callable, Sequence

import apache_beam as beam

from transforms.core import progress
from transforms.core.progress import Listener
from transforms.errors import UsageError

from ..failures import quiet_beam
from .beam_internals.runner import CachedOptions, LocalRunner
from .beam_internals.shortcuts import shortcuts
from .cores import usable_cores
from .workers import WorkerPool


def run_locally(
    build: Callable[[beam.Pipeline], None],
    workers: int | None = None,
    beam_flags: Sequence[str] = (),
    listener: Listener | None = None,
    may_fork: bool = False,
) -> None:
    """One worker runs in this process. More are processes of their own, since much of a scan holds the GIL."""
    if any(flag.startswith(("--direct_running_mode", "--direct_num_workers")) for flag in beam_flags):
        raise UsageError("use --workers N instead of --direct_running_mode and --direct_num_workers")
    workers = workers or usable_cores()
    options = CachedOptions(list(beam_flags), direct_num_workers=workers, pipeline_type_check=False)
    with contextlib.ExitStack() as stack:
        stack.enter_context(quiet_beam())
        stack.enter_context(shortcuts())
        if workers == 1:
            stack.callback(setattr, progress, "listener", progress.listener)
            progress.listener, environment = listener, None
        else:
            environment = stack.enter_context(WorkerPool(workers, listener, may_fork)).environment
        pipeline = beam.Pipeline(LocalRunner(environment), options)
        build(pipeline)
        pipeline.run(test_runner_api=False)
