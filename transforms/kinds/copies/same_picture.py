"""Decides from their pixels whether two files show the same picture."""

import functools

import numpy as np

from ...formats.images.jpeg import Jpeg
from ...formats.images.pixels import to_grey
from ...formats.images.prepare import open_image
from ...formats.images.sizing import Size
from ...formats.images.tones import Tones
from ...hashing import hash_bytes

# The limits are in grey levels. A changed letter or a moved chess piece gives a peak of 50 or more.
_PEAK, _RESIZED_PEAK, _COLOUR_PEAK, _BRIGHTNESS = 14, 12, 14, 4
_OTHER_FILTER_PEAK = 80  # up to here, another resizing filter may be the cause
_SAME_QUALITY_MEAN = 0.5
_EDGE_SHARE = 0.25  # of the local contrast, by which codecs and resizing filters may differ
_NOISE_SHARE = 0.2  # of the picture's deviation
_TILE, _NOISY_TILES = 16, 12
_MOST_SHRUNK, _LEGIBLE_SIDE = 4.2, 128
_LONGEST_SIDE = 2048
_SKETCH = (32, 32)


class Decoded:
    """A picture as the job would store it without resizing."""

    def __init__(self, data: bytes, tones: Tones) -> None:
        source = open_image(data)
        pixels = source.upright_pixels(1, tones)
        if pixels.ndim == 3 and _is_grey(pixels[::16]) and _is_grey(pixels):
            pixels = pixels[..., 0]
        self.pixels, self.size, self.is_lossy = np.ascontiguousarray(pixels), source.upright_size, source.is_lossy
        self.quantisation = source.quantisation if isinstance(source, Jpeg) else None

    @property
    def digest(self) -> int:
        """The same for every lossless copy."""
        return hash_bytes(self.pixels.data, self.size[0]) | 1

    @functools.cached_property
    def sketch(self) -> np.ndarray:
        """Finer than a signature, to choose among pictures that are much alike."""
        from ...formats.images import opencv

        return to_grey(opencv.resize(self.pixels, _SKETCH)).astype(np.int32).ravel()


def difference(one: Decoded, other: Decoded) -> float | None:
    """The largest local difference, or None if saving again and resizing do not explain it."""
    if (one.size == other.size and not (one.is_lossy or other.is_lossy)) or one.pixels.dtype != np.uint8:
        return 0 if one.digest == other.digest else None
    is_same_codec = not (one.is_lossy or other.is_lossy) or (
        one.quantisation and one.quantisation == other.quantisation
    )
    if is_same_codec and _is_flat(one.pixels) and _is_flat(other.pixels):  # resizing leaves one colour as it is
        return 0 if np.array_equal(one.pixels[0, 0], other.pixels[0, 0]) else None
    from ...formats.images import opencv

    (width, height), (other_width, other_height) = one.size, other.size
    size = min(width, other_width), min(height, other_height)
    shrunk = max(max(width, other_width) / size[0], max(height, other_height) / size[1])
    if shrunk > _MOST_SHRUNK and min(size) < _LEGIBLE_SIDE:
        return None
    if one.size == other.size and one.quantisation and one.quantisation == other.quantisation:
        # Saving at the same quality again changes next to nothing, unlike a camera's noise between two frames.
        greys = [opencv.luma_and_chroma(picture.pixels)[0] for picture in (one, other)]
        clipping = 4 * np.count_nonzero(greys[0] >= 250) / greys[0].size  # which is lost anew at each save
        if np.abs(greys[0].astype(np.int16) - greys[1]).mean() > _SAME_QUALITY_MEAN + clipping:
            return None
    limit = _PEAK if one.size == other.size else _RESIZED_PEAK
    resized = zip(*(opencv.resized_each_way(picture.pixels, size) for picture in (one, other)), strict=True)
    for number, (first, second) in enumerate(resized):
        peak, is_noise = _compare(_capped(first, size), _capped(second, size), limit)
        if is_noise:
            return peak
        if one.size == other.size or (number == 0 and peak > _OTHER_FILTER_PEAK):
            break
    return None


def _is_flat(pixels: np.ndarray) -> bool:
    return all((rows == pixels[0, 0]).all() for rows in (pixels[0], pixels))


def _is_grey(pixels: np.ndarray) -> bool:
    return np.array_equal(pixels[..., 0], pixels[..., 1]) and np.array_equal(pixels[..., 0], pixels[..., 2])


def _capped(pixels: np.ndarray, size: Size) -> np.ndarray:
    from ...formats.images import opencv

    factor = -(-max(size) // _LONGEST_SIDE)
    return opencv.resize(pixels, (-(-size[0] // factor), -(-size[1] // factor)))


def _compare(one: np.ndarray, other: np.ndarray, limit: float) -> tuple[float, bool]:
    """For pixels of one size: the peak of their difference, and whether the difference is a codec's noise."""
    from ...formats.images import opencv

    (luma, chroma), (other_luma, other_chroma) = map(opencv.luma_and_chroma, (one, other))
    first, second = opencv.blurred(luma, 1), opencv.blurred(other_luma, 1)  # in sixteenths of a level
    change = first - second
    shift, noise = opencv.mean_and_deviation(change)
    edges = np.minimum(opencv.local_range(first, 3), opencv.local_range(second, 3))
    excess = np.abs(change - round(shift)) - edges // round(1 / _EDGE_SHARE)
    peak = int(excess.max()) / opencv.FINE
    # A faint picture has faint differences, so it gets lower limits.
    span, deviation = int(np.ptp(first)) / opencv.FINE, opencv.mean_and_deviation(first)[1]
    is_noise = (
        peak <= min(limit, 0.25 * span)
        and noise <= _NOISE_SHARE * deviation
        and abs(shift) <= min(_BRIGHTNESS * opencv.FINE, opencv.FINE / 2 + _NOISE_SHARE * deviation)
        and peak <= 5 + 2 * _recurring_peak(excess) / opencv.FINE
    )
    if is_noise and (one.ndim == 3 or other.ndim == 3):
        tint = np.abs(opencv.blurred(chroma, 3) - opencv.blurred(other_chroma, 3)).max() / opencv.FINE
        is_noise = tint <= min(_COLOUR_PEAK, 2 + 0.25 * span)
    return peak, bool(is_noise)


def _recurring_peak(excess: np.ndarray) -> int:
    """The peak that several tiles reach. A codec's noise is in many places, and an edit in few."""
    for axis in (0, 1):
        excess = np.maximum.reduceat(excess, np.arange(0, excess.shape[axis], _TILE), axis)
    peaks = np.sort(excess, axis=None)[::-1]
    return max(0, int(peaks[min(_NOISY_TILES, len(peaks) // 2)]))
