"""Finds the annotations of images with boxes, tells their format, and proposes patterns for the images."""

import dataclasses
import fnmatch
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ... import storage
from ...core.split_spec import TRAIN
from ...errors import DataError
from . import annotations
from .detect import settle
from .file_layout import FileLayout, unclear
from .known import BOXES, BoxLayout
from .matching import is_excluded
from .overview import FileGroup, example_files
from .sections import Section, by, folder_role, literal, propose_by_section, some, spell
from .split_names import are_several, splits_named

_SNIFFED_BYTES = 1 << 18
_FILES_SNIFFED = 16
# Text files that come with YOLO's labels, and describe no image.
NO_SIDECAR = re.compile(
    r"(?:classes|labels|obj|train|trainval|val|valid|test|readme(?:\..*)?|licen[cs]e|notes?|requirements)\.txt",
    re.IGNORECASE,
)


class Found(NamedTuple):
    """`paths` are whole annotation files; or, where each image has its own, the folders of those."""

    row: BoxLayout
    paths: tuple[str, ...]


def find_annotations(
    given: FileLayout, groups: list[FileGroup], named: Sequence[str], wanted_format: str | None
) -> Found:
    """`named` are the files and folders of --annotations, if any. `groups` has nothing outside those."""
    rows = [row for row in BOXES if wanted_format in (None, row.format)]
    found = [one for row in rows if (one := Found(row, _paths(row, given, groups, named, bool(wanted_format)))).paths]
    if len(found) > 1:
        choices = [
            (f"to read {one.row.name}: {one.paths[0]}", f"--annotation-format {one.row.format}") for one in found
        ]
        raise unclear("there are annotations in more than one format", choices)
    if not found:
        others = some(path.rpartition("/")[2] for group in groups for path in group.paths(given.roots))
        raise DataError(
            f"found no annotations in {', '.join(named or given.roots)}"
            + f" (only {others})" * bool(others)
            + ". This job reads COCO JSON, Pascal VOC XML, YOLO text, and CSV with a row for each box. Name the file "
            "or folder with --annotations PATH, and its format with --annotation-format coco|voc|yolo|csv."
        )
    for path in named:
        if not any(f"{own}/".startswith(f"{path}/") or own == posixpath.dirname(path) for own in found[0].paths):
            raise DataError(f"--annotations {path} has no annotations in the format of the others, {found[0].row.name}")
    return found[0]


def _paths(
    row: BoxLayout, given: FileLayout, groups: list[FileGroup], named: Sequence[str], is_wanted: bool
) -> tuple[str, ...]:
    paths = sorted(set(annotations.find(row.annotations, groups, given)))
    signature = re.compile(row.signature.encode(), re.IGNORECASE)
    if row.per_image:
        folders = by((p for p in paths if not NO_SIDECAR.fullmatch(posixpath.basename(p))), posixpath.dirname)
        verdicts = {folder: _sniff(own, signature) for folder, own in folders.items()}
        fitting = [folder for folder, verdict in verdicts.items() if verdict is not False]
        return tuple(fitting) if is_wanted or any(verdicts.values()) else ()
    paths = [path for path in paths if "submission" not in posixpath.basename(path).lower() or path in named]
    fitting = [path for path in paths if signature.search(_ends(path))]
    preferred = [path for path in fitting if fnmatch.fnmatchcase(posixpath.basename(path), row.prefer)]
    is_table = row.format == "csv"  # whose columns the user may name
    insisted = [
        p for p in named if (p in paths and (is_table or is_wanted or p in fitting)) or (is_wanted and storage.stat(p))
    ]
    chosen = tuple(sorted({*(preferred or fitting), *insisted})) or (tuple(paths) if is_wanted and is_table else ())
    for group in groups:
        if group.files > len(group.names) and set(group.paths(given.roots)) & set(chosen):
            folder = posixpath.dirname(group.paths(given.roots)[0])
            raise DataError(
                f"{folder} has {group.files:,} annotation files; the limit is {len(group.names)} in a folder"
            )
    return chosen


def _sniff(paths: list[str], signature: re.Pattern[bytes]) -> bool | None:
    """Whether a folder's files are of that format. None if they are all empty, as those of backgrounds are."""
    texts = (text for path in paths if (text := _ends(path).strip()))
    first = [signature.search(text) is not None for _, text in zip(range(_FILES_SNIFFED), texts, strict=False)]
    return any(first) if first else None


def _ends(path: str) -> bytes:
    """Without the zeros of UTF-16, so that its reader gets to say what is wrong."""
    size = found.size if (found := storage.stat(path)) else 0
    starts = dict.fromkeys([0, max(0, size - _SNIFFED_BYTES)] if size else [])
    return b"\n".join(storage.read(path, start, min(size, _SNIFFED_BYTES)) for start in starts).replace(b"\0", b"")


def bare(folder: str) -> str:
    """`train` for `train_images` and for `train_labels`."""
    return folder_role(folder)[1]


def split_in(names: Sequence[str]) -> str | None:
    """The split that the last such name stands for, as `instances_val2017` and `valid_labels` do."""
    words = [word for name in names for word in (*re.split(r"[-_. ]", name), bare(name))]
    named = splits_named(words)
    return next((named[word] for word in reversed(words) if word in named), None)


def detect_images(
    given: FileLayout,
    groups: list[FileGroup],
    row: BoxLayout,
    split_paths: Mapping[str, Sequence[str]],
    has_own_splits: bool,
) -> FileLayout:
    """`split_paths` are the folders or lists that a YOLO config gives for each split.

    With `has_own_splits`, the annotation files give the splits, so that folders need not.
    """
    images = [group for group in groups if not group.is_annotation]
    texts = [group for group in groups if group.is_annotation]
    extras = tuple(glob for glob in row.exclude if is_excluded(example_files(images), [glob], given.roots).true_count)
    if extras and not given.patterns:
        given = dataclasses.replace(given, exclude=given.exclude + extras)
        images = [g for g in images if not is_excluded(example_files([g]), extras, given.roots).true_count]

    def by_sections(sections: list[Section]) -> FileLayout:
        def above(section: Section) -> str:
            peers = {s.head[:-1] for s in sections if s.root == section.root and len(s.head) == len(section.head)}
            return "".join(
                "*/" if len({peer[place] for peer in peers}) > 1 else literal([name])
                for place, name in enumerate(section.head[:-1])
            )

        return spell(given, [(section, above(section), ["**"]) for section in sections])

    def propose() -> FileLayout:
        whole = dataclasses.replace(given, patterns=("**",))
        if has_own_splits or given.split_lists:
            return whole
        configured = _configured(split_paths, images)
        if configured and all(any(_is_in(group, folder) for folder in configured) for group in images):
            return _with_folders(given, configured)
        lists = _split_lists(row, split_paths, texts, given)
        if lists and (row.format == "voc" or any(p.endswith(".txt") for own in split_paths.values() for p in own)):
            return dataclasses.replace(whole, split_lists=lists)
        layout = propose_by_section(given, images, by_sections, bare)
        if layout.patterns != ("**",) or layout.split_names:
            return layout
        return _with_folders(given, configured) if configured else dataclasses.replace(layout, split_lists=lists)

    layout = settle(given, [*images, *texts], lambda: dataclasses.replace(propose(), known_as=row.name))
    if given.patterns and not layout.split_lists and not layout.split_names and not has_own_splits:
        layout = dataclasses.replace(layout, split_lists=_split_lists(row, split_paths, texts, given))
    # `{split}` also captures a folder such as `train_images`.
    named = splits_named(bare(text) for text, _ in layout.splits)
    return dataclasses.replace(layout, splits=tuple((t, named.get(bare(t), split)) for t, split in layout.splits))


def _is_in(group: FileGroup, folder: tuple[str, ...]) -> bool:
    return group.folder[: len(folder)] == folder


def _configured(split_paths: Mapping[str, Sequence[str]], images: list[FileGroup]) -> dict[tuple[str, ...], str]:
    """The split of each folder that a config names. Paths are compared by their ends: they may be from elsewhere."""
    folders = {group.folder[:depth] for group in images for depth in range(1, len(group.folder) + 1)}
    found: dict[tuple[str, ...], str] = {}
    for split, paths in split_paths.items():
        for path in paths:
            parts = tuple(part for part in re.split(r"[/\\]", path) if part not in ("", ".", ".."))
            fitting = {
                f: shared for f in folders if (shared := min(len(f), len(parts))) and f[-shared:] == parts[-shared:]
            }
            best = [folder for folder, shared in fitting.items() if shared == max(fitting.values())]
            if len(best) == 1:
                found.setdefault(best[0], split)  # a config may validate on its training folder
    return found if are_several({"/".join(folder): split for folder, split in found.items()}) else {}


def _with_folders(given: FileLayout, splits: dict[tuple[str, ...], str]) -> FileLayout:
    deepest_first = sorted(splits, key=lambda folder: -len(folder))
    return dataclasses.replace(given, patterns=tuple(f"{literal(f)}**{{split={splits[f]}}}" for f in deepest_first))


def _split_lists(
    row: BoxLayout, split_paths: Mapping[str, Sequence[str]], texts: list[FileGroup], given: FileLayout
) -> tuple[tuple[str, str], ...]:
    """Only where they give several splits: a lone list says nothing about the other images."""
    every = annotations.find("*.txt", texts, given)
    names = {posixpath.basename(path): split for split, paths in reversed(list(split_paths.items())) for path in paths}
    lists = [(names[name], path) for path in every if (name := posixpath.basename(path)) in names]
    if not lists and row.split_lists:
        paths = (path for path in annotations.find(row.split_lists, texts, given) if _ends(path).strip())
        for own in by(paths, posixpath.dirname).values():
            stems = {posixpath.basename(path).partition(".")[0].lower(): path for path in own}
            both = stems.pop("trainval", None)
            stems |= {TRAIN: both} if both and TRAIN not in stems and "val" not in stems else {}
            lists += [(splits_named([stem])[stem], path) for stem, path in stems.items()]
    return tuple(sorted(lists)) if len({split for split, _ in lists}) > 1 else ()


def as_options(paths: Sequence[str]) -> str:
    return " ".join(f"--annotations {shlex.quote(path)}" for path in paths)
