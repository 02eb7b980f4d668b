"""From a mask file to class ids.

Masks are long runs of one value, so all the work is done on runs instead of pixels.
"""

from typing import NamedTuple

import numpy as np

from ...errors import Unusable
from ...formats.images import png
from ...formats.images.formats import format_of
from ...formats.images.source import Source
from .classes import IGNORE, MAX_CLASSES, Classes

_GREY = 0x010101  # a grey level times this is its colour
_WHITE = 0xFFFFFF
_UNKNOWN = -1


class Mask(NamedTuple):
    ids: np.ndarray  # uint8, (height, width), not yet turned upright
    counts: np.ndarray  # pixels of each id
    unknown: int  # pixels that matched no class, and became void
    legend: list[int]  # 0xRRGGBBII for each palette entry in use, where its index II was taken on trust


class _Shades(NamedTuple):
    """The two ways to read each distinct pixel of a mask. Either may be impossible."""

    colours: np.ndarray | None  # 0xRRGGBB
    values: np.ndarray | None
    is_coloured: bool  # the file's kind suggests colours


def read_mask(source: Source, classes: Classes) -> Mask:
    """Raises Unusable for a mask that the classes do not explain."""
    if _is_lossy(source.data):
        raise Unusable("lossy_mask", "lossy compression has changed the mask's values; export it again as PNG")
    pixels, palette, step = _stored_pixels(source)
    run_pixels, lengths = _runs(pixels)
    distinct = np.unique(run_pixels)
    run_shades = np.searchsorted(distinct, run_pixels)
    areas = np.bincount(run_shades, lengths).astype(np.int64)
    shades = _shades(distinct, palette, step)
    if _is_drawn_in_alpha(source, shades, palette is not None, classes):
        raise Unusable(
            "alpha_mask",
            "the mask has one colour and is drawn only in its alpha channel, which is not read; "
            "save that channel as a grey image",
        )
    ids = _best_reading(shades, areas, classes)
    if palette is not None:
        ids[(ids == _UNKNOWN) & (distinct == IGNORE)] = classes.void  # Pascal VOC's border
    unknown = ids == _UNKNOWN
    unknown_pixels = int(areas[unknown].sum())
    if unknown_pixels * 2 > pixels.size or (unknown_pixels and not classes.names):
        raise _unexplained(shades, int(np.argmax(areas * unknown)), unknown_pixels / pixels.size, classes)
    if palette is None and not classes.names and _is_blended(ids, areas):
        raise Unusable("blended_mask", "greys between black and white would each become a class; give a --class-file")
    ids[unknown] = classes.void
    counts = np.bincount(ids, areas, MAX_CLASSES).astype(np.int64)
    legend = [] if palette is None or classes.colours else _legend(palette[distinct], distinct)
    painted = np.repeat(ids.astype(np.uint8)[run_shades], lengths).reshape(pixels.shape)
    return Mask(painted, counts, unknown_pixels, legend)


def count_ids(ids: np.ndarray) -> np.ndarray:
    return np.bincount(*_runs(ids), MAX_CLASSES).astype(np.int64)


def _is_lossy(data: bytes) -> bool:
    kind = format_of(data)
    return kind == "JPEG" or (kind == "WEBP" and b"VP8L" not in data)


def _stored_pixels(source: Source) -> tuple[np.ndarray, np.ndarray | None, int]:
    """One number for each pixel, any palette, and the step between grey levels. A step of 0 means packed colours."""
    if isinstance(source, png.Png):
        if source.kind in (png.RGB, png.RGB_ALPHA, png.GREY_ALPHA):
            planes = np.atleast_3d(source.samples())
            planes = (planes >> 8 * (planes.itemsize - 1)).astype(np.uint8)
            order = {2: [0, 0, 0, 1], 3: [2, 1, 0, 0], 4: [2, 1, 0, 3]}[planes.shape[2]]
            return np.ascontiguousarray(planes[..., order]).view("<u4")[..., 0], None, 0
        if source.kind == png.GREY and source.depth <= 8:
            return np.atleast_3d(source.samples())[..., 0], None, 255 // (2**source.depth - 1)
    from ...formats.images.other import OtherImage

    image = (source if isinstance(source, OtherImage) else OtherImage(source.data)).load()
    if image.mode in ("P", "PA"):
        palette = np.zeros((256, 3), np.int64)
        listed = np.reshape(image.getpalette() or [], (-1, 3))[:256]
        palette[: len(listed)] = listed
        return np.asarray(image.getchannel(0)), palette @ [1 << 16, 1 << 8, 1], 1
    if image.mode == "1":
        return np.asarray(image.convert("L")), None, 255
    if len(image.getbands()) == 1:
        return np.asarray(image), None, 1
    packed = np.frombuffer(image.convert("RGBA").tobytes("raw", "BGRA"), "<u4")
    return packed.reshape(image.height, image.width), None, 0


def _runs(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = pixels.ravel()
    ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), len(flat) - 1)
    return flat[ends], np.diff(ends, prepend=-1)


def _shades(distinct: np.ndarray, palette: np.ndarray | None, step: int) -> _Shades:
    if distinct.dtype.kind == "f" and not np.all((distinct == np.floor(distinct)) & (np.abs(distinct) < 1 << 31)):
        raise Unusable("unsupported", "the mask holds fractions, not classes")
    numbers = distinct.astype(np.int64)
    if palette is not None:
        return _Shades(palette[numbers], numbers, True)
    if step:
        return _Shades(numbers * _GREY if distinct.dtype == np.uint8 else None, numbers // step, False)
    colours = numbers & 0xFFFFFF  # alpha says how a mask is shown, not what it means
    return _Shades(colours, None if np.any(colours != (colours & 0xFF) * _GREY) else colours & 0xFF, True)


def _is_drawn_in_alpha(source: Source, shades: _Shades, has_palette: bool, classes: Classes) -> bool:
    """Whether pixels differ, but would all be read as one colour."""
    if shades.colours is None or len(shades.colours) == 1 or np.ptp(shades.colours):
        return False
    if not has_palette:
        return True
    from ...formats.images.other import OtherImage

    # Without class colours, a palette's indices are read, and they do differ.
    return bool(classes.colours) and OtherImage(source.data).load().has_transparency_data


def _best_reading(shades: _Shades, areas: np.ndarray, classes: Classes) -> np.ndarray:
    """The id of each shade. A grey mask may hold colours or values: the reading that explains more pixels wins."""
    if not classes.colours or shades.colours is None:
        if shades.values is None:
            raise Unusable("no_class_colours", "the mask has colours; give --class-file with each class's colour")
        return _look_up(shades.values, classes.id_by_value)
    by_colour = _look_up(shades.colours, classes.id_by_colour)
    # Any palette's indices would pass for ids, and so hide a wrong class file. Only a plain grey ramp counts.
    if shades.values is None or (shades.is_coloured and np.any(shades.colours != shades.values * _GREY)):
        return by_colour
    by_value = _look_up(shades.values, classes.id_by_value)
    only_greys = all(len(set(colour)) == 1 for colour in classes.colours)
    prefers_colour = shades.is_coloured or only_greys or _WHITE in shades.colours[by_colour != _UNKNOWN]
    readings = (by_colour, by_value) if prefers_colour else (by_value, by_colour)
    return min(readings, key=lambda ids: areas[ids == _UNKNOWN].sum())


def _is_blended(levels: np.ndarray, areas: np.ndarray) -> bool:
    """Whether this is black and white with soft edges: traces of grey levels from all over the range."""
    between = (levels > 0) & (levels < 255)
    is_spread = len(np.unique(levels[between] // 64)) == 4
    return is_spread and areas[between].sum() * 4 < areas.sum() and areas[between].max() * 20 < areas.sum()


def _legend(colours: np.ndarray, indices: np.ndarray) -> list[int]:
    """A palette that shows two classes alike says nothing about them."""
    return (colours << 8 | indices).tolist() if len(np.unique(colours)) == len(colours) else []


def _look_up(keys: np.ndarray, table: dict[int, int]) -> np.ndarray:
    return np.array([table.get(key, _UNKNOWN) for key in keys.tolist()])


def _unexplained(shades: _Shades, commonest: int, share: float, classes: Classes) -> Unusable:
    if classes.colours and shades.is_coloured and shades.colours is not None:
        example = f"the colour {tuple(int(shades.colours[commonest]).to_bytes(3))}"
    else:
        example = f"the value {shades.values[commonest]}" if shades.values is not None else "a colour"
    advice = "is the class file the right one?" if classes.names else "ids run from 0 to 255"
    return Unusable("unknown_colours", f"{share:.0%} of the mask belongs to no class, chiefly {example}; {advice}")
