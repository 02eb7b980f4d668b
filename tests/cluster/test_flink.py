"""The same bytes from a real Flink: embedded, and as a JobManager with two TaskManagers and external workers."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request

import pytest

from tests.support import ROOT, cached, cli, command, put, put_images, snapshot
from tests.support.cases import CASES, as_flags
from tests.support.cloud import object_store
from tests.support.network import loopback_only

pytestmark = pytest.mark.cluster

SCRIPT = ROOT / "deploy/flink/cluster.sh"
# Stages run side by side and keep their Python workers, which is quicker but does not survive a worker's death.
QUICK = ["--environment_cache_millis=10000", "--execution_mode_for_batch=PIPELINED"]

# Runs in every worker. The first to rename a file to a path that matches the trap says who it is, and stands still.
SITECUSTOMIZE = """
import os, re, sys, time

trap = os.path.join(os.path.dirname(__file__), "trap")

def stall(event, args):
    if event == "os.rename" and args[0] != trap:
        try:
            with open(trap) as file:
                if not re.search(file.read(), os.fsdecode(args[1])):
                    return
            os.rename(trap, f"{trap}-{os.getpid()}")
        except FileNotFoundError:
            return
        time.sleep(3600)

sys.addaudithook(stall)
"""


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        put(folder / "sitecustomize.py", SITECUSTOMIZE)
        self._environment = os.environ | {
            "SHARDWRIGHT_FLINK_STATE": str(folder),
            "PYTHONPATH": f"{folder}:{ROOT}",
            "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        }
        self.flags = self.script("flags").splitlines()

    def script(self, action, **settings):
        return subprocess.check_output([SCRIPT, action], env=self._environment | settings, text=True)

    def ask(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:8081/{path}") as response:
            return json.load(response)

    def last_job(self):
        return max(self.ask("jobs/overview")["jobs"], key=lambda job: job["start-time"])["jid"]

    def catch_worker(self, pattern, submitter):
        """The process id of a worker that is about to finish a file whose path matches."""
        os.rename(put(self.folder / "next", pattern), self.folder / "trap")
        deadline = time.monotonic() + 600
        while not (caught := list(self.folder.glob("trap-*"))):
            assert submitter.poll() is None and time.monotonic() < deadline, f"no worker got to {pattern}"
            time.sleep(0.05)
        caught[0].unlink()
        return int(caught[0].name.removeprefix("trap-"))

    def kill_node_of(self, worker):
        """Its TaskManager, its pool and all the pool's workers."""
        groups = {path.stem: int(path.read_text()) for path in self.folder.glob("*.pid")}
        [pool] = [name for name, group in groups.items() if group == os.getpgid(worker)]
        os.killpg(groups[pool.replace("workers", "taskmanager")], signal.SIGKILL)
        os.killpg(groups[pool], signal.SIGKILL)


@pytest.fixture(scope="module")
def stores():
    with loopback_only(), object_store("gs") as gs, object_store("s3") as s3:
        yield gs, s3


@pytest.fixture(scope="module")
def shared_cluster(stores, tmp_path_factory):
    cached("flink/job-server.jar")
    cluster = Cluster(tmp_path_factory.mktemp("flink"))
    yield cluster
    cluster.script("stop")


@pytest.fixture
def cluster(shared_cluster):
    """Retries would only make a failing job slow."""
    if not list(shared_cluster.folder.glob("*.pid")):
        shared_cluster.script("start", SHARDWRIGHT_FLINK_RETRIES="1")
    return shared_cluster


@pytest.fixture
def images(tmp_path):
    return CASES["images"](tmp_path / "input") | {"shards": 3}


def local_bytes(job, options, tmp_path):
    assert cli(job, *as_flags(options), "--output", tmp_path / "local").returncode == 0
    return snapshot(tmp_path / "local")


def succeed(*arguments):
    done = cli(*arguments)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout


@pytest.mark.parametrize("job", CASES)
def test_every_job_gives_the_local_bytes(cluster, job, tmp_path):
    options = CASES[job](tmp_path / "input")

    succeed(job, *as_flags(options), "--output", tmp_path / "flink", *cluster.flags, *QUICK)

    assert snapshot(tmp_path / "flink") == local_bytes(job, options, tmp_path)
    details = cluster.ask(f"jobs/{cluster.last_job()}")
    assert max(vertex["parallelism"] for vertex in details["vertices"]) == 2
    metrics = json.dumps(cluster.ask(f"jobs/{details['jid']}/accumulators"))
    assert all(name in metrics for name in ("scanned_bytes", "rejected", "written_examples"))


def test_embedded_flink_gives_the_local_bytes(stores, images, tmp_path):
    jar = cached("flink/job-server.jar")
    flink = ["--runner=FlinkRunner", "--flink_master=[local]", f"--flink_job_server_jar={jar}", "--parallelism=3"]

    succeed("images", *as_flags(images), "--output", tmp_path / "flink", *flink)

    assert snapshot(tmp_path / "flink") == local_bytes("images", images, tmp_path)


def test_from_s3_to_cloud_storage(cluster, stores, images, tmp_path):
    gs, s3 = stores
    options = images | s3.upload_case("images", tmp_path / "upload/input") | {"output": gs.folder()}

    succeed("images", *as_flags(options), *cluster.flags, *QUICK)

    assert gs.snapshot(options["output"]) == local_bytes("images", images, tmp_path)


def test_bad_input_is_explained_and_a_rerun_is_up_to_date(cluster, images, tmp_path):
    before = local_bytes("images", images, tmp_path)
    flags = [*cluster.flags, *QUICK]

    failed = cli("images", "--input", images["input"], "--output", tmp_path / "flink", *flags)
    again = succeed("images", *as_flags(images), "--output", tmp_path / "local", *flags)

    assert failed.returncode == 1 and "ant/broken.jpg" in failed.stderr and "--max-rejects 1" in failed.stderr
    assert "Traceback" not in failed.stderr and not (tmp_path / "flink/manifest.json").exists()
    assert "up to date" in again and snapshot(tmp_path / "local") == before


def test_an_output_that_the_workers_do_not_share_is_an_error(cluster, images, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    on_a_private_disk = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', disk]
    flags = [*as_flags(images), "--output", disk / "out", *cluster.flags, *QUICK]

    done = subprocess.run([*on_a_private_disk, *command("images", *flags)], capture_output=True, text=True, cwd=ROOT)

    assert done.returncode == 1 and "the workers do not share" in done.stderr, done.stderr


@pytest.fixture
def start_job(shared_cluster, tmp_path):
    """Submits `images` to a new cluster that retries, and does not wait."""
    shared_cluster.script("stop")
    shared_cluster.script("start", SHARDWRIGHT_FLINK_RETRIES="30")
    with contextlib.ExitStack() as undo:
        undo.callback(shared_cluster.script, "stop")

        def start(options):
            flags = [*as_flags(options), "--output", tmp_path / "flink", *shared_cluster.flags]
            submitter = subprocess.Popen(command("images", *flags), cwd=ROOT)
            undo.callback(submitter.terminate)
            return submitter

        yield start


def test_a_killed_worker_and_a_killed_node_change_no_byte(shared_cluster, start_job, images, tmp_path):
    # Enough for tables to pass between the stages as files, and resized images as blobs.
    put_images(images["input"], [f"wasp/{n}.png" for n in range(1500)])
    images |= {"resize": "8x8"}
    submitter = start_job(images)

    os.kill(shared_cluster.catch_worker("/scan/", submitter), signal.SIGKILL)
    shared_cluster.kill_node_of(shared_cluster.catch_worker("/stage/.*train.tfrecord-00001", submitter))

    assert submitter.wait(900) == 0
    assert shared_cluster.ask("overview")["taskmanagers"] == 1
    assert snapshot(tmp_path / "flink") == local_bytes("images", images, tmp_path)


def test_a_worker_killed_halfway_through_publishing_changes_no_byte(shared_cluster, start_job, images, tmp_path):
    output, submitter = tmp_path / "flink", start_job(images)

    publisher = shared_cluster.catch_worker(f"^{re.escape(str(output))}/input-train.tfrecord-00001", submitter)
    assert list(output.glob("*.tfrecord-*")) and not (output / "manifest.json").exists()
    os.kill(publisher, signal.SIGKILL)

    assert submitter.wait(900) == 0
    assert snapshot(output) == local_bytes("images", images, tmp_path)
