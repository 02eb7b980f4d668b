"""The jobs run with the oldest libraries that setup.py allows, and on the newest Python with the newest libraries."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, put, read_examples, read_json, require
from tests.support.cases import CASES, as_flags
from tests.support.cloud import object_store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["oldest libraries", "newest Python"])
def shardwright(request, tmp_path_factory):
    """Runs the command line of this checkout in an environment that has only what setup.py requires."""
    folder = tmp_path_factory.mktemp("venv")
    if request.param == "oldest libraries":
        python, resolution = sys.executable, "lowest-direct"
    else:
        python, resolution = os.environ.get("SHARDWRIGHT_NEWEST_PYTHON") or shutil.which("python3.13"), "highest"
        works = python and subprocess.run([python, "--version"], capture_output=True).returncode == 0
        require(works, "python3.13 on PATH, or in $SHARDWRIGHT_NEWEST_PYTHON")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    wanted = subprocess.check_output([sys.executable, ROOT / ".ci/requirements.py", "gcp", "aws"])
    subprocess.run([*uv, "venv", "--python", python, folder], check=True)
    install = ["pip", "install", "--python", folder, "--resolution", resolution, "-r", put(folder / "wanted", wanted)]
    subprocess.run([*uv, *install, "--only-binary=:all:", "--no-binary=google-apitools"], check=True)

    def run(*arguments):
        command = [folder / "bin/python", "-m", "beam_jobs", *arguments]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
        assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr

    yield run
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("job", "more"),
    [*((job, {}) for job in CASES), ("images", {"resize": "9x7", "compression": "gzip"})],
)
def test_a_job_gives_the_same_examples(shardwright, job, more, build, tmp_path):
    options = CASES[job](tmp_path / "input") | more
    shardwright(job, *as_flags(options), f"--output={tmp_path / 'theirs'}", "--workers=2")
    shardwright("verify", tmp_path / "theirs")
    expected = build(job, options.pop("input"), **options)
    assert read_json(tmp_path / "theirs", "report.json")["inputs"] == read_json(expected, "report.json")["inputs"]
    assert comparable(tmp_path / "theirs") == comparable(expected)


def comparable(folder):
    """The records, without encoded images: another version of a codec may give other bytes."""

    def describe(example):
        return repr(sorted((name, v) for name, v in example.items() if not any(map(is_image, v))))

    def is_image(value):
        return isinstance(value, bytes) and value.startswith((b"\xff\xd8", b"\x89PNG"))

    splits = read_json(folder, "manifest.json")["splits"]
    return {split: sorted(map(describe, read_examples(folder, split))) for split in splits}


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_a_job_reads_and_writes_a_bucket(shardwright, scheme, tmp_path):
    with object_store(scheme) as server:
        options = server.upload_case("images", tmp_path / "upload/input") | {"output": server.folder()}
        shardwright("images", *as_flags(options))
        shardwright("verify", options["output"])
