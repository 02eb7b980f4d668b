"""Compares what two table jobs fitted. A z-score that is fitted anew looks the same however its input has changed."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..statistics.remarks import Entry, spell_number
from .changes import CHANCE, DEVIATIONS, Change
from .distances import Spread, number_shift

Fitted = dict[str, Any]  # a feature's entry in scaling.json
_SPREAD_FACTOR = 30  # one outlier can make the deviation of a small sample ten times as large
_BULK_VALUES = 200
_ENOUGH_BOUNDARIES, _BOUNDARY_SHIFT = 5, 0.4


def is_rescaled(fitted: Fitted) -> bool:
    return _place_and_spread(fitted) is not None


def compare_scales(
    name: str, old: Fitted, new: Fitted, sizes: tuple[int, int], entries: Sequence[Sequence[Entry]]
) -> Iterator[Change]:
    facts = {"check": "scaling", "old": old, "new": new}
    before, after = _place_and_spread(old), _place_and_spread(new)
    if not before or not after or old.keys() != new.keys():
        yield Change("distributions", name, "is scaled in another way", True, facts)
        return
    narrow, wide = sorted([before[1], after[1]])
    allowed = wide * (1 + DEVIATIONS * math.sqrt(1 / sizes[0] + 1 / sizes[1]))
    has_moved = abs(after[0] - before[0]) > allowed
    if min(len(side.get("boundaries", ())) for side in (old, new)) >= _ENOUGH_BOUNDARIES:
        # Their middle one jumps by chance where the values form two heaps.
        one, other = (Spread(np.array(side["boundaries"]), np.ones(len(side["boundaries"]))) for side in (old, new))
        shift = number_shift(one, other, one.points[-1], sizes, CHANCE)
        has_moved = shift.distance > _BOUNDARY_SHIFT + shift.noise
    fails = has_moved or wide > _SPREAD_FACTOR * narrow > 0
    old_bulk, new_bulk = _bulk(old, entries[0]), _bulk(new, entries[1])
    if old_bulk and new_bulk and old_bulk[1] > before[1] / _SPREAD_FACTOR and new_bulk[1] > after[1] / _SPREAD_FACTOR:
        # The deviation of a long-tailed column is too large to show that its usual values have moved.
        fails |= abs(new_bulk[0] - old_bulk[0]) > min(old_bulk[1], new_bulk[1])
    keys = [key for key in ("mean", "std", "min", "max") if key in old]
    moves = [f"{key} {spell_number(old[key])} -> {spell_number(new[key])}" for key in keys]
    text = ", ".join(moves) or f"middle boundary {spell_number(before[0])} -> {spell_number(after[0])}"
    yield Change("distributions", name, f"its scale was fitted anew: {text}", fails, facts)


def without_fill(entries: Sequence[Entry]) -> list[Entry]:
    """`missing: mean` piles values up on one number, which differs a little between any two samples."""
    quantiles = [value for entry in entries for value in entry.get("nonzero_quantiles", ())]
    fill = statistics.mode(quantiles) if quantiles else None
    return [e | {"nonzero_quantiles": [v for v in e.get("nonzero_quantiles", ()) if v != fill]} for e in entries]


def _bulk(fitted: Fitted, entries: Sequence[Entry]) -> tuple[float, float] | None:
    """The median, and the range of the middle 80%, of the values before they were scaled."""
    scaled = Spread.of(entries, with_zeros="std" not in fitted)  # a z-score of 0 is a filled cell
    if "boundaries" in fitted or scaled.total < _BULK_VALUES:
        return None
    places = np.searchsorted(np.cumsum(scaled.weights), np.array([0.1, 0.5, 0.9]) * scaled.total)
    start, unit = (fitted["mean"], fitted["std"]) if "std" in fitted else (fitted["min"], fitted["max"] - fitted["min"])
    low, middle, high = (start + unit * scaled.points[places]).tolist()
    return middle, high - low


def _place_and_spread(fitted: Fitted) -> tuple[float, float] | None:
    if "std" in fitted:
        return fitted["mean"], fitted["std"]
    if "max" in fitted:
        return fitted["min"], (fitted["max"] - fitted["min"]) / 4
    if boundaries := fitted.get("boundaries"):
        return statistics.median(boundaries), max(boundaries[-1] - boundaries[0], abs(boundaries[0])) / 2
    return None
