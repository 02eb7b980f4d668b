"""An image and its mask, converted together so that they stay aligned."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...errors import Unusable
from ...formats.images import exif, png
from ...formats.images.pixels import resized_nearest, upright
from ...formats.images.prepare import open_image
from ...formats.images.sizing import Resize
from ...formats.images.source import Source
from .classes import Classes
from .ids import Mask, count_ids, read_mask

DrawnOn = Literal["upright", "stored"]


class AlignedMask(NamedTuple):
    png: bytes  # one channel of class ids
    width: int
    height: int
    counts: np.ndarray  # pixels of each id, as stored
    overlap: int  # pixels to which merged masks gave different classes


def upright_mask(
    data: bytes, image: Source, classes: Classes, drawn_on: DrawnOn | None = None, page: int | None = None
) -> Mask:
    """One mask file, turned to lie on the upright image. Raises Unusable.

    `drawn_on` says whether the masks' author saw the images turned by their EXIF orientation, where sizes cannot tell.
    """
    source = open_image(data, page)
    orientation = _orientation(source, image, drawn_on)
    mask = read_mask(source, classes)
    image.losses.further_pages = max(image.losses.further_pages, source.losses.further_pages)  # of the pair
    return mask._replace(ids=upright(mask.ids, orientation))


def align_masks(masks: Sequence[Mask], image: Source, classes: Classes, resize: Resize | None = None) -> AlignedMask:
    """The mask for what `prepare_source(image, resize)` stores. Several are merged, and none gives an empty one."""
    ids, overlap = (masks[0].ids, 0) if len(masks) == 1 else _merged(masks, image, classes)
    if placement := resize and resize.placement(*image.upright_size):
        ids = resized_nearest(ids, placement, fill=classes.void)
    counts = masks[0].counts if len(masks) == 1 and not placement else count_ids(ids)
    return AlignedMask(png.encode(ids), ids.shape[1], ids.shape[0], counts, overlap)


def _merged(masks: Sequence[Mask], image: Source, classes: Classes) -> tuple[np.ndarray, int]:
    """An object covers void, and void covers background. Where objects overlap, the later mask wins."""
    ids = np.full(image.upright_size[::-1], classes.background, np.uint8)
    has_object, is_disputed = np.zeros((2, *ids.shape), bool)
    for mask in masks:
        is_drawn = mask.ids != classes.background
        is_object = is_drawn & (mask.ids != classes.void)
        is_disputed |= is_object & has_object & (mask.ids != ids)
        np.copyto(ids, mask.ids, where=is_object | (is_drawn & ~has_object))
        has_object |= is_object
    return ids, int(np.count_nonzero(is_disputed))


def _orientation(mask: Source, image: Source, drawn_on: DrawnOn | None) -> int:
    """The EXIF orientation that brings the mask onto the upright image."""
    fits_upright = mask.upright_size == image.upright_size
    may_follow_image = mask.orientation == exif.UPRIGHT != image.orientation
    fits_stored = may_follow_image and (mask.width, mask.height) == (image.width, image.height)
    if fits_upright and fits_stored and drawn_on is None:
        raise Unusable(
            "ambiguous_orientation",
            "the image has an EXIF rotation, and its mask fits it both before and after; "
            "say which with --masks-drawn-on stored or upright",
        )
    if fits_stored and (drawn_on == "stored" or not fits_upright):
        return image.orientation
    if fits_upright:
        return mask.orientation
    sizes = ["{}x{}".format(*source.upright_size) for source in (mask, image)]
    raise Unusable("size_mismatch", f"the mask is {sizes[0]}, but its image is {sizes[1]}")
