"""Following the options that an error offers."""

import shlex

import pytest

from beam_jobs.cli.flags import parse_flags
from beam_jobs.jobs import registry
from beam_jobs.runners.execute import execute
from tests.support import run_job
from transforms.errors import DataError


def advice(job, source, tmp_path, match, **options):
    """Runs a job that must stop. Gives each offered line as options, as a shell would pass it."""
    with pytest.raises(DataError, match=match) as caught:
        run_job(job, input=source, output=tmp_path / "stopped", workers=1, **options)
    assert not (tmp_path / "stopped/manifest.json").exists()
    lines = [shlex.split(line, comments=True) for line in str(caught.value).splitlines() if line.startswith("  --")]
    return [{flag[2:].replace("-", "_"): value for flag, value in zip(w[::2], w[1::2], strict=True)} for w in lines]


def run_flags(job, *flags):
    """Runs a command line in this process."""
    options, beam_flags = parse_flags(
        job, registry.options_type(job), [*map(str, flags), "--workers=1"], lambda _: None
    )
    return execute(registry.job_type(job), options, beam_flags, may_fork=False).report


def offered(job, *flags, match):
    """Runs a command line that must stop. Gives each offered line as a shell would split it."""
    with pytest.raises(DataError, match=match) as caught:
        run_flags(job, *flags)
    return [shlex.split(line, comments=True) for line in str(caught.value).splitlines() if line.startswith("  --")]
