"""The command line, and the examples in the docs."""

import contextlib
import os
import pty
import subprocess
import sys
import termios

import pytest

from beam_jobs.cli.flags import beam_flag_names, parse_flags
from beam_jobs.framework.options import flags_of
from beam_jobs.jobs import registry
from beam_jobs.jobs.images.options import ImagesOptions
from tests.support import ROOT, cli, command, put, put_images, read_examples, read_json
from transforms.errors import UsageError


def parse(*arguments):
    return parse_flags("images", ImagesOptions, ["--input=/in", "--output=/out", *arguments])


def python(*arguments, **more):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, text=True, capture_output=True, **more
    )


def test_flags_as_schedulers_pass_them():
    options, beams = parse(
        "--no_verify=true",
        "--overwrite=False",
        '--test_input=["/a", "/b"]',
        "--max-side",
        "9",
        "--resize=",
        "--labels=a=b",
    )
    assert (options.no_verify, options.overwrite, options.max_side, options.resize) == (True, False, 9, None)
    assert (options.test_input, beams) == (("/a", "/b"), ["--labels=a=b"])
    assert parse("--temp-location", "gs://b/t", "--stratify")[1] == ["--temp_location", "gs://b/t"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shard-sise=1"], "Did you mean --shard-size"),
        (["--temp_locaton=x"], "Did you mean --temp_location"),
        (["--shards=0"], "--shards 0: expected a whole number from 1"),
        (["--seed=1", "--seed=2"], "given twice"),
        (["--label-regex=("], "not a regular expression"),
        (["--input=http://x/y"], "gs://"),
        (["--resize=big"], "--resize big"),
        (["stray"], "unrecognized"),
    ],
)
def test_usage_errors(arguments, message):
    with pytest.raises(UsageError, match=message):
        parse(*arguments)


@pytest.mark.parametrize("job", registry.JOBS)
def test_no_flag_shadows_one_of_beams_and_each_is_documented(job):
    from apache_beam.options.pipeline_options import PipelineOptions

    ours = set(flags_of(registry.options_type(job)))
    assert ours & (beam_flag_names() | set(PipelineOptions([]).get_all_options())) == {"runner"}
    assert {"project", "labels", "flink_master", "direct_runner_bundle_repeat"} <= beam_flag_names()
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in ours if f"--{name.replace('_', '-')}" not in manual] == []


@pytest.mark.parametrize(
    "arguments", [["--help"], ["imags"], *([job, flag] for job in registry.JOBS for flag in ("-h", "--shards=0"))]
)
def test_help_and_usage_errors_load_nothing_heavy(arguments):
    result = python("-X", "importtime", "-m", "beam_jobs", *arguments)
    assert result.returncode == (0 if arguments[-1] in ("-h", "--help") else 2)
    assert not {"numpy", "pyarrow", "apache_beam"} & {
        line.split("|")[-1].strip() for line in result.stderr.splitlines()
    }
    assert "Traceback" not in result.stderr


def test_the_demo_and_its_rerun(tmp_path):
    first = python("-X", "importtime", "-m", "beam_jobs", "demo", cwd=tmp_path)
    assert first.returncode == 0
    assert "Wrote 600 examples" in first.stdout
    assert "-> circle" in first.stdout
    assert " tensorflow.python" not in first.stderr
    again = cli("demo", "--output", tmp_path / "shardwright-demo")
    assert (again.returncode, again.stderr) == (0, "")
    assert "is up to date" in again.stdout


def test_bad_data_ends_with_a_message(tmp_path):
    put(put_images(tmp_path / "in", ["a/1.png"]) / os.fsdecode(b"a/\xff\x1b.png"), "")
    result = cli("images", "--input", tmp_path / "in", "--output", tmp_path / "out", "--workers=2")
    assert (result.returncode, result.stdout) == (1, "")
    assert r"a/\udcff\x1b.png: empty" in result.stderr
    assert "Traceback" not in result.stderr
    missing = cli("images", "--input", tmp_path / "nothing", "--output", tmp_path / "new")
    assert (missing.returncode, "does not exist" in missing.stderr, (tmp_path / "new").exists()) == (2, True, False)


def test_a_preview_writes_nothing(tmp_path):
    put(put_images(tmp_path / "in", ["cat/1.png", "dog/2.png"]) / "dog/3.png", "")
    result = cli("images", "--input", tmp_path / "in", "--output", tmp_path / "out", "--preview", 5)
    assert result.returncode == 0
    assert all(text in result.stdout for text in ("class folders", "cat/1.png -> cat", "label_id", "dog/3.png: empty"))
    assert not (tmp_path / "out").exists()


def test_a_terminal_gets_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with subprocess.Popen(command("demo", "--output", tmp_path), cwd=ROOT, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    assert all(text in shown for text in (b"\rscan:", b"\rwrite:", b"%|", b"B/s]"))


def test_the_example_job(tmp_path):
    for n in range(10):
        put(tmp_path / f"in/{'ab'[n % 2]}/{n}.txt", f"Note  {n}")
    flags = ["--input", tmp_path / "in", "--output", tmp_path / "out", "--split=test=2", "--min-words=2", "--workers=2"]
    result = python(ROOT / "docs/examples/notes_job.py", *flags)
    assert result.returncode == 0, result.stderr
    assert {"text": [b"note 3"], "label": [b"b"], "key": [b"b/3.txt"]} in read_examples(tmp_path / "out")


def test_the_example_pipeline(tmp_path):
    result = python(ROOT / "docs/examples/own_pipeline.py", tmp_path)
    assert result.returncode == 0, result.stderr
    assert sorted(example["number"][0] for example in read_examples(tmp_path)) == list(range(5000))
    assert [example["parity"] for example in read_examples(tmp_path, "test")].count([b"odd"]) == 250
    assert read_json(tmp_path, "report.json")["inputs"]["found"] == 5000
