"""The splits `since:` and `last:`, which go by the full time: `_time` and `_nanos`."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from ...columns import EVENT, ID, NANOS, TIE, TIME, numbers, only, optional, run_starts

_SECOND = 10**9


def shares_since(table: pa.Table, starts: Sequence[Fraction]) -> np.ndarray:
    """How many of the `starts` come after each row's time."""
    seconds, nanos = _times(table)
    shares = np.zeros(len(table), np.int8)
    for start in starts:
        second, nano = divmod(math.ceil(start * _SECOND), _SECOND)
        shares += (seconds < second) | ((seconds == second) & (nanos < nano))
    return shares


def count_newer(table: pa.Table, strata: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """How many rows of its stratum are newer than each row. Copies, which share a rank, count as the newest of them.

    Ties go by `_tie`, else by rank. `_id` orders equal events, so that the runner does not.
    """
    seconds, nanos = _times(table)
    is_event = optional(table, EVENT, pa.bool_()).fill_null(False).to_numpy(zero_copy_only=False)
    ties = [~numbers(table, TIE)] if TIE in table.column_names else [*only(table, ID).columns, ranks]
    order = np.lexsort((*ties, *([-nanos] if nanos.any() else []), -seconds, strata))
    position = np.arange(len(order))
    newer = np.empty(len(order), np.int64)
    newer[order] = position - np.maximum.accumulate(position * run_starts(strata[order]))
    copies = np.flatnonzero(~is_event)
    units, codes = np.unique(ranks[copies], return_inverse=True)
    newest = np.full(len(units), len(order))
    np.minimum.at(newest, codes, newer[copies])
    newer[copies] = newest[codes]
    return newer


def _times(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Seconds, and nanoseconds from 0 to 999,999,999."""
    if NANOS not in table.column_names:
        return numbers(table, TIME), np.zeros(len(table), np.int32)
    carry, nanos = np.divmod(table[NANOS].fill_null(0).to_numpy(), _SECOND)
    return numbers(table, TIME) + carry, nanos
