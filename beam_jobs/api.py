"""Runs a job from Python."""

import json
from collections.abc import Mapping
from typing import Any

from transforms.errors import UsageError

from .cli.flags import parse_flags, suggest
from .framework.job import Job
from .framework.options import flags_of
from .framework.preview import preview
from .jobs import registry
from .runners import execute as runner


def run(job: str | type[Job], **options: Any) -> dict[str, Any]:
    """Runs a job, by its name or its class, and returns its report; with `no_wait`, `{"job_id": ...}`.

    The options are those of the command line, Beam's included, with `_` for `-`. Raises UsageError or DataError.
    """
    return run_in_process(job, **options)


def run_in_process(job: str | type[Job], **options: Any) -> dict[str, Any]:
    if isinstance(job, str) and job not in registry.JOBS:
        raise UsageError(f"there is no job {job!r}.{suggest(job, registry.JOBS)}")
    job_type = registry.job_type(job) if isinstance(job, str) else job
    flags = flags_of(job_type.options_type)
    arguments = []
    for name, value in options.items():
        if name in flags:
            items = value if flags[name].repeated and isinstance(value, list | tuple) else [value]
            arguments += [f"--{name}={_spell(item)}" for item in items if item is not None]
        elif value is not None and value is not False:  # Beam's switches take no value
            for item in value if isinstance(value, list | tuple) else [value]:
                text = json.dumps(item) if isinstance(item, Mapping) else item
                arguments.append(f"--{name}" if item is True else f"--{name}={text}")
    parsed, beam_flags = parse_flags(job_type.name, job_type.options_type, arguments)
    if parsed.preview:
        return preview(job_type(parsed)).report
    outcome = runner.execute(job_type(parsed), beam_flags)
    return outcome.report or {"job_id": outcome.job_id}


def _spell(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={part}" for name, part in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
