"""Sums up a listing for detection: a few example names for each kind of file in each folder."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ... import storage
from ...core.escaping import name_bytes, name_text
from .file_layout import FileLayout
from .matching import PATTERN, is_excluded

UNDERSCORED, NUMBER = "underscored", "number"
_ANNOTATION_NAMES = 64  # kept for each folder and extension


class FileGroup(NamedTuple):
    """The files of one folder whose names are alike."""

    root: int
    folder: tuple[str, ...]
    is_annotation: bool
    extension: str
    form: str  # UNDERSCORED, NUMBER or empty; or the ending of the stem, where the job asks for that
    pattern: int  # the first of the user's patterns that matches, or -1
    split: str  # what that pattern's {split} captures
    files: int
    size: int
    names: tuple[str, ...]  # the first and the last; of annotations, the first few

    @property
    def keys(self) -> list[str]:
        return ["/".join((*self.folder, name)) for name in self.names]

    @property
    def stems(self) -> list[str]:
        return [name.rpartition(".")[0] or name for name in self.names]

    def paths(self, roots: Sequence[str]) -> list[str]:
        root = roots[self.root]
        is_whole_input = not self.folder and self.names == (root.rpartition("/")[2],) and storage.stat(root)
        return [root] if is_whole_input else [storage.join(root, key) for key in self.keys]


_KEY = FileGroup._fields[:7]


def group_files(
    files: pa.Table, layout: FileLayout, ending: str | None = None, by_label: bool = False
) -> list[FileGroup]:
    """`layout` is what the user gave.

    `ending` is a regular expression for a stem, whose groups capture its form. With `by_label`, the form is the label
    that the user's patterns capture, so that the example names hold every label.
    """
    if layout.exclude:
        files = files.filter(pc.invert(is_excluded(files, layout.exclude, layout.roots)))
    folders, names = _cut_at_last(pc.binary_join_element_wise(b"", files["key"].combine_chunks(), b"/"), "/")
    stems, extensions = _cut_at_last(pc.binary_join_element_wise(b"", names, b"."), ".")
    if ending:
        forms = pc.binary_join_element_wise(*pc.extract_regex(stems, ending).flatten(), b"").fill_null(b"")
    else:
        forms = pc.if_else(pc.match_substring_regex(stems, r"^\.\d+$"), NUMBER.encode(), b"")
        forms = pc.if_else(pc.match_substring(names, "_"), UNDERSCORED.encode(), forms)
    found, is_annotation = layout.match(files), layout.is_annotation(files)
    forms = found["label"].fill_null(b"") if by_label and "label" in found else forms
    columns = [files["root"], folders, is_annotation, pc.if_else(pc.equal(stems, b""), b"", extensions), forms]
    columns += [found[PATTERN].fill_null(-1), found.get("split", pa.nulls(len(files), pa.binary())).fill_null(b"")]
    table = pa.table([*columns, files["size"], names], [*_KEY, "size", "name"])
    totals = [("size", "count"), ("size", "sum"), ("name", "min_max")] + [("name", "list")] * bool(
        is_annotation.true_count
    )
    grouped = table.group_by(list(_KEY), use_threads=False).aggregate(totals)
    if is_annotation.true_count:
        lists = pc.if_else(grouped["is_annotation"], grouped["name_list"], None)
        grouped = grouped.drop_columns("name_list").append_column("name_list", lists)
    return merge_groups([map(_group, grouped.to_pylist())])


def merge_groups(parts: Iterable[Iterable[FileGroup]]) -> list[FileGroup]:
    """In one order, however the listing was divided."""
    merged: dict[tuple, FileGroup] = {}
    for part in parts:
        for group in part:
            old = merged.get(group[: len(_KEY)]) or group._replace(files=0, size=0)
            names = sorted({*old.names, *group.names}, key=name_bytes)
            names = names[:_ANNOTATION_NAMES] if group.is_annotation else names[:1] + names[1:][-1:]
            whole = group._replace(files=old.files + group.files, size=old.size + group.size, names=tuple(names))
            merged[group[: len(_KEY)]] = whole
    return sorted(merged.values())


def count(groups: Iterable[FileGroup]) -> int:
    return sum(group.files for group in groups)


def example_files(groups: Iterable[FileGroup]) -> pa.Table:
    """The example names as a listing, to try patterns on."""
    rows = [(group.root, name_bytes(key)) for group in groups for key in group.keys]
    return pa.table(
        {"root": pa.array([r for r, _ in rows], pa.int16()), "key": pa.array([k for _, k in rows], "binary")}
    )


def _cut_at_last(texts: pa.Array, mark: str) -> tuple[pa.Array, pa.Array]:
    parts = pc.split_pattern(texts, mark, max_splits=1, reverse=True)
    return pc.list_element(parts, 0), pc.list_element(parts, 1)


def _group(row: dict) -> FileGroup:
    folder, extension, form, split = (name_text(row[name]) for name in ("folder", "extension", "form", "split"))
    names = tuple(map(name_text, row.get("name_list") or row["name_min_max"].values()))
    key = (
        row["root"],
        tuple(folder.split("/")[1:]),
        row["is_annotation"],
        extension.lower(),
        form,
        row["pattern"],
        split,
    )
    return FileGroup(*key, row["size_count"], row["size_sum"], names)
