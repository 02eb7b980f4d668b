"""Submission to Dataflow, against stand-ins for its API and for Cloud Storage."""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest

from deploy.dataflow.write_metadata import metadata
from tests.support import ROOT, cached, cli, dataflow, put, run_job, snapshot
from tests.support.cases import CASES, as_flags
from tests.support.cloud import object_store, serving
from transforms import storage
from transforms.errors import ShardwrightError, UsageError


@pytest.fixture(scope="module")
def gcs():
    with object_store("gs") as front:
        yield front


@pytest.fixture
def service(gcs):
    server = dataflow.Service()
    with serving(server) as server.url:
        yield server


def cloud_options(gcs, service=None):
    options = {"runner": "DataflowRunner", "project": "some-project", "region": "europe-west1"}
    options |= {"temp_location": f"{gcs.folder()}/temp", "output": gcs.folder()}
    return options | ({"dataflow_endpoint": service.url} if service else {})


@pytest.fixture(scope="module")
def images(gcs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images") / "input"
    return gcs.upload_case("images", folder)


def work(job, python=sys.executable, cwd=ROOT):
    command = [python, "-P", dataflow.__file__, dataflow.staged_graph(job)]
    environment = {"PYTHONPATH": str(ROOT)} if python == sys.executable else {"PYTHONPATH": ""}
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment)


@pytest.mark.parametrize("job", CASES)
def test_a_dry_run_passes_beams_checks_and_uploads_nothing(gcs, job, tmp_path):
    options = gcs.upload_case(job, tmp_path / "input") | cloud_options(gcs)
    gcs.reset()

    assert run_job(job, **options, dry_run="true") == {"job_id": None}
    assert {method for method, _ in gcs.requests} == {"GET"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"project": None, "region": None}, "needs --project, --region"),
        ({"temp_location": None}, "needs --temp_location"),
        ({"temp_location": "/tmp/beam"}, "--temp_location must be like gs://"),
        ({"temp_location": "gs://bucket"}, "--temp_location must be like gs://"),
        ({"project": "Not A Project"}, "Invalid Project ID"),
        ({"output": "LOCAL"}, "workers cannot reach"),
        ({"input": "LOCAL"}, "workers cannot reach"),
        ({"runner": "DatafloRunner"}, "no such runner"),
    ],
)
def test_wrong_options_fail_before_any_upload(gcs, images, change, message, tmp_path):
    change = {name: tmp_path if value == "LOCAL" else value for name, value in change.items()}
    gcs.reset()
    with pytest.raises(UsageError, match=message):
        run_job("images", **(images | cloud_options(gcs) | change))
    assert {method for method, _ in gcs.requests} <= {"GET"}


def test_no_wait_stages_the_package_and_returns_the_id(gcs, service, images):
    outcome = run_job("images", **images, **cloud_options(gcs, service), no_wait=True)

    assert outcome == {"job_id": dataflow.JOB_ID}
    assert service.paths == ["/v1b3/projects/some-project/locations/europe-west1/jobs"]
    wheel = zipfile.ZipFile(io.BytesIO(storage.read(dataflow.staged_wheel(service.jobs[0]))))
    assert wheel.read("transforms/stages/write.py") == (ROOT / "transforms/stages/write.py").read_bytes()
    [about] = [wheel.read(name).decode() for name in wheel.namelist() if name.endswith("/METADATA")]
    assert re.search(rf"Requires-Dist: pillow\S*=={version('pillow')}", about)
    assert "apache-beam[gcp]" in about and "tensorflow" not in about and "boto3" not in about


def test_a_refusal_is_a_message(gcs, service, images):
    service.refusal = "Dataflow API has not been used in this project"
    with pytest.raises(ShardwrightError, match=service.refusal):
        run_job("images", **images, **cloud_options(gcs, service))


def test_the_template_declares_every_option():
    shipped = json.loads((ROOT / "deploy/dataflow/metadata.json").read_text())
    names = [{parameter["name"] for parameter in source["parameters"]} for source in (shipped, metadata())]
    assert names[0] == names[1], "run `python -m deploy.dataflow.write_metadata`"


@pytest.mark.slow
def test_waiting_ends_with_the_summary_or_the_workers_error(gcs, service, images):
    def run(job):
        done = work(job)
        return done.stderr if done.returncode else None

    service.run = run
    options = images | cloud_options(gcs, service)

    failed = cli("images", *as_flags(options | {"max_rejects": 0}))
    done = cli("images", *as_flags(options))

    assert failed.returncode == 1 and "error: 1 of 31 inputs cannot be used" in failed.stderr, failed.stderr
    assert done.returncode == 0 and "Wrote 30 examples" in done.stdout, done.stderr
    assert f"Created job with id: [{dataflow.JOB_ID}]" in done.stderr
    assert service.jobs[0]["name"] == service.jobs[1]["name"]


@pytest.mark.slow
def test_a_flex_template_publishes_with_nothing_after_the_graph(gcs, images, build, tmp_path):
    template = f"{gcs.folder()}/job_object"
    options = images | cloud_options(gcs) | {"job": "images", "template_location": template, "job_name": "nightly"}
    options |= {"sdk_container_image": "example.com/shardwright-worker:1", "resize": "", "overwrite": "false"}
    launcher = [sys.executable, ROOT / "deploy/dataflow/launch.py", *as_flags(options)]

    subprocess.run(launcher, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert not storage.is_folder(options["output"])
    worked = work(storage.read_json(template))

    assert worked.returncode == 0, worked.stderr
    local = CASES["images"](tmp_path / "input")
    assert gcs.snapshot(options["output"]) == snapshot(build("images", local.pop("input"), **local))
    counters = json.loads(worked.stdout)
    assert (counters["usable"], counters["rejected"], counters["written_examples"]) == (30, 1, 30)
    assert counters["scanned_bytes"] == counters["scanned_bytes_expected"] > 0


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Puts a wheel and what it asks for, and nothing else, into a new venv."""

    def run(wheel):
        venv = tmp_path_factory.mktemp("venv")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        offline = ["--quiet", "--no-index", "--find-links", cached("packages"), "--compile-bytecode"]
        subprocess.run([sys.executable, "-m", "uv", "pip", "install", "--python", venv, *offline, wheel], check=True)
        return str(venv / "bin/python")

    return run


@pytest.mark.cluster
def test_the_staged_package_alone_runs_every_graph_and_can_itself_submit(gcs, service, images, install, tmp_path):
    def staged_wheel():
        path = dataflow.staged_wheel(service.jobs[-1])
        return put(tmp_path / path.rpartition("/")[2], storage.read(path))

    run_job("images", **images, **cloud_options(gcs, service), no_wait=True)
    from_checkout = staged_wheel()
    python, contents = install(from_checkout), _contents(from_checkout)

    for job in CASES:
        options = gcs.upload_case(job, tmp_path / job / "input") | cloud_options(gcs, service)
        submit = [python, "-m", "beam_jobs", job, *as_flags(options), "--no-wait"]
        assert dataflow.JOB_ID in subprocess.check_output(submit, cwd=tmp_path, text=True)
        worked = work(service.jobs[-1], python, tmp_path)

        assert worked.returncode == 0, worked.stderr
        assert _contents(staged_wheel()) == contents
        local = CASES[job](tmp_path / job / "local/input") | {"output": tmp_path / job / "output"}
        run_job(job, **local, workers=1)
        assert gcs.snapshot(options["output"]) == snapshot(local["output"])


def _contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info" not in name}
