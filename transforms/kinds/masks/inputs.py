"""What is decided about a segmentation input before an image is opened: its layout and its classes."""

import posixpath
import re
from typing import NamedTuple

from ...errors import DataError
from ...formats.images.formats import is_image
from ..layouts.detect_pairs import detect_pairs
from ..layouts.file_layout import FileLayout
from ..layouts.overview import FileGroup
from .classes import Classes, read_classes
from .options import MaskOptions

_CLASS_FILES = ("_classes.csv", "class_dict.csv", "label_colors.txt")  # within a folder, the first by name is used
_TEXT_FILE = re.compile(
    r"/(?:_classes\.csv|class_dict\.csv|label_colors\.txt|class_names\.txt|[^/]*(?:train|val|test)[^/]*\.(?:txt|csv))$",
    re.IGNORECASE,
)


class MaskInput(NamedTuple):
    layout: FileLayout
    classes: Classes


def is_input(path: str) -> bool:
    """Class files and lists of splits are listed too, so that a change to one outdates the data set."""
    return is_image(path) or _TEXT_FILE.search(path) is not None


def plan_masks(
    given: FileLayout, groups: list[FileGroup], suffix: str | None, options: MaskOptions, encoding: str
) -> MaskInput:
    layout = detect_pairs(given, groups, suffix)
    by_folder: dict[str, str] = {}
    for path in sorted((path for g in groups if g.is_annotation for path in g.paths(given.roots)), key=str.lower):
        if posixpath.basename(path).lower() in _CLASS_FILES:
            by_folder.setdefault(posixpath.dirname(path), path)
    paths = [layout.class_file] if layout.class_file else list(by_folder.values())
    found = {read_classes(path, options, encoding) for path in paths}
    if len(found) > 1:
        raise DataError(f"the class files differ: {', '.join(paths)}. Choose one with --class-file.")
    return MaskInput(layout, found.pop() if found else read_classes(None, options))
