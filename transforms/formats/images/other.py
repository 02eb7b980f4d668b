"""Every other format, through Pillow."""

import contextlib
import functools
import io
import re
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from ...core import limits
from ...errors import Unusable
from . import exif
from .formats import format_of
from .memory import loading_library, require_memory
from .sizing import check_decodable
from .source import Source
from .tiff_pages import PageFirst, page_offsets
from .tones import USUAL, Tones

with loading_library():
    from PIL import ExifTags, Image, ImageFile

# Only these readers ever see a file. Some of Pillow's others start outside programs.
_READABLE = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM", "PSD", "QOI", "HEIC")
_WITHOUT_SIGNATURE = ("ICO", "PCX", "DDS", "DIB", "TGA")
_TAG = ExifTags.Base
_WHITE_IS_ZERO, _SEPARATE_PLANES = 0, 2
_ANIMATED = ("GIF", "WEBP", "AVIF")
_DECODER_BYTES_PER_PIXEL = 24  # JPEG 2000 needs the most: 32 bits for each of four channels, and Pillow's copies
_PPM_MAXIMUM = re.compile(rb"P[2356](?:(?:\s|#[^\r\n]*+)++(\d++)){3}")

# Pillow refuses twice its setting, which by default is less than our limit.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.PIXELS // 2)


class OtherImage(Source):
    def __init__(self, data: bytes, name: str | None = None, page: int | None = None) -> None:
        """With `page`, counted from 1, it is that page of a TIFF."""
        self.data, self._page = data, page
        self.width = self.height = 0
        self._name = name or format_of(data)
        if self._name and self._name not in _READABLE:
            raise Unusable("unsupported", f"{self._name} images cannot be read; convert it to JPEG or PNG")
        self.converts_to_jpeg = self._name == "HEIC"
        formats = [self._name] if self._name else _WITHOUT_SIGNATURE
        opener = _heif_reader() if self._name == "HEIC" else functools.partial(Image.open, formats=formats)
        with self._failures():
            self._image = opener(self._file())
            self.width, self.height = self._image.size
            check_decodable(self.width, self.height)
            if self._name == "TIFF":  # Pillow turns these upright itself
                tags = self._image.getexif()
                if _TAG.DNGVersion in tags or (_TAG.SubIFDs in tags and tags.get(_TAG.NewSubfileType) == 1):
                    raise Unusable("unsupported", "of a camera's raw file only the thumbnail can be read; develop it")
            elif self._name != "HEIC":  # libheif turns those, by the container's own marks
                self.orientation = exif.orientation(self._image.info.get("exif", b""))
            self._depth = self._stated_depth()
            self.losses.further_pages = 0 if page else self._count_pages() - 1

    def reason_to_convert(self) -> str:
        return "heic" if self._name == "HEIC" else str(self._image.format).lower()

    @property
    def is_lossy(self) -> bool:
        if self._name == "WEBP":
            return self.data[12:16] != b"VP8L"
        if self._name == "TIFF":
            return any(codec in self._image.info.get("compression", "") for codec in ("jpeg", "webp"))
        return self._name not in (None, "PNG", "GIF", "BMP", "PPM", "PSD", "QOI")

    def load(self) -> Image.Image:
        """The first frame, in the file's own mode."""
        with self._failures():
            self._image.load()
        return self._image

    def samples(self, reduction: int = 1, tones: Tones = USUAL) -> np.ndarray:
        if self._depth > 8 and self._image.mode in ("RGB", "RGBA"):
            return self._deep_colour()
        if tones.alpha == "drop" and self._name == "TIFF":
            # Pillow divides the colours by an alpha that is tagged as premultiplied. If it is a band, they are not.
            self._image.tile = [_without_division(tile) for tile in self._image.tile]
        image = self.load()
        if image.mode.startswith("I;16") or (image.mode == "I" and self._name == "PPM"):
            return self._deep_grey(image)
        if image.mode in ("I", "F"):
            raise Unusable("unsupported", "signed, 32-bit or floating-point samples have no fixed black and white")
        with self._failures():
            mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
            image = image if image.mode == mode else image.convert(mode)
            return np.asarray(image.reduce(reduction) if reduction > 1 else image)

    def decode(self, reduction: int = 1, tones: Tones = USUAL) -> np.ndarray:
        pixels = super().decode(reduction, tones)
        self.losses.translucent_tiff = self.losses.translucent and self._name == "TIFF"
        return pixels

    def _file(self) -> io.BytesIO:
        return PageFirst(self.data, self._page) if self._page else io.BytesIO(self.data)

    def _stated_depth(self) -> int:
        """The bits of a sample in the file. Pillow's mode does not tell, since it cuts colour to 8 bits."""
        depth = 8
        if self._name == "TIFF":
            depth = int(np.max(self._image.getexif().get(_TAG.BitsPerSample, 1)))
        elif self._name == "JPEG2000":
            depth = (self.data[self.data.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1
        elif self._name == "PPM" and (match := _PPM_MAXIMUM.match(self.data)):
            depth = 16 if int(match[1]) == 0xFFFF else 8  # Pillow scales any other range itself
        self.states_its_range = depth < 16
        return depth

    def _count_pages(self) -> int:
        if self._name in _ANIMATED:
            return max(1, getattr(self._image, "n_frames", 1))
        pages = 0
        with contextlib.suppress(Unusable):  # the first page may be whole all the same
            for _ in page_offsets(io.BytesIO(self.data)) if self._name == "TIFF" else ():
                pages += 1
        return max(1, pages)

    def _deep_grey(self, image: Image.Image) -> np.ndarray:
        grey = np.asarray(image).astype(np.uint16)
        if self._name != "TIFF":
            return grey
        grey <<= 16 - self._depth
        return ~grey if image.getexif().get(_TAG.PhotometricInterpretation) == _WHITE_IS_ZERO else grey

    def _deep_colour(self) -> np.ndarray:
        from . import opencv

        shallow = self.load()  # Pillow is the judge of damage
        # OpenCV would mix separate planes.
        is_planar = self._name == "TIFF" and shallow.getexif().get(_TAG.PlanarConfiguration) == _SEPARATE_PLANES
        samples = None if is_planar else opencv.decode(self._file().read(), self.width * self.height)
        if samples is None or samples.dtype != np.uint16 or samples.shape[:2] != shallow.size[::-1]:
            raise Unusable("unsupported", f"this kind of {self._depth}-bit {self._name} cannot be read")
        return (samples[..., :3] if shallow.mode == "RGB" and samples.ndim == 3 else samples) << (16 - self._depth)

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (Unusable, MemoryError):
            raise
        except Image.DecompressionBombError:
            raise Unusable("too_large", f"the image has more than the limit of {limits.PIXELS:,} pixels") from None
        except Exception as error:  # on damaged files Pillow's readers raise errors of many types
            if "out of memory" in str(error).lower():
                raise MemoryError(f"the {self._name} decoder ran out of memory") from None
            # Several decoders call a failed allocation a broken data stream.
            require_memory(_DECODER_BYTES_PER_PIXEL * (self.width * self.height or _webp_pixels(self.data)))
            if not self._name:
                raise Unusable("not_an_image", f"no image that can be read: it starts {self.data[:16]!r}") from None
            if "truncated" in str(error).lower():
                raise Unusable("truncated", f"the {self._name} is cut short") from None
            # That error's text holds a memory address, which would make reports differ between runs.
            cause = "its header cannot be read" if isinstance(error, Image.UnidentifiedImageError) else error
            raise Unusable("corrupt", f"the {self._name} is damaged or of a rare kind ({cause})") from None


def _heif_reader() -> Callable[[io.BytesIO], ImageFile.ImageFile]:
    with loading_library():
        from pi_heif import HeifImageFile
    return HeifImageFile


def _without_division(tile: ImageFile._Tile) -> ImageFile._Tile:
    if not isinstance(tile.args, tuple):
        return tile
    return tile._replace(args=(tile.args[0].replace("RGBa", "RGBA"), *tile.args[1:]))


def _webp_pixels(data: bytes) -> int:
    """The size in a WebP's header, since Pillow allocates the canvas before it tells the size. 0 for other files."""
    fields = {b"VP8 ": (26, 16, 14), b"VP8L": (21, 14, 14), b"VP8X": (24, 24, 24)}  # offset, stride and length in bits
    start, stride, bits = fields.get(data[12:16], (0, 0, 0))
    both, mask = int.from_bytes(data[start : start + 6], "little"), (1 << bits) - 1
    pixels = (both & mask) * (both >> stride & mask)
    return pixels if pixels <= limits.PIXELS else 0
