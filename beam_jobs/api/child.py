"""The child process of `beam_jobs.run`. It reads a job and its options from standard input, and writes one reply."""

import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from transforms import errors
from transforms.errors import ShardwrightError, UsageError

from ..cli.flags import parse_flags, suggest
from ..framework.options import Options, flags_of, is_local_runner
from ..jobs import registry
from ..runners import memory
from ..runners.local.startup import import_beam
from .caller import STOP_SECONDS

if TYPE_CHECKING:
    from ..framework.job import Job

_POLL_SECONDS = 0.2


def main(caller: str, reply_descriptor: str) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # the caller hears Ctrl-C too, and decides
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if the caller ignores it, we could not wait for our workers
    threading.Thread(target=_end_with_caller, args=[int(caller)], daemon=True).start()
    try:
        reply = _answer(*pickle.load(sys.stdin.buffer))
        with open(int(reply_descriptor), "wb") as file:
            pickle.dump(reply, file)
    except KeyboardInterrupt:
        os._exit(130)


def run_in_process(
    job: "str | type[Job]",
    values: dict[str, Any],
    may_fork: bool = False,
    import_beam: Callable[[bool], object] = lambda runs_locally: None,
) -> dict[str, Any]:
    """`values` are the options, as `caller.plain` gives them."""
    if isinstance(job, str) and job not in registry.JOBS:
        raise UsageError(f"there is no job {job!r}.{suggest(job, registry.JOBS)}")
    name, options_type = (job, registry.options_type(job)) if isinstance(job, str) else (job.name, job.options_type)
    options, beam_flags = parse_flags(name, options_type, _as_flags(options_type, values), import_beam)
    import_beam(options.runs_locally)

    from ..runners.execute import execute, preview

    job_type = registry.job_type(job) if isinstance(job, str) else job
    if options.preview:
        return preview(job_type, options).report
    outcome = execute(job_type, options, beam_flags, may_fork=may_fork)
    return outcome.report or {"job_id": outcome.job_id}


def _answer(job: str | bytes, values: dict[str, Any]) -> tuple[str, Any]:
    """("report", the report), or the name of an error's class and its message."""
    try:
        with memory.explained():
            if isinstance(job, str):
                return "report", run_in_process(job, values, True, import_beam)
            import_beam(is_local_runner(values.get("runner") or Options.runner))
            threads = _threads()
            job_type = pickle.loads(job)  # imports the job's modules; if they start threads, a fork is not safe
            return "report", run_in_process(job_type, values, may_fork=_threads() <= threads)
    except ShardwrightError as error:
        return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == errors.__name__), str(error)
    except OSError as error:
        return ShardwrightError.__name__, str(error)
    except Exception:
        return RuntimeError.__name__, f"the job failed in its own process:\n{traceback.format_exc()}"


def _threads() -> set[str]:
    """Native threads count too. Workers are forked only on Linux."""
    return set(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else set()


def _end_with_caller(caller: int) -> None:
    while os.getppid() == caller:
        time.sleep(_POLL_SECONDS)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(130)


def _as_flags(options_type: type[Options], values: dict[str, Any]) -> list[str]:
    flags = flags_of(options_type)
    arguments = []
    for name, value in values.items():
        if name in flags:
            items = value if flags[name].repeated and isinstance(value, list) else [value]
            arguments += [f"--{name}={_spell(item)}" for item in items if item is not None]
        elif value is not None and value is not False:  # Beam's switches take no value
            for item in value if isinstance(value, list) else [value]:
                text = json.dumps(item) if isinstance(item, dict) else item
                arguments.append(f"--{name}" if item is True else f"--{name}={text}")
    return arguments


def _spell(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={part}" for name, part in value.items())
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
