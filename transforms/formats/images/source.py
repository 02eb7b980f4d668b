"""What every format's reader offers."""

import abc

import numpy as np

from . import exif


class Source(abc.ABC):
    """An encoded image whose header has been read. Any method may raise Unusable."""

    data: bytes
    width: int  # as stored, before the orientation is undone
    height: int
    orientation = exif.UPRIGHT
    reductions: tuple[int, ...] = ()  # factors by which `decode` can shrink the image at no cost, largest first

    @property
    def upright_size(self) -> tuple[int, int]:
        return exif.upright_size(self.width, self.height, self.orientation)

    @abc.abstractmethod
    def obstacle(self) -> str | None:
        """Why TensorFlow would not get the right pixels from the file as it is, orientation aside."""

    def verify(self) -> None:
        """Proves that the image decodes, as cheaply as the format allows."""
        self.decode()

    @abc.abstractmethod
    def decode(self, reduction: int = 1) -> np.ndarray:
        """The first frame as 8-bit grey or RGB, over white, not yet turned upright."""
