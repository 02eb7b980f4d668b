"""The inside of a local worker process."""

import json
import logging
import os
import shutil
import signal
import threading
import traceback
from collections.abc import Callable
from typing import Any, NoReturn, TextIO

import pyarrow as pa
from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.worker.sdk_worker import SdkHarness

from transforms import progress
from transforms.escaping import encodable


def serve(orders: int, events: int) -> NoReturn:
    """`orders` is a pipe that brings the socket's folder and then our id; `events` one that takes progress."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner hears it too, and ends us
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for name in ("apache_beam", "grpc"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        pa.set_cpu_count(1)  # each core has a worker of its own
        progress.listener = lambda *event: os.write(events, json.dumps(event).encode() + b"\n")
        lines = open(orders)  # noqa: SIM115  (open for as long as the process lives)
        folder, worker_id = json.loads(lines.readline()), lines.readline()
        watchdog = threading.Thread(target=_end_with_runner, args=(lines, folder))
        watchdog.start()
        if worker_id:
            _QuietHarness(f"unix:{folder}/socket", worker_id=json.loads(worker_id)).run()
        watchdog.join()
    finally:
        os._exit(1)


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
