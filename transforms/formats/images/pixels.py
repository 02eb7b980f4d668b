"""Operations on decoded images: arrays of (height, width) for grey, or (height, width, 3) for RGB."""

import numpy as np

from . import exif
from .memory import loading_library
from .sizing import Box, Placement, Size

_BAND_PIXELS = 1 << 18  # arithmetic is done in bands, to keep its wide temporaries small


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes an EXIF orientation."""
    if orientation == exif.UPRIGHT:
        return pixels
    # NumPy moves one item for each pixel much faster than three.
    cells = (
        np.ascontiguousarray(pixels).view(f"V{pixels.shape[2] * pixels.itemsize}")[..., 0]
        if pixels.ndim == 3
        else pixels
    )
    if orientation > 4:
        cells = cells.T
    if orientation in (2, 3, 6, 7):
        cells = cells[:, ::-1]
    if orientation in (3, 4, 7, 8):
        cells = cells[::-1]
    return cells.copy().view(pixels.dtype).reshape(cells.shape + pixels.shape[2:])


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Luma with the weights of ITU-R BT.601, as JPEG has it."""
    if pixels.ndim == 2:
        return pixels
    grey = np.empty(pixels.shape[:2], pixels.dtype)
    for band in bands(pixels):
        red, green, blue = (pixels[band, :, channel].astype(np.uint32) for channel in range(3))
        grey[band] = (red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16
    return grey


def resized(pixels: np.ndarray, placement: Placement, reduction: int = 1, fill: int = 0) -> np.ndarray:
    """Anti-aliased. `reduction` is the factor by which the decoder has shrunk the image already."""
    left, top, width, height = (edge / reduction for edge in placement.box)
    if pixels.ndim == 2 and pixels.dtype == np.uint8:  # on one channel, Pillow's exact filter is nearly as fast
        scale = scale_with_pillow
    else:
        from .opencv import scale
    return _centred(scale(pixels, (left, top, width, height), placement.scaled), placement, fill)


def scale_with_pillow(pixels: np.ndarray, box: Box, size: Size) -> np.ndarray:
    """Scales the part `box` to `size`, with a triangle filter as wide as the reduction."""
    with loading_library():
        from PIL import Image

    left, top, width, height = box
    edges = left, top, min(left + width, pixels.shape[1]), min(top + height, pixels.shape[0])
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, edges))


def resized_nearest(ids: np.ndarray, placement: Placement, fill: int) -> np.ndarray:
    """Each pixel takes the value under its centre, so a mask stays aligned with its `resized` image."""
    left, top, box_width, box_height = placement.box
    width, height = placement.scaled
    rows = (top + (np.arange(height) + 0.5) * box_height / height).astype(np.intp)
    columns = (left + (np.arange(width) + 0.5) * box_width / width).astype(np.intp)
    return _centred(ids.take(rows, axis=0).take(columns, axis=1), placement, fill)


def bands(pixels: np.ndarray) -> list[slice]:
    rows = max(1, _BAND_PIXELS // pixels.shape[1])
    return [slice(top, top + rows) for top in range(0, len(pixels), rows)]


def _centred(pixels: np.ndarray, placement: Placement, fill: int) -> np.ndarray:
    if placement.scaled == placement.canvas:
        return pixels
    (width, height), (canvas_width, canvas_height) = placement.scaled, placement.canvas
    left, top = (canvas_width - width) // 2, (canvas_height - height) // 2
    canvas = np.full((canvas_height, canvas_width, *pixels.shape[2:]), fill, pixels.dtype)
    canvas[top : top + height, left : left + width] = pixels
    return canvas
