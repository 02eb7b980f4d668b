"""A second look at a JPEG where the strict decoder's verdict is not enough.

The decoder reports only the first flaw, so after a harmless quirk it says nothing about the rest of the file. And it
does not miss the last scans of a progressive file.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import Unusable

_START, _END, _SCAN, _COMMENT = 0xD8, 0xD9, 0xDA, 0xFE
_RESTARTS, _APPLICATIONS = range(0xD0, 0xD8), range(0xE0, 0xF0)
_WITHOUT_LENGTH = (0x01, _START, _END, *_RESTARTS)
_SEQUENTIAL_FRAMES = (0xC0, 0xC1, 0xC9)
_MARKER = re.compile(rb"\xff[^\x00\xff]")
_FILLER = bytes(range(0x35, 0xF5, 7))


class _Segment(NamedTuple):
    marker: int
    head: bytes  # the marker, with its length and parameters
    tail: bytes  # all up to the next marker: coded pixels after a scan's head or a restart, and else stray bytes

    @property
    def has_pixels(self) -> bool:
        return self.marker == _SCAN or self.marker in _RESTARTS


def without_quirks(data: bytes) -> bytes:
    """The same coded pixels, without metadata, stray bytes and parameters that decoders ignore."""
    parts, is_sequential = [], False
    for segment in _segments(data):
        marker, head, tail = segment
        is_sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == _SCAN and is_sequential:
            head = head[:-3] + b"\x00\x3f\x00"  # all 64 coefficients, in one pass
        if marker not in _APPLICATIONS and marker != _COMMENT:
            parts += [head, tail] if segment.has_pixels else [head]
    return b"".join(parts)


def with_filler(data: bytes) -> bytes:
    """Adds bytes after each run of coded pixels. They change the picture only if pixels were missing there."""
    parts: list[bytes] = []
    due = 0
    for segment, following in itertools.pairwise(_segments(data)):
        parts += segment.head, segment.tail
        if not segment.has_pixels:
            continue
        due = 0 if segment.marker == _SCAN else (due + 1) % 8
        parts.append(_FILLER)
        if following.marker not in _RESTARTS:
            parts += bytes([0xFF, _RESTARTS[due]]), _FILLER  # in case whole restart intervals are missing
        elif following.marker != _RESTARTS[due]:
            raise Unusable("corrupt", "the JPEG is damaged (its restart markers are out of order)")
    return b"".join([*parts, bytes([0xFF, _END])])


def check_scans(data: bytes, channels: int, is_progressive: bool) -> None:
    """Raises Unusable unless the scans give every coefficient of every channel in full."""
    whole: set[tuple[int, int]] = set()
    for marker, head, _ in _segments(data):
        if marker == _SCAN and (not is_progressive or head[-1] & 0xF == 0):  # no low bits are left for later
            coefficients = range(head[-3], head[-2] + 1) if is_progressive else range(64)
            whole.update(itertools.product(head[5:-3:2], coefficients))
    if len(whole) < 64 * channels:
        raise Unusable("truncated", "the JPEG lacks some of its scans")


def _segments(data: bytes) -> Iterator[_Segment]:
    start = 0
    while (marker := data[start + 1]) != _END:
        end = start + 2
        if marker not in _WITHOUT_LENGTH:
            end += max(2, int.from_bytes(data[end : end + 2]))
        if not (following := _MARKER.search(data, end)):
            raise Unusable("truncated", "the JPEG is cut short")
        yield _Segment(marker, data[start:end], data[end : following.start()].rstrip(b"\xff"))
        start = following.start()
    yield _Segment(_END, data[start : start + 2], b"")
