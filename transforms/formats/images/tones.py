"""From a file's own samples to plain grey or RGB: what happens to 16 bits and to an alpha channel."""

import dataclasses
from typing import Literal, NamedTuple

Bits = int | Literal["keep"]
Alpha = Literal["white", "black", "drop"]
ALPHAS: tuple[Alpha, ...] = ("white", "black", "drop")


class Tones(NamedTuple):
    """The user's choices. None means the usual one (16 bits in use, a white background), which is then checked."""

    bits: Bits | None = None
    alpha: Alpha | None = None


USUAL = Tones()


@dataclasses.dataclass
class Losses:
    """What converting one image may have cost. A job adds these up, to judge the usual choices on the whole input."""

    further_pages: int = 0  # pages or frames after the first
    bits_used: int = 0  # by the samples of a 16-bit image; 0 for any other
    faint: bool = False  # its 16-bit samples span so little that 8 bits show next to nothing
    blank_by_bits: bool = False
    translucent: bool = False  # most of its pixels are neither opaque nor clear, as if the alpha were a band of data
    translucent_tiff: bool = False
    blank_by_alpha: bool = False
