"""What the user says about the pixels of masks."""

import re
from typing import Literal, NamedTuple


class MaskOptions(NamedTuple):
    """The flags --void, --mask-values, --mask-threshold and --white-class."""

    void: str | None = None
    values: tuple[int, ...] | Literal["ids"] | None = None
    threshold: int | None = None
    white_class: str | None = None


def parse_mask_values(text: str) -> tuple[int, ...] | Literal["ids"]:
    if text.lower() == "ids":
        return "ids"
    if not re.fullmatch(r" *\d{1,9}( *, *\d{1,9}){0,255} *", text):
        raise ValueError("expected ids, or up to 256 pixel values such as 0,128,255")
    values = tuple(map(int, text.split(",")))
    if len(set(values)) < len(values):
        raise ValueError("a value is repeated")
    return values


def parse_threshold(text: str) -> int:
    if not re.fullmatch(r"\d{1,3}", text) or not 1 <= int(text) <= 255:
        raise ValueError("expected a brightness from 1 to 255")
    return int(text)
