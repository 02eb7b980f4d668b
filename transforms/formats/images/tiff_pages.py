"""The pages of a TIFF, found by its chain of directories alone."""

import functools
import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from ...core import limits
from ...errors import Unusable

_NEW_SUBFILE_TYPE, _THUMBNAIL_OR_MASK, _SHORT = 254, 0b101, 3
_HEADER_BYTES = 16
_MOST_TAGS = 0xFFFF


def count_pages(file: BinaryIO) -> int:
    """Raises Unusable if the chain is broken, since the pages after the break would be lost."""
    return len(list(page_offsets(file)))


def page_offsets(file: BinaryIO) -> Iterator[int]:
    """Where each page's directory is. Thumbnails and transparency masks are no pages."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    header = file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0")
    pointer, place = _first_pointer(header)
    order, is_big = pointer.format[0], pointer.size == 8
    counter, entry = struct.Struct(order + "HQ"[is_big]), struct.Struct(f"{order}HH{pointer.size}x{pointer.size}s")
    [offset], seen = pointer.unpack_from(header, place), set[int]()
    while offset:
        if offset in seen:
            raise Unusable("corrupt", "the TIFF is damaged: its list of pages runs in a circle")
        if len(seen) == limits.PAGES:
            raise Unusable("too_large", f"has more than the limit of {limits.PAGES:,} pages")
        seen.add(offset)
        file.seek(min(offset, size))
        [count] = counter.unpack(file.read(counter.size).ljust(counter.size, b"\0"))
        if offset + counter.size + count * entry.size + pointer.size > size:
            raise Unusable("truncated", "the TIFF is cut short")
        if not 0 < count <= _MOST_TAGS:
            raise Unusable("corrupt", "the TIFF is damaged: a page's directory cannot be read")
        kinds = [
            struct.unpack_from(order + ("H" if kind == _SHORT else "I"), value)[0]
            for tag, kind, value in entry.iter_unpack(file.read(count * entry.size))
            if tag == _NEW_SUBFILE_TYPE
        ]
        if len(seen) == 1 or not any(kind & _THUMBNAIL_OR_MASK for kind in kinds):
            yield offset
        [offset] = pointer.unpack(file.read(pointer.size))


class PageFirst(io.BytesIO):
    """A TIFF whose header reads as if `page` came first. Pillow's `seek` would parse all the pages before it."""

    def __init__(self, data: bytes, page: int) -> None:
        super().__init__(data)
        pointer, place = _first_pointer(data)
        self._header = data[:place] + pointer.pack(_offsets(data)[page - 1])

    def read(self, size: int | None = -1) -> bytes:
        start, data = self.tell(), super().read(size)
        own = self._header[start : start + len(data)]
        return own + data[len(own) :] if own else data


@functools.lru_cache(maxsize=2)  # a stack, and its masks
def _offsets(data: bytes) -> list[int]:
    return list(page_offsets(io.BytesIO(data)))


def _first_pointer(header: bytes) -> tuple[struct.Struct, int]:
    """The type and place of the header's pointer to the first directory. BigTIFF's has 64 bits."""
    order = "<" if header.startswith(b"II") else ">"
    return (struct.Struct(order + "Q"), 8) if b"+" in header[2:4] else (struct.Struct(order + "I"), 4)
