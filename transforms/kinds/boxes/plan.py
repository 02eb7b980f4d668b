"""What is decided about an input with boxes before an image is opened: its format, splits, classes and units."""

import dataclasses
import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ... import storage
from ...formats.images.formats import is_image
from ..layouts.detect_boxes import Found, as_options, bare, detect_images, find_annotations, split_in
from ..layouts.file_layout import FileLayout, unclear
from ..layouts.overview import FileGroup, count
from ..layouts.sections import by
from ..layouts.split_names import splits_named
from .annotations import CORNERS, Annotations
from .classes import Classes, agreed_classes, from_one, listed_classes
from .settings import BOX_FORMATS, FRACTIONS, PIXELS, BoxSettings
from .yolo_config import CONFIG_FILE, YoloConfig, read_yolo_config

ANNOTATION = r"\.(?:json|xml|txt|csv|tsv|parquet|ya?ml|names|labels)$"
_LARGEST_FRACTION = 1.5


def is_input(path: str) -> bool:
    return re.search(ANNOTATION, path, re.IGNORECASE) is not None or is_image(path)


class AnnotationFile(NamedTuple):
    """A COCO file or a table, read whole."""

    entries: Annotations
    starts: np.ndarray  # of each entry's boxes
    split: str | None
    units: str


@dataclasses.dataclass(frozen=True)
class BoxInput:
    """The context of the `detection` job.

    files        By path. VOC and YOLO have none, and `folders` instead.
    base         The folder that all inputs share. The folders below it tell images of the same name apart.
    image_words  The `words` of the images' folders.
    own_splits   Whether the annotations give the splits.
    classes      The ids so far. Unless `is_closed`, other names get ids too.
    yolo_names   The names of YOLO's class numbers.
    """

    settings: BoxSettings
    layout: FileLayout
    format: str
    files: dict[str, AnnotationFile]
    folders: frozenset[str]
    base: str
    image_words: frozenset[str]
    own_splits: bool
    classes: Classes | None
    is_closed: bool
    yolo_names: Classes | None
    has_keypoints: bool
    listed_files: int
    notes: list[str]

    def below_base(self, folder: str) -> list[str]:
        return _below(self.base, folder)


def words(folders: Iterable[str]) -> frozenset[str]:
    """What folders say of their files: `images/Valid` and `valid_labels` both give `valid` and `val`."""
    names = {bare(name).lower() for name in folders} - {"", ".", ".."}
    return frozenset(names | set(splits_named(names).values()))


def plan_boxes(given: FileLayout, groups: list[FileGroup], settings: BoxSettings, image_roots: int) -> BoxInput:
    """The roots after the first `image_roots` are those of --annotations."""
    texts = [group for group in groups if group.is_annotation]
    wanted = settings.annotation_format or ("csv" if settings.box_columns else None)
    found = find_annotations(given, _named(given, texts, settings), settings.annotations, wanted)
    row, base = found.row, _shared_folder(given.roots)
    listed = listed_classes(settings)
    config, files, notes = YoloConfig({}, {}), dict[str, AnnotationFile](), list[str]()
    if row.format == "yolo":
        paths = {path for group in texts for path in group.paths(given.roots)}
        configs = sorted(path for path in paths if CONFIG_FILE.fullmatch(posixpath.basename(path)))
        config = read_yolo_config(sorted({*configs, *_class_lists_in(found.paths)}), settings.encoding)
    elif not row.per_image:
        files, notes = _read_files(found, settings, base)
    class_lists = config.classes | {
        path: one.entries.categories for path, one in files.items() if one.entries.categories
    }
    stated = agreed_classes(class_lists) if class_lists and (listed is None or config.classes) else None
    yolo_names = (stated or (listed if settings.classes else None)) if row.format == "yolo" else None
    if yolo_names and not stated:
        yolo_names = {id_ - 1: name for id_, name in from_one(yolo_names).items()}
    if stated and row.format == "yolo":
        stated = {id_ + 1: name for id_, name in stated.items()}

    given = dataclasses.replace(given, roots=given.roots[:image_roots])
    own = [group for group in groups if group.root < image_roots]
    own_splits = bool(files) and not given.split_lists and not given.test_roots and _give_splits(files, settings)
    layout = detect_images(given, own, row, config.split_paths, own_splits)
    own_splits = own_splits and not (given.patterns and layout.split_names)
    if row.per_image and not layout.split_names and not layout.split_lists:
        own_splits = len({split_in(_below(base, folder)) for folder in found.paths} - {None}) > 1
    if row.format == "coco":
        _forget_repeated_ids(files, bool(layout.split_lists))
    folders = {(given.roots[group.root], *group.folder) for group in own if not group.is_annotation}
    return BoxInput(
        settings,
        layout,
        row.format,
        files,
        frozenset(found.paths if row.per_image else ()),
        base,
        frozenset().union(*(words(_below(base, "/".join(folder))) for folder in folders)),
        own_splits,
        from_one(classes) if (classes := listed or stated) else None,
        bool(classes) and not settings.extend_vocab,
        yolo_names,
        config.has_keypoints,
        count(groups),
        [*_describe(found, files, settings, base, list(config.classes)), *notes],
    )


def _named(given: FileLayout, texts: list[FileGroup], settings: BoxSettings) -> list[FileGroup]:
    """Those in the files and folders of --annotations. A file among many may be missing from its group's names."""
    if not settings.annotations:
        return texts
    chosen = []
    for group in texts:
        folder = posixpath.dirname(group.paths(given.roots)[0])
        names = [posixpath.basename(path) for path in settings.annotations if posixpath.dirname(path) == folder]
        names = [name for name in names if name.lower().endswith(f".{group.extension}")]
        if any(f"{folder}/".startswith(f"{path}/") for path in settings.annotations):
            chosen.append(group)
        elif names:
            chosen.append(group._replace(files=len(names), names=tuple(names)))
    return chosen


def _class_lists_in(folders: Iterable[str]) -> list[str]:
    """labelImg keeps classes.txt among the labels, which are too many for the overview to name it."""
    return [path for folder in folders if storage.stat(path := storage.join(folder, "classes.txt"))]


def _read_files(found: Found, settings: BoxSettings, base: str) -> tuple[dict[str, AnnotationFile], list[str]]:
    files, readings = {}, []
    for path in found.paths:
        if found.row.format == "coco":
            from .coco import read_coco

            entries = read_coco(path, settings)
        else:
            from .box_rows import read_box_rows

            entries, reading = read_box_rows(path, settings)
            readings.append(f"columns: {reading}")
        split = split_in(_below(base, posixpath.splitext(path)[0]))
        starts = entries.counts.cumsum() - entries.counts
        files[path] = AnnotationFile(entries, starts, split, settings.box_units or _units(path, entries))
    return files, list(dict.fromkeys(readings))


def _units(path: str, entries: Annotations) -> str:
    """Boxes in pixels that all lie in an image's first pixel make no sense, so those are fractions."""
    far = np.maximum(*(entries.boxes[name].to_numpy() for name in CORNERS[2:]))
    small, large = np.count_nonzero((far > 0) & (far <= _LARGEST_FRACTION)), np.count_nonzero(far > _LARGEST_FRACTION)
    if min(small, large) > (small + large) / 10:
        choices = [("if they are pixels", "--box-units pixels"), ("if they go from 0 to 1", "--box-units fractions")]
        raise unclear(f"in {path}, {small:,} boxes look like fractions of their image, and {large:,} do not", choices)
    return FRACTIONS if small > large else PIXELS


def _give_splits(files: dict[str, AnnotationFile], settings: BoxSettings) -> bool:
    """Whether the files' names or a split column give several splits. Stops if only some of the files have one."""
    splits = {path: set(one.entries.splits or filter(None, [one.split])) for path, one in files.items()}
    named = [path for path in files if splits[path]]
    are_several = len(set().union(*splits.values())) > 1
    if named and (others := [path for path in files if not splits[path]]) and (are_several or not settings.annotations):
        choices = [("to read those with a split", as_options(named)), ("to read the others", as_options(others))]
        raise unclear(f"{named[0]} is for one split, and {others[0]} names none", choices)
    return are_several


def _forget_repeated_ids(files: dict[str, AnnotationFile], as_one: bool) -> None:
    """Evaluators tell images apart by their ids, so files that share a split keep theirs only if none repeats."""
    for own in by(files.values(), lambda one: None if as_one else one.split).values():
        ids = np.concatenate([[] if one.entries.ids is None else np.unique(one.entries.ids) for one in own])
        if len(np.unique(ids[ids >= 0])) < np.count_nonzero(ids >= 0):
            for one in own:
                one.entries.ids = None


def _describe(
    found: Found, files: dict[str, AnnotationFile], settings: BoxSettings, base: str, class_files: list[str]
) -> list[str]:
    def short(paths: Iterable[str]) -> list[str]:
        return ["/".join(_below(base, path)) or "." for path in paths]

    kind, shown = found.row.format, short(found.paths)
    more = f", and {len(shown) - 6:,} more" * (len(shown) > 6)
    notes = [f"annotations: --annotation-format {kind} {as_options(shown[:6])}{more}"]
    usual_units = FRACTIONS if kind == "yolo" else PIXELS
    units = " and ".join(sorted({one.units for one in files.values()})) or settings.box_units or usual_units
    box_format = settings.box_format or {"coco": "xywh", "yolo": "cxcywh", "voc": "xyxy"}.get(kind)
    notes.append(f"coordinates: {BOX_FORMATS[box_format] + ', in ' if box_format else ''}{units}")
    if units == PIXELS:
        notes[-1] += f" counted from {settings.pixel_origin or 0}"
    if kind == "voc" and settings.pixel_origin is None:
        notes[-1] += ", as TensorFlow's converters read VOC; for the devkit's count from 1, add --pixel-origin 1"
    return notes + [f"class names: from {', '.join(short(class_files[:3]))}"] * bool(class_files)


def _shared_folder(roots: Iterable[str]) -> str:
    return "/".join(posixpath.commonprefix([root.split("/") for root in roots]))


def _below(base: str, path: str) -> list[str]:
    return [name for name in path.removeprefix(base).split("/") if name]
