"""Compares what two table jobs fitted. A z-score that is fitted anew looks the same however its input has changed."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from ..statistics.remarks import Entry, spell_number
from .changes import DEVIATIONS, Change

Fitted = dict[str, Any]  # a feature's entry in scaling.json
_SPREAD_FACTOR = 30  # one outlier can make the deviation of a small sample ten times as large


def is_rescaled(fitted: Fitted) -> bool:
    return _place_and_spread(fitted) is not None


def compare_scales(name: str, old: Fitted, new: Fitted, sizes: tuple[int, int]) -> Iterator[Change]:
    facts = {"check": "scaling", "old": old, "new": new}
    before, after = _place_and_spread(old), _place_and_spread(new)
    if not before or not after or old.keys() != new.keys():
        yield Change("distributions", name, "is scaled in another way", True, facts)
        return
    narrow, wide = sorted([before[1], after[1]])
    allowed = wide * (1 + DEVIATIONS * math.sqrt(1 / sizes[0] + 1 / sizes[1]))
    fails = abs(after[0] - before[0]) > allowed or wide > _SPREAD_FACTOR * narrow > 0
    keys = [key for key in ("mean", "std", "min", "max") if key in old]
    moves = [f"{key} {spell_number(old[key])} -> {spell_number(new[key])}" for key in keys]
    text = ", ".join(moves) or f"middle boundary {spell_number(before[0])} -> {spell_number(after[0])}"
    yield Change("distributions", name, f"its scale was fitted anew: {text}", fails, facts)


def without_fill(entries: Sequence[Entry]) -> list[Entry]:
    """`missing: mean` piles values up on one number, which differs a little between any two samples."""
    quantiles = [value for entry in entries for value in entry.get("nonzero_quantiles", ())]
    fill = statistics.mode(quantiles) if quantiles else None
    return [e | {"nonzero_quantiles": [v for v in e.get("nonzero_quantiles", ()) if v != fill]} for e in entries]


def _place_and_spread(fitted: Fitted) -> tuple[float, float] | None:
    if "std" in fitted:
        return fitted["mean"], fitted["std"]
    if "max" in fitted:
        return fitted["min"], (fitted["max"] - fitted["min"]) / 4
    if boundaries := fitted.get("boundaries"):
        return statistics.median(boundaries), max(boundaries[-1] - boundaries[0], abs(boundaries[0])) / 2
    return None
