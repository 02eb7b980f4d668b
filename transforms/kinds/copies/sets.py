"""Closes links between pairs into sets, with NumPy alone."""

import numpy as np


def connected(count: int, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the lowest node that a path of links `firsts[i]`-`seconds[i]` leads to."""
    roots = np.arange(count)
    while (is_open := firsts != seconds).any():
        firsts, seconds = firsts[is_open], seconds[is_open]
        np.minimum.at(roots, np.maximum(firsts, seconds), np.minimum(firsts, seconds))
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        firsts, seconds = roots[firsts], roots[seconds]
    return roots


def first_with_same(keys: np.ndarray) -> np.ndarray:
    """For each key, the place where it first occurs."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[inverse]


def distinct_counts(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, how many distinct values its set has. Both are small whole numbers, such as places."""
    pairs = np.unique(sets.astype(np.int64) << 32 | values)
    return np.bincount(pairs >> 32, minlength=int(sets.max(initial=0)) + 1)[sets]
