"""The inside of a local worker process. Beam is imported late here, so that `import_beam` comes first."""

import collections
import errno
import importlib
import json
import logging
import os
import shutil
import signal
import threading
import time
import traceback
from typing import NoReturn, TextIO

from .. import memory
from .startup import import_beam

_REPORT_SECONDS = 0.2
# Libraries load these on first use. A worker has time for them while the runner builds the graph.
_NEEDED_LATER = ("grpc._channel", "numpy.ma", "pyarrow.acero")


def main(commands: str, events: str) -> NoReturn:
    """The start of a worker that was not forked."""
    import_beam(runs_locally=True)
    serve(int(commands), int(events))


def serve(commands: int, events: int) -> NoReturn:
    """Reads the socket's folder and then its id from the pipe `commands`, and writes progress to the pipe `events`."""
    import pyarrow as pa

    from transforms.core import progress

    from .beam_internals.harness import run_harness

    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner hears it too, and ends us
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for name in ("apache_beam", "grpc"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        threading.excepthook = lambda failure: _exit_if_out_of_memory(failure.exc_value)
        pa.set_cpu_count(1)  # each core has a worker of its own
        progress.listener = _Reporter(events)
        for name in _NEEDED_LATER:
            importlib.import_module(name)
        lines = open(commands)  # noqa: SIM115  (open for as long as the process lives)
        folder, worker_id = json.loads(lines.readline()), lines.readline()
        watchdog = threading.Thread(target=_end_with_runner, args=(lines, folder))
        watchdog.start()
        if worker_id:
            run_harness(f"unix:{folder}/socket", json.loads(worker_id))
        watchdog.join()
    except Exception as error:
        _exit_if_out_of_memory(error)
    finally:
        os._exit(1)


def _exit_if_out_of_memory(error: BaseException | None) -> None:
    """The runner would wait for ever for a thread that is gone. It hears of other failures by itself."""
    if memory.ran_out("".join(traceback.format_exception(error))):
        os._exit(errno.ENOMEM)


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


def _end_with_runner(commands: TextIO, folder: str) -> NoReturn:
    """The pipe closes when the runner ends, however it ends."""
    commands.read()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
