"""Small pictures of records, as data URLs."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.schema import Feature
from ...formats.images import jpeg, png
from ...formats.images.pixels import resized_nearest, scale_with_pillow, upright
from ...formats.images.prepare import free_reduction, open_image
from ...formats.images.sizing import Resize
from ..readers.drawing import Box, colour_of, with_boxes
from ..readers.pixels import array_pixels

_THUMBNAIL, _MARKED = Resize(max_side=200), Resize(max_side=320)
_QUALITY = 80
_SMALL_FILE_BYTES = 8192
_MASK_OPACITY = 140  # of 256


class Picture(NamedTuple):
    url: str
    cost: int  # grows with the time that it took, and is the same on every machine
    classes: frozenset[int] = frozenset()  # the ids that its mask or its boxes show


def draw(
    feature: Feature,
    data: bytes,
    mask: bytes | None = None,
    void: int | None = None,
    boxes: Sequence[Box] | None = None,
) -> Picture:
    """An image or a raw picture, under its mask or its boxes if it has any. Raises Unusable."""
    is_marked = bool(mask) or boxes is not None
    resize = _MARKED if is_marked else _THUMBNAIL
    if feature.content == "array":
        pixels, cost = array_pixels(feature, data), len(data)
        placement = resize.placement(pixels.shape[1], pixels.shape[0])
    else:
        source = open_image(data)
        is_jpeg, area = isinstance(source, jpeg.Jpeg), source.width * source.height
        placement, cost = resize.placement(*source.upright_size), len(data) + (area // 4 if is_jpeg else area)
        is_small = not placement and len(data) <= _SMALL_FILE_BYTES
        if is_small and not is_marked and (is_jpeg or isinstance(source, png.Png)):
            return Picture(_url("jpeg" if is_jpeg else "png", data), cost)
        pixels = upright(source.decode(free_reduction(source, placement) if placement else 1), source.orientation)
    if placement:  # a few thumbnails do not repay the time that OpenCV takes to load
        pixels = scale_with_pillow(pixels, (0, 0, pixels.shape[1], pixels.shape[0]), placement.scaled)
    if boxes:
        marked = with_boxes(pixels, boxes, named=False)
        return Picture(_jpeg_url(marked, "444"), cost, frozenset(box.class_id for box in boxes))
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
