"""What every format's reader offers."""

import abc
import functools

import numpy as np

from . import exif
from .flatten import flatten
from .miniature import Miniature, miniature_of
from .pixels import upright
from .tones import USUAL, Losses, Tones


class Source(abc.ABC):
    """An encoded image whose header has been read. Any method may raise Unusable."""

    data: bytes
    width: int  # as stored, before the orientation is undone
    height: int
    orientation = exif.UPRIGHT
    reductions: tuple[int, ...] = ()  # factors by which `decode` can shrink the image at no cost, largest first
    converts_to_jpeg = False  # for a lossy photo, whose PNG would be many times as large
    states_its_range = False  # whether the file says which of its 16 bits are in use, so that --bits does not apply
    _decoded: tuple[np.ndarray, int] | None = None  # the last upright pixels, and their reduction

    @functools.cached_property
    def losses(self) -> Losses:
        """Filled in as the image is opened and decoded."""
        return Losses()

    @property
    def is_lossy(self) -> bool:
        """Whether saving a picture in this format may change its pixels."""
        return True

    @property
    def upright_size(self) -> tuple[int, int]:
        return exif.upright_size(self.width, self.height, self.orientation)

    @abc.abstractmethod
    def reason_to_convert(self) -> str | None:
        """Why TensorFlow would not get the right pixels from the file as it is, orientation aside."""

    def verify(self) -> None:
        """Proves that the image decodes, as cheaply as the format allows."""
        self.samples()

    @abc.abstractmethod
    def samples(self, reduction: int = 1, tones: Tones = USUAL) -> np.ndarray:
        """The first frame as uint8 or uint16: grey, grey and alpha, RGB or RGBA. It is not yet turned upright."""

    def decode(self, reduction: int = 1, tones: Tones = USUAL) -> np.ndarray:
        """The samples as grey or RGB. They have 8 bits, unless `tones` keeps 16."""
        if self.states_its_range and isinstance(tones.bits, int):
            tones = tones._replace(bits=16)
        return flatten(self.samples(reduction, tones), tones, self.losses)

    def upright_pixels(self, reduction: int = 1, tones: Tones = USUAL) -> np.ndarray:
        self._decoded = upright(self.decode(reduction, tones), self.orientation), reduction
        return self._decoded[0]

    def prove(self, tones: Tones = USUAL) -> None:
        """Does what `verify` does, and keeps the pixels for `miniature`."""
        self.upright_pixels(1, tones)

    def miniature(self) -> Miniature | None:
        """From the pixels that `upright_pixels` or `prove` decoded. None if neither was called."""
        return self._decoded and miniature_of(self._decoded[0], self.upright_size, self._decoded[1], self.is_lossy)
