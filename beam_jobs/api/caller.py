"""Runs a job from Python, in a child process. The caller's process imports neither Beam nor `transforms` for it."""

import contextlib
import importlib
import io
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping, Set
from typing import IO, TYPE_CHECKING, Any, cast

from .. import bootstrap, library_name

if TYPE_CHECKING:
    from ..framework.job import Job

STOP_SECONDS = 5  # for the child to clean up, before it is killed
_LOCKS: dict[type, Any] = {type(make()): make for make in (threading.Lock, threading.RLock)}  # made anew, as in Beam


def run(job: "str | type[Job]", **options: Any) -> dict[str, Any]:
    """Runs a job, by its name or its class, and returns its report; with `no_wait`, `{"job_id": ...}`.

    The options are those of the command line, Beam's included, with `_` for `-`. Raises UsageError, DataError or their
    base class ShardwrightError.
    """
    # Files and not pipes: a process that the caller forks meanwhile would hold a pipe open.
    with tempfile.TemporaryFile(buffering=0) as request, tempfile.TemporaryFile(buffering=0) as reply:
        pickle.dump((job if isinstance(job, str) else _pickle_class(job), plain(options)), request)
        request.seek(0)
        command = bootstrap.command(
            "beam_jobs.api.child", str(os.getpid()), str(reply.fileno()), search_path=_search_path(job)
        )
        child = subprocess.Popen(command, stdin=request, pass_fds=[reply.fileno()])
        try:
            status = child.wait()
        except BaseException as interruption:
            _stop(child)
            if (failure := _read(reply)) and failure[0] != "report":
                interruption.add_note(failure[1])  # such as the id of a job that goes on running on a cluster
            raise
        cause = f"signal {-status}" if status < 0 else f"exit status {status}"
        kind, content = _read(reply) or (
            "ShardwrightError",
            f"the job's process died ({cause}), perhaps for lack of memory. The same call will go on from here.",
        )
    if kind != "report":
        raise _error(kind, content)
    return cast(dict[str, Any], content)


def plain(value: Any) -> Any:
    """An option's value in built-in types, so that the child needs none of the caller's classes."""
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return [plain(item) for item in (sorted(value) if isinstance(value, Set) else value)]
    return str(os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else value)


def _search_path(job: object) -> list[str]:
    """A built-in job looks in the caller's own folders last, where a `yaml.py` would hide the library."""
    path = bootstrap.importable_path()
    if not isinstance(job, str):
        return path
    script = getattr(sys.modules.get("__main__"), "__file__", None) or "."
    own = {os.path.realpath("."), os.path.dirname(os.path.realpath(script))}
    return sorted(path, key=lambda entry: os.path.realpath(entry) in own)


def _pickle_class(job: Any) -> bytes:
    """A class from a script, a notebook or any other module that the child could not import travels as its code."""
    import inspect

    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            make = _LOCKS.get(type(value))
            return (make, ()) if make else super().reducer_override(value)

    if not inspect.isclass(job) or not hasattr(job, "options_type"):
        raise _error("UsageError", f"expected a job's name or a subclass of beam_jobs.Job, not {job!r}")
    with contextlib.ExitStack() as undo, io.BytesIO() as data:
        for name in {kind.__module__ for kind in (*job.__mro__, *job.options_type.__mro__)}:
            module = sys.modules.get(name)
            if module and not _is_importable(name) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            Pickler(data).dump(job)
        except (pickle.PicklingError, TypeError) as error:
            advice = "Create such objects inside its methods."
            raise _error("UsageError", f"{job.__name__} cannot be sent to the workers: {error}. {advice}") from None
        return data.getvalue()


def _is_importable(module: str) -> bool:
    """False for a module that was loaded by its file's path, and for one whose import would call `run` again."""
    stack = [frame for frame, _ in traceback.walk_stack(None)]
    if any(frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == module for frame in stack):
        return False
    package = module.partition(".")[0]
    if package in ("__main__", "__mp_main__"):
        return False
    return package in ("beam_jobs", "transforms") or any(finder.find_spec(package, None) for finder in sys.meta_path)


def _stop(child: subprocess.Popen) -> None:
    try:
        child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(STOP_SECONDS)
    finally:
        child.kill()
        child.wait()


def _read(reply: IO[bytes]) -> tuple[str, Any] | None:
    reply.seek(0)
    try:
        return pickle.loads(reply.read())
    except (EOFError, pickle.UnpicklingError):  # the child was killed
        return None


def _error(kind: str, message: str) -> Exception:
    """A bug, in our code or in a job of one's own, is a RuntimeError that holds the child's traceback."""
    return getattr(importlib.import_module(f"{library_name()}.errors"), kind, RuntimeError)(message)
