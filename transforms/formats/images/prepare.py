"""From a file's bytes to an image that trains: first frame, upright, and plain grey or RGB."""

import numpy as np

from ...errors import Unusable
from . import exif, jpeg, png
from .pixels import resized
from .sizing import Placement, Resize, check_storable
from .source import Source
from .tones import USUAL, Tones

_RESIZED_JPEG = (90, "420")
_CONVERTED_JPEG = (95, "444")  # nobody asked for this image to change, so it should lose next to nothing


def open_image(data: bytes, page: int | None = None) -> Source:
    """Reads the header. The format is told by content. `page` picks one of a TIFF's, counted from 1."""
    if data.startswith(jpeg.SIGNATURE):
        return jpeg.Jpeg(data)
    if data.startswith(png.SIGNATURE):
        return png.Png(data)
    if not data:
        raise Unusable("empty", "the file is empty")
    from .other import OtherImage  # most runs never need Pillow

    return OtherImage(data, page=page)


def prepare_source(
    source: Source, resize: Resize | None = None, verify: bool = True, tones: Tones = USUAL
) -> tuple[bytes, str | None]:
    """The bytes to store and, if they are not the file's own, a short code that says why. Raises Unusable.

    Without `verify`, a file that needs no conversion is judged by its header alone.
    """
    placement = resize.placement(*source.upright_size) if resize else None
    if placement:
        check_storable(*placement.canvas)
        reason: str | None = "resized"
    else:
        check_storable(source.width, source.height)
        reason = source.reason_to_convert() if source.orientation == exif.UPRIGHT else "exif_rotated"
    if reason is None and tones.bits == "keep":
        reason = "8_bit"  # one data set has one type of sample
    if reason is None:
        if verify:
            source.prove(tones)
        return source.data, None
    pixels = render(source, placement, tones=tones)
    if (isinstance(source, jpeg.Jpeg) or source.converts_to_jpeg) and pixels.dtype == np.uint8:
        return jpeg.encode(pixels, *(_RESIZED_JPEG if placement else _CONVERTED_JPEG)), reason
    return png.encode(pixels), reason


def render(source: Source, placement: Placement | None = None, fill: int = 0, tones: Tones = USUAL) -> np.ndarray:
    """Upright grey or RGB pixels. `fill` is the grey level of any padding."""
    if placement is None:
        return source.upright_pixels(1, tones)
    reduction = free_reduction(source, placement)
    return resized(source.upright_pixels(reduction, tones), placement, reduction, fill)


def free_reduction(source: Source, placement: Placement) -> int:
    """The factor by which the decoder may shrink the image. It only averages, so some is left to anti-aliasing."""
    spare = min(placement.box[2] / placement.scaled[0], placement.box[3] / placement.scaled[1])
    return next((factor for factor in source.reductions if factor * 1.4 <= spare), 1)
