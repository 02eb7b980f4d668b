"""Files beside the images that may hold their labels, and the job or option that reads them."""

import re
import shlex
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ... import storage
from ...core.escaping import name_bytes
from .file_layout import FileLayout
from .overview import FileGroup, count
from .patterns import glob_regex
from .sections import literal
from .split_names import splits_named

_SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "parquet", "xml", "mat")
ANNOTATION = rf"\.(?:{'|'.join(_SUFFIXES)})$"
_PROSE = re.compile(r"(?:readme|licen[cs]e|copying|notice|changelog|citation)\.|.*submission", re.IGNORECASE)
_BOXES = re.compile(rb'\A\W*\d+(?:[ ,]+[-\d.e]+){4}|<bndbox>|"bbox"|\bx_?min\b|\A\s*\Z', re.IGNORECASE)
_READ_BYTES = 8 << 20
_FILES_READ = 16


def is_annotation(path: str) -> bool:
    """Such files are listed with the images, so that detection sees them and a change to one outdates the data set."""
    return path.rpartition(".")[2].lower() in _SUFFIXES and not _PROSE.match(path.rpartition("/")[2])


def start_of(path: str) -> bytes:
    found = storage.stat(path)
    return storage.read(path, 0, min(found.size, _READ_BYTES)) if found and found.size else b""


def holds_boxes(path: str) -> bool:
    return _BOXES.search(start_of(path)) is not None


def find(glob: str, annotations: Iterable[FileGroup], given: FileLayout) -> tuple[str, ...]:
    regex = re.compile(glob_regex([glob]).encode())
    pairs = (pair for group in annotations for pair in zip(group.keys, group.paths(given.roots), strict=True))
    return tuple(path for key, path in pairs if regex.match(name_bytes(key)))


class Unread(NamedTuple):
    example: str
    choices: list[tuple[str, str]]
    has_boxes: bool = False


def unread(
    annotations: list[FileGroup], every_image: list[FileGroup], given: FileLayout, used: Collection[str]
) -> Unread | None:
    """The annotation files that speak of these images: by lying one beside each, or by naming them."""
    images = [group for group in every_image if "test" not in splits_named(group.folder).values()] or every_image
    stems = {stem for group in images for stem in group.stems}
    beside = [group for group in annotations if stems.intersection(group.stems)]
    if beside and 2 * count(annotations) >= count(images):
        path = beside[0].paths(given.roots)[0]
        has_boxes = beside[0].extension == "xml" or holds_boxes(path)
        is_text = beside[0].extension == "txt" and not has_boxes
        choices = [("each holds an image's label", _label_patterns(annotations, every_image))] if is_text else []
        return Unread(path, choices, has_boxes)
    words = [b"(?<![^\\W_])" + re.escape(name_bytes(stem)) + b"(?![^\\W_])" for stem in images[0].stems]
    named = re.compile(rb"\.(?:jpe?g|png|gif|bmp|tiff?|webp|ppm)\b", re.IGNORECASE)
    paths = [path for group in annotations for path in group.paths(given.roots) if path not in used]
    found = [
        path
        for path in paths[:_FILES_READ]
        if named.search(text := start_of(path))
        or all(re.search(word, text) for word in words)
        or path.endswith((".parquet", ".mat"))
    ]
    tables = [path for path in found if not path.endswith((".xml", ".mat")) and not holds_boxes(path)]
    choices = [("to take the labels from it", f"--label-file {shlex.quote(path)}") for path in tables[:4]]
    if len(tables) > 1:
        choices.insert(0, ("to read them all", " ".join(f"--label-file {shlex.quote(path)}" for path in tables)))
    return Unread(found[0], choices, any(map(holds_boxes, found))) if found else None


def _label_patterns(texts: list[FileGroup], images: list[FileGroup]) -> str:
    """Gives each folder of images the folder of text files whose path is most like its own."""
    flags = []
    for folder in sorted({group.folder for group in images}):
        own = (group for group in texts if group.extension == "txt")
        best = max(own, key=lambda group: (len(set(group.folder) & set(folder)), group.files))
        pattern, text = literal(folder) + "{name}.*", literal(best.folder) + "{name}.txt"
        flags.append(f"--pattern {shlex.quote(pattern)} --label-pattern {shlex.quote(text)}")
    return " ".join(flags)
