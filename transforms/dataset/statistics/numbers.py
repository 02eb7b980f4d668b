"""A summary of numbers that stays small, and merges with others."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...columns import run_starts

_BINS = 32
_SKETCH_POINTS = 400
_QUANTILES = 50
_FINEST_EXPONENT = -149  # of the smallest float32


def tally(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and how often each occurs. `weights` says how many times each value counts."""
    if not len(values):
        return values, np.zeros(0, np.int64)
    if values.dtype.kind == "i" and int(values.max()) - (least := int(values.min())) < 2 * len(values):
        counts = np.bincount(values - least, weights)
        present = np.flatnonzero(counts)
        return present + least, counts[present].astype(np.int64)
    if weights is None:
        ordered = np.sort(values)
        starts = np.flatnonzero(run_starts(ordered))
        return ordered[starts], np.diff(starts, append=len(ordered))
    order = np.argsort(values, kind="stable")
    starts = np.flatnonzero(run_starts(values[order]))
    return values[order[starts]], np.add.reduceat(weights[order], starts)


@dataclasses.dataclass(frozen=True)
class Numbers:
    """All but the sketch is exact.

    A histogram's bins are 2**exponent wide and start at multiples of that, so the bins of two histograms always nest.
    """

    missing: int
    infinite: int
    count: int = 0  # of the finite values, which the other fields describe
    least: float = 0
    most: float = 0
    mean: float = 0
    squares: float = 0  # the sum of the squared distances from the mean
    exponent: int = 0
    first_bin: int = 0
    bins: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    # The sketch: a few points that stand for the values. Zeros are left out, or they would hide a sparse feature.
    points: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    weights: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))

    @staticmethod
    def of(values: np.ndarray, weights: np.ndarray | None = None, missing_value: float | None = None) -> "Numbers":
        """NaN is missing, and so is `missing_value`."""
        values, counts = tally(values, weights)
        is_missing, is_infinite = np.isnan(values), np.isinf(values)
        if missing_value is not None:
            is_missing |= values == missing_value
        missing, infinite = int(counts[is_missing].sum()), int(counts[is_infinite & ~is_missing].sum())
        if missing or infinite:
            values, counts = (array[~(is_missing | is_infinite)] for array in (values, counts))
        if not len(values):
            return Numbers(missing, infinite)
        least, most = values[0].item() + 0, values[-1].item() + 0  # the sum turns -0.0 into 0.0
        wide, count = values.astype(np.float64), int(counts.sum())
        mean = min(max(float((wide * counts).sum()) / count, least), most)
        squares = float((np.square(wide - mean) * counts).sum())
        exponent = _bin_exponent(least, most)
        first, last = _bin(least, exponent), _bin(most, exponent)
        ends = np.searchsorted(wide, np.ldexp(np.arange(first + 1.0, last + 2), exponent))
        bins = np.diff(np.cumsum(counts)[ends - 1], prepend=0)
        sketch = _thinned(wide[wide != 0], counts[wide != 0])
        return Numbers(missing, infinite, count, least, most, mean, squares, exponent, first, bins, *sketch)

    @staticmethod
    def merge(parts: "Sequence[Numbers]") -> "Numbers":
        missing, infinite = sum(part.missing for part in parts), sum(part.infinite for part in parts)
        if not (parts := [part for part in parts if part.count]):
            return Numbers(missing, infinite)
        count, least, most = sum(p.count for p in parts), min(p.least for p in parts), max(p.most for p in parts)
        mean = min(max(math.fsum(part.mean * part.count for part in parts) / count, least), most)
        squares = math.fsum(part.squares + part.count * (part.mean - mean) ** 2 for part in parts)
        exponent = _bin_exponent(least, most)
        first = _bin(least, exponent)
        bins = np.zeros(_bin(most, exponent) - first + 1, np.int64)
        for part in parts:
            places = (part.first_bin + np.arange(len(part.bins))) >> min(63, exponent - part.exponent)
            np.add.at(bins, places - first, part.bins)
        points, weights = np.concatenate([p.points for p in parts]), np.concatenate([p.weights for p in parts])
        sketch = _thinned(*tally(points, weights))
        return Numbers(missing, infinite, count, least, most, mean, squares, exponent, first, bins, *sketch)

    def to_report(self) -> dict[str, Any]:
        infinite = {"infinite": self.infinite} if self.infinite else {}
        if not self.count:
            return dict.fromkeys(("min", "max", "mean", "std")) | infinite
        edges = np.ldexp(self.first_bin + np.arange(len(self.bins) + 1.0), self.exponent).tolist()
        quantiles = _at_shares(self.points, self.weights, _QUANTILES) if len(self.points) else self.points
        exact = int if isinstance(self.least, int) else _as_float32
        return {
            "min": exact(self.least),
            "max": exact(self.most),
            "mean": float(f"{self.mean:.12g}"),
            "std": float(f"{math.sqrt(self.squares / self.count):.12g}"),
            **infinite,
            "zeros": self.count - int(self.weights.sum()),
            "histogram": {"edges": list(map(int, edges)) if exact is int else edges, "counts": self.bins.tolist()},
            "nonzero_quantiles": list(map(exact, quantiles.tolist())),
        }


def _as_float32(value: float) -> float:
    """The shortest spelling of a stored value: 0.1, not 0.10000000149."""
    return float(str(np.float32(value)))


def _bin(value: float, exponent: int) -> int:
    return math.floor(math.ldexp(value, -exponent))


def _bin_exponent(least: float, most: float) -> int:
    """Of the narrowest bins that cover the range. It never falls when the range grows."""
    size = max(abs(least), abs(most))
    if isinstance(least, int):
        exponent = max(0, math.frexp(size)[1] - 52)
    else:
        exponent = math.frexp(size)[1] - 24 if size else _FINEST_EXPONENT - 24
    if most > least:
        exponent = max(exponent, math.frexp((most - least) / _BINS)[1] - 2)
    while _bin(most, exponent) - _bin(least, exponent) >= _BINS:
        exponent += 1
    return exponent


def _at_shares(values: np.ndarray, weights: np.ndarray, parts: int) -> np.ndarray:
    """The middle value of each of so many equal parts."""
    totals = np.cumsum(weights)
    return values[np.searchsorted(totals, (np.arange(parts) + 0.5) * (totals[-1] / parts))]


def _thinned(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(values) <= _SKETCH_POINTS:
        return values, weights
    shares = np.diff(np.arange(_SKETCH_POINTS + 1) * int(weights.sum()) // _SKETCH_POINTS)
    return _at_shares(values, weights, _SKETCH_POINTS), shares
