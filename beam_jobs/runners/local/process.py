"""A local worker process, from the outside."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable

from transforms.errors import ShardwrightError

from . import harness

_SPAWN = """
import json, sys
sys.path = json.loads(sys.argv[1])
from beam_jobs.runners.local.startup import import_beam
import_beam(runs_locally=True)
from beam_jobs.runners.local.harness import serve
serve(*map(int, sys.argv[2:]))
"""


class WorkerProcess:
    """`inherited` holds the other workers' pipes, which a fork must close."""

    def __init__(self, events: int, folder: str, inherited: list[int], forks: bool) -> None:
        orders_out, self.orders = os.pipe()
        self._process: subprocess.Popen | None = None
        if not forks:
            command = [sys.executable, "-P", "-c", _SPAWN, json.dumps(sys.path), str(orders_out), str(events)]
            self._process = subprocess.Popen(
                command, pass_fds=(orders_out, events), stdin=subprocess.DEVNULL, process_group=0
            )
        self._pid = self._process.pid if self._process else os.fork()
        if self._pid == 0:
            for pipe in (self.orders, *inherited):
                os.close(pipe)
            harness.serve(orders_out, events)
        os.close(orders_out)
        self._tell(folder)
        self._ended = threading.Lock()
        self._status: int | None = None
        self._was_killed = False

    def connect(self, worker_id: str, on_end: Callable[[ShardwrightError | None], None]) -> None:
        def watch() -> None:
            status = self._wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            death = ShardwrightError(f"a worker process died ({cause}). If memory ran out, try fewer --workers.")
            on_end(None if self._was_killed else death)

        with contextlib.suppress(BrokenPipeError):
            self._tell(worker_id)
        threading.Thread(target=watch, daemon=True).start()

    def kill(self) -> None:
        """Whatever a worker was doing is safe to cut short."""
        if self._status is None:
            self._was_killed = True
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def stop(self) -> None:
        self.kill()
        self._wait()
        os.close(self.orders)

    def _tell(self, text: str) -> None:
        os.write(self.orders, json.dumps(text).encode() + b"\n")

    def _wait(self) -> int:
        with self._ended:
            if self._status is None:
                process = self._process
                self._status = process.wait() if process else os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            return self._status
