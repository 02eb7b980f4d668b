"""Finds pairs of close signatures without comparing all pairs.

The signatures are sorted along a few Z-order curves, each turned and shifted in its own way, and each is compared
with the next few. So the work grows with their number, however alike the pictures are.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...formats.images.miniature import cell_counts
from ...hashing import combine, mix
from .sets import first_with_same
from .signature import LEVEL, LOSSLESS

_AXES, _AXIS_BITS = 7, 6
_ROW_BITS = 64 - _AXES * _AXIS_BITS
_COARSE = 15  # the frequencies that the axes are mixed from
_STEPS = (LEVEL // 2, LEVEL, LEVEL // 2, 2 * LEVEL)  # one curve for each: the length of its smallest step
_COMPARISONS = 600_000  # for each curve, as far as the windows allow
_NARROWEST_WINDOW, _WIDEST_WINDOW = 2, 64
_AT_ONCE = 4096
_FARTHEST = 16  # grey levels
_REGION, _REGION_MARGIN = 32 * LEVEL, 2 * LEVEL
# The bits of a position along an axis, moved apart to make room for those of the other axes.
_SPREAD = np.array([sum((n >> bit & 1) << bit * _AXES for bit in range(_AXIS_BITS)) for n in range(64)], np.uint64)


class Pictures(NamedTuple):
    signatures: np.ndarray  # [picture, LENGTH] int16
    sizes: np.ndarray  # [picture, 2] int32

    def take(self, rows: np.ndarray) -> "Pictures":
        return Pictures(self.signatures.take(rows, axis=0), self.sizes.take(rows, axis=0))


class Pairs(NamedTuple):
    firsts: np.ndarray
    seconds: np.ndarray
    distances: np.ndarray  # in grey levels


def tolerances(one: Pictures, other: Pictures) -> np.ndarray:
    """How far apart, in grey levels, each two may be if they are copies. Miniatures with few cells are less exact."""
    (width, height), (other_width, other_height) = one.sizes.T.astype(np.int64), other.sizes.T.astype(np.int64)
    coarseness = 1 / np.sqrt(cell_counts(np.minimum(width * height, other_width * other_height)))
    are_lossless = (one.signatures[:, -1] == LOSSLESS) & (other.signatures[:, -1] == LOSSLESS)
    saved_again = np.where(are_lossless, 0, 0.75 + 7 * coarseness)
    contrast = np.sqrt(np.square(one.signatures[:, 1:-3].astype(np.int64)).sum(1)) / LEVEL
    resized = np.minimum(0.5 + np.minimum(120 * coarseness, 0.5 * contrast), _FARTHEST)
    rounding = np.maximum(width + height, other_width + other_height)
    is_usual = (abs(width * other_height - height * other_width) <= rounding) | (width == height)
    resized = np.where(is_usual | (other_width == other_height), resized, np.minimum(resized, 2))
    return np.where((width == other_width) & (height == other_height), saved_again, resized)


def distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between signatures, in grey levels."""
    return np.sqrt(np.square(one[:, :-1].astype(np.int64) - other[:, :-1]).sum(1)) / LEVEL


def close_pairs(pictures: Pictures) -> Pairs:
    """Pairs that are within their tolerance. Some come more than once. The result depends on the pictures' order."""
    found = [Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    # Crowds of equal signatures would fill the windows, so only the first of each takes part.
    names = combine(*np.ascontiguousarray(pictures.signatures[:, :28]).view(np.uint64).T, *pictures.sizes.T)
    rows = np.arange(len(names), dtype=np.int32)
    if (np.diff(np.sort(names)) == 0).any():
        firsts = first_with_same(names).astype(np.int32)
        is_first = firsts == rows
        found.append(Pairs(firsts[~is_first], rows[~is_first], np.zeros(np.count_nonzero(~is_first), np.float32)))
        rows = rows[is_first]
    for start in range(0, len(rows), 1 << _ROW_BITS):
        some = rows[start : start + (1 << _ROW_BITS)]
        for one, other, distance in _along_curves(pictures if len(some) == len(names) else pictures.take(some)):
            found.append(Pairs(some[one], some[other], distance))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def regions(signatures: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows, and a hash of a region for each. A row near a border also goes to the region beyond it."""
    places = signatures[:, :3].astype(np.int32) + _REGION // 2  # flat pictures are common, and lie at 0
    own, beyond = places // _REGION, (places + _REGION_MARGIN) // _REGION
    is_near = own != beyond
    for axes in itertools.product((False, True), repeat=3):
        rows = np.flatnonzero(is_near[:, axes].all(1)) if any(axes) else np.arange(len(own))
        yield rows, mix(np.where(axes, beyond[rows], own[rows]) @ np.array([1, 1 << 10, 1 << 20]))


def _along_curves(pictures: Pictures) -> Iterator[Pairs]:
    count = len(pictures.sizes)
    window = min(max(_COMPARISONS // count, _NARROWEST_WINDOW), _WIDEST_WINDOW)
    if (pictures.sizes == pictures.sizes[0]).all():
        first = pictures.take(np.array([pictures.signatures[:, -1].argmax()]))  # a lossy one, if there is any
        farthest = float(tolerances(first, first)[0])
    else:
        farthest = _FARTHEST
    # Whole numbers, so that each sum that matters is exact on any CPU.
    points = pictures.signatures[:, :-1].astype(np.float32)
    for curve, step in enumerate(_STEPS):
        order = _curve_order(points, curve, step)
        near = list(_within_window(points, order, window, (farthest * LEVEL) ** 2))
        firsts, seconds, squares = map(np.concatenate, zip(*near, strict=True))
        for start in range(0, len(firsts), 16 * _AT_ONCE):
            one, other, square = (values[start : start + 16 * _AT_ONCE] for values in (firsts, seconds, squares))
            distance = np.sqrt(square) / LEVEL
            is_close = distance <= tolerances(pictures.take(one), pictures.take(other))
            yield Pairs(one[is_close], other[is_close], distance[is_close])


def _curve_order(points: np.ndarray, curve: int, step: int) -> np.ndarray:
    dice = mix(np.arange(_AXES * (_COARSE + 1)) + (curve << 16)).reshape(_AXES, -1) >> np.uint64(40)
    directions = np.where(dice[:, 1:] & 1, 1, -1).astype(np.float32)
    positions = (directions @ points[:, :_COARSE].T).astype(np.int32) + dice[:, :1].astype(np.int32)
    positions //= 4 * step  # a direction is about 4 long
    positions &= len(_SPREAD) - 1
    keys = np.arange(len(points), dtype=np.uint64)
    for axis in range(_AXES):
        keys |= (_SPREAD << np.uint64(_ROW_BITS + axis)).take(positions[axis])
    keys.sort()
    return (keys & np.uint64((1 << _ROW_BITS) - 1)).astype(np.int32)


def _within_window(points: np.ndarray, order: np.ndarray, window: int, limit: float) -> Iterator[Pairs]:
    """With squared distances. The points are taken a few at a time, to stay in the cache."""
    for start in range(0, len(order), _AT_ONCE):
        rows = order[start : start + _AT_ONCE + window]
        some = points.take(rows, axis=0)
        for gap in range(1, window + 1):
            later = some[gap : gap + _AT_ONCE]
            differences = later - some[: len(later)]
            squares = np.einsum("ij,ij->i", differences, differences)
            near = np.flatnonzero(squares <= limit)
            yield Pairs(rows[near], rows[near + gap], squares[near])
