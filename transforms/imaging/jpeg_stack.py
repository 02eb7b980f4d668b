"""Verifies many small JPEGs in one call, since setting up the decoder takes a third of the time of each.

Files with the same header are stacked into one tall image, each as one restart interval of it. The decoder then
insists that every file holds exactly the blocks of a whole picture.
"""

import collections
import functools
import itertools
import struct
from collections.abc import Iterator, Sequence

import simplejpeg

from ..errors import Unusable
from .jpeg import Jpeg

_SMALL_BYTES = 8192
_STACK_FILES = 64
_MOST = 65_500  # rows of an image, and blocks of a restart interval
_BASELINE, _RESTART_INTERVAL, _END = 0xC0, b"\xff\xdd", b"\xff\xd9"
_RESTARTS = [bytes([0xFF, 0xD0 + number]) for number in range(8)]


def is_small(image: Jpeg) -> bool:
    return len(image.data) <= _SMALL_BYTES


def unusable_among(images: Sequence[Jpeg]) -> Iterator[tuple[int, Unusable]]:
    """The place and the fault of each image whose `verify` fails."""
    by_header = collections.defaultdict(list)
    for place, image in enumerate(images):
        by_header[image.header].append(place)
    for places in by_header.values():
        for start in range(0, len(places), _STACK_FILES):
            some = places[start : start + _STACK_FILES]
            if len(some) == 1 or not _decodes_as_stack([images[place] for place in some]):
                for place in some:
                    try:
                        images[place].verify()
                    except Unusable as problem:
                        yield place, problem


def _decodes_as_stack(images: list[Jpeg]) -> bool:
    first = images[0]
    header = _tall_header(first.header, first.frame_at, first.scan_at, len(images))
    if header is None or not all(image.data.endswith(_END) for image in images):
        return False
    scans = (image.data[len(first.header) : -len(_END)] for image in images)
    *parts, _ = itertools.chain.from_iterable(zip(scans, itertools.cycle(_RESTARTS)))
    try:
        simplejpeg.decode_jpeg(b"".join([header, *parts, _END]), "GRAY", True, True, 1, 1)
    except ValueError:
        return False
    return True


@functools.lru_cache(maxsize=16)
def _tall_header(header: bytes, frame: int, scan: int, count: int) -> bytes | None:
    """None unless the file is a single baseline scan without restarts of its own."""
    height, width, channels = struct.unpack_from(">HHB", header, frame + 5)
    if (
        header[frame + 1] != _BASELINE
        or header[scan + 4 : scan + 5] != bytes([channels])
        or _RESTART_INTERVAL in header
    ):
        return None
    sampling = header[frame + 11 : frame + 10 + 3 * channels : 3] if channels > 1 else b"\x11"
    across, down = (8 * max([1, *(factors >> shift & 15 for factors in sampling)]) for shift in (4, 0))
    rows = -(-height // down)
    interval, tall = rows * -(-width // across), rows * down * count
    if max(interval, tall) > _MOST:
        return None
    sized = header[: frame + 5] + tall.to_bytes(2) + header[frame + 7 : scan]
    return sized + _RESTART_INTERVAL + struct.pack(">HH", 4, interval) + header[scan:]
