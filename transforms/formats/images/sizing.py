"""The geometry of resizing, and the sizes that are too large. Sizes are (width, height)."""

import dataclasses
import re
import typing
from typing import Literal, NamedTuple

from ...core import limits
from ...errors import Unusable

Size = tuple[int, int]
Box = tuple[float, float, float, float]  # left, top, width, height
Mode = Literal["stretch", "crop", "pad"]
MODES: tuple[str, ...] = typing.get_args(Mode)

# TensorFlow refuses to decode 2**29 samples or more, and JPEG ends at this side.
_STORED_PIXELS = ((1 << 29) - 1) // 3
_STORED_SIDE = 65_500


class Placement(NamedTuple):
    """The part `box` of an image is scaled to `scaled`, and centred on a `canvas`."""

    box: Box
    scaled: Size
    canvas: Size


@dataclasses.dataclass(frozen=True)
class Resize:
    """An exact size, a cap on the longer side, or neither. With both, the cap shrinks the size."""

    size: Size | None = None
    mode: Mode = "stretch"
    max_side: int | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            _check_target(self.size)
        if self.mode not in MODES:
            raise ValueError(f"the resize mode is one of {', '.join(MODES)}, not {self.mode!r}")
        if self.max_side is not None and self.max_side < 1:
            raise ValueError(f"the longest side is at least 1, not {self.max_side}")

    def placement(self, width: int, height: int) -> Placement | None:
        """How to resize an upright image; None where it is right as it is."""
        canvas = self.size or (width, height)
        if self.max_side and max(canvas) > self.max_side:
            canvas = _scaled(canvas, self.max_side / max(canvas))
        if canvas[0] == width and canvas[1] == height:
            return None
        whole = (0, 0, width, height)
        if self.size is None or self.mode == "stretch":
            return Placement(whole, canvas, canvas)
        across, down = canvas[0] / width, canvas[1] / height
        if self.mode == "pad":
            return Placement(whole, _scaled((width, height), min(across, down)), canvas)
        kept_width, kept_height = min(width, canvas[0] / down), min(height, canvas[1] / across)
        return Placement(
            ((width - kept_width) / 2, (height - kept_height) / 2, kept_width, kept_height), canvas, canvas
        )


def parse_size(text: str) -> Size:
    match = re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)
    if not match:
        raise ValueError(f"a size is WIDTHxHEIGHT, such as 256x256, not {text!r}")
    size = int(match[1]), int(match[2])
    _check_target(size)
    return size


def check_decodable(width: int, height: int) -> None:
    """Refuses an image by its header, before any memory is spent on it."""
    if width < 1 or height < 1:
        raise Unusable("corrupt", f"the header gives a size of {width}x{height}")
    if width * height > limits.PIXELS:
        raise Unusable("too_large", f"{width}x{height} is more than the limit of {limits.PIXELS:,} pixels")


def check_storable(width: int, height: int) -> None:
    if width * height > _STORED_PIXELS or width > _STORED_SIDE or height > _STORED_SIDE:
        raise Unusable("too_large", f"{width}x{height} is too large for a trainer to decode; resize it")


def _check_target(size: Size) -> None:
    if min(size) < 1 or max(size) > _STORED_SIDE or size[0] * size[1] > _STORED_PIXELS:
        raise ValueError(
            f"a size has sides of 1 to {_STORED_SIDE:,} and at most {_STORED_PIXELS:,} pixels, not {size[0]}x{size[1]}"
        )


def _scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))
