"""PNG. libdeflate inflates the rows and judges them, and kornia-rs unfilters them: three times as fast as libpng.

Palettes, interlacing and depths other than 8 bits go through OpenCV.
"""

import re
import struct

import deflate
import numpy as np
from zlib_ng import zlib_ng

from ...errors import Unusable
from . import exif
from .memory import loading_library, require_memory
from .sizing import check_decodable
from .source import Source
from .tones import USUAL, Tones

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE, GREY_ALPHA, RGB_ALPHA = 0, 2, 3, 4, 6

_CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGB_ALPHA: 4}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), RGB: (8, 16), PALETTE: (1, 2, 4, 8), GREY_ALPHA: (8, 16), RGB_ALPHA: (8, 16)}
_HEADER = struct.Struct(">IIBBBBB")
_CHUNK_START = struct.Struct(">I4s")
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_LENGTHS = {b"IEND": 0, b"sRGB": 1, b"gAMA": 4, b"acTL": 8, b"pHYs": 9, b"fcTL": 26, b"cHRM": 32}
_COMPRESSED_METADATA = re.compile(rb"[^\0]+\0\0")  # a name, and the only method of compression
_FILTERS, _UP = bytes(range(5)), 2
_KORNIA_MODES = {GREY: "mono", RGB: "rgb", RGB_ALPHA: "rgba"}
# The left, top, step across and step down of each pass over the image, without interlacing and with it.
_PASSES = (
    [(0, 0, 1, 1)],
    [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)],
)
_LONGEST_SIDE = 1_000_000  # libpng's limit
_WHOLE_WINDOW = 1 << 15


class Png(Source):
    """Opening one checks the checksum of each chunk that holds pixels, which costs next to nothing."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._chunks: dict[bytes, list[memoryview]] = {}  # whole: with length, name and checksum
        self._is_regular = True
        self._samples: np.ndarray | None = None
        self._read_chunks()
        header = self._content(b"IHDR")
        if len(header) != _HEADER.size or len(self._chunks[b"IHDR"]) > 1 or b"IDAT" not in self._chunks:
            raise Unusable("corrupt", "the PNG has no valid header, or no pixels")
        self.width, self.height, self.depth, self.kind, *methods, self._interlace = _HEADER.unpack(header)
        if self.depth not in _DEPTHS.get(self.kind, ()) or any(methods) or self._interlace > 1:
            raise Unusable("corrupt", "the PNG's header is invalid")
        check_decodable(self.width, self.height)
        if max(self.width, self.height) > _LONGEST_SIDE:
            raise Unusable("too_large", f"{self.width}x{self.height} has a side of more than {_LONGEST_SIDE:,} pixels")
        self._palette = self._content(b"PLTE") if self.kind == PALETTE else b""
        if self.kind == PALETTE and (len(self._palette) not in range(3, 769, 3) or len(self._chunks[b"PLTE"]) > 1):
            raise Unusable("corrupt", "the PNG has no valid palette, or several")
        self._palette = self._palette[: 3 << self.depth]
        self._clear = self._transparency()
        self.has_alpha = self.kind in (GREY_ALPHA, RGB_ALPHA) or bool(self._clear)

    def reason_to_convert(self) -> str | None:
        if self.depth == 16:
            return "16_bit"
        if self.has_alpha and self.samples()[..., -1].min() < 255:
            return "transparent"
        return None if self._is_regular and self._window_is_wide_enough() else "rare_png"

    @property
    def is_lossy(self) -> bool:
        return False

    @property
    def is_plain_grey(self) -> bool:
        return self.kind == GREY and self.depth == 8 and not self.has_alpha

    def verify(self) -> None:
        if self._samples is None:
            self._filtered_rows()

    def samples(self, reduction: int = 1, tones: Tones = USUAL) -> np.ndarray:
        if self._samples is None:
            self._samples = self._unfiltered()
        return self._samples

    def _unfiltered(self) -> np.ndarray:
        # The decoders get a file that is known to be sound, and has no metadata.
        rows, header = self._filtered_rows(), self._content(b"IHDR")
        if self.depth == 8 and self.kind in _KORNIA_MODES and not self._interlace:
            # Long runs, as in a mask, are inflated a second time faster than they are copied.
            has_long_runs = len(self.data) * 16 < len(rows)
            plain = _file(header, self._content(b"IDAT") if has_long_runs else deflate.zlib_compress(rows, 0), {})
            samples = self._unfiltered_by_kornia(plain, len(rows))
        else:
            from . import opencv

            palette = {b"PLTE": self._palette, b"tRNS": self._clear} if self._palette else {}
            decoded = opencv.decode(_file(header, deflate.zlib_compress(rows, 0), palette), self.width * self.height)
            if decoded is None:
                raise Unusable("corrupt", "the PNG's pixel data is damaged")
            samples = decoded[..., 2:] if self.kind == GREY_ALPHA else decoded
        if not self._clear or self._palette:
            return samples
        full, most = np.iinfo(samples.dtype).max, (1 << self.depth) - 1
        key = (np.frombuffer(self._clear, ">u2") & most) * (full // most)
        return np.dstack([samples, (np.atleast_3d(samples) != key).any(axis=2) * samples.dtype.type(full)])

    def _unfiltered_by_kornia(self, file: bytes, size: int) -> np.ndarray:
        with loading_library():
            import kornia_rs

        require_memory(size)  # kornia-rs panics, and may hang, if it cannot allocate its result
        try:
            samples = kornia_rs.io.decode_image_png_u8(file, (self.height, self.width), _KORNIA_MODES[self.kind])
        except MemoryError:
            raise
        except Exception as error:  # its only type of error
            raise Unusable("corrupt", f"the PNG's pixel data is damaged ({error})") from None
        return samples[..., 0] if self.kind == GREY else samples

    def _passes(self) -> list[tuple[int, int]]:
        """For each pass that has pixels: the bytes of a row with its filter, and the number of rows."""
        bits = self.depth * _CHANNELS[self.kind]
        sizes = [
            (len(range(left, self.width, across)), len(range(top, self.height, down)))
            for left, top, across, down in _PASSES[self._interlace]
        ]
        return [(1 + (width * bits + 7) // 8, height) for width, height in sizes if width and height]

    def _filtered_rows(self) -> bytearray:
        """Rows of the right length with known filters always decode."""
        passes, start = self._passes(), 0
        try:
            rows = deflate.zlib_decompress(self._content(b"IDAT"), sum(length * count for length, count in passes))
        except deflate.DeflateError:
            require_memory()
            rows = bytearray()
        for length, count in passes:
            end = start + length * count
            if end > len(rows) or rows[start:end:length].translate(None, _FILTERS):
                raise Unusable("corrupt", "the PNG's pixel data is damaged")
            start = end
        return rows

    def _window_is_wide_enough(self) -> bool:
        """libpng refuses data that refers back further than its zlib header allows. libdeflate does not look."""
        first = next((chunk[8] for chunk in self._chunks[b"IDAT"] if len(chunk) > 12), 0xFF)
        window = 256 << (first >> 4)
        if window >= _WHOLE_WINDOW or window >= sum(length * count for length, count in self._passes()):
            return True
        self.verify()  # so that a damaged file is called damaged
        return False

    def _transparency(self) -> bytes:
        """The alpha of each palette entry, or the one colour that is clear. Empty if there is no valid one."""
        chunks = self._chunks.get(b"tRNS", [])
        content = bytes(chunks[0][8:-4]) if chunks else b""
        lengths = {GREY: [2], RGB: [6], PALETTE: range(1, len(self._palette) // 3 + 1)}.get(self.kind, ())
        if len(chunks) > 1 or (chunks and len(content) not in lengths):
            self._is_regular = False
        return content if len(content) in lengths else b""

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
                if not _has_right_checksum(chunk):
                    raise Unusable("corrupt", f"the PNG's {name.decode()} chunk fails its checksum")
                if b"IDAT" in self._chunks and name != b"IEND" and not name == previous == b"IDAT":
                    self._is_regular = False
                self._chunks.setdefault(name, []).append(chunk)
            elif name[:1].isupper():
                raise Unusable("unsupported", f"the PNG needs the extension {name.decode()}, which cannot be read")
            elif name == b"eXIf":
                self.orientation = exif.orientation(bytes(chunk[8:-4]))
            elif name == b"acTL":
                self.losses.further_pages = max(0, int.from_bytes(chunk[8:12]) - 1)
            if name not in (b"IHDR", b"IDAT") and self._is_odd(name, chunk):
                self._is_regular = False
            if not previous and name != b"IHDR":
                self._is_regular = False

    def _is_odd(self, name: bytes, chunk: memoryview) -> bool:
        """Whether libpng or Pillow may stop at this chunk, although it costs no pixels."""
        length = len(chunk) - 12
        if name == b"PLTE":
            return len(self._chunks[name]) > 1 or b"tRNS" in self._chunks or length not in range(3, 769, 3)
        if name in (b"iCCP", b"zTXt") and not _COMPRESSED_METADATA.match(chunk[8:-4]):
            return True
        return name[2:3].islower() or length != _LENGTHS.get(name, length) or not _has_right_checksum(chunk)


def _has_right_checksum(chunk: memoryview) -> bool:
    return bool(deflate.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]))


def encode(pixels: np.ndarray) -> bytes:
    """Grey or RGB, of 8 or 16 bits. Each row is stored as its difference from the row above."""
    height, width = pixels.shape[:2]
    flat = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    rows = np.empty((height, 1 + flat.shape[1]), np.uint8)
    rows[:, 0] = _UP
    rows[0, 1:] = flat[0]
    np.subtract(flat[1:], flat[:-1], out=rows[1:, 1:])
    # Runs are quick to find, suit masks and scans, and need no hash table, so no CPU gives other bytes.
    packer = zlib_ng.compressobj(1, strategy=zlib_ng.Z_RLE)
    header = _HEADER.pack(width, height, 8 * pixels.itemsize, GREY if pixels.ndim == 2 else RGB, 0, 0, 0)
    return _file(header, packer.compress(rows.data) + packer.flush(), {})


def _file(header: bytes, compressed: bytes | bytearray, more: dict[bytes, bytes]) -> bytes:
    chunks = [(b"IHDR", header), *(item for item in more.items() if item[1]), (b"IDAT", compressed), (b"IEND", b"")]
    parts: list[bytes | bytearray] = [SIGNATURE]
    for name, content in chunks:
        parts += _CHUNK_START.pack(len(content), name), content, deflate.crc32(content, deflate.crc32(name)).to_bytes(4)
    return b"".join(parts)
