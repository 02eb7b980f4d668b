"""The files of a segmentation input that are neither images nor their masks."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...errors import DataError
from ...formats.images.formats import is_image
from .classes import Classes, read_classes
from .options import MaskOptions

_CLASS_FILES = ("class_dict.csv", "label_colors.txt")  # within a folder, the first by name is used
_INSTANCE_MASKS = "/SegmentationObject/"  # Pascal VOC's, which number objects instead of classes


def is_input(path: str, masks: str | None) -> bool:
    """Class files are listed too, so that a change to one outdates the data set."""
    if _INSTANCE_MASKS in path and _INSTANCE_MASKS not in f"{masks}/":
        return False
    return os.path.basename(path).lower() in _CLASS_FILES or is_image(path)


def find_classes(listed: list[pa.Table], class_file: str | None, options: MaskOptions, encoding: str) -> Classes:
    """`listed` holds what `class_files` gave."""
    by_folder: dict[str, str] = {}
    for path in sorted((os.fsdecode(path) for table in listed for path in table["path"].to_pylist()), key=str.lower):
        by_folder.setdefault(os.path.dirname(path), path)
    paths = [class_file] if class_file else list(by_folder.values())
    found = {read_classes(path, options, encoding) for path in paths}
    if len(found) > 1:
        raise DataError(f"the class files differ: {', '.join(paths)}. Choose one with --class-file.")
    return found.pop() if found else read_classes(None, options)


def class_files(files: pa.Table) -> pa.Table:
    """Their rows, marked as no examples."""
    rows = files.filter(_is_class_file(files))
    return col.skip_where(rows, [True] * len(rows), col.IGNORED)


def pictures(files: pa.Table, masks: str | None, inputs: int) -> pa.Table:
    """The images and masks, each once: a --masks folder inside --input is listed twice."""
    files = files.filter(pc.invert(_is_class_file(files)))
    if not masks:
        return files
    in_masks = pc.starts_with(files["path"], os.fsencode(masks + "/"))
    return files.filter(pc.invert(pc.and_(in_masks, pc.less(files["root"], inputs))))


def _is_class_file(files: pa.Table) -> pa.Array:
    names = (os.path.basename(key).lower() for key in col.decoded(files["key"]))
    return pa.array([name in _CLASS_FILES for name in names], pa.bool_())
