"""Decodes a mask file to its distinct pixels, here called shades, and the runs in which they lie.

Masks are long runs of one value, so all the work is done on runs and shades instead of pixels.
"""

import dataclasses

import numpy as np

from ...errors import Unusable
from ...formats.images import png
from ...formats.images.source import Source

GREY = 0x010101  # a grey level times this is its colour


@dataclasses.dataclass(frozen=True)
class Shades:
    shape: tuple[int, ...]  # height and width
    run_shades: np.ndarray
    run_lengths: np.ndarray
    areas: np.ndarray  # this and the next two have an item for each shade
    colours: np.ndarray | None  # as shown, 0xRRGGBB; None for samples of more than 8 bits
    values: np.ndarray | None  # grey samples or palette indices; None for colour samples that are not all grey
    palette: np.ndarray | None  # the colour of each index. Grey of fewer than 8 bits has an even ramp as one.
    is_coloured: bool  # whether the file is of a kind that holds colours

    def paint(self, by_shade: np.ndarray) -> np.ndarray:
        """An image that has `by_shade[n]` wherever the mask has shade n."""
        return np.repeat(by_shade[self.run_shades], self.run_lengths).reshape(self.shape)


def read_shades(source: Source) -> Shades:
    pixels, palette, is_coloured = _stored_pixels(source)
    run_pixels, lengths = runs(pixels)
    distinct = np.unique(run_pixels)
    if distinct.dtype.kind == "f" and not np.all((distinct == np.floor(distinct)) & (np.abs(distinct) < 1 << 31)):
        raise Unusable("unsupported", "the mask holds fractions, not classes")
    run_shades, numbers = np.searchsorted(distinct, run_pixels), distinct.astype(np.int64)
    colours: np.ndarray | None
    values: np.ndarray | None = numbers
    if palette is not None:
        colours = np.pad(palette, (0, 256 - len(palette)))[numbers]
    elif pixels.ndim == 2:
        colours = numbers * GREY if distinct.dtype == np.uint8 else None
    else:
        colours = numbers & 0xFFFFFF  # alpha says how a mask is shown, not what it means
        values = greys_of(colours)
    areas = np.bincount(run_shades, lengths).astype(np.int64)
    return Shades(pixels.shape[:2], run_shades, lengths, areas, colours, values, palette, is_coloured)


def greys_of(colours: np.ndarray) -> np.ndarray | None:
    """Their grey levels, if all of them are grey."""
    return None if np.any(colours != (colours & 0xFF) * GREY) else colours & 0xFF


def runs(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixel and the length of each run. Several channels are packed into one number, 0xAARRGGBB."""
    channels, flat = pixels.shape[2] if pixels.ndim == 3 else 1, pixels.ravel()
    ends = np.append(np.flatnonzero(flat[channels:] != flat[:-channels]), len(flat) - 1)
    if channels == 1:
        return flat[ends], np.diff(ends, prepend=-1)
    ends = ends.astype(np.uint32) // np.uint32(channels)
    ends = ends.compress(np.append(ends[1:] != ends[:-1], True)).astype(np.intp)  # a change shows in several channels
    weights = {2: [GREY, 1 << 24], 3: [1 << 16, 1 << 8, 1], 4: [1 << 16, 1 << 8, 1, 1 << 24]}[channels]
    packed, starts = np.zeros(len(ends), np.uint32), ends * channels
    for channel, weight in enumerate(weights):
        packed += flat[channel:].take(starts) * np.uint32(weight)
    return packed, np.diff(ends, prepend=-1)


def _stored_pixels(source: Source) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The pixels, any palette, and whether the file is of a kind that holds colours."""
    if isinstance(source, png.Png) and source.kind != png.PALETTE:
        samples = source.samples()
        if source.kind != png.GREY:
            return _eight_bits(samples), None, True
        grey = np.atleast_3d(samples)[..., 0]
        if source.depth >= 8:
            return grey, None, False
        step = 255 // (2**source.depth - 1)
        return grey // step, np.arange(0, 256, step) * GREY, False
    from ...formats.images.other import OtherImage

    if not isinstance(source, OtherImage):
        source.verify()  # Pillow passes over some damage
    image = (source if isinstance(source, OtherImage) else OtherImage(source.data)).load()
    if image.mode in ("P", "PA"):
        palette = np.reshape(image.getpalette() or [0, 0, 0], (-1, 3))[:256]
        return np.asarray(image.getchannel(0)), palette @ [1 << 16, 1 << 8, 1], True
    if image.mode == "1":
        return np.asarray(image.convert("L")) // 255, np.array([0, 255 * GREY]), False
    if len(image.getbands()) == 1:
        return np.asarray(image), None, False
    return np.asarray(image.convert("RGBA")), None, True


def _eight_bits(samples: np.ndarray) -> np.ndarray:
    """Small ids in 16-bit channels stay as they are. Anything else is a colour, and keeps its high byte."""
    if samples.dtype == np.uint8:
        return samples
    colours = samples[..., : 1 if samples.shape[2] == 2 else 3]
    return (samples if colours.max() < 256 else samples >> 8).astype(np.uint8)
