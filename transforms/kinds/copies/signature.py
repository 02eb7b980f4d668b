"""A few numbers that change little when a picture is saved again or resized: its lowest cosine frequencies.

All sums are of whole numbers that a float64 holds exactly, so no CPU or batch size gives another signature.
"""

import functools

import numpy as np

from ...formats.images.sizing import Size

_ORDERS = 7
# (down, across), the coarsest first. The first is the mean.
FREQUENCIES = np.array([(down, total - down) for total in range(_ORDERS) for down in range(total + 1)])
LENGTH = len(FREQUENCIES) + 3  # then the mean's blueness and redness, and last the kind of file
NOT_DECODED, LOSSLESS, LOSSY = range(3)
LEVEL = 64  # units in a grey level. The distance of two signatures is the RMS difference of the blurred pictures.
_LUMA = np.array([77.0, 150.0, 29.0])
_WEIGHT_SUM = 1 << 15
_MEANS_WEIGHT = 0.25  # codecs shift a whole picture's brightness and colour more than they change its shapes


def signatures(planes: np.ndarray, size: Size, cell: int, is_lossy: bool) -> np.ndarray:
    """[image, LENGTH] int16, for miniatures of images of `size`, as float64 [image, channel, row, column]."""
    count, channels, rows, columns = planes.shape
    across = planes.reshape(-1, columns) @ _cosines(columns, size[0] / cell)
    across = across.reshape(count, channels, rows * _ORDERS)
    down = _cosines(rows, size[1] / cell)
    luma = (_LUMA @ across if channels == 3 else across[:, 0] * _LUMA.sum()).reshape(count, rows, _ORDERS)
    found = np.zeros((count, LENGTH - 1))
    found[:, :-2] = (down.T @ luma)[:, FREQUENCIES[:, 0], FREQUENCIES[:, 1]] / _LUMA.sum()
    if channels == 3:
        found[:, -2:] = across[:, ::-2, ::_ORDERS] @ down[:, 0] - found[:, :1]
    found[:, [0, -2, -1]] *= _MEANS_WEIGHT
    kinds = np.full((count, 1), LOSSY if is_lossy else LOSSLESS)
    return np.hstack([np.rint(found * (LEVEL / _WEIGHT_SUM**2)), kinds]).astype(np.int16)


@functools.lru_cache(maxsize=4096)
def _cosines(cells: int, extent: float) -> np.ndarray:
    """[cell, order]: the integral of each cosine over each cell, where the image ends after `extent` cells."""
    edges = np.append(np.minimum(np.arange(cells) / extent, 1), 1)[:, None]
    angles = np.pi * np.arange(1, _ORDERS)
    integrals = np.hstack([edges, np.sqrt(2) * np.sin(edges * angles) / angles])
    return np.diff(np.rint(integrals * _WEIGHT_SUM), axis=0)
