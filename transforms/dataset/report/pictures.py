"""Small pictures of records, as data URLs."""

import base64
import colorsys
from typing import NamedTuple

import numpy as np

from ...core.schema import Feature
from ...formats.images import jpeg, png
from ...formats.images.pixels import resized_nearest, scale_with_pillow, upright
from ...formats.images.prepare import free_reduction, open_image
from ...formats.images.sizing import Resize
from ..readers.pixels import array_pixels

_THUMBNAIL, _UNDER_MASK = Resize(max_side=200), Resize(max_side=320)
_QUALITY = 80
_SMALL_FILE_BYTES = 8192
_MASK_OPACITY = 140  # of 256


class Picture(NamedTuple):
    url: str
    cost: int  # grows with the time that it took, and is the same on every machine
    classes: frozenset[int] = frozenset()  # the ids that its mask shows


def colour_of(class_id: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep neighbouring ids far apart in hue."""
    saturation, value = ((0.85, 0.95), (0.9, 0.65), (0.45, 1.0))[class_id // 4 % 3]
    red, green, blue = colorsys.hsv_to_rgb((0.58 + class_id * 0.381966) % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw(feature: Feature, data: bytes, mask: bytes | None = None, void: int | None = None) -> Picture:
    """An image or a raw picture, under its mask if it has one. Raises Unusable."""
    resize = _UNDER_MASK if mask else _THUMBNAIL
    if feature.content == "array":
        pixels, cost = array_pixels(feature, data), len(data)
        placement = resize.placement(pixels.shape[1], pixels.shape[0])
    else:
        source = open_image(data)
        is_jpeg, area = isinstance(source, jpeg.Jpeg), source.width * source.height
        placement, cost = resize.placement(*source.upright_size), len(data) + (area // 4 if is_jpeg else area)
        if not mask and not placement and len(data) <= _SMALL_FILE_BYTES and (is_jpeg or isinstance(source, png.Png)):
            return Picture(_url("jpeg" if is_jpeg else "png", data), cost)
        pixels = upright(source.decode(free_reduction(source, placement) if placement else 1), source.orientation)
    if placement:  # a few thumbnails do not repay the time that OpenCV takes to load
        pixels = scale_with_pillow(pixels, (0, 0, pixels.shape[1], pixels.shape[0]), placement.scaled)
    if mask is None:
        return Picture(_jpeg_url(pixels, "420"), cost)
    ids = np.atleast_3d(open_image(mask).decode())[..., 0]
    placement = Resize((pixels.shape[1], pixels.shape[0])).placement(ids.shape[1], ids.shape[0])
    small = resized_nearest(ids, placement, 0) if placement else ids
    shown = frozenset(np.flatnonzero(np.bincount(small.reshape(-1))).tolist()) - {void}
    return Picture(_jpeg_url(_overlaid(pixels, small, shown), "444"), cost + ids.size // 2, shown)


def _overlaid(pixels: np.ndarray, ids: np.ndarray, shown: frozenset[int]) -> np.ndarray:
    tints, kept = np.zeros((256, 3), np.uint16), np.full((256, 3), 256, np.uint16)
    for class_id in shown:
        tints[class_id], kept[class_id] = np.multiply(colour_of(class_id), _MASK_OPACITY), 256 - _MASK_OPACITY
    return ((np.atleast_3d(pixels) * kept.take(ids, axis=0) + tints.take(ids, axis=0)) >> 8).astype(np.uint8)


def _jpeg_url(pixels: np.ndarray, subsampling: str) -> str:
    return _url("jpeg", jpeg.encode(np.ascontiguousarray(pixels), _QUALITY, subsampling))


def _url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
