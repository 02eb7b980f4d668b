"""Categories, and the input's own splits, from folder names."""

import os
import unicodedata
from collections import Counter

import pyarrow as pa

from ... import columns as col
from ...core.escaping import encodable
from ...errors import DataError, UsageError
from ..labels.name_list import read_names
from ..layouts.split_names import are_several, root_splits, split_folders
from .sites import folded

FolderPath = tuple[int, tuple[str, ...]]  # the input's number, and the first few names below it


def folders_of(files: pa.Table) -> set[FolderPath]:
    return set(_folders(files))


class Categories:
    """`names` are in the order of their labels."""

    def __init__(
        self, folders: set[FolderPath], inputs: tuple[str, ...], categories: str | None, encoding: str
    ) -> None:
        self._by_root = root_splits(inputs)
        unsplit = [(root, names) for root, names in folders if names and not self._by_root[root]]
        splits = split_folders(sorted({names[0] for _, names in unsplit if len(names) > 1}))
        # Beside other folders, a single `train` is a category.
        are_splits = are_several(splits) or all(len(names) > 1 and names[0] in splits for _, names in unsplit)
        self._by_folder = splits if are_splits else {}
        self._roots_with_splits = sorted({root for root, names in unsplit if names[0] in self._by_folder})
        paths = {path for _, path in map(self._place, folders) if path}
        found, below = {path[0] for path in paths}, {path[1:2] for path in paths}
        if len(found) == 1 and len(below) > 1 and () not in below and not categories:
            raise DataError(
                f"all pages are in subfolders of {min(found)}, which would be the only category. "
                f"If those are the categories, use --input {os.path.join(inputs[0], min(found))}"
            )
        # Of the spellings of one name, the first stands for all.
        spellings = {folded(name): name for name in sorted(found, reverse=True)}
        self.names = read_names(categories, encoding) if categories else []
        if categories and not self.names:
            raise DataError(f"--categories: {categories} lists no category")
        if repeated := [name for name, count in Counter(map(folded, self.names)).items() if count > 1]:
            raise UsageError(f"--categories lists {repeated[0]!r} twice")
        self.names = self.names or sorted(spellings.values())
        self._by_folded = {folded(name): name for name in self.names}

    def label(self, files: pa.Table) -> pa.Table:
        given, paths = zip(*map(self._place, _folders(files)), strict=True)
        names = [path[0] if path else "" for path in paths]
        labels = pa.array([self._by_folded.get(folded(name)) for name in names], pa.string())
        if self._by_folder or any(self._by_root):
            files = col.with_column(files, col.GIVEN, pa.array(given, pa.string()))
        layout = "SPLIT/CATEGORY" if self._by_folder else "CATEGORY"
        no_folder = f"the file is not in a category's folder; expected {layout}/NAME.json under --input"
        files = col.skip_where(files, [not path for path in paths], "no_category", no_folder)
        details = pa.array([f"{name!r} is not one of --categories" for name in names], pa.string())
        return col.with_column(col.skip_where(files, labels.is_null(), "unknown_label", details), col.LABEL, labels)

    def _place(self, folder: FolderPath) -> tuple[str | None, tuple[str, ...]]:
        """The given split, and the names from the category down."""
        root, names = folder
        if not names or root not in self._roots_with_splits:
            return self._by_root[root], names
        split = self._by_folder.get(names[0])
        return split, names[1:] if split else ()


def _folders(files: pa.Table) -> list[FolderPath]:
    keys = (unicodedata.normalize("NFC", encodable(key)) for key in col.decoded(files["key"]))
    names = (tuple(key.split("/")[:-1][:3]) for key in keys)
    return list(zip(files["root"].to_pylist(), names, strict=True))
