"""What a remote run checks for itself, whatever the runner."""

import apache_beam as beam
import pytest

from beam_jobs.runners.remote.shared_output import SharedOutput
from tests.support.cases import CASES
from transforms.errors import ShardwrightError, UsageError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flink_job_server_jar": "/no/such.jar"}, "such.jar does not exist"),
        ({"job_server_java_launcher": "no-such-java"}, "needs `no-such-java` on PATH"),
        ({"job_server_java_launcher": "true", "flink_master": "localhost:1", "no_wait": True}, "--job_endpoint"),
        ({"job_endpoint": "localhost:1", "no_wait": True}, "workers that outlive this command"),
    ],
)
def test_a_flink_run_that_cannot_work_is_refused(build, options, message, tmp_path):
    source = CASES["images"](tmp_path / "input")["input"]
    with pytest.raises(UsageError, match=message):
        build("images", source, runner="FlinkRunner", **options)
    assert not (tmp_path / "output0").exists()


def test_a_run_that_left_the_output_untouched_is_no_success(tmp_path):
    """As when workers find a data set of their own at the same path, and call it up to date."""
    with pytest.raises(ShardwrightError, match="do not share"), SharedOutput(str(tmp_path), beam.Pipeline()) as output:
        output.check_after_the_run()
    assert not list(tmp_path.iterdir())
