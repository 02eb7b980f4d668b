"""Starts Beam's own worker processes for FnApiRunner, and connects them to it.

Beam's `multi_processing` mode does the same, but it listens on every interface, imports Beam again in each worker
and waits for ever if one dies. Here they talk through a socket file that only this user can open.
"""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
import threading
import traceback
from typing import Any

from transforms.core.progress import Listener
from transforms.errors import ShardwrightError

from .. import memory
from .beam_internals.connection import Handler, Server, worker_environment
from .process import WorkerProcess

# gRPC reads a socket's path as a URI, where `#`, `?` and `%` are special, and the whole path must fit in 104 bytes.
_FITS_A_SOCKET = re.compile(r"[\w./-]{1,70}", re.ASCII)
# For the stacks of gRPC's threads, whose number follows the machine's cores. It hangs if it cannot start one.
_ROOM_BYTES = (64 + 8 * min(max(os.cpu_count() or 1, 4), 16)) << 20
_ROOM_BYTES_PER_WORKER = 16 << 20


class WorkerPool(contextlib.ExitStack):
    """Forking saves each worker a second of imports, but is safe only in a process that has no other work."""

    def __init__(self, count: int, listener: Listener | None, may_fork: bool) -> None:
        super().__init__()
        self._count, self._listener = count, listener
        self._forks = may_fork and sys.platform == "linux"
        self._workers: list[WorkerProcess] = []
        self._handlers: list[Handler] = []
        self._death: ShardwrightError | None = None
        self._server: Server | None = None
        self._lost_a_thread = False

    def __enter__(self) -> "WorkerPool":
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self) -> None:
        memory.require_room(_ROOM_BYTES + self._count * _ROOM_BYTES_PER_WORKER)
        self._folder = _socket_folder()
        self.callback(shutil.rmtree, self._folder, ignore_errors=True)
        self.callback(self._stop_server)
        events, events_in = os.pipe()
        relay = threading.Thread(target=self._relay, args=[events], daemon=True)
        self.callback(lambda: relay.join() if relay.ident else None)
        for _ in range(self._count):
            self._workers.append(
                WorkerProcess(events_in, self._folder, [worker.commands for worker in self._workers], self._forks)
            )
            self.callback(self._workers[-1].stop)
        os.close(events_in)
        relay.start()  # after the forks, which must not copy a thread's locks
        self._usual_hook, threading.excepthook = threading.excepthook, self._on_thread_failure
        self.callback(setattr, threading, "excepthook", self._usual_hook)
        self.environment = self.enter_context(worker_environment(self._new_handler))

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        death = self._death
        super().__exit__(kind, *details)
        if death and kind and issubclass(kind, Exception):  # Beam only knows that a connection was lost
            raise death from None

    def _new_handler(self, state: Any, provision_info: Any, manager: Any) -> Handler:
        self._server = self._server or Server(f"unix:{self._folder}/socket", state, manager)
        worker = self._workers[len(self._handlers)]
        self._handlers.append(Handler(worker.kill, state, provision_info, self._server))
        worker.connect(self._handlers[-1].worker_id, self._on_end)
        return self._handlers[-1]

    def _on_end(self, death: ShardwrightError | None) -> None:
        """The job cannot finish without any one worker, so nobody is left to wait for the others."""
        self._death = self._death or death
        for handler in self._handlers:
            handler.abandon(self._death or ShardwrightError("the workers were stopped"))

    def _on_thread_failure(self, failure: threading.ExceptHookArgs) -> None:
        """Beam would wait for ever for one of its threads that ran out of memory."""
        if not memory.ran_out("".join(traceback.format_exception(failure.exc_value))):
            self._usual_hook(failure)
            return
        self._lost_a_thread = True
        self._on_end(memory.out_of_memory())
        for worker in self._workers:
            worker.kill()

    def _relay(self, events: int) -> None:
        with open(events, "rb") as lines:
            for line in lines:
                if self._listener:
                    self._listener(*json.loads(line))

    def _stop_server(self) -> None:
        if self._server and not self._lost_a_thread:  # stopping waits for the server's own thread
            self._server.grpc.stop(None)


def _socket_folder() -> str:
    for parent in filter(_FITS_A_SOCKET.fullmatch, (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm")):
        with contextlib.suppress(OSError):
            return tempfile.mkdtemp(prefix="shardwright-", dir=parent)
    raise ShardwrightError(
        "there is no folder for the workers' socket. Set TMPDIR to a short path of letters and digits, "
        "or use --workers 1."
    )
