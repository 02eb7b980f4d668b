"""The inside of a local worker process."""

import collections
import importlib
import json
import logging
import os
import shutil
import signal
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn, TextIO

import pyarrow as pa
from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.worker.bundle_processor import BundleProcessor
from apache_beam.runners.worker.sdk_worker import SdkHarness

from transforms.core import progress
from transforms.core.escaping import encodable

from .shortcuts import shortcuts

_REPORT_SECONDS = 0.2
# Libraries load these on first use. A worker has time for them while the runner builds the graph.
_NEEDED_LATER = ("grpc._channel", "numpy.ma", "pyarrow.acero")


def serve(orders: int, events: int) -> NoReturn:
    """`orders` is a pipe that brings the socket's folder and then our id; `events` one that takes progress."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner hears it too, and ends us
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for name in ("apache_beam", "grpc"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        pa.set_cpu_count(1)  # each core has a worker of its own
        progress.listener = _Reporter(events)
        BundleProcessor.monitoring_infos = lambda _: []  # nothing reads Beam's metrics, which are slow to gather
        for name in _NEEDED_LATER:
            importlib.import_module(name)
        lines = open(orders)  # noqa: SIM115  (open for as long as the process lives)
        folder, worker_id = json.loads(lines.readline()), lines.readline()
        watchdog = threading.Thread(target=_end_with_runner, args=(lines, folder))
        watchdog.start()
        if worker_id:
            with shortcuts():
                _QuietHarness(f"unix:{folder}/socket", worker_id=json.loads(worker_id)).run()
        watchdog.join()
    finally:
        os._exit(1)


class _Reporter:
    """Sends progress a few times a second, since each message takes a core from a worker."""

    def __init__(self, events: int) -> None:
        self._events = events
        self._unsent: collections.Counter[str] = collections.Counter()
        self._sent_at: dict[str, float] = {}

    def __call__(self, phase: str, expected: int, done: int) -> None:
        self._unsent[phase] += done
        if expected or time.monotonic() > self._sent_at.get(phase, 0) + _REPORT_SECONDS:
            os.write(self._events, json.dumps([phase, expected, self._unsent.pop(phase)]).encode() + b"\n")
            self._sent_at[phase] = time.monotonic() if done else 0


def _end_with_runner(orders: TextIO, folder: str) -> NoReturn:
    """The pipe closes when the runner ends, however it ends."""
    orders.read()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


class _QuietHarness(SdkHarness):
    """Sends an error to the runner without also printing its traceback."""

    def _execute(self, task: Callable[[], Any], request: Any) -> None:
        def attempt() -> Any:
            try:
                return task()
            except Exception:
                return beam_fn_api_pb2.InstructionResponse(
                    instruction_id=request.instruction_id, error=encodable(traceback.format_exc())
                )

        super()._execute(attempt, request)
