"""What is timed. A row is a few commands that run in turn; its suite says what their results come to."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from .inputs import Inputs
from .measure import ROOT

OUTPUT = "{output}"  # in a command: a folder that does not exist yet
OURS, FLOOR = "shardwright", "floor"
STYLES = ("script", "pool", "beam", "tfds", "tft", "arrow", "unzip", "lean", "polars", FLOOR)
_LIST_FILES = "import os, sys; [os.stat(f'{d}/{n}') for d, _, names in os.walk(sys.argv[1]) for n in names]"


@dataclasses.dataclass(frozen=True)
class Trial:
    command: list[str]
    inputs: Sequence[Path] = ()
    cold: bool = False
    is_rerun: bool = False  # timed on the output of an untimed first run
    killed_at: float | None = None  # timed after a run that was killed at this share of its writing
    may_crash_at_exit: bool = False


class Workload(NamedTuple):
    source: str  # its name in workloads.py
    job: str  # with its flags
    target: float  # times as fast as the strongest baseline
    styles: tuple[str, ...] = ("pool", "script", "beam", "tfds", FLOOR)  # the strongest first
    scale: float = 1


WORKLOADS = {
    "captchas+decode": Workload("captchas", "images", 2),
    "captchas": Workload("captchas", "images --no-verify", 2),
    "zipped-captchas+decode": Workload("captchas", "images", 3, ("unzip",)),
    "zipped-captchas": Workload("captchas", "images --no-verify", 3, ("unzip",)),
    "photos+decode": Workload("photos", "images", 2),
    "photos256": Workload("photos", "images --resize 256x256", 2),
    "coco": Workload("coco", "detection", 1.8, ("lean",)),
    "pages": Workload("pages", "pages", 2),
    "camvid": Workload("camvid", "segmentation --format png", 2, ("pool", "script", FLOOR)),
    "webpages": Workload("webpages", "webpages", 3, ("pool", "script", "beam")),
    "movielens1m": Workload("movielens", "movielens", 2.5, ("arrow", "pool", "script", "beam", "tft"), 0.1),
    "movielens": Workload("movielens", "movielens", 2.5, ("arrow", "pool", "script", "beam", "tft")),
    "history": Workload("history", "tables", 2, ("polars",)),
    "jsonl": Workload("jsonl", "tables", 2, ("arrow",)),
    "parquet": Workload("parquet", "tables", 2, ("arrow",)),
}
_ONE_FOR_EACH_INPUT = ("captchas+decode", "photos+decode", "pages", "camvid", "webpages", "movielens")
Trials = dict[str, Trial]
Rows = dict[str, Callable[[], Trials]]  # called only if the row is chosen, since that may build its inputs


@dataclasses.dataclass(frozen=True)
class Suites:
    inputs: Inputs
    python: str
    baseline_python: str
    scale: float
    styles: Sequence[str]
    cold: Sequence[str]
    growth_base: float

    def main(self) -> Rows:
        def trials(name: str, cold: bool) -> Trials:
            workload, ours = WORKLOADS[name], self._workload(name)
            chosen = [*self.styles, workload.styles[0]] if "strongest" in self.styles else self.styles
            found = {OURS: dataclasses.replace(ours, cold=cold)}
            for style in filter(chosen.__contains__, workload.styles):
                script = [self.baseline_python, str(ROOT / "benchmarks/baselines.py"), style]
                script = [self.python, "-m", "benchmarks.floor"] if style == FLOOR else script
                command = [*script, name.removesuffix("1m"), *map(str, ours.inputs), OUTPUT]
                found[style] = Trial(command, ours.inputs, cold, may_crash_at_exit=style == "tft")
            return found

        rows: Rows = {name: functools.partial(trials, name, False) for name in WORKLOADS}
        return rows | {f"{name}:cold": functools.partial(trials, name, True) for name in self.cold}

    def small(self) -> Rows:
        import_beam = Trial([self.python, "-c", "import apache_beam"])

        def hundred_files(is_rerun: bool) -> Trials:
            ours = self._job("images", self.inputs.workload("photos", 100 / 20_000))
            return {"import apache_beam": import_beam, OURS: dataclasses.replace(ours, is_rerun=is_rerun)}

        def rerun() -> Trials:
            ours = self._workload("captchas+decode")
            listing = Trial([self.python, "-c", f"import apache_beam; {_LIST_FILES}", str(*ours.inputs)], ours.inputs)
            return {"import, list and stat": listing, OURS: dataclasses.replace(ours, is_rerun=True)}

        usage = Trial([self.python, "-m", "beam_jobs", "images", "--help"])
        return {
            "100-files": lambda: hundred_files(False),
            "100-files-rerun": lambda: hundred_files(True),
            "captchas-rerun": rerun,
            "help": lambda: {"empty Python": Trial([self.python, "-c", ""]), OURS: usage},
        }

    def scaling(self) -> Rows:
        """Start-up is the time of the same job on next to no input."""
        cores = [str(core) for core in sorted(os.sched_getaffinity(0))]

        def trials(name: str) -> Trials:
            if len(cores) < 2:
                raise SystemExit("the scaling suite needs two cores")
            return {
                f"{what}{count}": dataclasses.replace(
                    trial, command=["taskset", "-c", ",".join(cores[:count]), *trial.command]
                )
                for what, trial in (("start", self._workload(name, 0)), ("cores", self._workload(name)))
                for count in (1, 2)
            }

        return {name: functools.partial(trials, name) for name in (*_ONE_FOR_EACH_INPUT, "photos256")}

    def cliffs(self) -> Rows:
        """The first command of a row is the default run that the others are held against."""
        inputs, job = self.inputs, self._job

        def sized(count: int, least: int) -> int:
            return max(least, int(count * self.scale))

        def tree(shape: str, count: int = 100_000) -> Path:
            return inputs.tree(shape, sized(count, 100), self.scale)

        def options(default: Trial, **flags: str) -> Trials:
            flags = {"gzip": "--compression gzip", "1 shard": "--shards 1", "1,000 shards": "--shards 1000"} | flags
            varied = {name: [*default.command, *more.split()] for name, more in flags.items()}
            varied["TensorFlow installed"] = [self.baseline_python, *default.command[1:]]
            return {"default": default} | {name: Trial(command, default.inputs) for name, command in varied.items()}

        def small_images() -> Trials:
            counts = f"--split val={sized(5000, 10)},test={sized(5000, 10)}"
            return options(job("images", tree("plain")), counts=counts, strata="--stratify", groups="--group-by ^...")

        def ratings() -> Trials:
            flags = {"strata": "--stratify user_id", "groups": "--group-by user_id", "last": "--split test=last:2"}
            return options(self._workload("movielens1m"), counts=f"--split test={sized(100_000, 10)}", **flags)

        def folders() -> Trials:
            return {
                "20 classes": job("images", tree("plain")),
                "10,000 classes": job("images", tree("classes")),
                "10,000 strata": job("images --stratify", tree("classes")),
                "deep tree": job("images", tree("deep")),
            }

        def huge_folder() -> Trials:
            flags = "images --label-regex ^[^_]+"
            flat = inputs.workload("captchas", self.scale)
            return {"1,000 to a folder": job(flags, tree("spread", 300_000)), "one folder": job(flags, flat)}

        def large_photos() -> Trials:
            folder = inputs.large_photos(sized(100, 2))
            flags = {"default": "", "resize": "--resize 256x256", "max side": "--max-side 1024"}
            return {name: job(f"images {more}", folder) for name, more in flags.items()}

        def wide_csv() -> Trials:
            folders = {count: inputs.csv(count, sized(10_000_000, 10_000) // count) for count in (10, 200)}
            return {f"{n} columns": job("tables", at, f"--config={at / 'config.json'}") for n, at in folders.items()}

        def many_tokens() -> Trials:
            sizes = {"1,000 tokens": 1000, "5 million tokens": 2**40}
            folders = {name: inputs.csv(3, sized(5_600_000, 1000), values) for name, values in sizes.items()}
            return {name: job("tables", at, f"--config={at / 'config.json'}") for name, at in folders.items()}

        def web() -> Trials:
            default, many = self._workload("webpages", 0.1), inputs.many_vectors(sized(400_000, 5000))
            command = [f"--vectors={many}/vectors.txt" if "--vectors=" in word else word for word in default.command]
            return options(default) | {"400,000 words": Trial(command, [*default.inputs, many])}

        return {
            "small-images": small_images,
            "photos": lambda: options(self._workload("photos+decode", 0.1)),
            "ratings": ratings,
            "webpages": web,
            "folders": folders,
            "huge-folder": huge_folder,
            "12-megapixels": large_photos,
            "wide-csv": wide_csv,
            "many-tokens": many_tokens,
        }

    def growth(self) -> Rows:
        """Both sizes start from a cold cache, since the larger may not stay in memory."""

        def trials(name: str) -> Trials:
            sizes = {f"x{times}": self._workload(name, self.growth_base * times) for times in (1, 10)}
            return {size: dataclasses.replace(trial, cold=True) for size, trial in sizes.items()}

        return {name: functools.partial(trials, name) for name in _ONE_FOR_EACH_INPUT}

    def resume(self) -> Rows:
        def trials(name: str) -> Trials:
            fresh = self._workload(name)
            return {"fresh": fresh, "rerun": dataclasses.replace(fresh, killed_at=0.8)}

        return {name: functools.partial(trials, name) for name in (*_ONE_FOR_EACH_INPUT, "photos256")}

    def _workload(self, name: str, times: float = 1) -> Trial:
        workload = WORKLOADS[name]
        if name.startswith("zipped-"):
            folder = self.inputs.zipped(workload.source, self.scale * times)
            return dataclasses.replace(self._job(workload.job, folder / f"{workload.source}.zip"), inputs=[folder])
        folder = self.inputs.workload(workload.source, workload.scale * self.scale * times)
        if workload.job == "tables":
            return self._job(workload.job, folder, f"--config={folder / 'config.json'}")
        if name != "webpages":
            return self._job(workload.job, folder)
        files = [f"--vectors={folder / 'vectors.txt'}", f"--directory={folder / 'dmoz.json'}"]
        return dataclasses.replace(self._job(workload.job, folder / "html", *files), inputs=[folder])

    def _job(self, job: str, folder: Path, *more: str) -> Trial:
        arguments = [*job.split(), *more, f"--input={folder}", "--output", OUTPUT]
        return Trial([self.python, "-m", "beam_jobs", *arguments], [folder])
