import itertools
import os
from pathlib import Path

# Before any library is imported: no probes of a cloud's metadata server, and no noise.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="3")

import pytest

from tests.support import ROOT, require, run_job


@pytest.fixture
def build(tmp_path):
    """`build(job, input, **options)` runs a job in this process, and gives its output folder."""

    numbers = itertools.count()

    def run(job, source, **options):
        options = {"output": tmp_path / f"output{next(numbers)}", "workers": 1} | options
        run_job(job, input=source, **options)
        return Path(options["output"])

    return run


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party files."""
    folder = Path(os.environ.get("SHARDWRIGHT_TEST_DATA", ROOT.parent / "shared" / "data"))
    require(folder.is_dir(), "third-party files in $SHARDWRIGHT_TEST_DATA")
    return folder
