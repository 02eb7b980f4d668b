"""What a run shows: progress on standard error, and a summary at the end."""

import collections
import json
import sys
import time
from typing import TYPE_CHECKING, Any

from transforms.core.escaping import printable
from transforms.core.progress import SCAN, WRITE
from transforms.dataset.statistics.remarks import picture_notes
from transforms.stages.rejects import describe_reject

if TYPE_CHECKING:
    from ..runners.execute import Outcome

_PHASES = {SCAN: ("scan", "B"), WRITE: ("write", " examples")}
_LOG_SECONDS = 10
_SHOWN = 10


class Progress:
    """A bar for each phase on a terminal, and plain lines elsewhere."""

    def __init__(self) -> None:
        self._expected: collections.Counter[str] = collections.Counter()
        self._done: collections.Counter[str] = collections.Counter()
        self._phase, self._began, self._logged = "", 0.0, 0.0
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, phase: str, expected: int, done: int) -> None:
        self._expected[phase] += expected
        self._done[phase] += done
        if not done:
            return
        if phase != self._phase:
            self.__exit__()
            self._phase, self._began, self._logged = phase, time.monotonic(), 0.0
            self._bar = self._new_bar() if sys.stderr.isatty() else None
        if self._bar is not None:
            self._bar.total = self._expected[phase]
            self._bar.update(done)
        elif not self._logged or time.monotonic() - self._logged >= _LOG_SECONDS:
            print(self._line(), file=sys.stderr, flush=True)
            self._logged = time.monotonic()

    def _new_bar(self) -> Any:
        from tqdm import tqdm

        name, unit = _PHASES[self._phase]
        return tqdm(desc=name, total=self._expected[self._phase], unit=unit, unit_scale=True, leave=False, smoothing=0)

    def _line(self) -> str:
        name, expected, done = _PHASES[self._phase][0], self._expected[self._phase], self._done[self._phase]
        if not self._logged:
            return f"{name}: {expected / 1e6:,.1f} MB" if self._phase == SCAN else f"{name}: {expected:,} examples"
        left = (time.monotonic() - self._began) * max(0, expected - done) / done
        return f"{name}: {min(1, done / expected):.0%}, about {left:,.0f} s left"


def summary(outcome: "Outcome") -> str:
    report = outcome.report
    if report is None:
        return f"Submitted job {outcome.job_id}" if outcome.job_id else "The job was built, and not started."
    if outcome.was_up_to_date:
        return _safe([f"{outcome.output} is up to date.", _splits(report)])
    lines = [f"Wrote {report['inputs']['written']:,} examples to {outcome.output}", _splits(report), *_details(report)]
    if report["empty_splits"]:
        lines.append(f"  too few examples for: {', '.join(report['empty_splits'])}")
    if report["rejects"]:
        lines.append(f"  rejects: {_counts(report['rejects'])}; see rejects.jsonl")
    if (duplicates := report["duplicates"])["sets"]:
        lines.append(
            f"  duplicates: {duplicates['extra_copies']:,} extra copies, {duplicates['across_splits']:,} across "
            f"splits, {duplicates['label_conflicts']:,} with conflicting labels; see report.json"
        )
    if dropped := duplicates.get("dropped"):
        lines.append(f"  left out: {dropped:,} copies, by --drop-copies")
    if joining := duplicates.get("joining_groups"):
        lines.append(f"  {joining:,} of the pictures are in several groups, so those groups share a split")
    return _safe(lines)


def preview(report: dict[str, Any], contents: list[str], rejects: list[bytes]) -> str:
    lines = ["Preview of a sample. Nothing was written; counts and vocabularies are the sample's.", *_details(report)]
    lines += ["", *contents, "", "rejects:" if rejects else "rejects: none"]
    return _safe(lines + [f"  {describe_reject(json.loads(line))}" for line in rejects[:_SHOWN]])


def _splits(report: dict[str, Any]) -> str:
    parts = (
        f"{name} {split['examples']:,}" + (f" ({split['excess']:,} over its target)" if split.get("excess") else "")
        for name, split in report["splits"].items()
    )
    return f"  splits: {', '.join(parts)}"


def _details(report: dict[str, Any]) -> list[str]:
    notes = [*report["notes"], *picture_notes(report.get("features", {}))]
    return [f"  inputs: {_counts(report['inputs'])}", *(f"  {note}" for note in notes)]


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def _safe(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))
