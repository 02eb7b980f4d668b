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


def parse_bits(text: str) -> Bits:
    if text.lower() == "keep":
        return "keep"
    if text not in map(str, range(1, 17)):
        raise ValueError("expected a number from 1 to 16, or keep")
    return int(text)


@dataclasses.dataclass
class Losses:
    """What converting one image may have cost. A job adds these up, to judge the usual choices on the whole input."""

    further_pages: int = 0  # pages or frames after the first
    bits_used: int = 0  # by the samples of a 16-bit image; 0 for any other
    faint: bool = False  # its 16-bit samples span so little that 8 bits show next to nothing
    narrow: bool = False  # they lie in a narrow band far above zero, as temperatures do, so fewer bits would not help
    blank_by_bits: bool = False
    translucent: bool = False  # most of its pixels are neither opaque nor clear, as if the alpha were a band of data
    translucent_tiff: bool = False
    blank_by_alpha: bool = False
