"""Each row's history: the last values of its user's earlier rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....columns import run_starts
from ....dataset.example import Packed, offsets_of


class Timeline(NamedTuple):
    """The rows in the order of user and time."""

    order: np.ndarray
    user_starts: np.ndarray  # for each row, as they were given: the place of its user's first row
    ends: np.ndarray  # and of the first row that is not earlier than it

    @staticmethod
    def of(users: np.ndarray, seconds: np.ndarray, nanos: np.ndarray, places: np.ndarray, by_file: bool) -> "Timeline":
        """`users` count from 0. Rows of one time are in the order of their `places`, but earlier only `by_file`."""
        span = int(seconds.max()) - int(seconds.min()) + 1
        if span * (int(users.max()) + 1) >= 2**63:
            seconds, span = np.unique(seconds, return_inverse=True)[1], len(seconds)
        keys = users.astype(np.int64) * span + (seconds - seconds.min())
        order = np.argsort(keys)  # several times as fast as a sort by more keys, which only the ties need
        is_new = run_starts(keys[order])
        if len(tied := np.flatnonzero(~(is_new & np.append(is_new[1:], True)))):
            rows = order[tied]
            order[tied] = rows = rows[np.lexsort((places[rows], nanos[rows], keys[rows]))]
            is_new[tied] |= run_starts(nanos[rows])
        position = np.arange(len(order))
        user_starts, ends = np.empty_like(order), np.empty_like(order)
        user_starts[order] = np.maximum.accumulate(position * run_starts(users[order]))
        ends[order] = position if by_file else np.maximum.accumulate(position * is_new)
        return Timeline(order, user_starts, ends)


class Histories(NamedTuple):
    """Each history is a stretch of one long run of values, which are encoded once and not once for each history."""

    values: pa.BinaryArray  # as records hold them
    starts: np.ndarray
    ends: np.ndarray

    @staticmethod
    def of(
        timeline: Timeline, values: pa.BinaryArray, length: int, counts: np.ndarray, is_train: np.ndarray
    ) -> "Histories":
        """Histories hold only the rows that `counts` marks, and those of train rows only train rows."""
        runs, starts, ends = list[np.ndarray](), np.zeros_like(timeline.ends), np.zeros_like(timeline.ends)
        for readers, visible in ((is_train, counts & is_train), (~is_train, counts)):
            visible = visible[timeline.order]
            before = np.cumsum(np.append(sum(map(len, runs)), visible))
            ends[readers] = own_ends = before[timeline.ends[readers]]
            starts[readers] = np.maximum(before[timeline.user_starts[readers]], own_ends - length)
            runs.append(timeline.order[visible])
        return Histories(values.take(np.concatenate(runs)), starts, ends)

    def packed(self, rows: np.ndarray) -> Packed:
        """The histories of those rows."""
        offsets = offsets_of(self.values)
        starts, ends = self.starts[rows], self.ends[rows]
        # Offsets that jump back and forth make every other value a history, which `take` copies in one piece.
        bounds = np.append(np.stack([offsets[starts], offsets[ends]], 1), offsets[-1:])
        data = self.values.buffers()[2] or pa.py_buffer(b"")
        spans = pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), data])
        return Packed(spans.take(np.arange(0, len(spans), 2)), ends - starts)
