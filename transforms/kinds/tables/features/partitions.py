"""Divides rows among the workers by user, so that no partition is large even if one user has most of the rows.

A sample finds such heavy users, and cuts each one's rows by time.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....hashing import mix

PARTITION_ROWS = 250_000
_SAMPLED_OF_A_PARTITION = 250


class UserSample(NamedTuple):
    rows: int
    users: np.ndarray  # hashes
    times: np.ndarray

    @staticmethod
    def of(users: np.ndarray, times: np.ndarray, places: np.ndarray) -> "UserSample":
        chosen = mix(places) < 2**64 // max(2, PARTITION_ROWS // _SAMPLED_OF_A_PARTITION)
        return UserSample(len(users), users[chosen], times[chosen])

    @staticmethod
    def merge(parts: Sequence["UserSample"]) -> "UserSample":
        rows, users, times = zip(*parts, strict=True)
        return UserSample(sum(rows), np.concatenate(users), np.concatenate(times))


class HeavyUser(NamedTuple):
    user: np.uint64
    first: int  # the partition of the earliest rows
    starts: np.ndarray  # the first time of each later one


@dataclasses.dataclass(frozen=True)
class Partitions:
    shared: int  # how many there are for the other users
    heavy: list[HeavyUser]

    @staticmethod
    def of(sample: UserSample) -> "Partitions":
        step = min(_SAMPLED_OF_A_PARTITION, PARTITION_ROWS // 2)
        users, counts = np.unique(sample.users, return_counts=True)
        first = shared = sample.rows // PARTITION_ROWS + 1
        heavy = []
        for user in users[counts >= 2 * step]:
            starts = np.unique(np.sort(sample.times[sample.users == user])[step::step])
            heavy.append(HeavyUser(user, first, starts))
            first += len(starts) + 1
        return Partitions(shared, heavy)

    def numbers(self, users: np.ndarray, times: np.ndarray) -> np.ndarray:
        numbers = (users % np.uint64(self.shared)).view(np.int64)
        for heavy, rows in self.heavy_rows(users):
            numbers[rows] = heavy.first + np.searchsorted(heavy.starts, times[rows], "right")
        return numbers

    def heavy_rows(self, users: np.ndarray) -> Iterator[tuple[HeavyUser, np.ndarray]]:
        candidates = np.flatnonzero(self.is_heavy(users))
        for heavy in self.heavy:
            if len(rows := candidates[users[candidates] == heavy.user]):
                yield heavy, rows

    def is_heavy(self, users: np.ndarray) -> np.ndarray:
        return np.isin(users, np.array([heavy.user for heavy in self.heavy], np.uint64))


def last_before_each(
    heavy: HeavyUser, rows: np.ndarray, times: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a row and a partition: the last `length` rows before each of the user's later partitions.

    `rows` are in the order of their `times`.
    """
    places = np.searchsorted(times, heavy.starts)[:, None] - 1 - np.arange(min(length, len(rows)))
    partitions = np.broadcast_to(heavy.first + 1 + np.arange(len(heavy.starts))[:, None], places.shape)
    return rows[places[places >= 0]], partitions[places >= 0]
