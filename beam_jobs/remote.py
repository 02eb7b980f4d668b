"""Submits a job to a runner other than the local one."""

from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from .graph import build_graph
from .job import Job


def run_remotely(job: Job, beam_flags: Sequence[str]) -> str | None:
    """Waits for the job, unless its options say not to. Gives its id."""
    pipeline = beam.Pipeline(options=PipelineOptions([*beam_flags, f"--runner={job.options.runner}"]))
    build_graph(pipeline, job)
    result = pipeline.run()
    if not job.options.no_wait:
        result.wait_until_finish()
    return result.job_id() if hasattr(result, "job_id") else None
