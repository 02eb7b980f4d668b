"""An image and its mask, converted together so that they stay aligned."""

from typing import Literal, NamedTuple

import numpy as np

from ...errors import Unusable
from ...formats.images import exif, png
from ...formats.images.pixels import resized_nearest, upright
from ...formats.images.prepare import open_image
from ...formats.images.sizing import Resize
from ...formats.images.source import Source
from .classes import IGNORE, Classes
from .ids import count_ids, read_mask

DrawnOn = Literal["upright", "stored"]


class AlignedMask(NamedTuple):
    png: bytes  # one channel of class ids
    width: int
    height: int
    counts: np.ndarray  # pixels of each id, as stored
    unknown: int  # pixels of the file that matched no class
    legend: list[int]  # as in Mask
    beside_255: bool | None  # whether the file has an id above 0 as well as 255; None if it has no 255


def align_mask(
    data: bytes, image: Source, classes: Classes, resize: Resize | None = None, drawn_on: DrawnOn | None = None
) -> AlignedMask:
    """The mask for what `prepare_source(image, resize)` stores. Raises Unusable.

    `drawn_on` says whether the masks' author saw the images turned by their EXIF orientation, where sizes cannot tell.
    """
    source = open_image(data)
    orientation = _orientation(source, image, drawn_on)
    ids, counts, unknown, legend = read_mask(source, classes)
    beside_255 = bool(counts[1:IGNORE].any()) if counts[IGNORE] > unknown else None
    ids = upright(ids, orientation)
    if placement := resize and resize.placement(*image.upright_size):
        ids = resized_nearest(ids, placement, fill=classes.void)
        counts = count_ids(ids)
    return AlignedMask(png.encode(ids), ids.shape[1], ids.shape[0], counts, unknown, legend, beside_255)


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
