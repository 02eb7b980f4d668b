"""Submits a job to a runner other than the local one."""

import contextlib
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    DebugOptions,
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    TestOptions,
)
from apache_beam.runners.runner import create_runner

from transforms.errors import ShardwrightError, UsageError

from ...framework.job import Job
from ..failures import explained_failures
from . import dataflow, portable
from .shared_output import SharedOutput
from .worker_package import build_wheel

_SHOWN_CHARACTERS = 4000


class Submission(NamedTuple):
    finished: bool
    job_id: str | None  # None for a dry run or a template, which start no job


def run_remotely(job: Job, beam_flags: Sequence[str], build: Callable[[beam.Pipeline, bool], None]) -> Submission:
    """Waits for the job, unless its options say not to. `build` is told whether the pipeline will run now."""
    options = PipelineOptions([*beam_flags, f"--runner={job.options.runner}"])
    with contextlib.ExitStack() as cleanup:
        logging.root.addFilter(_is_not_from_beam)
        cleanup.callback(logging.root.removeFilter, _is_not_from_beam)
        runner = _create_runner(job.options.runner)
        service = dataflow if type(runner).__name__ == "DataflowRunner" else portable
        service.prepare(runner, job, options, cleanup)
        if not service.shares_our_process(options):
            folder = cleanup.enter_context(tempfile.TemporaryDirectory())
            _stage(options, build_wheel(folder, job, pinned=service.uses_stock_image(options)))
        try:
            pipeline = beam.Pipeline(runner, options)
        except ValueError as error:
            raise UsageError(str(error)) from None
        is_dry = options.view_as(TestOptions).dry_run or options.view_as(GoogleCloudOptions).template_location
        build(pipeline, not is_dry)
        with SharedOutput(job.options.output, pipeline) as output, _runner_failures(job):
            result = pipeline.run()
            job_id = service.job_id(result)
            if job_id is None or job.options.no_wait:
                output.leave_to_the_workers()
                return Submission(False, job_id)
            _wait(result, job_id)
            output.check_after_the_run()
        return Submission(True, job_id)


def _is_not_from_beam(record: logging.LogRecord) -> bool:
    """To the root logger Beam sends notes on type hints, and pages of Java's frames for errors that it also raises."""
    return "apache_beam" not in record.pathname


def _create_runner(name: str) -> Any:
    try:
        return create_runner(name)
    except (ValueError, AttributeError):
        raise UsageError(f"--runner {name}: no such runner. Try DirectRunner, FlinkRunner or DataflowRunner.") from None
    except ImportError as error:
        raise UsageError(f"--runner {name}: {error}") from None


def _stage(options: PipelineOptions, wheel: str) -> None:
    setup = options.view_as(SetupOptions)
    setup.extra_packages = [wheel, *(setup.extra_packages or ())]
    # Beam warns that a wheel might not suit the workers, but ours is pure Python.
    logging.getLogger("apache_beam.runners.portability.stager").setLevel(logging.ERROR)
    options.view_as(DebugOptions).add_experiment("disable_logging_submission_environment")  # it needs pip


def _wait(result: Any, job_id: str) -> None:
    try:
        state = result.wait_until_finish()
    except KeyboardInterrupt:
        raise ShardwrightError(
            f"interrupted, but job {job_id} may still be running. Cancel it on the runner before you run it again."
        ) from None
    if state != "DONE":
        raise ShardwrightError(f"job {job_id} ended in the state {state}")


@contextlib.contextmanager
def _runner_failures(job: Job) -> Iterator[None]:
    """A traceback of the submitting process would say nothing about a cluster's trouble."""
    try:
        with explained_failures():
            yield
    except ShardwrightError:
        raise
    except Exception as error:
        raise ShardwrightError(f"{job.options.runner} failed: {str(error)[-_SHOWN_CHARACTERS:]}") from None
