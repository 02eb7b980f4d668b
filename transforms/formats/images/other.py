"""Every other format, through Pillow."""

import contextlib
import io
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image

from ...core import limits
from ...errors import Unusable
from . import exif
from .formats import format_of
from .pixels import over_white
from .sizing import check_decodable
from .source import Source

# Only these readers ever see a file. Some of Pillow's others start outside programs.
_READABLE = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM", "PSD", "QOI")
_WITHOUT_SIGNATURE = ("ICO", "PCX", "DDS", "DIB", "TGA")
_TAG = ExifTags.Base
_WHITE_IS_ZERO = 0

# Pillow refuses twice its setting, which by default is less than our limit.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.PIXELS // 2)


class OtherImage(Source):
    def __init__(self, data: bytes, name: str | None = None) -> None:
        self.data = data
        self._name = name or format_of(data)
        if self._name and self._name not in _READABLE:
            raise Unusable("unsupported", f"{self._name} images cannot be read; convert it to JPEG or PNG")
        with self._failures():
            self._image = Image.open(io.BytesIO(data), formats=[self._name] if self._name else _WITHOUT_SIGNATURE)
            self.width, self.height = self._image.size
            check_decodable(self.width, self.height)
            if self._name == "TIFF":  # Pillow turns these upright itself
                tags = self._image.getexif()
                if _TAG.DNGVersion in tags or (_TAG.SubIFDs in tags and tags.get(_TAG.NewSubfileType) == 1):
                    raise Unusable("unsupported", "of a camera's raw file only the thumbnail can be read; develop it")
            else:
                self.orientation = exif.orientation(self._image.info.get("exif", b""))

    def obstacle(self) -> str:
        return str(self._image.format).lower()

    def load(self) -> Image.Image:
        """The first frame, in the file's own mode."""
        with self._failures():
            self._image.load()
        return self._image

    def decode(self, reduction: int = 1) -> np.ndarray:
        image = self.load()
        if image.mode.startswith("I;16") or (image.mode == "I" and self._name == "PPM"):
            return self._high_bytes(image)
        if image.mode in ("I", "F"):
            raise Unusable("unsupported", "signed, 32-bit or floating-point samples have no fixed black and white")
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        with self._failures():
            if image.has_transparency_data:
                return over_white(np.asarray(image.convert(mode + "A")))
            image = image if image.mode == mode else image.convert(mode)
            return np.asarray(image.reduce(reduction) if reduction > 1 else image)

    def _high_bytes(self, image: Image.Image) -> np.ndarray:
        tags = getattr(image, "tag_v2", {})
        grey = (np.asarray(image) >> (tags.get(_TAG.BitsPerSample, [16])[0] - 8)).astype(np.uint8)
        return 255 - grey if tags.get(_TAG.PhotometricInterpretation) == _WHITE_IS_ZERO else grey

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
            if not self._name:
                raise Unusable("not_an_image", f"no image that can be read: it starts {self.data[:16]!r}") from None
            if "truncated" in str(error).lower():
                raise Unusable("truncated", f"the {self._name} is cut short") from None
            # That error's text holds a memory address, which would make reports differ between runs.
            cause = "its header cannot be read" if isinstance(error, Image.UnidentifiedImageError) else error
            raise Unusable("corrupt", f"the {self._name} is damaged or of a rare kind ({cause})") from None
