"""Times shardwright as a whole process, and prints a Markdown table for each suite.

  main     each workload beside the baselines
  small    a 100-file job, an unchanged rerun and --help
  scaling  one core against two, start-up aside, and the serial share
  cliffs   unusual options and inputs, each beside the default run
  growth   each workload at a base size and at ten times that, from a cold cache
  resume   a fresh run beside the rerun after a kill at 80% of the writing

The commands of a row take turns. Before each run the last output is deleted, dirty pages are flushed and the input is
read into the page cache. Times are medians; memory is the highest summed PSS of the process tree. Linux only.
"""

import argparse
import datetime
import json
import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .inputs import Inputs
from .measure import ROOT, measure, prepare_cache, size_of
from .suites import OUTPUT, STYLES, WORKLOADS, Suites, Trial, Trials
from .tables import SUMMARIES, Lines, Result, Results, markdown


class Failed(Exception):
    """A command ended with an error, so its time means nothing."""


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="any of the above, or all (default: main)")
    add("--work", type=Path, required=True, help="the folder of inputs; missing ones are built there")
    add("--data", help="third-party files to build them from (default: $SHARDWRIGHT_TEST_DATA)")
    add("--rows", nargs="+", metavar="ROW", help="only these; --list shows them")
    add("--styles", nargs="*", choices=["strongest", *STYLES], default=["strongest"], help="baselines for main")
    add("--cold", nargs="+", choices=WORKLOADS, default=[], metavar="ROW", help="add ROW:cold, with its input uncached")
    add("--runs", type=int, default=3, help="of each command (default 3)")
    add("--scale", type=float, default=1, help="of every input (default 1)")
    add("--growth-base", type=float, default=0.1, help="growth's base size, as a share of the usual (default 0.1)")
    add("--python", default=sys.executable, help="runs shardwright (default: this one)")
    add("--baseline-python", default=sys.executable, help="has TensorFlow, tf.Transform, TFDS and OpenCV")
    add("--results", type=Path, help="gets a JSON line after each run (default: WORK/results.jsonl)")
    add("--scratch", type=Path, help="where outputs are written and deleted again (default: WORK)")
    add("--timeout", type=float, default=1800, help="seconds for one run (default 1800)")
    add("--list", action="store_true", help="show the chosen rows, and run nothing")
    add("--build-only", action="store_true", help="build the chosen rows' inputs, and run nothing")
    options = parser.parse_args(arguments)
    options.suites = list(SUMMARIES) if "all" in options.suites else options.suites or ["main"]
    if not set(options.suites) <= SUMMARIES.keys() or min(options.runs, options.scale, options.growth_base) <= 0:
        parser.error(f"the suites are {', '.join(SUMMARIES)} and all; --runs and the sizes must be above 0")
    for name in ("python", "baseline_python"):
        if not (found := shutil.which(getattr(options, name))):
            parser.error(f"there is no {getattr(options, name)}")
        setattr(options, name, os.path.abspath(found))
    options.work = options.work.absolute()
    options.results = options.results or options.work / "results.jsonl"
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_arguments(arguments)
    inputs = Inputs(options.work, options.baseline_python, options.data)
    pythons = options.python, options.baseline_python
    suites = Suites(inputs, *pythons, options.scale, options.styles, options.cold, options.growth_base)
    rows = {(suite, row): make for suite in options.suites for row, make in getattr(suites, suite)().items()}
    if unknown := set(options.rows or ()) - {row for _, row in rows}:
        raise SystemExit(f"no row is named {', '.join(sorted(unknown))}; see --list")
    rows = {key: make for key, make in rows.items() if not options.rows or key[1] in options.rows}
    if options.list:
        print("\n".join(map(" ".join, rows)))
        return 0
    chosen = {key: make() for key, make in rows.items()}  # all inputs are built before anything is timed
    if options.build_only:
        return 0

    subprocess.run([options.python, "-m", "compileall", "-q", "beam_jobs", "transforms"], cwd=ROOT, check=True)
    tables: dict[str, Lines] = {}
    failed = False
    try:
        for (suite, row), trials in chosen.items():
            try:
                lines = SUMMARIES[suite](row, time_row(suite, row, trials, options))
            except Failed as problem:
                lines, failed = [{"Failed": str(problem)}], True
            tables.setdefault(suite, []).extend({"Row": row} | line for line in lines)
    finally:  # an interrupted run still shows its finished rows
        print(f"{machine()}; median of {options.runs}; scale {options.scale:g}")
        for suite, lines in tables.items():
            print(f"\n### {suite}\n\n{markdown(lines)}")
    return int(failed)


def time_row(suite: str, row: str, trials: Trials, options: argparse.Namespace) -> Results:
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in trials}
    for number in range(options.runs):
        for name, trial in trials.items():
            run = {"suite": suite, "row": row, "trial": name, "run": number, "scale": options.scale}
            run |= time_trial(trial, options) | {"machine": machine(), "at": datetime.datetime.now().isoformat()}
            with options.results.open("a") as file:
                file.write(json.dumps(run) + "\n")
            said = f"{run['seconds']:.2f} s, {run['cpu_seconds']:.2f} s of CPU, {run['peak_mb']:,.0f} MB"
            print(f"{suite} {row}, {name}: {said}\n{run['error']}".strip(), file=sys.stderr, flush=True)
            if run["error"]:
                raise Failed(f"{name}: status {run['status']}")
            runs[name].append(run)
    return {
        name: Result(
            statistics.median(run["seconds"] for run in some),
            statistics.median(run["cpu_seconds"] for run in some),
            max(run["peak_mb"] for run in some),
            some[0]["input_mb"],
            any(run["status"] for run in some),
        )
        for name, some in runs.items()
    }


def time_trial(trial: Trial, options: argparse.Namespace) -> dict[str, Any]:
    scratch = (options.scratch or options.work).absolute()
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".run-", dir=scratch) as folder:
        output, log = Path(folder, "output"), Path(folder, "log")
        command = [str(output) if word == OUTPUT else word for word in trial.command]
        if trial.is_rerun:
            measure(command, log, options.timeout)
        if trial.killed_at:
            measure(command, log, options.timeout)
            wanted = trial.killed_at * size_of(output)
            shutil.rmtree(output)
            staged = output / "_work/shardwright/stage"
            measure(command, log, options.timeout, until=lambda: size_of(staged) >= wanted)
            if (output / "manifest.json").exists():
                raise Failed("the run ended before it could be killed")
        input_bytes = prepare_cache(trial.inputs, trial.cold)
        found = measure(command, log, options.timeout)
        output_bytes = size_of(output)
        # Beam gives shards their final names only once all of them are written.
        is_whole = trial.may_crash_at_exit and found.status == -signal.SIGSEGV and any(output.glob("part-*"))
        error = "" if found.status == 0 or is_whole else log.read_text(errors="replace")[-2000:] or "no message"
    sizes = {"input_mb": input_bytes / 1e6, "output_mb": output_bytes / 1e6}
    return found._asdict() | sizes | {"command": trial.command, "error": error}


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return f"{model}, {len(os.sched_getaffinity(0))} cores, {memory / 2**30:.0f} GiB"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the running command is ended too
    sys.exit(main())
