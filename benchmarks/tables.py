"""From the medians of a row to its lines in a Markdown table."""

from collections.abc import Callable
from typing import NamedTuple

from .suites import FLOOR, OURS, WORKLOADS


class Result(NamedTuple):
    """Median times, and the highest peak of any run."""

    seconds: float
    cpu_seconds: float
    peak_mb: float
    input_mb: float
    crashed_at_exit: bool = False

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:,.0f} MB" + " (crashed at exit)" * self.crashed_at_exit


Results = dict[str, Result]
Lines = list[dict[str, str]]


def _main(row: str, results: Results) -> Lines:
    line = {name: str(result) for name, result in results.items()}
    if baselines := [result.seconds for name, result in results.items() if name not in (OURS, FLOOR)]:
        line["Ratio to the fastest"] = f"{min(baselines) / results[OURS].seconds:.2f}x"
    if FLOOR in results:
        line["Over the floor"] = f"{results[OURS].seconds - results[FLOOR].seconds:+.2f} s"
    return [line | {"Target": f"{WORKLOADS[row].target:g}x" if row in WORKLOADS else ""}]


def _small(row: str, results: Results) -> Lines:
    (name, reference), (_, ours) = results.items()
    line = {OURS: f"{ours.seconds:.2f} s", "Beside": name, "Its time": f"{reference.seconds:.2f} s"}
    return [line | {"Difference": f"{ours.seconds - reference.seconds:+.2f} s"}]


def _scaling(row: str, results: Results) -> Lines:
    one, two = (results[f"cores{n}"].seconds - results[f"start{n}"].seconds for n in (1, 2))
    cpu = results["cores2"].cpu_seconds - results["start2"].cpu_seconds
    line = {"Start-up": f"{results['start2'].seconds:.2f} s", "1 core": f"{one:.2f} s", "2 cores": f"{two:.2f} s"}
    if min(one, two, cpu) <= 0:
        return [line | {"Speed-up": "too small to tell"}]
    # Amdahl's law blames every loss on serial work, a shared disk or cache too. Idle time leaves out the cache.
    shares = {"Serial, by Amdahl": 2 * two / one - 1, "Serial, by idle time": (2 * two - cpu) / cpu}
    return [line | {"Speed-up": f"{one / two:.2f}x"} | {name: f"{share:.0%}" for name, share in shares.items()}]


def _cliffs(row: str, results: Results) -> Lines:
    default = next(iter(results.values()))
    return [
        {
            "Case": name,
            "Input": f"{result.input_mb:,.0f} MB",
            "Time, memory": str(result),
            "CPU": f"{result.cpu_seconds:.2f} s",
            "Time over the first": f"{result.seconds / default.seconds:.2f}x",
        }
        for name, result in results.items()
    ]


def _growth(row: str, results: Results) -> Lines:
    small, large = results["x1"], results["x10"]
    line = {"Input": f"{small.input_mb:,.0f} to {large.input_mb:,.0f} MB", "Base": str(small), "Tenfold": str(large)}
    line["Time grows"] = f"{large.seconds / small.seconds:.1f}x"
    return [line | {"Memory grows": f"{large.peak_mb / small.peak_mb:.1f}x"}]


def _resume(row: str, results: Results) -> Lines:
    fresh, rerun = results["fresh"].seconds, results["rerun"].seconds
    return [{"Fresh": f"{fresh:.2f} s", "Rerun": f"{rerun:.2f} s", "Share": f"{rerun / fresh:.0%}"}]


SUMMARIES: dict[str, Callable[[str, Results], Lines]] = {
    "main": _main,
    "small": _small,
    "scaling": _scaling,
    "cliffs": _cliffs,
    "growth": _growth,
    "resume": _resume,
}


def markdown(lines: Lines) -> str:
    # A column that only later lines have goes after its neighbour in them, not at the end.
    columns: list[str] = []
    for line in lines:
        place = 0
        for name in line:
            if name not in columns:
                columns.insert(place, name)
            place = columns.index(name) + 1
    rows = [columns, ["---"] * len(columns), *([line.get(name, "") for name in columns] for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
