"""A local worker process, from the outside."""

import contextlib
import errno
import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable

from transforms.errors import ShardwrightError

from ... import bootstrap
from .. import memory
from . import harness


class WorkerProcess:
    """`inherited` holds the other workers' pipes, which a fork must close."""

    def __init__(self, events: int, folder: str, inherited: list[int], forks: bool) -> None:
        commands_out, self.commands = os.pipe()
        self._process: subprocess.Popen | None = None
        if not forks:
            command = bootstrap.command(harness.__name__, str(commands_out), str(events))
            self._process = subprocess.Popen(
                command, pass_fds=(commands_out, events), stdin=subprocess.DEVNULL, process_group=0
            )
        self._pid = self._process.pid if self._process else os.fork()
        if self._pid == 0:
            for pipe in (self.commands, *inherited):
                os.close(pipe)
            harness.serve(commands_out, events)
        os.close(commands_out)
        self._tell(folder)
        self._ended = threading.Lock()
        self._status: int | None = None
        self._was_killed = False

    def connect(self, worker_id: str, on_end: Callable[[ShardwrightError | None], None]) -> None:
        def watch() -> None:
            status = self._wait()
            on_end(None if self._was_killed else _explain_death(status))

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
        os.close(self.commands)

    def _tell(self, text: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # `watch` reports a dead worker
            os.write(self.commands, json.dumps(text).encode() + b"\n")

    def _wait(self) -> int:
        with self._ended:
            if self._status is None:
                process = self._process
                self._status = process.wait() if process else os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            return self._status


def _explain_death(status: int) -> ShardwrightError:
    if status == errno.ENOMEM:
        return memory.out_of_memory()
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return ShardwrightError(f"a worker process died ({cause}). If memory ran out: {memory.advice()}")
