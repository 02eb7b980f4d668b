"""Reads the formats that have a file for each image: Pascal VOC's XML and YOLO's text."""

import math
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple
from xml.etree import ElementTree

from ...errors import Unusable
from .annotations import CORNERS, Problem

_POLYGON_RANGE = (-0.5, 1.5)


class Sidecar(NamedTuple):
    """`values` has the four numbers of each box, as the file gives them."""

    values: list[list[float]]
    names: list[str]
    difficult: list[bool]
    size: tuple[float, float] = (0, 0)
    problem: Problem | None = None


def read_voc(data: bytes, encoding: str) -> Sidecar:
    try:
        # Without --encoding, the parser goes by the file's own declaration.
        root = ElementTree.fromstring(data.lstrip() if encoding == "utf-8" else _text(data, encoding).lstrip())
    except (ValueError, LookupError) as error:  # the parser lacks the declared encoding, such as GB2312
        raise Unusable("bad_annotation", f"it cannot be read as XML: {error}; see --encoding") from error
    except ElementTree.ParseError as error:
        raise Unusable("bad_annotation", f"it cannot be read as XML: {error}") from error
    if root.tag.rpartition("}")[2] != "annotation":
        raise Unusable("bad_annotation", f"it starts with <{root.tag}>, not with Pascal VOC's <annotation>")
    objects = root.findall("{*}object")  # their parts, such as a person's hands, are no objects
    values = [[_number(one.findtext(f"{{*}}bndbox/{{*}}{corner}")) for corner in CORNERS] for one in objects]
    names = [unicodedata.normalize("NFC", one.findtext("{*}name", "").strip()) for one in objects]
    difficult = [one.findtext("{*}difficult", "").strip().lower() in ("1", "true") for one in objects]
    width, height = (_number(root.findtext(f"{{*}}size/{{*}}{side}")) for side in ("width", "height"))
    problem = Problem("unknown_class", "an object has no name") if "" in names else None
    if root.find(".//{*}bndbox") is not None and not objects:
        problem = Problem("bad_annotation", "its boxes are not in <object> elements")
    return Sidecar(values, names, difficult, (width, height) if width > 0 and height > 0 else (0, 0), problem)


def read_yolo(data: bytes, encoding: str, classes: Mapping[int, str] | None, has_keypoints: bool) -> Sidecar:
    """Without `classes`, a class is named by its number. A polygon gives the box around it."""
    values, names, problem = [], [], None
    for line, text in enumerate(_text(data, encoding).splitlines(), 1):
        if not (cells := text.split() if " " in text.strip() or "\t" in text else text.replace(",", " ").split()):
            continue
        number, *box = (_number(cell.rstrip(",")) for cell in cells)
        if has_keypoints:
            box = box[:4]
        elif len(box) >= 6 and len(box) % 2 == 0 and all(_POLYGON_RANGE[0] <= v <= _POLYGON_RANGE[1] for v in box):
            left, top, right, bottom = min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2])
            box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        name = None
        if number.is_integer() and number >= 0:
            name = str(int(number)) if classes is None else classes.get(int(number))
        if len(box) != 4 or any(map(math.isnan, box)):
            problem = problem or Problem("bad_box", f"line {line} is not a class and four numbers: {text[:80]!r}")
        elif name is None:
            listed = f", but the classes are {min(classes)} to {max(classes)}" if classes else ", which is no number"
            problem = problem or Problem("unknown_class", f"line {line} has the class {cells[0][:40]}{listed}")
        values.append(box if len(box) == 4 else [math.nan] * 4)
        names.append(name or "")
    return Sidecar(values, names, [False] * len(names), problem=problem)


def _text(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise Unusable("bad_annotation", f"it is not {encoding} text; see --encoding") from error


def _number(text: str | None) -> float:
    """NaN if it is none. Tools that follow the locale write a decimal comma."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return math.nan
