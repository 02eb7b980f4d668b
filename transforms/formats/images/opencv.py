"""Every use of OpenCV. It takes 70 ms to load, so import this module only where it is called."""

import contextlib
from collections.abc import Iterator

import numpy as np

from .memory import loading_library, require_memory
from .sizing import Box, Size

with loading_library():
    import cv2

cv2.setNumThreads(0)  # every core has a worker already, and a thread pool does not survive a fork
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)

FINE = 16
_RESIZINGS = [
    *((method, by_factor) for method in (cv2.INTER_AREA, cv2.INTER_LINEAR_EXACT) for by_factor in (False, True)),
    (cv2.INTER_NEAREST_EXACT, False),
    (cv2.INTER_NEAREST, False),
]


def decode(data: bytes, pixel_count: int) -> np.ndarray | None:
    """Grey, RGB or RGBA samples of 8 or 16 bits. None if the file is damaged."""
    try:
        with _memory_errors():
            samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            if samples is not None and samples.ndim == 3:
                return cv2.cvtColor(samples, cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
    except cv2.error:
        samples = None
    if samples is None:
        require_memory(32 * pixel_count)
    return samples


def scale(pixels: np.ndarray, box: Box, size: Size) -> np.ndarray:
    """Scales the part `box` to `size`, anti-aliased.

    A blur and a bilinear sample together act like a triangle filter as wide as the reduction, which is what Pillow and
    TensorFlow use. They take a third of the time of INTER_AREA, and the box may lie between pixels.
    """
    left, top, width, height = box
    across, down = width / size[0], height / size[1]
    with _memory_errors():
        cell_width, cell_height = max(1, int(across / 2)), max(1, int(down / 2))
        if cell_width > 1 or cell_height > 1:  # plain averages do most of a large reduction, so the blur stays narrow
            pixels = cv2.resize(pixels, None, fx=1 / cell_width, fy=1 / cell_height, interpolation=cv2.INTER_AREA)
            left, top, across, down = left / cell_width, top / cell_height, across / cell_width, down / cell_height
        if across > 1 or down > 1:
            pixels = cv2.sepFilter2D(pixels, -1, _blur(across), _blur(down), borderType=cv2.BORDER_REFLECT)
        centres = np.array([[across, 0, left + (across - 1) / 2], [0, down, top + (down - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, centres, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def local_range(grey: np.ndarray, side: int) -> np.ndarray:
    """For each pixel, the brightest less the darkest of the square around it."""
    with _memory_errors():
        return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    return next(resized_each_way(pixels, size))


def resized_each_way(pixels: np.ndarray, size: Size) -> Iterator[np.ndarray]:
    """As the usual programs would shrink it: first by area averages, and then by cruder filters."""
    height, width = pixels.shape[:2]
    # Given a factor instead of a size, OpenCV does not stretch the picture to the rounded size.
    factor = round(max(size) / max(width, height) * 20) / 20
    has_factor = (round(width * factor), round(height * factor)) == size
    for method, by_factor in _RESIZINGS:
        with _memory_errors():
            if (width, height) == size:
                result = pixels
            elif by_factor and has_factor:
                result = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=method)
            else:
                result = cv2.resize(pixels, size, interpolation=method)
        yield result


def luma_and_chroma(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Y, and Cr with Cb, of uint8 grey or RGB."""
    if pixels.ndim == 2:
        return pixels, np.full((1, 1, 2), 128, np.uint8)
    with _memory_errors():
        luma, *chroma = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
        return luma, cv2.merge(chroma)


def blurred(samples: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of uint8, as int16 in steps of 1/FINE. OpenCV blurs uint16 to the same bits on every CPU."""
    with _memory_errors():
        return cv2.GaussianBlur(samples * np.uint16(FINE), (0, 0), sigma).view(np.int16)


def mean_and_deviation(grey: np.ndarray) -> tuple[float, float]:
    mean, deviation = cv2.meanStdDev(grey)
    return float(mean[0, 0]), float(deviation[0, 0])


def _blur(factor: float) -> np.ndarray:
    """A mix of the triangles of the two nearest whole widths. Its variance is (factor² - 1) / 6."""
    whole = int(factor)
    if factor <= 1:
        return np.ones(1, np.float32)
    share = (factor**2 - whole**2) / (2 * whole + 1)
    weights = [
        (1 - share) * (whole - abs(step)) / whole**2 + share * (whole + 1 - abs(step)) / (whole + 1) ** 2
        for step in range(-whole, whole + 1)
    ]
    return np.array(weights, np.float32)


@contextlib.contextmanager
def _memory_errors() -> Iterator[None]:
    try:
        yield
    except cv2.error as error:
        if "Insufficient memory" in str(error) or "bad_alloc" in str(error):
            raise MemoryError("OpenCV ran out of memory") from None
        raise
