"""Files beside the images that may hold their labels, and the job or option that reads them."""

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from ... import storage
from ...core.escaping import name_bytes
from .file_layout import FileLayout
from .overview import FileGroup, count
from .patterns import matches_glob

_SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "parquet", "xml", "mat")
ANNOTATION = rf"\.(?:{'|'.join(_SUFFIXES)})$"
_PROSE = re.compile(r"readme|licen[cs]e|copying|notice|changelog|citation|.*submission", re.IGNORECASE)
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
    pairs = (pair for group in annotations for pair in zip(group.keys, group.paths(given.roots), strict=True))
    return tuple(path for key, path in pairs if matches_glob(glob, key))


class Unread(NamedTuple):
    example: str
    choices: list[tuple[str, str]]
    has_boxes: bool = False


def unread(annotations: list[FileGroup], images: list[FileGroup], given: FileLayout, used: set[str]) -> Unread | None:
    """The annotation files that speak of these images: by lying one beside each, or by naming them."""
    stems = {stem for group in images for stem in group.stems}
    for group in annotations:
        if stems.intersection(group.stems) and 2 * count(annotations) >= count(images):
            path = group.paths(given.roots)[0]
            if group.extension == "xml" or holds_boxes(path):
                return Unread(path, [], has_boxes=True)
            pattern = shlex.quote("/".join((*group.folder, "{name}." + group.extension)))
            return Unread(path, [("if each holds a label", f"--pattern '**/{{name}}.*' --label-pattern {pattern}")])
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
