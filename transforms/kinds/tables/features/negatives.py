"""Draws items that a user has not seen, exactly and without retries.

The items lie side by side on a line, each as wide as its weight. Cutting out those that the user has seen, and those
that the row has drawn, leaves a shorter line on which every point is a valid draw.
"""

import numpy as np
import pyarrow as pa

from ....hashing import combine

_CELLS_AT_ONCE = 1 << 16


class Unseen:
    """`weights` has a whole number for each item's id. `users`, from 0, and `items` are the pairs that were seen."""

    def __init__(self, weights: np.ndarray, users: np.ndarray, items: np.ndarray) -> None:
        self._weights, self._ends = weights, weights.cumsum()
        self._total = int(weights.sum())
        known = items >= 0
        pairs = np.unique(users[known].astype(np.int64) * len(weights) + items[known])
        seen_by, seen = np.divmod(pairs, max(1, len(weights)))
        self._cut = np.append(0, weights[seen].cumsum())  # the width of all pairs before each
        self._firsts = np.searchsorted(seen_by, np.arange(int(users.max()) + 2))
        # Where each seen item was on its user's shortened line. The users' lines follow one another.
        places = self._ends[seen] - (self._cut[1:] - self._cut[self._firsts[seen_by]])
        self._places = seen_by * (self._total + 1) + places

    def draw(self, users: np.ndarray, seeds: np.ndarray, count: int) -> pa.ListArray:
        """`count` distinct items for each row, or all that its user has left."""
        step = max(256, _CELLS_AT_ONCE // count)
        order, items = np.argsort(users, kind="stable"), np.empty((len(users), count), np.int64)
        for start in range(0, len(users), step):  # a user's rows go together, so that searches stay in the cache
            rows = order[start : start + step]
            items[rows] = self._draw(users[rows].astype(np.int64), seeds[rows], count).T
        drawn = items >= 0
        return pa.ListArray.from_arrays(np.append(0, drawn.sum(1).cumsum()).astype(np.int32), items[drawn])

    def _draw(self, users: np.ndarray, seeds: np.ndarray, count: int) -> np.ndarray:
        cut_before = self._cut[self._firsts[users]]
        left = self._total - (self._cut[self._firsts[users + 1]] - cut_before)
        items = np.full((count, len(users)), -1)
        places, widths = np.zeros_like(items), np.zeros_like(items)  # of the row's earlier draws
        for turn in range(count):
            if not (is_open := left > 0).any():
                break
            random = combine(seeds, np.full(len(seeds), turn)) >> np.uint64(1)
            short = random.view(np.int64) % np.maximum(left, 1)
            is_before = places[:turn] <= short
            point = short + (widths[:turn] * is_before).sum(0)
            point += self._cut[np.searchsorted(self._places, users * (self._total + 1) + point, "right")] - cut_before
            item = np.searchsorted(self._ends, point * is_open, "right")
            items[turn], widths[turn] = np.where(is_open, item, -1), self._weights[item] * is_open
            places[:turn] -= widths[turn] * ~is_before
            places[turn] = short - (point - (self._ends[item] - widths[turn]))
            left -= widths[turn]
        return items
