"""Files beside the images that may hold their labels, and the job or option that reads them."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ... import storage
from ...core.escaping import name_bytes
from .file_layout import FileLayout, unclear
from .overview import FileGroup, count
from .patterns import escape, glob_regex
from .sections import by, literal, some
from .split_names import are_several, file_splits, splits_named

_BINARY = (".parquet", ".mat", ".xlsx", ".xls")
_SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "xml", *(suffix[1:] for suffix in _BINARY))
ANNOTATION = rf"\.(?:{'|'.join(_SUFFIXES)})$"
_PROSE = re.compile(r"(?:readme|licen[cs]e|copying|notice|changelog|citation)\.|.*submission", re.IGNORECASE)
_BOXES = re.compile(rb'\A\W*\d+(?:[ ,]+[-\d.e]+){4}|<bndbox>|"bbox"|\bx_?min\b|\A\s*\Z', re.IGNORECASE)
_SPLIT_WORDS = re.compile(r"train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|dev|[-_ +]", re.IGNORECASE)
_SPLIT_HEADING = re.compile(rb".*\b(?:split|partition|is_(?:train|val|test)\w*)\b", re.IGNORECASE)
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
    regex = re.compile(glob_regex([glob]).encode(), re.IGNORECASE)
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
    named = re.compile(rb"\.(?:jpe?g|png|gif|bmp|tiff?|webp|ppm)\b", re.IGNORECASE)
    paths = [path for group in annotations for path in group.paths(given.roots) if path not in used]
    texts = {path: start_of(path) for path in paths[:_FILES_READ]}
    naming = _naming(texts, images[0])
    found = [path for path in texts if path in naming or named.search(texts[path]) or path.endswith(_BINARY)]
    tables = [path for path in found if not path.endswith((".xml", *_BINARY[1:])) and not holds_boxes(path)]
    choices = [("to take the labels from it", f"--label-file {shlex.quote(path)}") for path in tables[:4]]
    if len(tables) > 1:
        together = [list(splits) for splits in _families(tables)] or [tables]
        choices[:0] = [
            ("to read these together", " ".join(f"--label-file {shlex.quote(path)}" for path in own))
            for own in together
        ]
    return Unread(found[0], choices, any(map(holds_boxes, found))) if found else None


def unread_lists(layout: FileLayout, groups: list[FileGroup], may_take: bool) -> tuple[tuple[str, str], ...]:
    """Lists such as train.txt and test.txt, where the images that they name would otherwise be split anew.

    Stops with the lists as options, unless `may_take` and there is only one set of them.
    """
    if not _splits_anew(layout):
        return ()
    keys = {
        path: key
        for group in groups
        if group.is_annotation and group.extension in ("txt", "csv", "tsv")
        for key, path in zip(group.keys, group.paths(layout.roots), strict=True)
        if path not in layout.label_files
    }
    images, families = [group for group in groups if not group.is_annotation][:_FILES_READ], _families(keys)
    found = []
    for splits in families[:_FILES_READ]:
        texts = {path: start_of(path) for path in splits}
        if any(_naming(texts, group) for group in images):
            found.append(tuple((split, path) for path, split in splits.items()))
    if len(found) <= may_take:
        return next(iter(found), ())
    options = (",".join(map("=".join, lists)) for lists in found[:4])
    choices = [("to keep these splits", f"--split-list {shlex.quote(option)}") for option in options]
    names = sorted(keys[path] for splits in families for path in splits)
    choices.append(("to split them anew", excluding(names)))
    raise unclear(f"{some(names)} list the images of each split", choices)


def refuse_unread_splits(layout: FileLayout, groups: list[FileGroup]) -> None:
    """Stops where labelled images would be split anew beside lists, or beside a table with a column of splits."""
    unread_lists(layout, groups, may_take=False)  # their graph has a step for lists only if the option is given
    if not _splits_anew(layout) or layout.label_files:
        return
    images = [group for group in groups if not group.is_annotation][:_FILES_READ]
    tables = [g for g in groups if g.is_annotation and g.extension in ("csv", "tsv", "jsonl")]
    files = [pair for group in tables for pair in zip(group.keys, group.paths(layout.roots), strict=True)]
    for key, path in files[:_FILES_READ]:
        text = start_of(path)
        if _SPLIT_HEADING.match(text) and any(_naming({path: text}, group) for group in images):
            choices = [("to read it", f"--label-file {shlex.quote(path)}"), ("to split anew", excluding([key]))]
            raise unclear(f"{key} names the images and has a column of splits", choices)


def _splits_anew(layout: FileLayout) -> bool:
    """Whether a detected layout gives no splits."""
    are_given = layout.split_names or layout.split_lists or layout.split_column
    return bool(layout.known_as) and not are_given and not are_several(file_splits(layout.label_files))


def excluding(keys: Iterable[str]) -> str:
    return " ".join(f"--exclude {shlex.quote('./' + escape(key))}" for key in keys)


def _families(paths: Iterable[str]) -> list[dict[str, str]]:
    """Files of one folder that have one for each of several splits, such as train1.txt and test1.txt."""
    families = []
    for own in by(paths, posixpath.dirname).values():
        splits = file_splits(own)
        for alike in by(splits, lambda path: _SPLIT_WORDS.sub("", posixpath.basename(path)).lower()).values():
            shortest = {splits[path]: path for path in sorted(alike, key=len, reverse=True)}  # train, not trainval
            families.append({path: split for split, path in sorted(shortest.items())})
    return list(filter(are_several, families))


def _naming(texts: dict[str, bytes], images: FileGroup) -> set[str]:
    """The texts that name one of the group's examples, provided that each example is named somewhere."""
    words = (rb"(?<![^\W_])" + re.escape(name_bytes(stem)) + rb"(?![^\W_])" for stem in images.stems)
    found = [{path for path, text in texts.items() if re.search(word, text)} for word in words]
    return set().union(*found) if all(found) else set()


def _label_patterns(texts: list[FileGroup], images: list[FileGroup]) -> str:
    """Gives each folder of images the folder of text files whose path is most like its own."""
    flags = []
    for folder in sorted({group.folder for group in images}):
        own = (group for group in texts if group.extension == "txt")
        best = max(own, key=lambda group: (len(set(group.folder) & set(folder)), group.files))
        pattern, text = literal(folder) + "{name}.*", literal(best.folder) + "{name}" + best.names[0][-len(".txt") :]
        flags.append(f"--pattern {shlex.quote(pattern)} --label-pattern {shlex.quote(text)}")
    return " ".join(flags)
