"""Draws a record's boxes on its picture, for `inspect --save-images` and report.html."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.escaping import name_text, printable
from ..boxes import CLASS_NAME, EDGES, LABEL
from .messages import Values

_SIDE_PER_LINE_PIXEL = 300


class Box(NamedTuple):
    top: float
    left: float
    bottom: float
    right: float
    class_id: int
    name: str


def colour_of(class_id: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep neighbouring ids far apart in hue."""
    saturation, value = ((0.85, 0.95), (0.9, 0.65), (0.45, 1.0))[class_id // 4 % 3]
    red, green, blue = colorsys.hsv_to_rgb((0.58 + class_id * 0.381966) % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def boxes_in(record: dict[str, Values]) -> list[Box]:
    """Also in records that others wrote with these features, which may lack ids or names."""

    def values(name: str, dtype: str) -> list:
        return list(record[name].items) if name in record and record[name].dtype == dtype else []

    edges = zip(*(values(name, "float32") for name in EDGES), strict=False)
    ids, names = dict(enumerate(values(LABEL, "int64"))), dict(enumerate(values(CLASS_NAME, "bytes")))
    return [
        Box(top, left, bottom, right, int(ids.get(n, 0)), name_text(names.get(n, b"")))
        for n, (top, left, bottom, right) in enumerate(edges)
        if -1 <= top <= bottom <= 2 and -1 <= left <= right <= 2
    ]


def with_boxes(pixels: np.ndarray, boxes: Sequence[Box], named: bool) -> np.ndarray:
    """RGB pixels with an outline for each box, and with its class's name if `named`."""
    from PIL import Image, ImageDraw, ImageFont

    picture = Image.fromarray(pixels).convert("RGB")
    pen, (width, height) = ImageDraw.Draw(picture), picture.size
    line = 1 + max(width, height) // _SIDE_PER_LINE_PIXEL
    font = ImageFont.load_default(8 + 2 * line) if named else None
    for box in boxes:
        left, top = round(box.left * width), round(box.top * height)
        right, bottom = max(left, round(box.right * width) - 1), max(top, round(box.bottom * height) - 1)
        pen.rectangle((left, top, right, bottom), outline=colour_of(box.class_id), width=line)
        if font and (text := printable(box.name[:40])):
            *_, text_width, text_height = pen.textbbox((0, 0), text, font)
            start = top - text_height if top >= text_height else top
            pen.rectangle((left, start, left + text_width, start + text_height), colour_of(box.class_id))
            pen.text((left, start), text, "black", font)
    return np.asarray(picture)
