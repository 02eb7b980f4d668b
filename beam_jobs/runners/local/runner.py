"""Beam's FnApiRunner, set up for one machine.

`DirectRunner` itself would first try to download Prism.
"""

import contextlib
import graphlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, fn_runner

from transforms.core import progress
from transforms.core.progress import Listener
from transforms.errors import UsageError

from .shortcuts import shortcuts
from .workers import WorkerPool


class _Runner(FnApiRunner):
    def run_stages(self, context: Any, stages: list[Any]) -> Any:
        """Beam takes the first stage that has a PCollection for the one that makes it, but may sort a reader first.

        A PCollection that is both a main and a side input then reaches the latter empty, in some runs.
        """
        before = {stage: stage.must_follow & set(stages) for stage in stages}
        return super().run_stages(context, list(graphlib.TopologicalSorter(before).static_order()))

    def _get_bundle_manager(self, context: Any) -> Any:
        manager = super()._get_bundle_manager(context)
        if isinstance(manager, fn_runner.ParallelBundleManager):
            manager.__class__ = _BusyBundles
        return manager


class _BusyBundles(fn_runner.ParallelBundleManager):
    """Starts no bundle that would get no input. Most stages have a single element, however many workers there are."""

    def process_bundle(self, inputs: Any, *more: Any, **named: Any) -> Any:
        parts = {name: buffer.partition(self.bundle_context_manager.num_workers) for name, buffer in inputs.items()}
        busy = [number for some in parts.values() for number, part in enumerate(some) if any(part)]
        self._num_workers = 1 + max(busy, default=0)
        return super().process_bundle({name: _Parts(some) for name, some in parts.items()}, *more, **named)


class _Parts(list):
    def partition(self, count: int) -> list[list[bytes]]:
        return self[:count]


class _Options(PipelineOptions):
    def view_as(self, kind: type) -> Any:
        """Views share their values, so one of each kind will do. Beam parses the flags anew, twice for each step."""
        views = self.__dict__.setdefault("_views", {})
        if kind not in views:
            views[kind] = super().view_as(kind)
        return views[kind]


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
    options = _Options(list(beam_flags), direct_num_workers=workers, pipeline_type_check=False)
    with contextlib.ExitStack() as stack:
        stack.enter_context(quiet_beam())
        stack.enter_context(shortcuts())
        if workers == 1:
            stack.callback(setattr, progress, "listener", progress.listener)
            progress.listener, environment = listener, None
        else:
            environment = stack.enter_context(WorkerPool(workers, listener, may_fork)).environment
        pipeline = beam.Pipeline(_Runner(environment), options)
        build(pipeline)
        pipeline.run(test_runner_api=False)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as file:
        quota, period = map(int, file.read().split())  # a container's share; "max" is no number
        return min(cores, -(-quota // period))
    return cores


@contextlib.contextmanager
def quiet_beam() -> Iterator[None]:
    """Beam logs a traceback for every error, which we raise anyway."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, ("apache_beam", "grpc"))}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)
