"""Whole jobs with their input, config and output in an object store."""

import re

import pytest

from tests.support import cli, put_images, run_job, snapshot
from tests.support.archives import pack
from tests.support.cases import CASES, as_flags
from tests.support.cloud import PAGE_SIZE
from transforms import storage
from transforms.core import batch
from transforms.errors import StoreError
from transforms.stages import listing


@pytest.fixture
def case(server, tmp_path):
    """Gives a job's options in the bucket, and the bytes of the same job on a disk."""

    def make(job):
        server.reset()
        local = CASES[job](tmp_path / "local/input") | {"output": tmp_path / "output", "workers": 1}
        run_job(job, **local)
        options = server.upload_case(job, tmp_path / "upload/input") | {"output": server.folder(), "workers": 1}
        return options, snapshot(local["output"])

    return make


@pytest.mark.parametrize(
    "job", [job if job == "images" else pytest.param(job, marks=pytest.mark.slow) for job in CASES]
)
def test_every_job_gives_the_local_bytes(server, case, job, monkeypatch):
    monkeypatch.setattr(batch, "_REMOTE_INLINE_BYTES", 500)  # as with large input, tables go through the bucket
    options, expected = case(job)
    run_job(job, **options)
    assert any(method == "GET" and "/spool/" in path for method, path in server.requests)
    assert server.snapshot(options["output"]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["zip", "tar", "tar.gz"])
def test_an_archive_in_a_bucket(server, suffix, build, tmp_path):
    options, folder = CASES["images"](tmp_path / "input"), server.folder()
    expected = snapshot(build("images", local := options.pop("input"), **options))
    storage.write(source := f"{folder}/data.{suffix}", pack(local, tmp_path / f"data.{suffix}").read_bytes())
    run_job("images", input=source, output=f"{folder}/output", workers=1, **options)
    assert server.snapshot(f"{folder}/output") == expected
    assert snapshot(build("images", source, **options)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("depth", [0, 3])
def test_a_large_prefix_is_listed_in_ranges(server, depth, build, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_SERIAL_ENTRIES", PAGE_SIZE)
    monkeypatch.setattr(listing, "_WALKS", 4)
    names = [f"{'deep/' * depth}{n:03}{'/below' * (n % 5 == 0)}_x.png" for n in range(0, 400, 9)]
    local, folder = put_images(tmp_path / "input", [*names, ".hidden/x.png"]), server.folder()
    for name in [*names, ".hidden/x.png"]:
        storage.write(f"{folder}/input/{name}", (local / name).read_bytes())
    server.reset()

    output = build("images", f"{folder}/input", label_regex="x")

    assert snapshot(output) == snapshot(build("images", local, label_regex="x"))
    ranges = [
        path for _, path in server.requests if re.search("start-after|startOffset", path) and "delimiter=/" in path
    ]
    assert len(ranges) >= 4


@pytest.mark.slow
def test_worker_processes_and_an_unchanged_rerun(server, case):
    options, expected = case("images")
    flags = as_flags(options | {"workers": 2})

    assert cli("images", *flags).returncode == 0
    server.reset()

    assert "up to date" in cli("images", *flags).stdout
    assert server.snapshot(options["output"]) == expected
    assert not [path for _, path in server.requests if ".png" in path and "prefix=" not in path]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "while_publishing"),
    [
        ("GET .*bee/2.png", False),
        ("(PUT|POST) .*/files/input-train.tfrecord", False),
        ("(PUT|POST) .*OUTPUT/input-train.tfrecord", True),
        ("(PUT|POST) .*OUTPUT/manifest.json", True),
    ],
)
def test_a_failing_service_rejects_nothing_and_the_rerun_finishes(server, case, pattern, while_publishing):
    options, expected = case("images")
    folder = options["output"].rpartition("/")[2]
    run_job("images", **options | {"shards": 5})
    old = server.snapshot(options["output"])

    def refuse(method, path):
        hit = re.search(pattern.replace("OUTPUT", folder), f"{method} {path}")
        return (400, b"<Error><Code>ExpiredToken</Code></Error>") if hit else None

    server.intercept = refuse
    with pytest.raises(StoreError):
        run_job("images", **options | {"max_rejects": 5, "overwrite": True})
    server.reset()
    left = {name: data for name, data in server.snapshot(options["output"]).items() if not name.startswith("_work/")}
    assert "manifest.json" not in left if while_publishing else left == old

    run_job("images", **options, overwrite=True)
    assert server.snapshot(options["output"]) == expected
    assert not storage.is_folder(options["output"] + "/_work")
