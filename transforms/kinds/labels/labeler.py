"""Gives each listed image its label and, where folders say so, its split."""

import dataclasses
import os
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...errors import DataError, UsageError
from ...formats.delimited.dialect import name_key, read_sheet
from ...formats.images.formats import IMAGE_SUFFIXES
from ..layouts.class_folders import ClassFolders, Section
from ..layouts.names import searcher
from .name_list import Entry, NameList
from .settings import LabelSettings

_FILE_COLUMNS = (
    "filename",
    "file",
    "filepath",
    "path",
    "imagepath",
    "image",
    "imagename",
    "imageid",
    "img",
    "id",
    "name",
)
_LABEL_COLUMNS = ("label", "labels", "class", "classname", "category", "target", "text")
_FLOAT = re.compile(r"(-?\d+)(?:\.0+)?|NaN|nan|")
Rule = Callable[[str], str | None]  # from a file's name to its label, or None if it has none


@dataclasses.dataclass(frozen=True)
class Labeler:
    options: LabelSettings
    layout: ClassFolders

    @property
    def source(self) -> str:
        if self.options.label_file:
            return "the label file"
        return "class folders" if self.layout.has_class_folders and not self.options.label_regex else "file names"

    def label(self, files: pa.Table) -> pa.Table:
        """Adds `_label` and `_given`. A null label without a `_skip` is an unlabeled test image."""
        labels, splits, problems = [], [], {}
        last = None
        for row, (root, key) in enumerate(zip(files["root"].to_pylist(), col.decoded(files["key"]), strict=True)):
            folder, _, name = key.rpartition("/")
            if last != (root, folder):
                last = root, folder
                split, rule, problem = self._rule(root, tuple(folder.split("/")) if folder else ())
            label = rule(name)
            if label and not label.isascii():
                label = unicodedata.normalize("NFC", label)
                if not _is_utf8(label):
                    problems[row], label = ("bad_label", "the label is not UTF-8 text; rename it"), None
            elif not label and problem:
                problems[row] = problem
            labels.append(label or None)
            splits.append(split)
        for problem in set(problems.values()):
            chosen = np.zeros(len(files), bool)
            chosen[[row for row, found in problems.items() if found == problem]] = True
            files = col.skip_where(files, chosen, *problem)
        files = col.with_column(files, col.LABEL, pa.array(labels, pa.string()))
        return col.with_column(files, col.GIVEN, pa.array(splits, pa.string())) if self.layout.splits else files

    def _rule(self, root: int, path: tuple[str, ...]) -> tuple[str, Rule, tuple[str, str] | None]:
        """The folder's split, its labels' rule, and the reject that a file without a label becomes."""
        options, section = self.options, self.layout.section(root, path)
        if section is None:
            advice = "is beside the split folders, and in none of them; move it, or name its folder as a --test-input"
            return "train", _none, ("outside_splits", advice)
        split = section.split or "train"
        pattern = (split == "test" and options.test_label_regex) or options.label_regex
        if (options.label_file and not pattern) or (split == "test" and options.unlabeled_test):
            return split, _none, None
        if pattern:
            advice = "; see --test-label-regex and --unlabeled-test" if split == "test" else ""
            may_miss = not options.test_label_regex and not self.layout.names_are_labels(section)
            problem = None if may_miss else ("no_label", f"the name does not match {pattern}{advice}")
            return split, searcher(pattern, "label"), problem
        return split, *self._default_rule(section, path)

    def _default_rule(self, section: Section, path: tuple[str, ...]) -> tuple[Rule, tuple[str, str] | None]:
        if not self.layout.has_class_folders and not section.has_class_folders:
            rule = _up_to_last_underscore if self.layout.names_are_labels(section) else None
            return (rule, ("no_label", "the name has nothing before its last underscore")) if rule else (_none, None)
        if section.has_class_folders and len(path) > section.depth:
            return lambda _: path[section.depth], None
        is_unlabeled = section.split == "test" and not section.has_class_folders
        return _none, None if is_unlabeled else ("no_label", "is in no class folder, while other images are")


def label_file_columns(options: LabelSettings) -> tuple[str, ...]:
    """The columns that a label file's values go to."""
    return ("column:label", *(f"column:{name}" for name in _extra_columns(options)))


def read_label_file(options: LabelSettings) -> NameList:
    path = options.label_file or ""
    named = [name for name in (options.file_column, options.label_column) if name and not name.isdecimal()]
    expected = [*_FILE_COLUMNS, *_LABEL_COLUMNS, *named]
    sheet = read_sheet(path, encoding=options.encoding, header=True if named else None, expect=expected)
    if not sheet.rows:
        raise DataError(f"{path} has no rows")
    if not sheet.header and all(len(cells) == 1 and " " in cells[0] for _, cells in sheet.rows):  # NAME LABEL
        sheet = dataclasses.replace(sheet, rows=[(line, cells[0].rsplit(None, 1)) for line, cells in sheet.rows])
    header = [name_key(name) for name in sheet.header or []]
    # An index that pandas wrote has no name, and a sheet may have empty columns at its right.
    used = [i for i in range(max(len(cells) for _, cells in sheet.rows)) if not header or "".join(header[i : i + 1])]

    def column(given: str | None, usual: tuple[str, ...]) -> int | None:
        return sheet.column(given) if given else next((header.index(name) for name in usual if name in header), None)

    files, labels = column(options.file_column, _FILE_COLUMNS), column(options.label_column, _LABEL_COLUMNS)
    if len(used) == 2:
        suffixed = [i for i, cell in enumerate(sheet.rows[0][1]) if cell.rpartition(".")[2].lower() in IMAGE_SUFFIXES]
        files = next(i for i in (*suffixed, *used) if i != labels) if files is None else files
        labels = next(i for i in used if i != files) if labels is None else labels
    if files is None or labels is None:
        columns = ", ".join(sheet.header) if sheet.header else f"0 to {len(used) - 1}"
        raise UsageError(
            f"{path}: say which of its columns ({columns}) are meant, with --file-column and --label-column"
        )
    wanted = [files, labels, *map(sheet.column, _extra_columns(options))]
    entries = []
    for line, cells in sheet.rows:
        name, *values = (cells[i] if i < len(cells) else "" for i in wanted)
        if sheet.header and any(cells[len(sheet.header) :]):
            raise DataError(f"{path}, line {line}: more cells than the header has; quote a label that has a separator")
        entries.append(Entry(name, tuple(values), os.path.basename(path), line))
    return NameList(_with_whole_numbers(entries))


def _with_whole_numbers(entries: list[Entry]) -> list[Entry]:
    """pandas writes a column of integers as 1.0 and NaN, once a value is missing."""
    matches = {label: _FLOAT.fullmatch(label) for label in {entry.values[0] for entry in entries}}
    if not all(matches.values()):
        return entries
    plain = {label: match[1] or "" for label, match in matches.items() if match}
    return [entry._replace(values=(plain[entry.values[0]], *entry.values[1:])) for entry in entries]


def is_test(files: pa.Table) -> pa.Array:
    return pc.equal(col.optional(files, col.GIVEN, pa.string()), "test").fill_null(False)


def take_file_labels(files: pa.Table, options: LabelSettings) -> pa.Table:
    """Moves what the label file said into `_label`. Only a test image may be missing from it."""
    if "column:label" not in files.column_names:
        return files
    said, in_test = files["column:label"], is_test(files)
    labels = pc.coalesce(files[col.LABEL], pc.if_else(pc.equal(said, ""), None, said)).combine_chunks()
    labels = pc.if_else(in_test, None, labels) if options.unlabeled_test else labels
    files = col.skip_where(files, pc.and_not(labels.is_null(), in_test), "no_label", "has no label in the label file")
    return col.with_column(files.drop_columns("column:label"), col.LABEL, labels)


def _extra_columns(options: LabelSettings) -> list[str]:
    """Those that `--group-by` and `--stratify` name. A value with other signs is a regular expression."""
    names = dict.fromkeys((options.group_by, options.stratify))
    return [name for name in names if name and name not in ("label", "folder") and re.fullmatch(r"[\w #%:-]+", name)]


def _none(_: str) -> None:
    return None


def _up_to_last_underscore(name: str) -> str:
    stem = name.rpartition(".")[0] or name
    label, underscore, _ = stem.rpartition("_")
    return label if underscore else stem


def _is_utf8(text: str) -> bool:
    return not any("\ud800" <= letter <= "\udfff" for letter in text)
