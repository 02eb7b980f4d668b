"""What is particular to Flink, and to other runners that Beam reaches through a job server."""

import contextlib
import functools
import os
import shutil
import threading
import traceback
from typing import Any

import grpc
from apache_beam.options.pipeline_options import FlinkRunnerOptions, JobServerOptions, PipelineOptions, PortableOptions

from transforms.errors import UsageError

from ...framework.job import Job
from ..failures import quiet_beam

_EMBEDDED_FLINK = ("[local]", "[auto]")  # values of --flink_master that start Flink inside the job server


def prepare(runner: Any, job: Job, options: PipelineOptions, cleanup: contextlib.ExitStack) -> None:
    if type(runner).__name__ == "FlinkRunner":
        _check_flink(options)
        portable = options.view_as(PortableOptions)
        if options.view_as(FlinkRunnerOptions).flink_master in _EMBEDDED_FLINK and not portable.environment_type:
            portable.environment_type = "LOOPBACK"  # as Beam would, but only later
    if job.options.no_wait and (shares_our_process(options) or _starts_job_server(options)):
        raise UsageError("--no-wait needs a job server (--job_endpoint) and workers that outlive this command")
    if start_server := getattr(runner, "default_job_server", None):
        # Beam would leave its job server running until Python exits.
        def start_and_stop_later(options: PipelineOptions) -> Any:
            server = start_server(options)
            cleanup.callback(server.stop)
            return server

        runner.default_job_server = start_and_stop_later
    if shares_our_process(options):
        _ignore_hang_ups()
    cleanup.enter_context(quiet_beam())


def _starts_job_server(options: PipelineOptions) -> bool:
    uploads_a_jar = options.view_as(FlinkRunnerOptions).flink_submit_uber_jar
    return not options.view_as(PortableOptions).job_endpoint and not uploads_a_jar


def _check_flink(options: PipelineOptions) -> None:
    flink, java = options.view_as(FlinkRunnerOptions), options.view_as(JobServerOptions).job_server_java_launcher
    jar = flink.flink_job_server_jar
    if jar and "://" not in jar and not os.path.isfile(jar):
        raise UsageError(f"--flink_job_server_jar {jar} does not exist")
    if _starts_job_server(options) and not shutil.which(java):
        raise UsageError(f"FlinkRunner starts a job server, which needs `{java}` on PATH")


def shares_our_process(options: PipelineOptions) -> bool:
    return options.view_as(PortableOptions).environment_type == "LOOPBACK"


def uses_stock_image(options: PipelineOptions) -> bool:
    portable = options.view_as(PortableOptions)
    chosen = (
        portable.environment_config or portable.environment_options or options.get_all_options()["sdk_container_image"]
    )
    return portable.environment_type in (None, "DOCKER") and not chosen


def job_id(result: Any) -> str:
    return getattr(result, "_job_id", "")  # Beam has no public way to it


@functools.cache
def _ignore_hang_ups() -> None:
    """The runner hangs up on a worker that it is done with, even after the job. Beam's threads print that as an error.

    A connection that is lost too early fails the job all the same.
    """
    usual = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        in_beam = any("apache_beam" in frame.filename for frame in traceback.extract_tb(failure.exc_traceback))
        if not (in_beam and isinstance(failure.exc_value, grpc.RpcError)):
            usual(failure)

    threading.excepthook = hook
