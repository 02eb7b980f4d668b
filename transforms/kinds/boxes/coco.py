"""Reads a COCO file. Polygons and all else that boxes do not need are skipped, and never become Python objects."""

import codecs
import operator
from collections import Counter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ... import storage
from ...errors import DataError
from ...formats.delimited.dialect import check_small, decode, undecodable
from .annotations import BOXES, Annotations, Problem, box_table, by_entry, to_corners
from .settings import BoxSettings

_CHUNK = 20_000  # annotations that are Python objects at one time
_Id = int | float | str


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str = ""
    coco_url: str | None = None  # LVIS has no file names
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: int
    name: str | int


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[msgspec.Raw] | None = None


class _Box(msgspec.Struct, gc=False):
    image_id: _Id | None = None
    category_id: _Id | None = None
    bbox: Any = None
    area: float | None = None
    iscrowd: bool | int | None = None
    difficult: bool | int | None = None


class _Numbers(dict):
    """Numbers the ids, where 7 and "7" are the same. An id that was not listed gets the next number."""

    def __init__(self, ids: list[Any]) -> None:
        self.by_text = {str(id_): number for number, id_ in enumerate(ids)}
        super().__init__((id_, number) for number, id_ in enumerate(ids))

    def __missing__(self, id_: Any) -> int:
        self[id_] = self.by_text.setdefault(str(id_), len(self.by_text))
        return self[id_]

    def of(self, boxes: list[_Box], field: str) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, map(operator.attrgetter(field), boxes)), np.int32, len(boxes))


def read_coco(path: str, settings: BoxSettings) -> Annotations:
    check_small(path)
    try:
        return _read(path, settings)
    except UnicodeError as error:
        raise undecodable(path, settings.encoding) from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise DataError(f"{path} cannot be read as a COCO file: {error}") from error


def _read(path: str, settings: BoxSettings) -> Annotations:
    whole = msgspec.json.decode(_utf8(path, settings.encoding), type=_File, strict=False)
    images, categories, pending = whole.images, whole.categories, whole.annotations or []
    for what, ids in (("images", [str(image.id) for image in images]), ("categories", [c.id for c in categories])):
        if len(set(ids)) < len(ids):
            raise DataError(f"{path} gives the id {Counter(ids).most_common(1)[0][0]} to several {what}")
    image_numbers, class_numbers = _Numbers([image.id for image in images]), _Numbers([c.id for c in categories])
    decoder, parts = msgspec.json.Decoder(list[_Box], strict=False), []
    owner_parts, class_parts = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    while pending:
        chunk = decoder.decode(b"[%s]" % b",".join(pending[:_CHUNK]))
        del pending[:_CHUNK]
        owner_parts.append(image_numbers.of(chunk, "image_id"))
        class_parts.append(class_numbers.of(chunk, "category_id"))
        corners = to_corners(_values([box.bbox for box in chunk]), settings.box_format or "xywh", settings.pixel_origin)
        areas = np.array([box.area for box in chunk], np.float64)
        flags = ([bool(box.iscrowd) for box in chunk], [bool(box.difficult) for box in chunk])
        parts.append(box_table(corners, pa.nulls(len(chunk), pa.string()), areas, *flags))
    owners, classes = np.concatenate(owner_parts), np.concatenate(class_parts)

    class_ids, image_ids = list(class_numbers.by_text), list(image_numbers.by_text)
    named = _distinct_names(categories, np.bincount(classes, minlength=len(class_ids)))
    names = pa.array([*named.values(), *class_ids[len(named) :]], pa.string()).take(classes)
    boxes = pa.concat_tables([BOXES.empty_table(), *parts]).set_column(BOXES.names.index("name"), "name", names)
    problems = {
        int(owners[box]): Problem("unknown_class", f"the category_id {class_ids[classes[box]]} is not in `categories`")
        for box in np.flatnonzero(classes >= len(named))
    }
    for number in range(len(images), len(image_ids)):
        problems[number] = Problem("missing_image", f"the image_id {image_ids[number]} is not in `images`")
    unlisted = len(image_ids) - len(images)
    files = [image.file_name or "/".join((image.coco_url or "").split("/")[-2:]) for image in images] + [""] * unlisted
    sizes = np.array([(image.width or 0, image.height or 0) for image in images] + [(0, 0)] * unlisted, np.float64)
    listed_ids = image_ids[: len(images)]
    are_numbers = all(id_.isascii() and id_.isdecimal() and len(id_) < 19 for id_ in listed_ids)
    numbers = np.array([*map(int, listed_ids), *[-1] * unlisted], np.int64) if are_numbers else None
    counts, boxes = by_entry(boxes, owners, len(files))
    return Annotations(files, sizes.reshape(-1, 2), counts, boxes, problems, numbers, categories=named)


def _utf8(path: str, encoding: str) -> memoryview:
    data = storage.read(path)
    data = data if encoding == "utf-8" else decode(data, encoding, path).encode()
    if b"\0" in data[:4]:
        raise undecodable(path, encoding)
    return memoryview(data)[len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8) :]


def _values(boxes: list[Any]) -> np.ndarray:
    """(n, 4), with NaN for what is not four numbers."""
    try:
        values = np.array(boxes, np.float64)
        if values.shape == (len(boxes), 4):
            return values
    except (ValueError, TypeError, OverflowError):
        pass
    return np.vstack([_values([box]) for box in boxes]) if len(boxes) > 1 else np.full((1, 4), np.nan)


def _distinct_names(categories: list[_Category], boxes: np.ndarray) -> dict[int, str]:
    """A label map needs each name once. Roboflow often repeats one, in a first category that has no boxes."""
    owners: dict[str, int] = {}
    for place in sorted(range(len(categories)), key=lambda place: not boxes[place]):
        owners.setdefault(str(categories[place].name), categories[place].id)
    return {c.id: str(c.name) if owners[str(c.name)] == c.id else f"{c.name} ({c.id})" for c in categories}
