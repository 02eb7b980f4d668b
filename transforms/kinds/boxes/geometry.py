"""Moves boxes as their images are moved: clipped to the picture, turned upright, and resized."""

from typing import NamedTuple

import numpy as np

from ...errors import Unusable
from ...formats.images import exif
from ...formats.images.sizing import Resize, Size
from .settings import BoxSettings

_ROUNDING = 0.01  # pixels. YOLO's six decimals overshoot by less, which is not worth counting.
_LITTLE = 0.05  # of the image's side
_WHOLE = (0.0, 0.0, 1.0, 1.0)


class Frame(NamedTuple):
    """The picture that an annotation describes: its size in the annotation's pixels, and how to turn it upright."""

    width: float
    height: float
    orientation: int


def frame_of(size: Size, orientation: int, stated: tuple[float, float] | None, settings: BoxSettings) -> Frame:
    """For an image that is stored with this size and EXIF orientation. Raises Unusable."""
    frames = {"upright": Frame(*exif.upright_size(*size, orientation), exif.UPRIGHT)}
    if orientation != exif.UPRIGHT:
        frames["stored"] = Frame(*size, orientation)
    if stated and settings.stated_size != "ignore":
        fitting = {name: frame for name, frame in frames.items() if frame[:2] == stated}
        if not fitting and settings.stated_size != "scale":
            raise Unusable(
                "size_mismatch",
                "it states a size of {:g}x{:g}, but the image is {}x{}; ".format(*stated, *frames["upright"][:2])
                + "add --stated-size scale if the image was resized since, or --stated-size ignore if the boxes fit it",
            )
        frames = fitting or {name: Frame(*stated, frame.orientation) for name, frame in frames.items()}
    if len(frames) == 1:
        return frames.popitem()[1]
    if not settings.boxes_drawn_on:
        raise Unusable(
            "ambiguous_orientation",
            "the image has an EXIF rotation, and its boxes may have been drawn before or after it; "
            "say which with --boxes-drawn-on stored or upright",
        )
    return frames[settings.boxes_drawn_on]


def windows_of(size: Size, resize: Resize | None) -> tuple[float, ...]:
    """The part of an upright image that is kept, and where it lies in the stored one.

    Each is a left, top, width and height in fractions.
    """
    if not (placement := resize and resize.placement(*size)):
        return _WHOLE + _WHOLE
    (width, height), canvas = placement.scaled, placement.canvas
    target = ((canvas[0] - width) // 2, (canvas[1] - height) // 2, width, height)
    return tuple(edge / side for edge, side in zip(placement.box + target, size * 2 + canvas * 2, strict=True))


class Verdicts(NamedTuple):
    """A flag for each box."""

    malformed: np.ndarray
    no_area: np.ndarray
    outside: np.ndarray
    mostly_outside: np.ndarray
    clipped: np.ndarray


def judge(fractions: np.ndarray, sizes: np.ndarray) -> Verdicts:
    """`fractions` is (n, 4): xmin, ymin, xmax, ymax. `sizes` is (n, 2): each box's image in pixels."""
    malformed = ~np.isfinite(fractions).all(axis=1) | (fractions[:, 2:] < fractions[:, :2]).any(axis=1)
    fractions = np.where(malformed[:, None], _WHOLE, fractions).clip(-1e9, 1e9)
    whole, inside = area(fractions), area(fractions.clip(0, 1))
    overshoot = np.maximum(-fractions[:, :2], fractions[:, 2:] - 1)
    return Verdicts(
        malformed,
        no_area=whole == 0,
        outside=(whole > 0) & (inside == 0),
        mostly_outside=(2 * inside < whole) & (overshoot > _LITTLE).any(axis=1),
        clipped=(whole > 0) & (overshoot * sizes > _ROUNDING).any(axis=1),
    )


def turned(fractions: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """Undoes each box's EXIF orientation, as `pixels.upright` does for its image."""
    fractions = np.where((orientations > 4)[:, None], fractions[:, [1, 0, 3, 2]], fractions)
    for axis, mirrored in enumerate([(2, 3, 6, 7), (3, 4, 7, 8)]):
        rows = np.isin(orientations, mirrored)
        fractions[rows, axis::2] = 1 - fractions[rows, axis::2][:, ::-1]
    return fractions


def placed(fractions: np.ndarray, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes in the stored image, by `windows_of` for each; and whether a crop has cut them."""
    start, extent, new_start, new_extent = (np.tile(windows[:, at : at + 2], 2) for at in (0, 2, 4, 6))
    within = (fractions - start) / extent
    return (new_start + within.clip(0, 1) * new_extent).clip(0, 1), (abs(within - 0.5) > 0.5 + 1e-9).any(axis=1)


def area(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
