"""Recognises masks that show one object, white on black, also after compression or anti-aliasing has blurred them."""

import numpy as np

from .shades import Shades

HALF = 128
_TINT = 48  # the most by which lossy compression makes a grey's channels differ
_NOISE = 16
_MANY_LEVELS = 8
_NEIGHBOURHOOD = 5


def brightness(shades: Shades) -> np.ndarray:
    """Of each shade, from 0 to 255. That of a colour is its brightest channel."""
    if shades.colours is not None:
        return _channels(shades.colours).max(axis=0)
    values = np.clip(np.asarray(shades.values), 0, 0xFFFF)
    return values if values.max() < 256 else -(-values // 257)


def is_black_and_white(shades: Shades) -> bool:
    if shades.colours is not None:
        return bool(np.all((shades.colours == 0) | (shades.colours == 0xFFFFFF)))
    values = set(np.asarray(shades.values).tolist())
    return values <= {0, 0xFF} or values <= {0, 0xFFFF}


def has_soft_edges(shades: Shades, is_lossy: bool) -> bool:
    """Whether the greys are only noise and edges. A class that is stored as a grey level fills areas instead."""
    if shades.colours is not None and np.ptp(_channels(shades.colours), axis=0).max() > _TINT:
        return False
    levels = brightness(shades)
    between = np.unique(levels[(levels > 0) & (levels < 255)])
    is_near_white = levels >= 256 - _NOISE
    if np.all((levels < _NOISE) | is_near_white) and is_near_white.any() and is_lossy:
        return True
    is_varied = len(between) >= _MANY_LEVELS
    # Few greys with none in the upper half are ids beside a border of 255. A thin object may never reach white.
    if len(between) < 2 or (levels.max() < HALF // 2 if is_varied else between[-1] < HALF):
        return False
    if shades.areas[(levels >= 32) & (levels < 224)].sum() * 3 > shades.areas.sum():
        return False
    from ...formats.images import opencv

    grey = shades.paint(levels.astype(np.uint8))
    contrast = opencv.local_range(grey, _NEIGHBOURHOOD)
    is_middle, is_grey = (grey >= 48) & (grey < 208), (grey >= _NOISE) & (grey < 256 - _NOISE)
    filled = np.count_nonzero((is_middle & (contrast < 16)) | (is_grey & (contrast == 0)))
    if filled * 50 > np.count_nonzero(is_grey):
        return False
    # Thin lines of a few classes fill no area either, but they do not all run between black and white.
    return is_varied or bool(np.count_nonzero(is_grey & (contrast < 224)) * 2 <= np.count_nonzero(is_grey))


def _channels(colours: np.ndarray) -> np.ndarray:
    return np.array([colours >> 16, colours >> 8 & 0xFF, colours & 0xFF])
