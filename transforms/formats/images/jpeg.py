"""JPEG, through libjpeg-turbo."""

import re

import numpy as np
import simplejpeg

from ...errors import Unusable
from . import exif
from .jpeg_quirks import check_scans, with_filler, without_quirks
from .memory import require_memory
from .miniature import cell_side
from .pixels import upright
from .sizing import Size, check_decodable
from .source import Source
from .tones import USUAL, Tones

SIGNATURE = b"\xff\xd8\xff"

_START_OF_SCAN, _QUANTISATION, _APP1, _PROGRESSIVE = 0xDA, 0xDB, 0xE1, 0xC2
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_COMMON_FRAMES = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive, with Huffman coding
_WITHOUT_LENGTH = frozenset([0x00, 0x01, 0xFF, *range(0xD0, 0xDA)])
_DAMAGE = re.compile(r"Corrupt JPEG data: (?!\d+ extraneous bytes)|Premature end|Inconsistent progression")
_OUT_OF_MEMORY = re.compile("Insufficient memory|Memory allocation failure")


class Jpeg(Source):
    reductions: tuple[int, ...] = (8, 4, 2)

    def __init__(self, data: bytes) -> None:
        self.data = data
        frame = position = 0
        has_exif = False
        self.quantisation = b""  # its tables, which stand for the quality that it was saved at
        try:
            while (marker := data[position + 1]) != _START_OF_SCAN or data[position] != 0xFF:
                if data[position] != 0xFF or marker in _WITHOUT_LENGTH:  # decoders skip stray bytes too
                    position = data.index(0xFF, position + 1)
                    continue
                end = position + 2 + (data[position + 2] << 8 | data[position + 3])
                if marker in _FRAMES:
                    frame = position
                elif marker == _QUANTISATION:
                    self.quantisation += data[position + 4 : end]
                elif marker == _APP1 and not has_exif and data.startswith(b"Exif\0", position + 4):
                    has_exif = True
                    self.orientation = exif.orientation(data[position + 10 : end])
                position = end
            self.height = data[frame + 5] << 8 | data[frame + 6]
            self.width = data[frame + 7] << 8 | data[frame + 8]
            self._channels = data[frame + 9]
            self.frame_at, self.scan_at = frame, position
            end = position + 2 + (data[position + 2] << 8 | data[position + 3])
            self.header = data[: max(end, position + 5, frame + 10)]  # all before the coded pixels
        except (IndexError, ValueError):
            raise Unusable("truncated", "the JPEG ends within its header") from None
        if not frame:
            raise Unusable("corrupt", "the JPEG has no frame header")
        if data[frame + 4] != 8:
            raise Unusable("unsupported", f"a JPEG with {data[frame + 4]} bits a sample cannot be read")
        self._is_progressive = data[frame + 1] == _PROGRESSIVE
        self.has_several_scans = self._is_progressive or self.header[position + 4 : position + 5] != bytes(
            [self._channels]
        )
        self.is_grey = self._channels == 1
        self._is_common = data[frame + 1] in _COMMON_FRAMES
        if not self._is_common:
            self.reductions = ()
        check_decodable(self.width, self.height)

    def reason_to_convert(self) -> str | None:
        if self._channels == 4:
            return "cmyk"
        return None if self._is_common else "rare_jpeg"

    def verify(self) -> None:
        self.prove()

    def prove(self, tones: Tones = USUAL) -> None:
        cell = cell_side((self.width, self.height)) if self.reductions else 1
        pixels = decode_if_flawless(self.data, (self.width, self.height), cell, self.is_grey)
        if pixels is None:
            pixels = self._decode_despite_quirks(cell)
        self._check_scans()
        self._decoded = upright(pixels, self.orientation), cell

    def samples(self, reduction: int = 1, tones: Tones = USUAL) -> np.ndarray:
        self._check_scans()
        height, width = -(-self.height // reduction), -(-self.width // reduction)
        colours = {1: "GRAY", 4: "CMYK"}.get(self._channels, "RGB")
        smallest = (height, width) if reduction > 1 else (0, 0)
        try:
            pixels = simplejpeg.decode_jpeg(self.data, colours, False, False, *smallest)
        except ValueError:
            return self._decode_despite_quirks(reduction)
        if colours == "CMYK":
            return _decode_leniently(self.data, reduction)
        return pixels[..., 0] if colours == "GRAY" else pixels

    def _check_scans(self) -> None:
        if self.has_several_scans:
            check_scans(self.data, self._channels, self._is_progressive)

    def _decode_despite_quirks(self, reduction: int) -> np.ndarray:
        """The strict decoder also stops at quirks that cost no pixels, such as padding or rare subsampling."""
        flaw = _first_flaw(without_quirks(self.data), "CMYK" if self._channels == 4 else "GRAY")
        if flaw and _DAMAGE.search(flaw):
            raise Unusable("corrupt", f"the JPEG is damaged ({flaw})")
        pixels = _decode_leniently(self.data, 1 if flaw else reduction)
        if not flaw:
            return pixels
        # This quirk cannot be taken out, so the strict decoder has not seen what follows it.
        if not np.array_equal(pixels, _decode_leniently(with_filler(self.data), 1)):
            raise Unusable("corrupt", "the JPEG is damaged (some of its pixel data is missing)")
        return _decode_leniently(self.data, reduction) if reduction > 1 else pixels


def decode_if_flawless(data: bytes, size: Size, reduction: int, is_grey: bool) -> np.ndarray | None:
    """The pixels, roughly and shrunk by `reduction`. None if the strict decoder stops."""
    width, height = (-(-side // reduction) for side in size)
    try:
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if is_grey else "RGB", True, True, height, width)
    except ValueError as error:
        _raise_if_out_of_memory(error)
        return None
    return pixels[..., 0] if is_grey else pixels


def _first_flaw(data: bytes, colours: str) -> str | None:
    """Grey at an eighth of the size reads every coefficient, and does little else."""
    try:
        simplejpeg.decode_jpeg(data, colours, True, True, 1, 1)
    except ValueError as error:
        _raise_if_out_of_memory(error)
        return str(error)
    return None


def _raise_if_out_of_memory(error: Exception) -> None:
    if _OUT_OF_MEMORY.search(str(error)):
        raise MemoryError(f"libjpeg-turbo ran out of memory ({error})") from None
    require_memory()  # a decoder that cannot even be set up has no message of its own


def _decode_leniently(data: bytes, reduction: int) -> np.ndarray:
    from .other import OtherImage

    return OtherImage(data, "JPEG").samples(reduction)


def encode(pixels: np.ndarray, quality: int, subsampling: str) -> bytes:
    try:
        if pixels.ndim == 2:
            return simplejpeg.encode_jpeg(pixels[..., None], quality, "GRAY", "Gray", False)
        return simplejpeg.encode_jpeg(pixels, quality, "RGB", subsampling, False)
    except ValueError as error:
        _raise_if_out_of_memory(error)
        raise
