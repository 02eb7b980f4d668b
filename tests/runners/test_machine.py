"""Machines as they come: odd temporary folders, memory caps and CPU quotas."""

import os
import resource

import pytest

from beam_jobs.runners.local.cores import cpu_quotas
from tests.contract.test_faults import linux_only
from tests.support import cli, put, put_images, read_json

SLOW = pytest.mark.slow


@pytest.fixture
def flags(tmp_path):
    put_images(tmp_path / "in", [f"{kind}/{n}.png" for kind in "ab" for n in range(5)])
    return ["images", f"--input={tmp_path / 'in'}", f"--output={tmp_path / 'out'}", "--workers=2"]


@pytest.mark.parametrize(
    "name", ["#", *(pytest.param(name, marks=SLOW) for name in ("?", "%20", "a b", "文" * 14, "x" * 200, "\udcff"))]
)
def test_any_temporary_folder(flags, tmp_path, tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp() / name  # short, so that its length alone does not rule it out
    folder.mkdir()
    result = cli(*flags, env=os.environ | {"TMPDIR": str(folder)}, timeout=120)
    assert result.returncode == 0, result.stderr
    assert read_json(tmp_path / "out", "report.json")["inputs"]["written"] == 10
    assert not list(folder.iterdir())


@linux_only
@pytest.mark.parametrize(
    ("kind", "megabytes"),
    [
        (resource.RLIMIT_AS, 300),
        *(pytest.param(resource.RLIMIT_AS, size, marks=SLOW) for size in (405, 420, 470, 550, 620, 1500)),
        *(pytest.param(resource.RLIMIT_DATA, size, marks=SLOW) for size in (60, 205, 260, 1500)),
    ],
)
def test_a_memory_cap_gives_a_data_set_or_a_message(flags, kind, megabytes):
    cap = (megabytes * 10**6,) * 2
    result = cli(*flags, "--resize=9x9", preexec_fn=lambda: resource.setrlimit(kind, cap), timeout=120)
    assert "Traceback" not in result.stderr
    if result.returncode or megabytes <= 60:
        assert megabytes < 1500, result.stderr
        assert (result.returncode, f"{megabytes} MB" in result.stderr, "Raise the cap" in result.stderr) == (1, 1, 1)


V1 = "cgroup cgroup rw,cpu,cpuacct"
V2 = "cgroup2 cgroup2 rw"


@pytest.mark.parametrize(
    ("groups", "top", "mount", "files", "cores"),
    [
        ("4:cpu,cpuacct:/docker/x\n3:cpuset:/", "/docker/x", V1, {"cpu.cfs_quota_us": "150000"}, [2]),
        ("4:cpu,cpuacct:/a/b\n0::/", "/", V1, {"a/cpu.cfs_quota_us": "300000", "a/b/cpu.cfs_quota_us": "-1"}, [3]),
        ("0::/", "/", V2, {"cpu.max": "50000 100000"}, [1]),
        ("0::/a/b/c", "/", V2, {"a/cpu.max": "2 1", "a/b/cpu.max": "max 1", "a/b/c/cpu.max": "8 1"}, [8, 2]),
        ("0::/a", "/", V2, {"a/cpu.max": "max 100000", "other/cpu.max": "1 1"}, []),
    ],
)
def test_cpu_quotas(tmp_path, groups, top, mount, files, cores):
    for name, text in files.items():
        put(put(tmp_path / "the groups" / name, f"{text}\n").with_name("cpu.cfs_period_us"), "100000\n")
    put(tmp_path / "self/cgroup", f"{groups}\n")
    mounts = ["20 1 8:1 / / rw - ext4 /dev/sda rw", rf"30 20 0:9 {top} {tmp_path}/the\040groups rw shared:9 - {mount}"]
    put(tmp_path / "self/mountinfo", "\n".join(mounts))
    assert list(cpu_quotas(tmp_path / "self")) == cores


def test_a_system_without_cgroups_has_no_quota(tmp_path):
    assert list(cpu_quotas(tmp_path)) == []
