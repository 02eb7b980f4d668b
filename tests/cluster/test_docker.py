"""The Dockerfile, built by buildah on stand-ins for its three base images."""

import json
import subprocess

import pytest

from tests.support import ROOT, cached, put, shard_bytes, snapshot
from tests.support.cases import CASES, as_flags
from tests.support.network import loopback_only

pytestmark = pytest.mark.cluster

BOOT = "/opt/apache/beam/boot"
LAUNCHER = "/opt/google/dataflow/python_template_launcher"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buildah")
    store = ["--storage-driver=vfs", f"--root={folder}/root", f"--runroot={folder}/run"]

    def run(*arguments):
        return subprocess.check_output(["buildah", *store, *map(str, arguments)], text=True).strip()

    def make_image(name, source, target):
        container = run("from", "scratch")
        run("copy", container, source, target)
        run("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        run("commit", "--quiet", "--rm", container, name)

    with loopback_only():
        make_image("python-stand-in", cached("base"), "/")
        for name, path, script in [
            ("beam-stand-in", BOOT, "echo boot"),
            ("launcher-stand-in", LAUNCHER, 'exec python "$FLEX_TEMPLATE_PYTHON_PY_FILE" "$@"'),
        ]:
            put(folder / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
            make_image(name, folder / name, path)
        yield run
    subprocess.run(["rm", "-rf", folder], check=True)


def start(buildah, *options):
    """Builds an image, and gives a container of it with the image's settings."""
    bases = [f"--build-arg={name.upper()}_IMAGE=localhost/{name}-stand-in" for name in ("python", "beam", "launcher")]
    offline = ["--pull-never", "--isolation=chroot", f"--volume={cached('packages')}:/packages:ro"]
    buildah("build", "--quiet", "--tag=built", *offline, *bases, *options, ROOT)
    return buildah("from", "--pull-never", "built"), json.loads(buildah("inspect", "--type=image", "built"))["OCIv1"][
        "config"
    ]


@pytest.fixture
def images(build, tmp_path):
    """Flags for a job in a container that has `tmp_path` at /data, and the bytes that it should give."""
    options = CASES["images"](tmp_path / "input")
    expected = snapshot(build("images", options.pop("input"), **options))
    tmp_path.chmod(0o777)
    return as_flags(options | {"job": "images", "input": "/data/input", "output": "/data/output"}), expected


@pytest.fixture(scope="module")
def cli_image(buildah):
    """Runs a program in the default image, with buildah's options. By default the program is its entry point."""
    container, config = start(buildah, "--build-arg=EXTRAS=")

    def run(options, arguments, program=config["Entrypoint"]):
        return buildah("run", "--isolation=chroot", *options, container, "--", *program, *arguments)

    return run


def test_the_image_was_built_without_a_compiler(cli_image):
    assert cli_image([], ["for name in cc c++ gcc clang rustc; do command -v $name; done; true"], ["sh", "-c"]) == ""


@pytest.mark.parametrize("job", CASES)
def test_the_default_image_runs_a_job_as_any_user(cli_image, build, job, tmp_path):
    options = CASES[job](tmp_path / "input")
    flags = [flag.replace(str(tmp_path), "/data") for flag in as_flags(options)]
    expected = build(job, options.pop("input"), **options)
    tmp_path.chmod(0o777)

    cli_image([f"--volume={tmp_path}:/data", "--user=1234:1234"], [job, *flags, "--output=output"])

    assert shard_bytes(tmp_path / "output") == shard_bytes(expected)
    assert (tmp_path / "output/manifest.json").stat().st_uid == 1234


def test_the_default_image_writes_to_sagemakers_folders(cli_image, tmp_path):
    """Each is a mount of its own that belongs to root."""
    CASES["segmentation"](tmp_path / "input")
    for name in ("output", "report"):
        (tmp_path / name).mkdir(0o755)
    mounts = [f"--volume={tmp_path / name}:/opt/ml/processing/{name}" for name in ("input", "output", "report")]

    cli_image(mounts, ["segmentation", "--format=png", "--max-rejects=1"])

    assert len(list((tmp_path / "output").glob("*_labels/*.png"))) == 26
    assert (tmp_path / "report/preprocessing_report.json").exists()


def test_the_worker_image_boots_beam_and_launches_a_template(buildah, images, tmp_path):
    flags, expected = images
    container, config = start(buildah, "--target=worker")
    run = ["run", "--isolation=chroot", f"--volume={tmp_path}:/data", container, "--"]

    buildah(*run, LAUNCHER, *flags)

    assert snapshot(tmp_path / "output") == expected
    assert config["Entrypoint"] == [BOOT] and buildah(*run, BOOT) == "boot"
    probe = "import apache_beam.runners.dataflow.internal.apiclient, apache_beam, boto3; print(apache_beam.__version__)"
    assert f"_sdk:{buildah(*run, 'python', '-c', probe)}\n" in (ROOT / "Dockerfile").read_text()
