"""Applies Tones to decoded samples, and notes the Losses."""

import numpy as np

from ...errors import Unusable
from .pixels import bands
from .tones import Alpha, Bits, Losses, Tones

_OUTLIERS = 1000  # one sample in this many may be a hot or dead pixel
_SAMPLES_JUDGED = 1 << 18
_FAINT_PEAK, _FAINT_SPAN = 1 << 14, 1 << 12


def flatten(samples: np.ndarray, tones: Tones, losses: Losses) -> np.ndarray:
    """Grey or RGB, from uint8 or uint16 samples. With two or four channels, the last is alpha."""
    alpha = None
    if samples.ndim == 3 and samples.shape[2] != 3:
        samples, alpha = samples[..., 0] if samples.shape[2] == 2 else samples[..., :3], samples[..., -1]
    pixels = _at_depth(samples, tones.bits, losses)
    if alpha is not None and tones.alpha != "drop" and alpha.min() < np.iinfo(alpha.dtype).max:
        pixels = _over_background(pixels, _as_type(alpha, pixels.dtype), tones.alpha, losses)
    return np.ascontiguousarray(pixels)


def _as_type(samples: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if samples.dtype == dtype:
        return samples
    return (samples >> 8).astype(np.uint8) if dtype == np.uint8 else samples.astype(np.uint16) * 257


def _at_depth(samples: np.ndarray, bits: Bits | None, losses: Losses) -> np.ndarray:
    if bits == "keep":
        return _as_type(samples, np.dtype(np.uint16))
    if samples.dtype == np.uint8:
        return samples
    if bits is None:
        _judge_contrast(samples, losses)
        bits = 16
    most = (1 << bits) - 1
    if bits < 16 and (peak := _span(samples)[1]) > most:
        raise Unusable("too_many_bits", f"its samples reach {peak:,}, but with --bits {bits} they end at {most:,}")
    kept = np.minimum(samples, most)
    return (kept >> (bits - 8) if bits >= 8 else kept * 255 // most).astype(np.uint8)


def _span(samples: np.ndarray) -> tuple[int, int]:
    """The lowest and the highest sample, apart from outliers and from values that stand for no data or for a mark.

    Those are 65535, and a highest value that lies far above all others, as 32767 does in a 12-bit image.
    """
    some = samples.ravel()[:: samples.size // _SAMPLES_JUDGED | 1]
    some = np.sort(some[some < 0xFFFF])
    below = some[: np.searchsorted(some, some[-1])] if len(some) else some
    if len(below) and some[-1] >= _FAINT_PEAK and below[0] < below[-1] <= some[-1] // 4:
        some = below
    if not len(some) or some[0] == some[-1] == 0 < samples.max():  # black, and white or a few specks
        return 0, int(samples.max())
    skipped = len(some) // _OUTLIERS
    low, high = int(some[skipped]), int(some[-1 - skipped])
    return (low, high) if low < high else (int(some[0]), int(some[-1]))


def _judge_contrast(samples: np.ndarray, losses: Losses) -> None:
    low, high = _span(samples)
    losses.bits_used = max(1, high.bit_length())
    losses.faint = low < high and (high < _FAINT_PEAK or high - low < _FAINT_SPAN)
    losses.narrow = losses.faint and (high - low) * 8 < high
    losses.blank_by_bits = low < high and int(samples.min()) >> 8 == int(samples.max()) >> 8


def _over_background(pixels: np.ndarray, alpha: np.ndarray, background: Alpha | None, losses: Losses) -> np.ndarray:
    full, wide = np.iinfo(pixels.dtype).max, np.uint16 if pixels.dtype == np.uint8 else np.uint32
    flat = np.empty(pixels.shape, pixels.dtype)
    for band in bands(pixels):
        weight = alpha[band].astype(wide)
        for channel in range(pixels.size // alpha.size):
            source, target = (np.atleast_3d(array)[band, :, channel] for array in (pixels, flat))
            if background == "black":
                target[:] = (source * weight + full // 2) // full
            else:
                target[:] = full - ((full - source) * weight + full // 2) // full
    if background is None:
        step = full // 255
        losses.translucent = bool(np.count_nonzero((alpha > 0) & (alpha < full - 5 * step)) * 2 > alpha.size)
        if flat.min() >= full - 3 * step:
            losses.blank_by_alpha = bool(max(np.ptp(pixels, axis=(0, 1)).max(), np.ptp(alpha)) >= 16 * step)
    return flat
