"""What is particular to Dataflow."""

import contextlib
import logging
import re
import sys
from collections.abc import Iterator
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, WorkerOptions

from transforms import storage
from transforms.errors import UsageError
from transforms.hashing import digest

from ...framework.job import Job
from .worker_package import paths_of


def prepare(runner: Any, job: Job, options: PipelineOptions, cleanup: contextlib.ExitStack) -> None:
    """Left to itself, Beam would create a bucket and run gcloud to make up for missing options."""
    cloud = options.view_as(GoogleCloudOptions)
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not getattr(cloud, name)]:
        raise UsageError(f"DataflowRunner needs {', '.join(missing)}")
    cloud.staging_location = cloud.staging_location or cloud.temp_location
    for name in ("temp_location", "staging_location"):
        if not re.fullmatch(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/.+", getattr(cloud, name)):
            raise UsageError(f"--{name} must be like gs://BUCKET/FOLDER, not {getattr(cloud, name)}")
    # An image of the user's own may hold a config or a class file.
    for path in [*job.roots(), *paths_of(job, "run"), *(paths_of(job, "file") if uses_stock_image(options) else ())]:
        if storage.is_local(path):
            raise UsageError(f"Dataflow's workers cannot reach {path}; use a gs:// or s3:// path")
    # Dataflow refuses a second running job of the same name, which keeps an output to one writer.
    cloud.job_name = cloud.job_name or f"shardwright-{digest(job.options.output)[:16]}"
    cleanup.enter_context(_job_messages_shown())


def shares_our_process(options: PipelineOptions) -> bool:
    return False


def uses_stock_image(options: PipelineOptions) -> bool:
    return not options.view_as(WorkerOptions).sdk_container_image


def job_id(result: Any) -> str | None:
    if not getattr(result, "has_job", False):
        return None
    # Airflow finds the job by these very words.
    print(f"Created job with id: [{result.job_id()}]", file=sys.stderr, flush=True)
    return result.job_id()


@contextlib.contextmanager
def _job_messages_shown() -> Iterator[None]:
    logger = logging.getLogger("apache_beam.runners.dataflow.dataflow_runner")
    level = logger.level
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(level)
