"""From a mask file to class ids.

One mask cannot show whether its input is one of black-and-white masks. So a mask that looks like one is cut in two
and says so in its Reading. `readings.py` then makes that choice for the whole input, or stops the job.
"""

from typing import Literal, NamedTuple

import numpy as np

from ...errors import Unusable
from ...formats.images.formats import format_of
from ...formats.images.source import Source
from .class_file import MAX_CLASSES
from .classes import IGNORE, Classes
from .shades import GREY, Shades, greys_of, read_shades, runs
from .two_level import HALF, brightness, has_soft_edges, is_black_and_white

_WHITE = 0xFFFFFF
_UNKNOWN = -1


class Reading(NamedTuple):
    """How one mask file was read. Its pixels are counted before any resizing."""

    look: Literal["black_and_white", "soft", "other"]
    is_cut: bool = False  # cutting it in two gave other ids than its values would have
    rounded: int = 0  # pixels that were neither black nor white, and were cut to one of them
    unknown: int = 0  # pixels that matched no class, and became void
    stray: str | None = None  # the commonest unknown colour or value, if it fills an area and not just edges
    has_255: bool = False  # has the value 255, which became void only by custom
    has_only_255: bool = False  # and beside that, at most the value 0
    values: tuple[int, ...] = ()  # the ids that it holds, if there is no list of classes
    legend: tuple[int, ...] = ()  # 0xRRGGBBII for each palette entry in use, where its index II was taken on trust


class Mask(NamedTuple):
    ids: np.ndarray  # uint8, (height, width), not yet turned upright
    counts: np.ndarray  # pixels of each id
    reading: Reading


def read_mask(source: Source, classes: Classes) -> Mask:
    """Raises Unusable for a mask that the classes do not explain."""
    shades = read_shades(source)
    if _is_drawn_in_alpha(source, shades, classes):
        raise Unusable(
            "alpha_mask",
            "the mask has one colour and is drawn only in its alpha channel, which is not read; "
            "save that channel as a grey image",
        )
    is_lossy = _is_lossy(source.data)
    if not (found := _cut_in_two(shades, classes, is_lossy)):
        if is_lossy:
            raise Unusable(
                "lossy_mask",
                "lossy compression has changed the mask's values; export it again as PNG, "
                f"or add --mask-threshold {HALF} if it shows one object on black",
            )
        found = _by_classes(shades, classes)
    ids, reading = found
    return Mask(
        shades.paint(ids.astype(np.uint8)), np.bincount(ids, shades.areas, MAX_CLASSES).astype(np.int64), reading
    )


def count_ids(ids: np.ndarray) -> np.ndarray:
    return np.bincount(*runs(ids), MAX_CLASSES).astype(np.int64)


def _is_lossy(data: bytes) -> bool:
    kind = format_of(data)
    return kind in ("JPEG", "HEIC") or (kind == "WEBP" and b"VP8L" not in data)


def _cut_in_two(shades: Shades, classes: Classes, is_lossy: bool) -> tuple[np.ndarray, Reading] | None:
    """The id of each shade, for a mask of one object on black."""
    if not classes.black_and_white:
        return None
    is_clean = is_black_and_white(shades)
    if not (is_clean or classes.threshold or has_soft_edges(shades, is_lossy)):
        return None
    levels = brightness(shades)
    ids = np.array(classes.black_and_white)[(levels >= (classes.threshold or HALF)).astype(np.intp)]
    if not is_clean:
        return ids, Reading("soft", True, int(shades.areas[(levels > 0) & (levels < 255)].sum()))
    is_cut = not np.array_equal(ids, _best_ids(shades, classes))
    if is_cut and not classes.threshold and _has_palette_of_classes(shades):
        return None
    return ids, Reading("black_and_white", is_cut)


def _has_palette_of_classes(shades: Shades) -> bool:
    """Whether black and white are just two of the classes of a palette. Those of a grey ramp are not."""
    if shades.palette is None or not shades.is_coloured:
        return False
    is_ramp = np.array_equal(np.asarray(shades.colours), np.asarray(shades.values) * GREY)
    return not is_ramp and not set(shades.palette.tolist()) <= {0, _WHITE}


def _by_classes(shades: Shades, classes: Classes) -> tuple[np.ndarray, Reading]:
    ids, values = _best_ids(shades, classes), shades.values
    if values is not None and shades.palette is not None:
        ids[(ids == _UNKNOWN) & (values == IGNORE)] = classes.void  # Pascal VOC's border
    unknown = ids == _UNKNOWN
    reading = Reading("other", unknown=int(shades.areas[unknown].sum()))
    if reading.unknown:
        commonest, share = int(np.argmax(shades.areas * unknown)), reading.unknown / shades.areas.sum()
        if share > 0.5 or not classes.names:
            raise _unexplained(shades, commonest, share, classes)
        if _fills_an_area(shades, commonest):
            reading = reading._replace(stray=_shade_name(shades, commonest, classes))
    if values is not None and classes.is_255_void_by_custom and np.any((values == IGNORE) & (ids == classes.void)):
        reading = reading._replace(has_255=True, has_only_255=set(values.tolist()) <= {0, IGNORE})
    if not classes.names:
        reading = reading._replace(values=tuple(ids.tolist()))
    if (
        shades.palette is not None
        and shades.is_coloured
        and not classes.colours
        and _greys_shown(shades, classes) is None
    ):
        reading = reading._replace(legend=_legend(np.asarray(shades.colours), np.asarray(values)))
    ids[unknown] = classes.void
    return ids, reading


def _is_drawn_in_alpha(source: Source, shades: Shades, classes: Classes) -> bool:
    """Whether pixels differ, but would all be read as one colour."""
    if shades.colours is None or len(shades.colours) == 1 or np.ptp(shades.colours):
        return False
    if shades.palette is None:
        return True
    from ...formats.images.other import OtherImage

    # Without class colours, a palette's indices are read, and they do differ.
    image = source if isinstance(source, OtherImage) else OtherImage(source.data)
    return bool(classes.colours) and image.load().has_transparency_data


def _best_ids(shades: Shades, classes: Classes) -> np.ndarray:
    """The id of each shade. A grey mask may hold class colours or values: the reading that explains more wins."""
    if not classes.colours or shades.colours is None:
        if shades.values is None:
            raise Unusable("no_class_colours", "the mask has colours; give --class-file with each class's colour")
        return _by_value(shades, classes)
    by_colour = _look_up(shades.colours, classes.id_by_colour)
    # Any palette's indices would pass for ids, and so hide a wrong class file. Only a plain grey ramp counts.
    if shades.values is None or (shades.is_coloured and np.any(shades.colours != shades.values * GREY)):
        return by_colour
    by_value = _by_value(shades, classes)
    only_greys = all(len(set(colour)) == 1 for colour in classes.colours)
    prefers_colour = shades.is_coloured or only_greys or _WHITE in shades.colours[by_colour != _UNKNOWN]
    readings = (by_colour, by_value) if prefers_colour else (by_value, by_colour)
    return min(readings, key=lambda ids: shades.areas[ids == _UNKNOWN].sum())


def _by_value(shades: Shades, classes: Classes) -> np.ndarray:
    shown = _greys_shown(shades, classes)
    ids = _look_up(np.asarray(shades.values) if shown is None else shown, classes.id_by_value)
    if classes.void_value is not None and shades.palette is not None and greys_of(shades.palette) is not None:
        ids[shades.colours == classes.void_value * GREY] = classes.void
    return ids


def _greys_shown(shades: Shades, classes: Classes) -> np.ndarray | None:
    """The grey level of each shade of a palette image, if those are what the classes' values mean and not indices."""
    if shades.palette is None or not classes.names or (greys := greys_of(np.asarray(shades.colours))) is None:
        return None
    whole = greys_of(shades.palette)
    if not classes.counts_up:  # as in "background,0" and "object,255"
        return greys if whole is not None or set(greys.tolist()) <= set(classes.values) else None
    # The greys 0, 1 and 2 are ids that an optimiser has put into a palette. 0, 128 and 255 only make indices visible.
    levels = set() if whole is None else set(whole.tolist())
    return greys if levels - {0, IGNORE} and levels <= {0, *classes.id_by_value} else None


def _fills_an_area(shades: Shades, shade: int) -> bool:
    """Whether it covers a square of 3x3 pixels anywhere, which a blended edge does not."""
    if np.count_nonzero(shades.run_lengths[shades.run_shades == shade] >= 3) < 3:
        return False
    has = shades.paint(np.arange(len(shades.areas)) == shade)
    has = has[:-2] & has[1:-1] & has[2:]
    return bool(np.any(has[:, :-2] & has[:, 1:-1] & has[:, 2:]))


def _legend(colours: np.ndarray, indices: np.ndarray) -> tuple[int, ...]:
    """A palette that shows two classes alike says nothing about them."""
    return tuple((colours << 8 | indices).tolist()) if len(np.unique(colours)) == len(colours) else ()


def _look_up(keys: np.ndarray, table: dict[int, int]) -> np.ndarray:
    return np.array([table.get(key, _UNKNOWN) for key in keys.tolist()])


def _shade_name(shades: Shades, shade: int, classes: Classes) -> str:
    if shades.colours is not None and (shades.values is None or (classes.colours and shades.is_coloured)):
        return f"the colour {tuple(int(shades.colours[shade]).to_bytes(3))}"
    shown = _greys_shown(shades, classes)
    return f"the value {np.asarray(shades.values if shown is None else shown)[shade]}"


def _unexplained(shades: Shades, commonest: int, share: float, classes: Classes) -> Unusable:
    name = _shade_name(shades, commonest, classes)
    advice = "is the class file the right one?" if classes.names else "ids run from 0 to 255"
    if name == "the value 0":
        advice = "if that marks pixels without a class, add --void 0"
    return Unusable("unknown_colours", f"{share:.0%} of the mask belongs to no class, chiefly {name}; {advice}")
