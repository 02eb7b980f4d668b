"""The `shardwright` command."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from transforms import __version__
from transforms.errors import ShardwrightError, UsageError

from ..jobs import registry
from ..runners import memory
from ..runners.local.startup import import_beam
from .flags import parse_flags, suggest

if TYPE_CHECKING:
    from ..framework.job import Job


def main(job_type: "type[Job] | None" = None, arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs the command line, and ends the process. With `job_type`, the command line is that of your own job."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = 0
    try:
        with memory.explained():
            if job_type:
                run_job(job_type.name, arguments, job_type)
            else:
                _dispatch(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(141)
    except (ShardwrightError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = getattr(error, "exit_status", 1)
    except KeyboardInterrupt:
        print("Interrupted. The same command will go on from here.", file=sys.stderr, flush=True)
        os._exit(130)
    sys.exit(status)


def run_job(name: str, arguments: Sequence[str], job_type: "type[Job] | None" = None) -> None:
    options_type = job_type.options_type if job_type else registry.options_type(name)
    options, beam_flags = parse_flags(name, options_type, arguments, import_beam)
    import_beam(options.runs_locally)

    from ..runners.execute import execute, preview
    from . import console

    chosen = job_type or registry.job_type(name)
    if options.preview:
        print(console.preview(*preview(chosen, options)))
    else:
        with console.Progress() as progress:
            outcome = execute(chosen, options, beam_flags, progress, may_fork=job_type is None)
        print(console.summary(outcome))


def _dispatch(arguments: list[str]) -> None:
    name = _take_name(arguments)
    if name in registry.JOBS:
        run_job(name, arguments)
    elif name in registry.COMMANDS:
        importlib.import_module(registry.COMMANDS[name][0]).main(arguments)
    elif name is not None:
        raise UsageError(f"there is no job or command {name!r}.{suggest(name, [*registry.JOBS, *registry.COMMANDS])}")
    elif "--version" in arguments:
        print(f"shardwright {__version__}")
    elif {"-h", "--help"} & set(arguments):
        print(_overview())
    else:
        raise UsageError(f"name a job or a command.\n\n{_overview()}")


def _take_name(arguments: list[str]) -> str | None:
    """The first word or, as Airflow and Flex Templates pass it, `--job=NAME`."""
    if arguments and not arguments[0].startswith("-"):
        return arguments.pop(0)
    for position, argument in enumerate(arguments):
        if argument.startswith("--job="):
            return arguments.pop(position).removeprefix("--job=")
        if argument == "--job" and position + 1 < len(arguments):
            del arguments[position]
            return arguments.pop(position)
    return None


def _overview() -> str:
    lines = ["usage: shardwright JOB --input PATH --output PATH [options] [Beam options]", ""]
    lines.append("Turns raw data into sharded TFRecords, with vocabularies and a report.")
    for title, entries in (("jobs", registry.JOBS), ("commands", registry.COMMANDS)):
        lines += ["", f"{title}:", *(f"  {name:<14}{about}" for name, (_, about) in entries.items())]
    return "\n".join([*lines, "", "`shardwright NAME --help` lists the options of each."])
