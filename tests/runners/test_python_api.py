"""`beam_jobs.run` inside the programs that call it."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import beam_jobs
from beam_jobs.api.caller import plain
from tests.contract.test_faults import is_unlocked, linux_only, wait_for
from tests.support import ROOT, put, put_images, read_examples, read_json, snapshot
from transforms.errors import DataError, UsageError

NOTES_JOB = (ROOT / "docs/examples/notes_job.py").read_text().partition("if __name__")[0]
STALLING = f"""{NOTES_JOB}
import beam_jobs, pathlib, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it as ignored
class Stalling(NotesJob):
    def scan(self, *_):
        pathlib.Path("stalled").touch()
        time.sleep(600)
try:
    beam_jobs.run(Stalling, input="notes", output="out", workers=2)
except (KeyboardInterrupt, beam_jobs.ShardwrightError) as error:
    print(repr(error))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    put_images(tmp_path / "photos", [f"{kind}/{n}.png" for kind in "ab" for n in range(5)])
    for n in range(10):
        put(tmp_path / f"notes/{'ab'[n % 2]}/{n}.txt", f"Note  {n}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def python(*arguments):
    result = subprocess.run([sys.executable, *arguments], text=True, capture_output=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def script(text):
    return python(put("script.py", textwrap.dedent(text)))


def test_the_caller_keeps_its_own_modules_and_loads_no_beam(build):
    put("transforms.py", "MINE = True")
    put("grpc.py", "raise SystemExit('a module of the caller was imported')")
    script("""
        import pathlib, sys
        import beam_jobs, transforms
        sys.path.insert(0, pathlib.Path("."))
        report = beam_jobs.run("images", input=pathlib.Path("photos"), output="out", split={"test": 4}, workers=2)
        assert report["splits"]["test"]["examples"] == 4
        try:
            beam_jobs.run("images", input="photos", output="out", shards=0)
            sys.exit("no error")
        except beam_jobs.UsageError:
            pass
        assert sys.modules["transforms"].MINE and not {"apache_beam", "pyarrow", "numpy"} & set(sys.modules)
    """)
    assert snapshot("out") == snapshot(build("images", "photos", split="test=4"))


def test_a_job_of_ones_own_names_the_module_that_hides_ours():
    put("transforms.py", "")
    text = script("try:\n    from beam_jobs import FileJob\nexcept ImportError as error:\n    print(error)")
    assert "another module of that name hides" in text
    assert "shardwright" in python("-m", "beam_jobs", "--version")


def test_errors_keep_their_types():
    put("photos/a/empty.png", "")
    with pytest.raises(DataError, match=r"a/empty\.png"):
        beam_jobs.run("images", input="photos", output="out", workers=2)
    with pytest.raises(UsageError, match="Did you mean images"):
        beam_jobs.run("imags")
    with pytest.raises(UsageError, match="a job's name or a subclass"):
        beam_jobs.run(print)


def test_options_travel_as_plain_values():
    values = {"a": Path("x"), "b": (b"\xff", 1), "c": {Path("k"): 0.5}, "d": {"z", "y"}, "e": None, "f": False}
    assert plain(values) == {"a": "x", "b": ["\udcff", 1], "c": {"k": 0.5}, "d": ["y", "z"], "e": None, "f": False}


@pytest.mark.slow
def test_a_forked_pool_after_an_earlier_call():
    script("""
        import multiprocessing, beam_jobs
        def convert(name):
            return beam_jobs.run("images", input="photos", output=name, workers=2)
        first = convert("first")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(convert, ["second", "third"]) == [first, first]
    """)


CALL = "\nimport beam_jobs\nbeam_jobs.run(NotesJob, input='notes', output='out', min_words=2, workers=2)"
WITH_A_LOCK = "\nimport threading\nLOCK = threading.Lock()\nNotesJob.finish = lambda self: LOCK.locked()"
FROM_A_PATH = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("dag_file", "elsewhere/notes_job.py")
sys.modules["dag_file"] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
NotesJob = module.NotesJob
"""
WITH_A_THREAD = "\nimport threading, time\nthreading.Thread(target=time.sleep, args=[600], daemon=True).start()"


@pytest.mark.parametrize(
    "place",
    ["notebook", *(pytest.param(place, marks=pytest.mark.slow) for place in ("script", "module", "path", "import"))],
)
def test_a_job_class_of_ones_own(place):
    put("elsewhere/notes_job.py", NOTES_JOB)
    put("threaded_job.py", NOTES_JOB + WITH_A_THREAD)
    if place == "notebook":  # its code is in no file
        python("-c", NOTES_JOB + WITH_A_LOCK + CALL)
    elif place == "import":  # the child must not import it again, and so start a child of its own
        put("converts.py", "import sys\nassert 'beam_jobs' not in sys.modules\n" + NOTES_JOB + CALL)
        script("import converts")
    else:
        script({"script": NOTES_JOB, "module": "from threaded_job import NotesJob", "path": FROM_A_PATH}[place] + CALL)
    assert {"text": [b"note 3"], "label": [b"b"], "key": [b"b/3.txt"]} in read_examples("out")
    assert read_json("out", "manifest.json")["settings"]["min_words"] == 2


@pytest.mark.slow
def test_a_bug_in_a_job_shows_its_traceback():
    bug = "\ndef broken_scan(*_):\n    return 1 / 0\nNotesJob.scan = broken_scan"
    result = subprocess.run([sys.executable, put("script.py", NOTES_JOB + bug + CALL)], text=True, capture_output=True)
    assert all(text in result.stderr for text in ("RuntimeError", "in broken_scan", "ZeroDivisionError"))


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "number", "printed"),
    [
        ("terminal", signal.SIGINT, "KeyboardInterrupt"),
        ("caller", signal.SIGINT, "KeyboardInterrupt"),  # a notebook's stop button
        ("caller", signal.SIGKILL, ""),
        ("child", signal.SIGKILL, "process died (signal 9)"),
    ],
)
def test_no_process_outlives_the_call(target, number, printed):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STALLING], start_new_session=True, **pipes) as caller:
        try:
            wait_for(Path("stalled").exists)
            child = int(Path(f"/proc/{caller.pid}/task/{caller.pid}/children").read_text())
            os.kill({"terminal": -caller.pid, "caller": caller.pid, "child": child}[target], number)
            output, errors = caller.communicate(timeout=60)  # ends once no process holds the pipes
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(caller.pid, signal.SIGKILL)
    assert (printed in output, errors) == (True, "")
    wait_for(lambda: not os.path.exists("out") or is_unlocked("out"))
