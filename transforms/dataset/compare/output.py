"""A comparison for people: as text, and as a page."""

import itertools
from collections.abc import Iterator

from ...core.escaping import printable
from ..report.features import feature_charts
from ..report.markup import Markup, aside, table, tag, whole_page
from .changes import SECTIONS, Change
from .comparison import Comparison

_PASSING_LINES = 20
_TITLES = {"classes": "Class balance"} | {name: name.capitalize() for name in SECTIONS if name != "classes"}
_ADVICE = {
    "schema": "--ignore FEATURE leaves a feature out.",
    "counts": "--max-shrink and --max-growth set the limits.",
    "classes": "--max-shift sets the limit.",
    "ids": "A model trained on OLD does not fit NEW. To keep ids, build NEW with --vocab-from OLD --extend-vocab.",
    "distributions": "--max-shift and --max-missing set the limits, and --ignore FEATURE leaves a feature out.",
    "examples": "--max-relabelled, --max-removed and --max-moved set the limits, and --max-shift that of repeats.",
}


def verdict(comparison: Comparison) -> str:
    if count := len(comparison.failures):
        return f"{count:,} {'change is' if count == 1 else 'changes are'} past the thresholds."
    return "Every change is within the thresholds." if comparison.changes else "No change was found."


def as_text(comparison: Comparison) -> str:
    sides = {"old": comparison.old, "new": comparison.new}
    lines = [f"{name}: {side.given_path} ({side.total:,} examples)" for name, side in sides.items()]
    for section, changes in _by_section(comparison):
        failing = sum(change.fails for change in changes)
        lines += ["", _TITLES[section]]
        for change in changes[: failing + _PASSING_LINES]:
            subject = f"{change.subject}: " if change.subject else ""
            lines.append(f"  {'FAIL' if change.fails else '    '}  {subject}{change.text}")
        if (more := len(changes) - failing - _PASSING_LINES) > 0:
            lines.append(f"        and {more:,} more; --json lists them all")
        lines += [f"        {_ADVICE[section]}"] * bool(failing)
    return "\n".join(map(printable, [*lines, "", *comparison.notes, verdict(comparison)]))


def as_page(comparison: Comparison) -> bytes:
    old, new = comparison.old, comparison.new
    figures = {"old examples": old.total, "new examples": new.total, "changes": len(comparison.changes)}
    tiles = [tag("li", tag("b", count), name) for name, count in figures.items()]
    failing = len(comparison.failures)
    tiles.append(tag("li", tag("b", failing), "past the thresholds", class_="bad" if failing else ""))
    title = tag("h1", f"{old.given_path} → {new.given_path}", tag("small", "shardwright compare"))
    header = tag("header", title, tag("ul", tiles, class_="tiles"), map(aside, comparison.notes))

    def row(change: Change) -> list[Markup]:
        text = tag("span", tag("b", "Fails: ") if change.fails else None, change.text, class_="bad" * change.fails)
        return [tag("code", change.subject or "all"), text]

    sections = {
        _TITLES[name]: [table(["of", "change"], map(row, changes))] for name, changes in _by_section(comparison)
    }
    before, after = comparison.features
    splits = [split for split in old.counts if split in new.counts][:2]
    failed = {change.subject for change in comparison.failures}
    features = {
        name: {f"{side} {s}": found[name][s] for s in splits for side, found in (("old", before), ("new", after))}
        for name in sorted(before, key=lambda name: name not in failed)
        if name in after and splits
    }
    return whole_page(
        f"{new.dataset.name}: comparison", header, sections | {"Features": list(feature_charts(features))}
    )


def _by_section(comparison: Comparison) -> Iterator[tuple[str, list[Change]]]:
    groups = itertools.groupby(comparison.changes, lambda change: change.section)
    return ((section, list(changes)) for section, changes in groups)
