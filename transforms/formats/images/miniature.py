"""An image's means over square cells. A JPEG's decoder gives them at no cost, and other formats imitate it."""

import bisect
from typing import NamedTuple

import numpy as np

from .sizing import Size

_SIDES = (1, 2, 4, 8)
_AREAS = [64 * side * side for side in _SIDES[1:]]  # from which each side leaves 64 cells


class Miniature(NamedTuple):
    pixels: np.ndarray  # upright uint8, grey or RGB. The last row and column may reach past the image.
    cell: int  # the side of a cell, in the image's pixels
    is_lossy: bool  # whether the file's codec may have changed the pixels


def cell_side(size: Size) -> int:
    """8, unless that leaves too few cells to tell pictures apart."""
    return _SIDES[bisect.bisect(_AREAS, size[0] * size[1])]


def cell_counts(areas: np.ndarray) -> np.ndarray:
    """About how many cells the miniatures of images of these areas have."""
    return areas / np.square(_SIDES)[np.searchsorted(_AREAS, areas, "right")]


def miniature_of(pixels: np.ndarray, size: Size, reduction: int, is_lossy: bool) -> Miniature:
    """From the pixels of an image of `size`, which the decoder has already shrunk by `reduction`."""
    factor = max(1, cell_side(size) // reduction)
    if pixels.dtype != np.uint8:
        pixels = (pixels >> 8).astype(np.uint8)
    if factor > 1:
        # NumPy adds whole rows far faster than neighbours within a row, so the columns are turned into rows.
        height, width = -(-pixels.shape[0] // factor), pixels.shape[1]
        columns = _row_sums(pixels.reshape(len(pixels), -1), factor).T.reshape(width, -1)
        means = (_row_sums(np.ascontiguousarray(columns), factor) + factor**2 // 2) // factor**2
        pixels = means.reshape(-1, height).T.astype(np.uint8, order="C").reshape(height, -1, *pixels.shape[2:])
    return Miniature(pixels, factor * reduction, is_lossy)


def _row_sums(rows: np.ndarray, count: int) -> np.ndarray:
    """Sums of `count` rows each. Like a JPEG encoder, this repeats the last row to fill the last cell."""
    whole, rest = divmod(len(rows), count)
    sums = np.empty((whole + bool(rest), rows.shape[1]), np.uint16)
    rows[: whole * count].reshape(whole, count, rows.shape[1]).sum(1, np.uint16, sums[:whole])
    if rest:
        sums[whole] = rows[-rest:].sum(0, np.uint16) + rows[-1].astype(np.uint16) * (count - rest)
    return sums
