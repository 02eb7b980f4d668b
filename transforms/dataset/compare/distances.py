"""How far two distributions are apart, and how far chance alone would put them.

A shift is a share of the values, from 0 to 1: the Kolmogorov-Smirnov distance for numbers, and the total variation
distance for tokens.
"""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..statistics.remarks import Entry

_QUANTILE_STEP = 0.02


class Shift(NamedTuple):
    distance: float
    noise: float  # what two samples of the same data may reach
    novel: float  # the share of the new values that lie above all old ones, or are new tokens


class Spread(NamedTuple):
    """Numbers, as points with weights."""

    points: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(entries: Sequence[Entry], with_zeros: bool = True) -> "Spread":
        """Of all the splits together."""
        points, weights = [], []
        for entry in entries:
            if "histogram" in entry:
                quantiles, nonzero = entry["nonzero_quantiles"], sum(entry["histogram"]["counts"]) - entry["zeros"]
                points += [*quantiles, 0]
                weights += [*(nonzero / len(quantiles) for _ in quantiles), entry["zeros"] * with_zeros]
        order = np.argsort(points, kind="stable")
        return Spread(np.array(points, np.float64)[order], np.array(weights, np.float64)[order])

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def share_up_to(self, limits: Any) -> Any:
        return np.append(0, np.cumsum(self.weights))[np.searchsorted(self.points, limits, "right")] / self.total


class Shares(NamedTuple):
    """Tokens' shares. A list of only the commonest gives bounds."""

    least: dict[Any, float]
    most: dict[Any, float]
    unlisted: float  # the most that any other token can have

    @staticmethod
    def of_counts(counts: Mapping[Any, int]) -> "Shares":
        total = max(1, sum(counts.values()))
        shares = {token: count / total for token, count in counts.items()}
        return Shares(shares, shares, 0)

    @staticmethod
    def of(entries: Sequence[Entry]) -> "Shares":
        """Of all the splits together. None stands for the unknown tokens, and for an empty text."""
        total = max(1, sum(value_count(entry) for entry in entries))
        least, slack, unlisted = collections.Counter[Any](), collections.Counter[Any](), 0
        for entry in entries:
            listed = entry.get("commonest", [])
            bound = 0 if entry.get("distinct") == len(listed) else listed[-1]["count"] if listed else 1
            counts = {one["token"]: one["count"] for one in listed} | {None: entry.get("unknown", entry["missing"])}
            least.update(counts)
            slack.update(dict.fromkeys(counts, bound))
            unlisted += bound
        most = {token: (count + unlisted - slack[token]) / total for token, count in least.items()}
        return Shares({token: count / total for token, count in least.items()}, most, unlisted / total)

    def gains_over(self, other: "Shares") -> dict[Any, float]:
        return {token: max(0, share - other.most.get(token, other.unlisted)) for token, share in self.least.items()}


def value_count(entry: Entry) -> int:
    if "values" in entry or "unknown" in entry or not entry.get("commonest"):
        return entry.get("values", entry["count"] + entry["missing"])
    is_whole = entry["distinct"] == len(entry["commonest"])  # a list of texts has more values than examples
    listed = sum(one["count"] for one in entry["commonest"]) + entry["missing"]
    return listed if is_whole else max(listed, entry["count"] + entry["missing"])


def noise(old_count: float, new_count: float, chance: float) -> float:
    """The distance that samples of these sizes pass with that probability (Dvoretzky, Kiefer and Wolfowitz)."""
    return math.sqrt(math.log(2 / chance) / 2 * (1 / max(1, old_count) + 1 / max(1, new_count)))


def is_chance(count: float, own_size: float, other_size: float, chance: float) -> bool:
    """Whether so many examples of some kind may all fall into one of two samples."""
    return (own_size / (own_size + other_size)) ** count >= chance


def number_shift(old: Spread, new: Spread, old_top: float, sizes: tuple[float, float], chance: float) -> Shift:
    points = np.concatenate([old.points, new.points])
    distance = float(np.abs(old.share_up_to(points) - new.share_up_to(points)).max())
    novel = 1 - float(new.share_up_to(old_top))
    return Shift(distance, noise(*sizes, chance) + _QUANTILE_STEP * (distance < 1), novel)


def token_shift(old: Shares, new: Shares, sizes: tuple[float, float], chance: float) -> Shift:
    distance = max(sum(new.gains_over(old).values()), sum(old.gains_over(new).values()))
    scale = sum(1 / max(1, size) for size in sizes)
    weight = sizes[0] / max(1, sum(sizes))
    pooled = (weight * old.least.get(t, 0) + (1 - weight) * new.least.get(t, 0) for t in old.least | new.least)
    expected = math.fsum(math.sqrt(max(0, share * (1 - share)) * scale / (2 * math.pi)) for share in pooled)
    novel = sum(share for token, share in new.least.items() if token not in old.least)
    return Shift(distance, expected + noise(*sizes, chance), novel)
