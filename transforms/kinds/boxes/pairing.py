"""Pairs each image with its annotation, by name. Folders and splits decide between images of the same name."""

import collections
import dataclasses
import functools
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.batch import Batch, Parcel, Rows, Spool, as_table, concat
from ...core.escaping import encodable, name_bytes, name_text
from ...core.regroup import Each, Keyed, Regroup
from ...core.split_spec import TRAIN
from ...formats.images.formats import IMAGE_SUFFIXES
from ...hashing import hash_each
from ..layouts.detect_boxes import NO_SIDECAR, bare, split_in
from ..layouts.matching import is_excluded
from ..layouts.split_names import splits_named
from .annotations import Problem
from .plan import BoxInput, words

# A task has these beside its image's columns. They are null where it has no annotation, or no problem.
PREFIX = "annotation_"  # of the path, size, stamp and _source of the annotation's file
ENTRY = "entry"  # its number in that file; -1 for the file of one image
REASON, DETAIL = "problem", "problem_detail"
UNANNOTATED = "unannotated"  # as a REASON: the image is left out

_STEM = "stem"
_PART_FILES = 20_000
_SUFFIXES = {"voc": ".xml", "yolo": ".txt"}


class PairBoxes(beam.PTransform):
    """Batches of listed files -> batches of tasks: one for each image, and for each annotation that lacks its image.

    `context` holds one Parcel of a BoxInput.
    """

    def __init__(self, context: beam.PCollection, spool: Spool) -> None:
        super().__init__()
        self._context, self._spool = context, spool

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        context, spool = beam.pvalue.AsSingleton(self._context), self._spool

        def keyed(rows: Rows, plan: Parcel[BoxInput]) -> Keyed:
            table = images_and_entries(as_table(rows), plan.value)
            parts = np.uint64(1 << (plan.value.listed_files // _PART_FILES).bit_length())
            return table, hash_each(table[_STEM].to_pylist()) % parts

        def paired(part: tuple[int, pa.Table], plan: Parcel[BoxInput]) -> Iterator[Batch]:
            if len(tasks := pair(part[1], plan.value)):
                yield spool.batch(tasks)

        return files | Regroup(keyed, context, spool=spool) | "Pair" >> Each(paired, context)


def images_and_entries(files: pa.Table, plan: BoxInput) -> pa.Table:
    """A row for each image and for each annotated name. All other files are marked as ignored."""
    layout, suffix = plan.layout, _SUFFIXES.get(plan.format)
    is_input = pc.less(files["root"], len(layout.roots)).combine_chunks()
    # The layout knows only the inputs. What else --annotations holds is ignored.
    files = col.with_column(files, "root", pc.if_else(is_input, files["root"], pa.scalar(0, pa.int16())))
    files = layout.read(col.skip_where(files, pc.invert(is_input), col.IGNORED), "outside_splits")
    paths = col.decoded(files["path"], os.fsdecode)
    is_read = np.array([path in plan.files for path in paths], bool)
    is_sidecar = np.zeros(len(files), bool)
    if suffix:
        places = (path.rpartition("/") for path in paths)
        is_sidecar[:] = [folder in plan.folders and name.lower().endswith(suffix) for folder, _, name in places]
        is_sidecar &= ~np.asarray(is_excluded(files, layout.exclude, layout.roots))
    is_image = np.asarray(pc.and_not(is_input, layout.is_annotation(files))) & ~is_read
    parts = [col.with_column(files, ENTRY, pa.array(np.full(len(files), -1), mask=~is_sidecar)).filter(~is_read)]
    stems = [
        _stem(path[:-4] if own else path) if own or image else b""
        for path, own, image in zip(paths, is_sidecar, is_image, strict=True)
    ]
    stems = [stem for stem, whole in zip(stems, is_read, strict=True) if not whole]
    for row in np.flatnonzero(is_read).tolist():
        names = plan.files[paths[row]].entries.names
        entries = files.take(np.full(len(names), row))
        entries = col.with_column(entries, "key", pa.array(map(name_bytes, names), pa.binary()))
        parts.append(col.with_column(entries, ENTRY, np.arange(len(names))))
        stems += (_stem(name.replace("\\", "/")) for name in names)
    return col.with_column(concat(parts), _STEM, pa.array(stems, pa.binary()))


def pair(rows: pa.Table, plan: BoxInput) -> pa.Table:
    """The tasks, from all the rows of `images_and_entries` that have certain stems."""
    rows = rows.sort_by([("path", "ascending"), (ENTRY, "ascending")])
    skips = col.optional(rows, col.SKIP, pa.string())
    matcher = _Matcher(
        plan,
        col.decoded(rows["path"], os.fsdecode),
        col.decoded(rows["key"]),
        rows[col.SOURCE],
        rows[ENTRY].to_pylist(),
        skips.is_valid().to_pylist(),
    )
    by_stem = collections.defaultdict(list)
    for row, stem in enumerate(rows[_STEM].to_pylist()):
        by_stem[stem].append(row)
    tasks = [task for stem, own in by_stem.items() for task in matcher.tasks(own, bool(stem))]
    images, entries = (pa.array([task[at] for task in tasks], pa.int64()) for at in (0, 1))
    table = rows.take(pc.coalesce(images, entries)).drop_columns([_STEM])
    for name in ("path", "size", "stamp", col.SOURCE):
        table = col.with_column(table, PREFIX + name, rows[name].take(entries))
    problems = [task.problem for task in tasks]
    reasons = pa.array([problem and problem.reason for problem in problems], pa.string())
    added = {
        ENTRY: rows[ENTRY].take(entries),
        REASON: reasons,
        DETAIL: pa.array([problem and encodable(problem.detail) for problem in problems], pa.string()),
        "path": rows["path"].take(images),
        "size": pc.if_else(reasons.is_valid(), 0, table["size"]),
        col.SKIP: skips.take(images),
    }
    if plan.own_splits:
        added[col.GIVEN] = pa.array([matcher.split_of(task.entry) for task in tasks], pa.string())
    for name, values in added.items():
        table = col.with_column(table, name, values)
    return table


class _Task(NamedTuple):
    image: int | None  # rows
    entry: int | None = None
    problem: Problem | None = None


@dataclasses.dataclass
class _Matcher:
    """Its lists have a value for each row."""

    plan: BoxInput
    paths: list[str]
    keys: list[str]
    sources: pa.ChunkedArray
    entries: list[int | None]
    is_skipped: list[bool]

    def __post_init__(self) -> None:
        self._words = functools.cache(self._words_of)
        self._hints = functools.cache(self._hints_of)
        self._covers = functools.cache(self._is_covered)

    def tasks(self, rows: list[int], has_stem: bool) -> Iterator[_Task]:
        images = [row for row in rows if self.entries[row] is None]
        claims: dict[int, list[tuple[tuple, int]]] = {image: [] for image in images}
        unclear: dict[int, int] = {}
        for entry in (row for row in rows if self.entries[row] is not None):
            fits = [(fit, image) for image in images if has_stem and (fit := self._fit(entry, image))]
            best = [image for fit, image in fits if fit == max(fits)[0]] if len(fits) > 1 else [i for _, i in fits]
            if best:
                claims[best[0]].append((max(fits)[0], entry))
                unclear |= dict.fromkeys(best if len(best) > 1 else (), entry)
            elif self.entries[entry] == -1 and NO_SIDECAR.fullmatch(posixpath.basename(self.paths[entry])):
                yield _Task(entry)  # it is marked as ignored
            else:
                yield _Task(None, entry, self._missing(entry))
        for image, own in claims.items():
            own.sort(key=lambda claim: claim[0], reverse=True)
            problem = None
            if image in unclear:
                name = f"{self._source(unclear[image])} names {self._name(unclear[image])!r}"
                problem = Problem("ambiguous_name", f"{name}, which fits several images; --exclude the others")
            elif len(own) > 1 and own[0][0] == own[1][0]:
                problem = self._conflict(image, own[0][1], own[1][1])
            yield _Task(
                image, own[0][1] if own else None, problem or (None if own else self._without_annotation(image))
            )
            for _, loser in own[1:] if not self.is_skipped[image] else ():
                yield _Task(None, loser, self._conflict(image, own[0][1], loser))

    def split_of(self, entry: int | None) -> str:
        if entry is None:
            return TRAIN
        path = self.paths[entry]
        if file := self.plan.files.get(path):
            return file.entries.splits[self.entries[entry] or 0] if file.entries.splits else file.split or TRAIN
        return _split_of_folder(tuple(self.plan.below_base(posixpath.dirname(path)))) or TRAIN

    def _fit(self, entry: int, image: int) -> tuple | None:
        """Larger is better. None if the annotation speaks of a folder or a split that the image is not in."""
        folder, _, name = self.paths[image].rpartition("/")
        own_words, own_folders = self._words(folder)
        path = self.paths[entry]
        if self.entries[entry] == -1:
            (hints, folders), spelled = self._words(path.rpartition("/")[0]), 0
            is_exact = name.startswith(path[path.rfind("/") + 1 : -4])
        else:
            within, _, wanted = self._name(entry).rpartition("/")
            is_exact = name == wanted or name.rpartition(".")[0] == wanted
            if (
                not is_exact
                and wanted.rpartition(".")[2].lower() in IMAGE_SUFFIXES
                and _folded(name) != _folded(wanted)
            ):
                return None
            hints, folders = self._hints(path, within)
            spelled = len(within) if within and folder.endswith("/" + within.lstrip("./")) else 0
        if not spelled and not (hints & self.plan.image_words) <= own_words:
            return None
        return spelled, len(hints & own_words), is_exact, folders == own_folders, not self.is_skipped[image]

    def _words_of(self, folder: str) -> tuple[frozenset[str], list[str]]:
        names = self.plan.below_base(folder)
        return words(names), list(filter(None, map(bare, names)))

    def _hints_of(self, path: str, within: str) -> tuple[frozenset[str], list[str]]:
        """From an annotation file's path, and the folders in an image's name."""
        *folders, name = self.plan.below_base(path)
        folders = posixpath.normpath("/".join([*folders, within.lstrip("/")]).lstrip("/")).split("/")
        hints = words([*folders, *splits_named(re.split(r"[-_. ]", name))])
        return hints, [name for name in map(bare, folders) if name not in ("", ".")]

    def _is_covered(self, folder: str) -> bool:
        """Whether any annotations may speak of this folder, unlike of a test folder that has none."""
        plan = self.plan
        every = [self._hints(path, "")[0] for path in plan.files] + [self._words(own)[0] for own in plan.folders]
        return any(hints & plan.image_words <= self._words(folder)[0] for hints in every)

    def _without_annotation(self, image: int) -> Problem | None:
        plan, choice = self.plan, self.plan.settings.unannotated
        if self.is_skipped[image] or choice == "keep":
            return None
        # COCO lists the images without boxes too. And where annotations give the splits, this image has none.
        if choice or plan.format == "coco" or plan.own_splits or not self._covers(posixpath.dirname(self.paths[image])):
            return Problem(UNANNOTATED, "")
        if plan.format == "voc":
            advice = "add --unannotated keep if it shows no object, or --unannotated skip to leave such images out"
            return Problem("no_annotation", f"it has no XML file; {advice}")
        return None

    def _missing(self, entry: int) -> Problem:
        file = self.plan.files.get(self.paths[entry])
        known = file.entries.problems.get(self.entries[entry] or 0) if file and not self.keys[entry] else None
        return known or Problem("missing_image", f"found no image for {self._name(entry)!r}")

    def _conflict(self, image: int, first: int, second: int) -> Problem:
        both = f"in {self._source(first)} and again in {self._source(second)}"
        return Problem("conflicting_annotations", f"{self._source(image)} is annotated {both}; see --annotations")

    def _name(self, entry: int) -> str:
        key = self.keys[entry]
        return posixpath.basename(key)[:-4] if self.entries[entry] == -1 else key.replace("\\", "/")

    def _source(self, row: int) -> str:
        return name_text(self.sources[row].as_py())


_split_of_folder = functools.lru_cache(maxsize=1024)(split_in)


def _folded(name: str) -> str:
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def _stem(path: str) -> bytes:
    """`a.jpg`, `A.png` and the name in `a.jpg.xml` are all alike."""
    name = _folded(path[path.rfind("/") + 1 :])
    while (parts := name.rpartition("."))[0] and parts[2] in IMAGE_SUFFIXES:
        name = parts[0]
    return name_bytes(name)
