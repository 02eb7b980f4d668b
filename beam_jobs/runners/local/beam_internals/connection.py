"""The runner's end of its connections to the worker processes: a server, and a handler for each worker."""

import contextlib
import secrets
import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_fn_api_pb2_grpc as services
from apache_beam.runners.portability.fn_api_runner import worker_handlers as beam_handlers
from apache_beam.runners.worker import data_plane
from apache_beam.transforms import environments
from apache_beam.utils import thread_pool_executor

HandlerFactory = Callable[[Any, Any, Any], "Handler"]  # takes Beam's state, provision info and worker manager
_factories: dict[bytes, HandlerFactory] = {}


@contextlib.contextmanager
def worker_environment(new_handler: HandlerFactory) -> Iterator[environments.Environment]:
    """An environment for whose workers FnApiRunner calls `new_handler`."""
    token = secrets.token_bytes(8)
    _factories[token] = new_handler
    try:
        yield _Environment(token)
    finally:
        del _factories[token]


class Server:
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


class Handler(beam_handlers.GrpcWorkerHandler):
    def __init__(self, kill_worker: Callable[[], None], state: Any, provision_info: Any, server: Server) -> None:
        super().__init__(state, provision_info, server)
        self._kill_worker = kill_worker
        # Workers end by being killed, which must not make the threads that read from them print a traceback.
        quietly = _suppressing(grpc.RpcError)
        self.control_conn._read_thread = threading.Thread(target=quietly(self.control_conn._read), daemon=True)
        self.data_conn._read_inputs = quietly(self.data_conn._read_inputs)

    def port_from_worker(self, address: str) -> str:
        return address

    def start_worker(self) -> None:
        """The pool has done that."""

    def close(self) -> None:
        self._kill_worker()
        self.control_conn.push(beam_handlers.BeamFnControlServicer._DONE_MARKER)
        with contextlib.suppress(Exception):  # it raises whatever ended the connection
            self.data_conn.close()

    def abandon(self, error: Exception) -> None:
        """Wakes whoever waits for this worker, now or later."""

        def refuse(request: Any) -> None:
            if request is not beam_handlers.BeamFnControlServicer._DONE_MARKER:
                raise error

        self._kill_worker()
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
    if token in _factories:
        return _factories[token](state, provision_info, manager)
    return beam_handlers.EmbeddedWorkerHandler(None, state, provision_info, manager)
