"""The options of the jobs that read images."""

import dataclasses

from transforms.errors import UsageError
from transforms.formats.images.sizing import MODES, Mode, Resize, parse_size
from transforms.formats.images.tones import ALPHAS, Alpha, Bits, Tones, parse_bits

from .options import FileOptions, one_of, option, whole_number


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToneOptions(FileOptions):
    bits: Bits | None = option(None, "N|keep", "how many bits of 16-bit images are in use; keep stores all", parse_bits)
    alpha: Alpha | None = option(
        None, "|".join(ALPHAS), "the background under transparency (default white), or drop it", one_of(*ALPHAS)
    )
    drop_copies: bool = option(
        False, None, "keep one of each set of copies; across given splits, the one outside train", role="layout"
    )

    @property
    def tones(self) -> Tones:
        return Tones(self.bits, self.alpha)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageFileOptions(ToneOptions):
    resize: tuple[int, int] | None = option(None, "WxH", "resize every image, anti-aliased", parse_size)
    resize_mode: Mode = option("stretch", "|".join(MODES), "how to fit that size (default stretch)", one_of(*MODES))
    max_side: int | None = option(None, "N", "shrink images whose longer side is over N", whole_number(1))
    no_verify: bool = option(False, None, "skip the decode check, for trusted data")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resize_mode != "stretch" and not self.resize:
            raise UsageError("--resize-mode needs --resize")

    @property
    def resizing(self) -> Resize | None:
        return Resize(self.resize, self.resize_mode, self.max_side) if self.resize or self.max_side else None
