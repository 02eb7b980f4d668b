"""Summaries of numbers that merge to the very same result in any order: exact moments, and a histogram."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...columns import run_starts

_UNIT_BITS = 1074 + 52  # every float64 is a whole number of 2**-_UNIT_BITS
_LIMB_BITS = 18
_ROWS_AT_ONCE = 1 << 14  # so many products of limbs add up exactly in a float64
_BINS = 1 << 16


class Moments(NamedTuple):
    """The sums are Python integers, so nothing is rounded before the end."""

    rows: int = 0
    total: int = 0
    squares: int = 0
    least: float = math.inf
    most: float = -math.inf

    @staticmethod
    def of(values: np.ndarray) -> "Moments":
        """`values` are finite float64."""
        total = squares = 0
        for start in range(0, len(values), _ROWS_AT_ONCE):
            fractions, exponents = np.frexp(values[start : start + _ROWS_AT_ONCE])
            digits, mask = np.ldexp(fractions, 53).astype(np.int64), (1 << _LIMB_BITS) - 1
            low, middle, high = (digits & mask, digits >> _LIMB_BITS & mask, digits >> 2 * _LIMB_BITS)
            products = (low * low, 2 * low * middle, 2 * low * high + middle * middle, 2 * middle * high, high * high)
            shifts = exponents.astype(np.intp) + (_UNIT_BITS - 53)
            total += _exact_sum((low, middle, high), shifts, 1)
            squares += _exact_sum(products, shifts, 2)
        ends = values.min(initial=math.inf), values.max(initial=-math.inf)
        return Moments(len(values), total, squares, *(float(end) + 0.0 for end in ends))  # -0.0 + 0.0 is 0.0

    @staticmethod
    def merge(parts: Sequence["Moments"]) -> "Moments":
        rows, totals, squares, least, most = zip(*parts, strict=True)
        return Moments(sum(rows), sum(totals), sum(squares), min(least), max(most))

    def repeated(self, times: int) -> "Moments":
        return self._replace(rows=self.rows * times, total=self.total * times, squares=self.squares * times)

    @property
    def mean(self) -> float:
        return float(Fraction(self.total, self.rows << _UNIT_BITS))

    @property
    def std(self) -> float:
        """Of the population, as tf.Transform and scikit-learn have it."""
        return math.sqrt(Fraction(self.squares * self.rows - self.total**2, self.rows**2 << 2 * _UNIT_BITS))


class Histogram(NamedTuple):
    """Counts each distinct value while there are few. Then values share a bin if they differ only in their last bits.

    As few bits are ignored as will do, which depends on the values alone, and not on how they were divided.
    """

    tops: np.ndarray  # the largest value of each bin, in order
    counts: np.ndarray
    ignored_bits: int = 0

    @staticmethod
    def of(values: np.ndarray) -> "Histogram":
        """`values` are finite float64."""
        return _binned(np.sort(values + 0.0), np.ones(len(values), np.int64), 0)

    @staticmethod
    def merge(parts: Sequence["Histogram"]) -> "Histogram":
        tops, counts = np.concatenate([part.tops for part in parts]), np.concatenate([part.counts for part in parts])
        order = np.argsort(tops)
        return _binned(tops[order], counts[order], max(part.ignored_bits for part in parts))

    def repeated(self, times: int) -> "Histogram":
        return self._replace(counts=self.counts * times)

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def quantiles(self, buckets: int) -> list[float]:
        """The largest value of each bucket but the last. Buckets that would have the same one are merged."""
        places = [(self.rows - 1) * bucket // buckets for bucket in range(1, buckets)]
        return np.unique(self.tops[np.searchsorted(self.counts.cumsum(), places, "right")]).tolist()


def _exact_sum(limbs: Sequence[np.ndarray], shifts: np.ndarray, power: int) -> int:
    least, total = int(shifts.min()), 0
    shifts = shifts - least
    for place, limb in enumerate(limbs):
        sums = np.bincount(shifts, limb)
        for shift in np.flatnonzero(sums).tolist():
            total += int(sums[shift]) << place * _LIMB_BITS + power * (least + shift)
    return total


def _binned(ordered: np.ndarray, counts: np.ndarray, ignored_bits: int) -> Histogram:
    while len(ordered):
        bits = ordered.view(np.uint64)
        starts = np.flatnonzero(run_starts(bits >> np.uint64(ignored_bits)))
        ordered, counts = ordered[np.append(starts[1:], len(ordered)) - 1], np.add.reduceat(counts, starts)
        if len(ordered) <= _BINS:
            break
        # Neighbours stay apart while their highest differing bit counts, so the _BINS-th largest difference must go.
        differences = ordered[1:].view(np.uint64) ^ ordered[:-1].view(np.uint64)
        ignored_bits = int(np.partition(differences, -_BINS)[-_BINS]).bit_length()
    return Histogram(ordered, counts, ignored_bits)
