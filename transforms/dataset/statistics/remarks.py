"""What the statistics in report.json say in words."""

from collections.abc import Iterator, Mapping
from typing import Any

Entry = dict[str, Any]  # the statistics of one feature in one split


def spell_number(value: float) -> str:
    """Four digits, and all that come before the decimal mark."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def odd_counts(by_split: Mapping[str, Entry]) -> dict[str, int]:
    """By kind. What most images are is not odd: every line of text is elongated, and every MNIST digit tiny."""
    counts: dict[str, int] = {}
    for entry in by_split.values():
        for kind, found in entry.get("odd", {}).items():
            counts[kind] = counts.get(kind, 0) + found["count"]
    half = sum(entry["count"] for entry in by_split.values()) / 2
    return {kind: count for kind, count in counts.items() if count <= half or kind == "blank"}


def picture_notes(features: Mapping[str, Mapping[str, Entry]]) -> Iterator[str]:
    """Lines for the summary of a run."""
    for name, by_split in features.items():
        sized = [entry for entry in by_split.values() if entry.get("width", {}).get("count")]
        ranges = [
            (min(entry[side]["min"] for entry in sized), max(entry[side]["max"] for entry in sized))
            for side in ("width", "height")
            if sized
        ]
        if any(least != most for least, most in ranges):
            wide, high = (f"{least:,}" + f" to {most:,}" * (least != most) for least, most in ranges)
            yield f"{name} sizes vary: {wide} wide, {high} high; resize them before you make batches"
        if odd := odd_counts(by_split):
            yield f"odd images: {', '.join(f'{count:,} {kind}' for kind, count in odd.items())}; see report.html"
