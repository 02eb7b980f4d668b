"""The package works where the checkout is out of reach."""

import os
import shutil
import subprocess
import sys

import pytest

from beam_jobs.jobs import registry
from tests.support import ROOT, read_json
from tests.support.cases import CASES, as_flags


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_every_job(source, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*arguments, folder=tmp_path):
        return subprocess.run(
            arguments, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", folder=ROOT).splitlines():
        (tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "copy" / name)
    run(sys.executable, "-m", "venv", "with space")
    programs = tmp_path / "with space/bin"
    if source == "wheel":
        run(programs / "pip", "wheel", "-q", "--no-deps", "./copy")
        [package] = tmp_path.glob("*.whl")
    else:
        for arguments in (
            ["init", "-q"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "."],
        ):
            run("git", *arguments, folder=tmp_path / "copy")
        package = f"git+file://{tmp_path}/copy"
    run(programs / "pip", "install", "-q", "--constraint", ROOT / "requirements.txt", package)
    shutil.rmtree(tmp_path / "copy")
    assert "tensorflow" not in run(programs / "pip", "freeze")

    (tmp_path / "transforms.py").write_text("raise SystemExit('a file in the current folder was imported')")
    assert "Wrote 600 examples" in run(programs / "shardwright", "demo")
    for job in registry.JOBS:
        run(programs / "shardwright", job, *as_flags(CASES[job](tmp_path / job)), f"--output={job}-output")
        run(programs / "shardwright", "verify", f"{job}-output")
        assert read_json(tmp_path / f"{job}-output", "report.json")["inputs"]["written"] >= 20
