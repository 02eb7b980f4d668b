"""Gives each listed image its label: from its path, from a text file beside it, or from label files."""

import dataclasses
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.escaping import name_bytes
from ...errors import UsageError
from ..layouts.annotations import refuse_unread_splits
from ..layouts.detect_labels import Detector, names_differ
from ..layouts.file_layout import FileLayout, with_labels
from ..layouts.known import CLASS_FOLDERS, FILE_NAMES, IMAGES, LABELS_ELSEWHERE, LabeledLayout
from ..layouts.names import searcher
from ..layouts.overview import FileGroup, count
from ..layouts.patterns import parse
from ..layouts.sections import Section
from ..layouts.split_names import splits_named
from .ids import FixedIds, read_fixed_ids, reject_unknown
from .label_file import Rows, read_label_file
from .label_types import NUMBER, TAG_MARK, Places, entries_of, label_type_of, split_tags, tag_separator_of
from .name_list import NameList
from .settings import LabelSettings
from .transcripts import with_transcripts

PARSED = "parsed_label"  # a string column: an image's tags, each with TAG_MARK at its end; or its number
COLUMN = "column:"  # before the name of a column that comes from a label file
_SAID = (COLUMN + "label", PARSED, "listed_split")


@dataclasses.dataclass(frozen=True)
class Labeler:
    """All that is decided about labels before an image is opened. `kind` is one of LABEL_TYPES."""

    settings: LabelSettings
    layout: FileLayout
    kind: str
    source: str
    fixed: FixedIds | None = None
    rows: NameList | None = None
    tags: tuple[str, ...] = ()  # those that a label file has columns for
    tag_separator: str | None = None
    test_may_lack_labels: bool = True

    def read_paths(self, files: pa.Table) -> pa.Table:
        """Adds `_label` and `_given`."""
        settings, found = self.settings, self.layout.match(files)
        files = self.layout.read_matches(files, found)
        if self.layout.label_patterns:
            return with_transcripts(files, found, self.layout, settings.encoding)
        if not settings.label_regex and not settings.test_label_regex:
            return col.with_column(files, col.LABEL, col.optional(files, col.LABEL, pa.string()))
        labels = col.optional(files, col.LABEL, pa.string()).cast(pa.binary())
        names, in_test = [key.rpartition("/")[2] for key in col.decoded(files["key"])], _is_test(files)
        test_regex = None if settings.unlabeled_test else settings.test_label_regex or settings.label_regex
        for regex, rows, is_test in ((settings.label_regex, pc.invert(in_test), False), (test_regex, in_test, True)):
            if regex and rows.true_count:
                texts = map(searcher(regex, "label"), names)
                labels = pc.if_else(rows, pa.array([name_bytes(t) if t else None for t in texts], pa.binary()), labels)
                if not is_test or not self.test_may_lack_labels:
                    detail = (
                        f"the name does not match {regex}" + "; see --test-label-regex and --unlabeled-test" * is_test
                    )
                    files = col.skip_where(files, pc.and_(rows, labels.is_null()), "no_label", detail)
        return with_labels(files, labels)

    def finish(self, files: pa.Table) -> pa.Table:
        """Takes what label files said, and rejects what has no usable label. Only a test image may have none."""
        said, parsed, split = (_or_null(col.optional(files, name, pa.string())) for name in _SAID)
        files = files.drop_columns([name for name in _SAID if name in files.column_names])
        if self.kind == "none":
            return col.with_column(self._with_split(files, split), col.LABEL, pa.nulls(len(files), pa.string()))
        own = col.optional(files, col.LABEL, pa.string())
        labels, files = pc.coalesce(own, said), self._with_split(files, split)
        if self.kind == "tags":
            texts = [
                text and TAG_MARK.join(split_tags(text, self.tag_separator)) + TAG_MARK for text in own.to_pylist()
            ]
            parsed = pc.coalesce(pa.array(texts, pa.string()), parsed)
            labels = pc.if_else(parsed.is_valid(), labels.fill_null(""), None)
        in_test = _is_test(files)
        if self.settings.unlabeled_test:
            labels = pc.if_else(in_test, None, labels)
        files = col.skip_where(
            files,
            pc.and_not(labels.is_null(), in_test),
            "no_label",
            f"gets no label from {self.source}; see --label-file",
        )
        if self.kind == "float":
            parsed = pc.coalesce(own, parsed)
            is_odd = pc.invert(pc.match_substring_regex(pc.if_else(labels.is_valid(), parsed, None), f"^{NUMBER}$"))
            details = pc.binary_join_element_wise("the label '", labels, "' is no number, such as -1.5", "")
            files = col.skip_where(files, is_odd.fill_null(False), "bad_label", details)
        if self.kind in ("tags", "float"):
            files = col.with_column(files, PARSED, pc.if_else(labels.is_valid(), parsed, None))
        files = col.with_column(files, col.LABEL, labels)
        if self.fixed and not self.settings.extend_vocab:
            return reject_unknown(files, files[PARSED if self.kind == "tags" else col.LABEL], self.fixed)
        return files

    def _with_split(self, files: pa.Table, split: pa.Array) -> pa.Table:
        """A column of splits comes before folders. The names train.csv and test.csv count only if nothing else does."""
        if self.layout.split_column:
            split = pc.coalesce(split, col.optional(files, col.GIVEN, pa.string()))
            detail = f"no row gives it a split in the column {self.layout.split_column}"
            return col.skip_where(col.with_column(files, col.GIVEN, split), split.is_null(), "outside_splits", detail)
        is_given = col.GIVEN in files.column_names or split.null_count == len(split)
        return files if is_given else col.with_column(files, col.GIVEN, split)


def row_columns(settings: LabelSettings) -> tuple[str, ...]:
    """The columns that the values of a label file's row go to."""
    return (*_SAID, *(COLUMN + name for name in settings.other_columns))


def rank_for_rows(files: pa.Table) -> pa.Array:
    """Where a row's name fits several images, it means one without a label from its path, and outside `test`."""
    has_label = col.optional(files, col.LABEL, pa.string()).is_valid()
    return pc.if_else(has_label, 2, pc.if_else(_is_test(files), 1, 0))


def plan_labels(given: FileLayout, groups: list[FileGroup], settings: LabelSettings) -> Labeler:
    images = [group for group in groups if not group.is_annotation]
    places = Places(given.roots, images)
    has_spaces = any(" " in key for group in images for key in group.keys)

    def read(paths: tuple[str, ...]) -> list[Rows]:
        return [read_label_file(path, settings, has_spaces, is_alone=len(paths) == 1) for path in paths]

    files = read(given.label_files)
    layout = _detect(given, groups, settings, files, places)
    files = files or read(layout.label_files)
    if not files and (settings.columns or settings.file_column or settings.label_column or settings.split_column):
        raise UsageError("--file-column, --label-column, --split-column and --columns need --label-file")
    split_columns = (rows.split_column for rows in files if rows.split_column and not layout.split_lists)
    layout = dataclasses.replace(layout, split_column=next(split_columns, None))
    refuse_unread_splits(layout, groups)

    folders = {name for group in images for name in group.folder}
    said = {cell.strip() for rows in files for cell in rows.labels or () if isinstance(cell, str)}
    fixed = read_fixed_ids(settings, folders | said)
    source, usual = _source(layout, settings, files)
    kind = settings.label_type or (fixed.kind if fixed else usual or label_type_of(files))
    if source == "nowhere" and kind != "none":
        raise UsageError("no pattern has {label}, so add it, or give --label-file or --label-regex")
    if kind == "class" and usual is None and fixed and not settings.label_type and any(rows.tags for rows in files):
        kind = "tags"
    separator = settings.tag_separator or (tag_separator_of(files) if kind == "tags" else None)
    entries = entries_of(files, kind, separator, places) if files else []
    if layout.split_column:  # 1.jpg may be in both train/ and test/
        in_paths = set(layout.split_names)
        entries = [
            e._replace(scope=e.scope._replace(split=e.values[2])) if e.values[2] in in_paths else e for e in entries
        ]
    if kind == "class":
        # A file may give a class by its number: 7 for the folder 00007, or for the line `7 ash` of --classes.
        known = {str(int(name)): name for name in sorted(folders) if name.isdecimal() and layout.captures("label")}
        known |= fixed.by_number if fixed else {}
        entries = (
            [e._replace(values=(known.get(e.values[0], e.values[0]), *e.values[1:])) for e in entries]
            if known
            else entries
        )
    by_root = layout.root_splits
    test = [g for g in images if by_root[g.root] == "test" or "test" in splits_named(g.folder).values()]
    return Labeler(
        settings,
        layout,
        kind,
        source,
        fixed and fixed._replace(kind=kind),
        NameList(entries) if files else None,
        tuple(dict.fromkeys(tag for rows in files for tag in rows.tags)),
        separator,
        not settings.test_label_regex and names_differ(test, sorted(set(images) - set(test))),
    )


def _detect(
    given: FileLayout, groups: list[FileGroup], settings: LabelSettings, files: list[Rows], places: Places
) -> FileLayout:
    has_labels = any(rows.labels for rows in files)
    known: tuple[LabeledLayout, ...] = (
        LABELS_ELSEWHERE if has_labels or settings.label_regex or settings.label_type == "none" else IMAGES
    )
    if files and known is IMAGES:
        known = (CLASS_FOLDERS, FILE_NAMES)
    elif known is not IMAGES and settings.columns and not files:
        known = (*(row for row in IMAGES if row.label_files), *known)
    wants_classes = None
    if settings.label_type in ("class", "chars") or settings.classes or settings.charset or settings.test_label_regex:
        wants_classes = settings.label_type == "class" or bool(settings.classes)
    used = frozenset([settings.classes or "", *given.label_files, *(path for _, path in given.split_lists)])
    unlabeled_test = settings.unlabeled_test or bool(settings.test_label_regex)
    unlisted = _unlisted(given, NameList(entries_of(files, "chars", None, places))) if has_labels else None
    return Detector(given, groups, known, used, wants_classes, unlabeled_test, unlisted).detect()


def _unlisted(given: FileLayout, rows: NameList) -> Callable[[Section, list[Section]], bool]:
    """Whether a split with class folders is left to them, because the label files are for the other splits."""

    def is_listed(section: Section) -> bool:
        paths = (path for group in section.groups for path in group.paths(given.roots))
        return any(rows.find(path, section.split)[0] >= 0 for path in paths)

    def is_unlisted(section: Section, flat: list[Section]) -> bool:
        # Names such as 1.jpg recur in every split, so the number of rows tells too.
        room = sum(count(other.groups) for other in flat if is_listed(other) and other.split != "test")
        return bool(section.split) and (not is_listed(section) or (len(rows.entries) <= room and section not in flat))

    return is_unlisted


def _source(layout: FileLayout, settings: LabelSettings, files: list[Rows]) -> tuple[str, str | None]:
    """Where labels come from, and their usual type. That of a label file depends on what it holds."""
    if any(rows.labels for rows in files):
        return ("class folders and the label file", "class") if layout.captures("label") else ("the label file", None)
    if layout.label_patterns:
        return "text files", "chars"
    labeling = [pattern for pattern in layout.patterns if "label" in parse(pattern).captures]
    # Names are often unique, and must not turn into as many classes unless somebody asks for that.
    if settings.label_regex or any("{label}" in pattern.rpartition("/")[2] for pattern in labeling):
        return "file names", "chars"
    return ("class folders", "class") if labeling else ("nowhere", "none")


def _is_test(files: pa.Table) -> pa.Array:
    return pc.equal(col.optional(files, col.GIVEN, pa.string()), "test").fill_null(False)


def _or_null(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, ""), None, texts)
