"""Starts Beam's own worker processes for FnApiRunner, and connects them to it.

Beam's `multi_processing` mode does the same, but it listens on every interface, imports Beam again in each worker
and waits for ever if one dies. Here they talk through a socket file that only this user can open.
"""

import contextlib
import json
import os
import secrets
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import Any, ClassVar

import grpc
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_fn_api_pb2_grpc as services
from apache_beam.runners.portability.fn_api_runner import worker_handlers as beam_handlers
from apache_beam.runners.worker import data_plane
from apache_beam.transforms import environments
from apache_beam.utils import thread_pool_executor

from transforms.core.progress import Listener
from transforms.errors import ShardwrightError

from .process import WorkerProcess

_SOCKET_PATH_BYTES = 70  # a socket's whole path must fit in about 100


class WorkerPool(contextlib.ExitStack):
    """Forking saves each worker a second of imports, but is safe only in a process that has no other work."""

    open_pools: ClassVar[dict[bytes, "WorkerPool"]] = {}

    def __init__(self, count: int, listener: Listener | None, may_fork: bool) -> None:
        super().__init__()
        self._count, self._listener = count, listener
        self._forks = may_fork and sys.platform == "linux"
        self._token = secrets.token_bytes(8)
        self._workers: list[WorkerProcess] = []
        self._handlers: list[_Handler] = []
        self._death: ShardwrightError | None = None
        self._server: _Server | None = None
        self.environment = _Environment(self._token)

    def __enter__(self) -> "WorkerPool":
        parent = tempfile.gettempdir()
        self._folder = tempfile.mkdtemp(None, "shardwright-", parent if len(parent) < _SOCKET_PATH_BYTES else "/tmp")
        self.callback(shutil.rmtree, self._folder, ignore_errors=True)
        self.callback(self._stop_server)
        events, events_in = os.pipe()
        relay = threading.Thread(target=self._relay, args=[events], daemon=True)
        self.callback(lambda: relay.join() if relay.ident else None)
        for _ in range(self._count):
            self._workers.append(
                WorkerProcess(events_in, self._folder, [worker.orders for worker in self._workers], self._forks)
            )
            self.callback(self._workers[-1].stop)
        os.close(events_in)
        relay.start()  # after the forks, which must not copy a thread's locks
        self.open_pools[self._token] = self
        self.callback(self.open_pools.pop, self._token)
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        death = self._death
        super().__exit__(kind, *details)
        if death and kind and issubclass(kind, Exception):  # Beam only knows that a connection was lost
            raise death from None

    def new_handler(self, state: Any, provision_info: Any, manager: Any) -> "_Handler":
        self._server = self._server or _Server(f"unix:{self._folder}/socket", state, manager)
        worker = self._workers[len(self._handlers)]
        self._handlers.append(_Handler(worker, state, provision_info, self._server))
        worker.connect(self._handlers[-1].worker_id, self._on_end)
        return self._handlers[-1]

    def _on_end(self, death: ShardwrightError | None) -> None:
        """The job cannot finish without any one worker, so nobody is left to wait for the others."""
        self._death = self._death or death
        for handler in self._handlers:
            handler.abandon(self._death or ShardwrightError("the workers were stopped"))

    def _relay(self, events: int) -> None:
        with open(events, "rb") as lines:
            for line in lines:
                if self._listener:
                    self._listener(*json.loads(line))

    def _stop_server(self) -> None:
        if self._server:
            self._server.grpc.stop(None)


class _Server:
    """The services of Beam's GrpcServer that a worker needs, at one private address."""

    def __init__(self, address: str, state: Any, manager: Any) -> None:
        limits = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]
        pings = [("grpc.http2.max_pings_without_data", 0), ("grpc.http2.max_ping_strikes", 0)]
        self.grpc = grpc.server(thread_pool_executor.shared_unbounded_instance(), options=limits + pings)
        self.control_handler = beam_handlers.BeamFnControlServicer(manager)
        self.data_plane_handler = data_plane.BeamFnDataServicer()
        services.add_BeamFnControlServicer_to_server(self.control_handler, self.grpc)
        services.add_BeamFnDataServicer_to_server(self.data_plane_handler, self.grpc)
        services.add_BeamFnStateServicer_to_server(beam_handlers.GrpcStateServicer(state), self.grpc)
        self.control_port = self.data_port = self.state_port = self.logging_port = address
        self.grpc.add_insecure_port(address)
        self.grpc.start()


class _Handler(beam_handlers.GrpcWorkerHandler):
    def __init__(self, worker: WorkerProcess, state: Any, provision_info: Any, server: _Server) -> None:
        super().__init__(state, provision_info, server)
        self._worker = worker
        # Workers end by being killed, which must not make the threads that read from them print a traceback.
        quietly = _suppressing(grpc.RpcError)
        self.control_conn._read_thread = threading.Thread(target=quietly(self.control_conn._read), daemon=True)
        self.data_conn._read_inputs = quietly(self.data_conn._read_inputs)

    def port_from_worker(self, address: str) -> str:
        return address

    def start_worker(self) -> None:
        """The pool has done that."""

    def close(self) -> None:
        self._worker.kill()
        self.control_conn.push(beam_handlers.BeamFnControlServicer._DONE_MARKER)
        with contextlib.suppress(Exception):  # it raises whatever ended the connection
            self.data_conn.close()

    def abandon(self, error: Exception) -> None:
        """Wakes whoever waits for this worker, now or later."""

        def refuse(request: Any) -> None:
            if request is not beam_handlers.BeamFnControlServicer._DONE_MARKER:
                raise error

        self._worker.kill()
        self.control_conn.push, push = refuse, self.control_conn.push
        push(beam_handlers.BeamFnControlServicer._DONE_MARKER)
        self.data_conn._exception = error
        with contextlib.suppress(RuntimeError):  # an answer came in meanwhile
            self.control_conn.abort(error)


@contextlib.contextmanager
def _suppressing(kind: type[Exception]) -> Iterator[None]:
    """`contextlib.suppress`, as a decorator."""
    with contextlib.suppress(kind):
        yield


class _Environment(environments.EmbeddedPythonEnvironment):
    """For any environment but an embedded one, FnApiRunner opens its own server on every interface."""

    def __init__(self, token: bytes) -> None:
        super().__init__(capabilities=environments.python_sdk_capabilities())
        self._token = token

    def to_runner_api_parameter(self, context: Any) -> tuple[str, bytes]:
        return python_urns.EMBEDDED_PYTHON, self._token


@beam_handlers.WorkerHandler.register_environment(python_urns.EMBEDDED_PYTHON, bytes)
def _create_handler(token: bytes, state: Any, provision_info: Any, manager: Any) -> Any:
    if token in WorkerPool.open_pools:
        return WorkerPool.open_pools[token].new_handler(state, provision_info, manager)
    return beam_handlers.EmbeddedWorkerHandler(None, state, provision_info, manager)
