"""What can be told about TFRecords that come without a manifest."""

import dataclasses
import math
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ... import storage
from ...core.schema import Feature, Schema
from ...errors import DataError
from ...formats.images.formats import format_of
from .messages import Values, message_types, stored_values
from .records import read_records, starts_with_record

_SPLIT = re.compile(r"(?i)(?<![a-z])(train(?:ing|s)?|val(?:id|idation)?|test(?:ing)?|eval|dev)(?![a-z])")
_STUDIED_RECORDS, _STUDIED_BYTES = 500, 32 << 20  # of each split, for the schema
_COUNTED_BYTES = 1 << 30  # of each split, past which its count is an estimate
_DEEPEST_FOLDER = 4
_SMALLEST_SIDE = 8


@dataclasses.dataclass
class ForeignSplit:
    files: dict[str, str | None] = dataclasses.field(default_factory=dict)  # path: compression
    size: int = 0
    examples: int = 0
    is_estimate: bool = False
    records: list[dict[str, Values]] = dataclasses.field(default_factory=list)  # the first ones
    notes: set[str] = dataclasses.field(default_factory=set)


def survey(paths: Sequence[str], count_all: bool = False) -> dict[str, ForeignSplit]:
    """Files are told by their content, and put into splits by their names."""
    splits: dict[str, ForeignSplit] = {}
    sizes: dict[str, int] = {}
    for root in paths:
        is_folder = storage.is_folder(root)
        if not is_folder and storage.stat(root) is None:
            raise DataError(f"{root} does not exist")
        known = len(sizes)
        for path in _files_under(root, _DEEPEST_FOLDER) if is_folder else [root]:
            stat = storage.stat(path)
            kinds = [kind for kind in (None, "gzip") if stat and starts_with_record(path, kind)]
            if stat and kinds and path not in sizes:
                named = _SPLIT.findall(path.removeprefix(root) if is_folder else posixpath.basename(path))
                split = splits.setdefault(named[-1].lower() if named else "all", ForeignSplit())
                split.files[path], sizes[path] = kinds[0], stat.size
                split.size += stat.size
        if len(sizes) == known and root not in sizes:
            what = "holds no data set and no file that starts" if is_folder else "does not start"
            raise DataError(f"{root} {what} with a TFRecord, plain or gzipped")
    for split in splits.values():
        _read(split, sizes, count_all)
    return splits


def guess_schema(records: list[dict[str, Values]]) -> Schema:
    features = []
    for name in sorted({name for record in records for name in record}):
        dtype = next(record[name].dtype for record in records if name in record)
        having = [record for record in records if name in record and record[name].dtype == dtype]
        lengths = {len(record[name].items) for record in having} | ({0} if len(having) < len(records) else set())
        shape = (None,) if len(lengths) > 1 else () if lengths == {1} else (min(lengths),)
        features.append(Feature(name, dtype, shape, **(_guess_content(name, having) if dtype == "bytes" else {})))
    return Schema(features)


def guess_pixels(feature: Feature, values: Values) -> np.ndarray | None:
    """A list of numbers that fills a square, as MNIST's 784 do, stretched from black to white."""
    for channels in (1, 3) if feature.dtype != "bytes" and not feature.is_ragged else ():
        side = math.isqrt(len(values.items) // channels)
        if side >= _SMALLEST_SIDE and side * side * channels == len(values.items):
            numbers = np.nan_to_num(values.items).astype(np.float64)
            levels = np.rint((numbers - numbers.min()) * 255 / (np.ptp(numbers) or 1))
            return levels.astype(np.uint8).reshape(side, side, channels).squeeze()
    return None


def _guess_content(name: str, records: list[dict[str, Values]]) -> dict[str, Any]:
    items = [item for record in records for item in record[name].items]
    if items and all(format_of(item) in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF") for item in items):
        return {"content": "image"}
    if all("".join(item.decode(errors="surrogateescape").split()).isprintable() for item in items):
        return {"content": "text"}
    shapes = {_stated_shape(record) for record in records}
    if len(shapes) == 1 and (shape := shapes.pop()) and {len(item) for item in items} == {math.prod(shape)}:
        return {"content": "array", "decoded_shape": shape}
    return {}


def _stated_shape(record: dict[str, Values]) -> tuple[int, ...]:
    """Raw pixels usually come with features that give their size."""
    sizes = {
        name.rpartition("/")[2]: int(values.items[0])
        for name, values in record.items()
        if values.dtype == "int64" and len(values.items) == 1 and values.items[0] > 0
    }
    if "height" in sizes and "width" in sizes:
        return sizes["height"], sizes["width"], sizes.get("channels", sizes.get("depth", 1))
    return ()


def _read(split: ForeignSplit, sizes: dict[str, int], count_all: bool) -> None:
    counted = studied = studied_bytes = 0
    from_each = max(_STUDIED_RECORDS // len(split.files), 20)
    for path, compression in split.files.items():
        if counted > _COUNTED_BYTES and not count_all:
            split.examples, split.is_estimate = round(split.examples * split.size / counted), True
            return
        counted += sizes[path]
        for number, payload in enumerate(read_records(path, compression)):
            split.examples += 1
            if number < from_each and studied < _STUDIED_RECORDS and studied_bytes < _STUDIED_BYTES:
                studied, studied_bytes = studied + 1, studied_bytes + len(payload)
                _study(split, payload)


def _study(split: ForeignSplit, payload: bytes) -> None:
    try:
        example = message_types(packed_floats=False).example.FromString(payload)
    except DecodeError:
        split.notes.add("Some records are not tf.train.Example messages. They are counted, but not shown.")
        return
    if example.feature_lists:
        split.notes.add("Some records are SequenceExamples. Their context is shown, but not their feature lists.")
    split.records.append(stored_values(example))


def _files_under(folder: str, depth: int) -> Iterator[str]:
    pages = list(storage.store_for(folder).list_folder(folder))
    for name in sorted(name for page in pages for name in page.files if not name.startswith(".")):
        yield storage.join(folder, name)
    for name in sorted(name for page in pages for name in page.folders):
        if depth and name != "_work" and not name.startswith("."):
            yield from _files_under(storage.join(folder, name), depth - 1)
