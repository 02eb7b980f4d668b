"""Real processes that are killed, interrupted, or refused by the disk."""

import contextlib
import fcntl
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import ROOT, cli, command, image_bytes, put, put_images, require, snapshot

# Runs the command line, and freezes its scan until the test has had its way.
STALLING = """
import pathlib, signal, sys, time
from beam_jobs.cli import main as cli
from beam_jobs.jobs.images.job import ImagesJob
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
marker = pathlib.Path(sys.argv.pop(1))
ImagesJob.scan = lambda *_: (marker.touch(), time.sleep(600))
cli.main()
"""
# Runs the command line, and kills all its processes after so many of the renames that publish.
DYING = """
import itertools, os, sys
from beam_jobs.cli import main as cli
plan, last, renames, replace = sys.argv.pop(1), int(sys.argv.pop(1)), itertools.count(), os.replace
os.replace = lambda *paths: os.killpg(0, 9) if os.path.exists(plan) and next(renames) == last else replace(*paths)
cli.main()
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or needs namespaces")


@pytest.fixture
def flags(tmp_path):
    put_images(tmp_path / "in", [f"{kind}/{n}.png" for kind in "ab" for n in range(20)])
    return ["images", f"--input={tmp_path / 'in'}", f"--output={tmp_path / 'out'}", "--workers=2"]


@pytest.fixture
def stalled(tmp_path, flags):
    arguments = [sys.executable, "-c", STALLING, tmp_path / "stalled", *flags]
    with subprocess.Popen(arguments, cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            wait_for((tmp_path / "stalled").exists)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def workers_of(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def is_unlocked(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)


def published(folder):
    return {name: data for name, data in snapshot(folder).items() if not name.startswith("_work/")}


def assert_clear_error(result, message):
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert message in result.stderr


@linux_only
def test_ctrl_c_ends_with_one_line(stalled):
    os.killpg(stalled.pid, signal.SIGINT)
    assert stalled.communicate(timeout=60)[1].splitlines() == ["Interrupted. The same command will go on from here."]
    assert stalled.returncode == 130


@linux_only
def test_a_dead_worker_ends_the_run(stalled):
    for worker in workers_of(stalled):
        os.kill(worker, signal.SIGKILL)
    [line] = stalled.communicate(timeout=60)[1].splitlines()
    assert ("a worker process died" in line, stalled.returncode) == (True, 1)


@linux_only
def test_a_running_job_has_no_network_socket_and_locks_others_out(stalled, flags, tmp_path):
    links = {
        os.readlink(link) for pid in (stalled.pid, *workers_of(stalled)) for link in Path(f"/proc/{pid}/fd").iterdir()
    }
    tables = [path for name in ("tcp", "tcp6", "udp", "udp6") if (path := Path("/proc/net", name)).exists()]
    assert any(link.startswith("socket:") for link in links)
    assert not links & {f"socket:[{line.split()[9]}]" for path in tables for line in path.read_text().splitlines()}
    assert_clear_error(cli(*flags), "another run is writing")

    stalled.kill()  # its workers must follow, or they would hold the lock for ever
    wait_for(lambda: is_unlocked(tmp_path / "out"))
    assert cli(*flags).returncode == 0


@linux_only
@pytest.mark.parametrize(("locked", "mode"), [("out", 0o555), ("in/a", 0o000)])
def test_forbidden_folders(flags, tmp_path, locked, mode):
    assert cli(*flags).returncode == 0
    before = snapshot(tmp_path / "out")
    # Root may read and write anything, unless it gives those rights up.
    powerless = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    (tmp_path / locked).chmod(mode)
    arguments = [*powerless, *command(*flags, "--seed=1", "--overwrite")]
    result = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    (tmp_path / locked).chmod(0o755)
    assert_clear_error(result, f"Permission denied: '{tmp_path / locked}")
    assert snapshot(tmp_path / "out") == before


@linux_only
@pytest.mark.slow
def test_a_full_disk(flags, tmp_path):
    namespace = ["unshare", "--map-root-user", "--mount"]
    require(subprocess.run([*namespace, "true"]).returncode == 0, "user and mount namespaces")
    for n in range(40):
        put(tmp_path / f"in/a/large{n}.png", image_bytes(n, (100, 100)))
    script = """
        set -e; cd "$1"; shift; mkdir out; mount -t tmpfs -o size=2m none out; cd - >/dev/null
        "$@"; cp -r "$OLDPWD/out" "$OLDPWD/before"
        "$@" --seed=1 --overwrite 2>"$OLDPWD/error" || echo $? >"$OLDPWD/status"; cp -r "$OLDPWD/out" "$OLDPWD/full"
        mount -o remount,size=9m "$OLDPWD/out"; "$@" --seed=1 --overwrite; cp -r "$OLDPWD/out" "$OLDPWD/after"
    """
    subprocess.run([*namespace, "bash", "-c", script, "-", tmp_path, *command(*flags)], cwd=ROOT, check=True)
    error = (tmp_path / "error").read_text()
    assert ((tmp_path / "status").read_text(), "No space left" in error, "Traceback" in error) == ("1\n", True, False)
    assert published(tmp_path / "full") == snapshot(tmp_path / "before")
    assert cli(*flags, "--seed=1").returncode == 0
    assert snapshot(tmp_path / "after") == snapshot(tmp_path / "out")


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("overwrites", [False, True])
def test_sigkill_at_50_moments(tmp_path, overwrites):
    put_images(tmp_path / "in", [f"{kind}/{n}.png" for kind in "ab" for n in range(200)])
    output = tmp_path / "out"
    job = ["images", f"--input={tmp_path / 'in'}", f"--output={output}", "--workers=2", "--resize=9x9", "--overwrite"]
    assert cli(*job, "--shards=45", "--seed=1").returncode == 0
    shutil.move(output, tmp_path / "old")
    job.append("--shards=40")
    began = time.monotonic()
    assert cli(*job).returncode == 0
    duration, old, new = time.monotonic() - began, snapshot(tmp_path / "old"), snapshot(output)

    rng, plan, seen = random.Random(overwrites), output / "_work/shardwright/publish.json", set()
    for moment in range(50):
        shutil.rmtree(output)
        shutil.copytree(tmp_path / "old", output) if overwrites else output.mkdir()
        # Publishing takes milliseconds, so a third of the kills come from inside it.
        arguments = command(*job) if moment % 3 else [sys.executable, "-c", DYING, plan, str(rng.randrange(180)), *job]
        with subprocess.Popen(arguments, cwd=ROOT, stdout=subprocess.DEVNULL, start_new_session=True) as process:
            if moment % 3:
                wait_for(lambda: (output / "_work").exists() or process.poll() is not None)
                time.sleep(rng.uniform(0, duration / 3))
                process.kill()
        wait_for(lambda: is_unlocked(output))
        found = published(output)
        assert "manifest.json" not in found or found == new or (overwrites and found == old)
        seen.add("publishing" if plan.exists() else "done" if found == new else "working")
        assert cli(*job).returncode == 0
        assert snapshot(output) == new
        assert not (output / "_work").exists()
    assert {"working", "publishing"} <= seen
