import json
import sys

import pytest

from benchmarks import run
from benchmarks.measure import measure, size_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


def test_memory_is_that_of_the_whole_tree_with_shared_pages_counted_once(tmp_path):
    script = """if True:
        import os, time
        shared = b"x" * 60_000_000
        child = os.fork()
        own = b"y" * 20_000_000
        time.sleep(1.5)
        os._exit(3 if child and os.wait() else 0)
    """
    found = measure([sys.executable, "-c", script], tmp_path / "log", timeout=600)
    assert found.status == 3
    assert 100 < found.peak_mb < 140


def test_a_command_is_killed_when_its_moment_has_come(tmp_path):
    script = "import pathlib, sys, time; pathlib.Path(sys.argv[1]).write_text('abc'); time.sleep(600)"
    (staged := tmp_path / "staged").mkdir()
    command = [sys.executable, "-c", script, str(staged / "file")]
    assert measure(command, tmp_path / "log", timeout=600, until=lambda: size_of(staged) == 3).status == -9


@pytest.mark.real_data
def test_the_floor_writes_as_many_bytes_as_the_job(real_data, tmp_path):
    flags = [f"--work={tmp_path}", f"--data={real_data}", "--scale=0.005", "--runs=1", "--styles=floor"]
    assert run.main([*flags, "--rows", "photos+decode", "photos256", "pages", "camvid"]) == 0
    sizes = [json.loads(line)["output_mb"] for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert sizes[1::2] == pytest.approx(sizes[::2], rel=0.15)


@pytest.mark.real_data
def test_a_row_is_built_timed_and_tabulated(real_data, tmp_path, capsys):
    flags = [f"--work={tmp_path}", f"--data={real_data}", "--scale=0.002", "--runs=1", "--growth-base=1"]
    assert run.main(["main", "growth", *flags, "--rows", "webpages"]) == 0
    runs = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [one["trial"] for one in runs] == ["shardwright", "pool", "x1", "x10"]
    assert all(one["output_mb"] > 1 and one["peak_mb"] > 50 for one in runs)
    assert f"| {runs[1]['seconds'] / runs[0]['seconds']:.2f}x | 3x |" in capsys.readouterr().out
    assert not list(tmp_path.glob(".*"))
