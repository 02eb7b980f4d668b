"""Operations on decoded images: uint8 arrays of (height, width) for grey, or (height, width, 3) for RGB."""

import cykooz_resizer as simd
import numpy as np

from . import exif
from .sizing import Layout

_TRIANGLE = simd.ResizeAlg.convolution(simd.FilterType.bilinear)  # as wide as the reduction, so it anti-aliases
_BAND_PIXELS = 1 << 18  # arithmetic is done in bands, to keep its wide temporaries small


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes an EXIF orientation."""
    if orientation == exif.UPRIGHT:
        return pixels
    # NumPy moves one item for each pixel much faster than three.
    cells = np.ascontiguousarray(pixels).view(f"V{pixels.shape[2]}")[..., 0] if pixels.ndim == 3 else pixels
    if orientation > 4:
        cells = cells.T
    if orientation in (2, 3, 6, 7):
        cells = cells[:, ::-1]
    if orientation in (3, 4, 7, 8):
        cells = cells[::-1]
    return cells.copy().view(pixels.dtype).reshape(cells.shape + pixels.shape[2:])


def is_opaque(pixels: np.ndarray) -> bool:
    """For pixels whose last channel is alpha."""
    return bool(pixels[..., -1].min() == 255)


def over_white(pixels: np.ndarray) -> np.ndarray:
    """Grey or RGB, from pixels whose last channel is alpha."""
    flat = np.empty((*pixels.shape[:2], pixels.shape[2] - 1), np.uint8)
    for band in bands(pixels):
        alpha = pixels[band, :, -1].astype(np.uint16)
        for channel in range(flat.shape[2]):
            flat[band, :, channel] = 255 - ((255 - pixels[band, :, channel]) * alpha + 127) // 255
    return flat[..., 0] if flat.shape[2] == 1 else flat


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Luma with the weights of ITU-R BT.601, as JPEG has it."""
    if pixels.ndim == 2:
        return pixels
    grey = np.empty(pixels.shape[:2], np.uint8)
    for band in bands(pixels):
        red, green, blue = (pixels[band, :, channel].astype(np.uint32) for channel in range(3))
        grey[band] = (red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16
    return grey


def resized(pixels: np.ndarray, layout: Layout, reduction: int = 1, fill: int = 0) -> np.ndarray:
    """Anti-aliased. `reduction` is the factor by which the decoder has shrunk the image already."""
    height, width = pixels.shape[:2]
    kind = simd.PixelType.U8x3 if pixels.ndim == 3 else simd.PixelType.U8
    left, top, box_width, box_height = (edge / reduction for edge in layout.box)
    box = simd.CropBox(left, top, min(box_width, width - left), min(box_height, height - top))
    target = simd.ImageData(*layout.scaled, kind)
    simd.Resizer().resize(
        simd.ImageData(width, height, kind, pixels.tobytes()), target, simd.ResizeOptions(_TRIANGLE, crop_box=box)
    )
    scaled = np.frombuffer(target.get_buffer(), np.uint8).reshape(layout.scaled[::-1] + pixels.shape[2:])
    return _centred(scaled, layout, fill)


def resized_nearest(ids: np.ndarray, layout: Layout, fill: int) -> np.ndarray:
    """Each pixel takes the value under its centre, so a mask stays aligned with its `resized` image."""
    left, top, box_width, box_height = layout.box
    width, height = layout.scaled
    rows = (top + (np.arange(height) + 0.5) * box_height / height).astype(np.intp)
    columns = (left + (np.arange(width) + 0.5) * box_width / width).astype(np.intp)
    return _centred(ids.take(rows, axis=0).take(columns, axis=1), layout, fill)


def bands(pixels: np.ndarray) -> list[slice]:
    rows = max(1, _BAND_PIXELS // pixels.shape[1])
    return [slice(top, top + rows) for top in range(0, len(pixels), rows)]


def _centred(pixels: np.ndarray, layout: Layout, fill: int) -> np.ndarray:
    if layout.scaled == layout.canvas:
        return pixels
    (width, height), (canvas_width, canvas_height) = layout.scaled, layout.canvas
    left, top = (canvas_width - width) // 2, (canvas_height - height) // 2
    canvas = np.full((canvas_height, canvas_width, *pixels.shape[2:]), fill, pixels.dtype)
    canvas[top : top + height, left : left + width] = pixels
    return canvas
