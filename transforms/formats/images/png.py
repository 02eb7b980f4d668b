"""PNG, through Wuffs, libdeflate and zlib-ng, which are two to four times as fast as libpng and zlib."""

import functools
import itertools
import struct
from collections.abc import Sequence

import deflate
import numpy as np
import pywuffs
from pywuffs.aux import ImageDecoder, ImageDecoderConfig
from zlib_ng import zlib_ng

from ...errors import Unusable
from . import exif
from .pixels import is_opaque, over_white
from .sizing import check_decodable
from .source import Source

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE, GREY_ALPHA, RGB_ALPHA = 0, 2, 3, 4, 6

_CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGB_ALPHA: 4}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), RGB: (8, 16), PALETTE: (1, 2, 4, 8), GREY_ALPHA: (8, 16), RGB_ALPHA: (8, 16)}
_HEADER = struct.Struct(">IIBBBBB")
_CHUNK_START = struct.Struct(">I4s")
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_NONE, _SUB, _UP, _AVERAGE, _PAETH = _FILTERS = bytes(range(5))


class Png(Source):
    """Opening one checks the checksum of each chunk that holds pixels, which costs next to nothing."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._chunks: dict[bytes, list[memoryview]] = {}  # whole: with length, name and checksum
        self._is_orderly = True
        self._rgba: np.ndarray | None = None
        self._read_chunks()
        header = self._content(b"IHDR")
        if len(header) != _HEADER.size or b"IDAT" not in self._chunks:
            raise Unusable("corrupt", "the PNG lacks its header or its pixels")
        self.width, self.height, self.depth, self.kind, *methods, self._interlace = _HEADER.unpack(header)
        if self.depth not in _DEPTHS.get(self.kind, ()) or any(methods) or self._interlace > 1:
            raise Unusable("corrupt", "the PNG's header is invalid")
        if self.kind == PALETTE and len(self._content(b"PLTE")) not in range(3, 769, 3):
            raise Unusable("corrupt", "the PNG lacks a valid palette")
        check_decodable(self.width, self.height)
        if self.kind != PALETTE:
            self._chunks.pop(b"PLTE", None)
        if self.kind in (GREY_ALPHA, RGB_ALPHA):
            self._chunks.pop(b"tRNS", None)
        self.has_alpha = self.kind in (GREY_ALPHA, RGB_ALPHA) or b"tRNS" in self._chunks

    def obstacle(self) -> str | None:
        if self.depth == 16:
            return "16_bit"
        if self.has_alpha and not is_opaque(self.rgba()):
            return "transparent"
        return None if self._is_orderly else "rare_png"

    @property
    def is_plain_grey(self) -> bool:
        """Whether `decode_stack` can take it."""
        return self.kind == GREY and self.depth == 8 and not (self.has_alpha or self._interlace)

    def verify(self) -> None:
        if self._interlace:
            self.rgba()
        elif self._rgba is None:
            self.filtered_rows()

    def filtered_rows(self) -> bytearray:
        """For an image that is not interlaced. Rows of the right length with known filters always decode."""
        row_bytes = 1 + (self.width * self.depth * _CHANNELS[self.kind] + 7) // 8
        try:
            rows = deflate.zlib_decompress(self._content(b"IDAT"), row_bytes * self.height)
        except deflate.DeflateError:
            rows = bytearray()
        if len(rows) != row_bytes * self.height or rows[::row_bytes].translate(None, _FILTERS):
            raise Unusable("corrupt", "the PNG's pixel data is damaged")
        return rows

    def decode(self, reduction: int = 1) -> np.ndarray:
        if self.has_alpha:
            return over_white(self.rgba()[..., 2:] if self.kind in (GREY, GREY_ALPHA) else self.rgba())
        return self.samples("Y")[..., 0] if self.kind == GREY else self.samples("RGB")

    def rgba(self) -> np.ndarray:
        if self._rgba is None:
            self._rgba = self.samples("RGBA_NONPREMUL")
        return self._rgba

    def samples(self, pixel_format: str) -> np.ndarray:
        """(height, width, channels) in one of the pixel formats of Wuffs."""
        # Without the other chunks, damaged metadata cannot stop the decoder.
        bare = b"".join([SIGNATURE, *(chunk for name in _PIXEL_CHUNKS for chunk in self._chunks.get(name, ()))])
        return _decode(bare, pixel_format)

    def _content(self, name: bytes) -> bytes:
        return b"".join([chunk[8:-4] for chunk in self._chunks.get(name, ())])

    def _read_chunks(self) -> None:
        view, position, name = memoryview(self.data), len(SIGNATURE), b""
        while name != b"IEND":
            if position + 12 > len(view):
                raise Unusable("truncated", "the PNG is cut short")
            previous = name
            length, name = _CHUNK_START.unpack_from(view, position)
            chunk = view[position : position + length + 12]
            position += length + 12
            if not name.isalpha():
                raise Unusable("corrupt", "the PNG's chunks are damaged")
            if position > len(view):
                raise Unusable("truncated", "the PNG is cut short")
            if name in _PIXEL_CHUNKS:
                if deflate.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
                    raise Unusable("corrupt", f"the PNG's {name.decode()} chunk fails its checksum")
                if b"IDAT" in self._chunks and name != b"IEND" and not name == previous == b"IDAT":
                    self._is_orderly = False
                self._chunks.setdefault(name, []).append(chunk)
            elif name[:1].isupper():
                raise Unusable("unsupported", f"the PNG needs the extension {name.decode()}, which cannot be read")
            elif name == b"eXIf":
                self.orientation = exif.orientation(bytes(chunk[8:-4]))
            if not previous and name != b"IHDR":
                self._is_orderly = False


def encode(pixels: np.ndarray) -> bytes:
    """8-bit grey or RGB. Each row is stored as its difference from the row above."""
    height, width = pixels.shape[:2]
    flat = pixels.reshape(height, -1)
    rows = np.empty((height, 1 + flat.shape[1]), np.uint8)
    rows[:, 0] = _UP
    rows[0, 1:] = flat[0]
    np.subtract(flat[1:], flat[:-1], out=rows[1:, 1:])
    # Runs are quick to find, suit masks and scans, and need no hash table, so no CPU gives other bytes.
    packer = zlib_ng.compressobj(1, strategy=zlib_ng.Z_RLE)
    return _file(width, height, GREY if pixels.ndim == 2 else RGB, packer.compress(rows.data) + packer.flush())


def decode_stack(images: Sequence[Png]) -> np.ndarray:
    """(count, height, width) for plain grey images of one size.

    Small ones decode much faster when libdeflate inflates them, and Wuffs unfilters them as one tall image.
    """
    width, height = images[0].width, images[0].height
    rows = b"".join([_detached(image.filtered_rows(), width) for image in images])
    tall = _file(width, height * len(images), GREY, deflate.zlib_compress(rows, 0))
    return _decode(tall, "Y").reshape(len(images), height, width)


def _detached(rows: bytearray, width: int) -> bytearray:
    """Gives the first row a filter that does not look at the row above, where it expects zeros."""
    if rows[0] == _AVERAGE:
        pixels = itertools.accumulate(rows[1 : 1 + width], lambda left, rest: (left // 2 + rest) % 256)
        rows[1 : 1 + width] = pixels
    rows[0] = _SUB if rows[0] in (_SUB, _PAETH) else _NONE
    return rows


def _file(width: int, height: int, kind: int, compressed: bytes | bytearray) -> bytes:
    parts: list[bytes | bytearray] = [SIGNATURE]
    for name, content in (
        (b"IHDR", _HEADER.pack(width, height, 8, kind, 0, 0, 0)),
        (b"IDAT", compressed),
        (b"IEND", b""),
    ):
        parts += _CHUNK_START.pack(len(content), name), content, deflate.crc32(content, deflate.crc32(name)).to_bytes(4)
    return b"".join(parts)


def _decode(data: bytes, pixel_format: str) -> np.ndarray:
    result = ImageDecoder(_config(pixel_format)).decode(data)
    if result.error_message:
        raise Unusable("corrupt", f"the PNG's pixel data is damaged ({result.error_message})")
    return result.pixbuf


@functools.cache
def _config(pixel_format: str) -> ImageDecoderConfig:
    config = ImageDecoderConfig()
    config.pixel_format = getattr(pywuffs.PixelFormat, pixel_format)
    config.max_incl_dimension = (1 << 24) - 1  # its most; the default is too low for a stack of narrow images
    return config
