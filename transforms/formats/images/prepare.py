"""From a file's bytes to an image that trains: first frame, upright, 8 bits, transparency over white."""

import numpy as np

from ...errors import Unusable
from . import exif, jpeg, png
from .pixels import resized, upright
from .sizing import Layout, Resize, check_storable
from .source import Source

_RESIZED_JPEG = (90, "420")
_CONVERTED_JPEG = (95, "444")  # nobody asked for this image to change, so it should lose next to nothing


def open_image(data: bytes) -> Source:
    """Reads the header. The format is told by content."""
    if data.startswith(jpeg.SIGNATURE):
        return jpeg.Jpeg(data)
    if data.startswith(png.SIGNATURE):
        return png.Png(data)
    if not data:
        raise Unusable("empty", "the file is empty")
    from .other import OtherImage  # most runs never need Pillow

    return OtherImage(data)


def prepare_source(source: Source, resize: Resize | None = None, verify: bool = True) -> tuple[bytes, str | None]:
    """The bytes to store and, if they are not the file's own, a short code that says why. Raises Unusable.

    Without `verify`, a file that needs no conversion is judged by its header alone.
    """
    layout = resize.layout(*source.upright_size) if resize else None
    if layout:
        check_storable(*layout.canvas)
        reason: str | None = "resized"
    else:
        check_storable(source.width, source.height)
        reason = source.obstacle() if source.orientation == exif.UPRIGHT else "exif_rotated"
    if reason is None:
        if verify:
            source.verify()
        return source.data, None
    pixels = render(source, layout)
    if isinstance(source, jpeg.Jpeg):
        return jpeg.encode(pixels, *(_RESIZED_JPEG if layout else _CONVERTED_JPEG)), reason
    return png.encode(pixels), reason


def render(source: Source, layout: Layout | None = None, fill: int = 0) -> np.ndarray:
    """Upright grey or RGB pixels. `fill` is the grey level of any padding."""
    if layout is None:
        return upright(source.decode(), source.orientation)
    spare = min(layout.box[2] / layout.scaled[0], layout.box[3] / layout.scaled[1])
    # The decoder's own reduction is a plain average, so a factor is left for the anti-aliasing filter.
    reduction = next((factor for factor in source.reductions if factor * 1.4 <= spare), 1)
    return resized(upright(source.decode(reduction), source.orientation), layout, reduction, fill)
