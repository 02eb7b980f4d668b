"""The jobs run with the oldest libraries that setup.py allows, and on the newest Python with the newest libraries."""

import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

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
    for split in read_json(expected, "manifest.json")["splits"]:
        for (values, pixels), (expected_values, expected_pixels) in zip(
            records(tmp_path / "theirs", split), records(expected, split), strict=True
        ):
            assert values == expected_values
            # Another version may round the other way, and a JPEG encoder then spreads that difference.
            assert np.abs(pixels - expected_pixels).sum() <= 3 * len(pixels)


def records(folder, split):
    """For each example, the text of its features other than images, and the pixels of those."""
    found = []
    for example in read_examples(folder, split):
        pixels = list(example.pop("image_raw", [b""])[0])
        for name, values in sorted(example.items()):
            if values and isinstance(values[0], bytes) and values[0].startswith((b"\xff\xd8", b"\x89PNG")):
                pixels += Image.open(io.BytesIO(example.pop(name)[0])).tobytes()
        found.append((repr(sorted(example.items())), np.array(pixels, int)))
    return sorted(found, key=lambda record: record[0])


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_a_job_reads_and_writes_a_bucket(shardwright, scheme, tmp_path):
    with object_store(scheme) as server:
        options = server.upload_case("images", tmp_path / "upload/input") | {"output": server.folder()}
        shardwright("images", *as_flags(options))
        shardwright("verify", options["output"])
