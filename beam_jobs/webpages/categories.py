"""Categories, and the input's own splits, from folder names."""

import os
import unicodedata
from collections import Counter

import pyarrow as pa

from transforms import columns as col
from transforms.errors import DataError, UsageError
from transforms.escaping import encodable
from transforms.name_list import read_names

from ..file_job import decoded
from .options import WebpagesOptions
from .sites import folded

_SPLIT_FOLDERS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_FOLDERS |= dict.fromkeys(("val", "valid", "validation"), "val")
Folder = tuple[str, ...]


def folders_of(files: pa.Table) -> set[Folder]:
    return {_folder(key) for key in decoded(files["key"])}


class Categories:
    """`names` are in the order of their labels."""

    def __init__(self, folders: set[Folder], options: WebpagesOptions) -> None:
        folders = folders - {()}
        self._has_splits = all(len(folder) > 1 and folder[0].lower() in _SPLIT_FOLDERS for folder in folders)
        found = {folder[self._has_splits] for folder in folders}
        below = {folder[self._has_splits + 1 :][:1] for folder in folders}
        if len(found) == 1 and len(below) > 1 and () not in below and not options.categories:
            raise DataError(
                f"all pages are in subfolders of {min(found)}, which would be the only category. "
                f"If those are the categories, use --input {os.path.join(options.input[0], min(found))}"
            )
        # Of the spellings of one name, the first stands for all.
        spellings = {folded(name): name for name in sorted(found, reverse=True)}
        self.names = read_names(options.categories, options.encoding) if options.categories else []
        if options.categories and not self.names:
            raise DataError(f"--categories: {options.categories} lists no category")
        if repeated := [name for name, count in Counter(map(folded, self.names)).items() if count > 1]:
            raise UsageError(f"--categories lists {repeated[0]!r} twice")
        self.names = self.names or sorted(spellings.values())
        self._by_folded = {folded(name): name for name in self.names}

    def label(self, files: pa.Table) -> pa.Table:
        folders = [_folder(key) for key in decoded(files["key"])]
        names = [folder[self._has_splits] if folder else "" for folder in folders]
        labels = pa.array([self._by_folded.get(folded(name)) for name in names], pa.string())
        if self._has_splits:
            given = [_SPLIT_FOLDERS[folder[0].lower()] if folder else None for folder in folders]
            files = col.with_column(files, col.GIVEN, pa.array(given, pa.string()))
        no_folder = "the file is not in a category's folder; expected CATEGORY/NAME.json under --input"
        files = col.skip_where(files, [not folder for folder in folders], "no_category", no_folder)
        details = pa.array([f"{name!r} is not one of --categories" for name in names], pa.string())
        return col.with_column(col.skip_where(files, labels.is_null(), "unknown_label", details), col.LABEL, labels)


def _folder(key: str) -> Folder:
    return tuple(unicodedata.normalize("NFC", encodable(key)).split("/")[:-1][:3])
