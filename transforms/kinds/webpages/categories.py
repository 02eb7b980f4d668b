"""Each file's category, from its path."""

from collections import Counter

import pyarrow as pa

from ... import columns as col
from ...errors import DataError, UsageError
from ..labels.name_list import read_names
from ..layouts.detect_labels import Detector
from ..layouts.file_layout import FileLayout
from ..layouts.known import CATEGORIES
from ..layouts.overview import FileGroup, example_files
from .sites import folded


class Categories:
    """`names` are in the order of their labels. `listed` is the value of `--categories`."""

    def __init__(self, given: FileLayout, groups: list[FileGroup], listed: str | None, encoding: str) -> None:
        self.layout = Detector(given, groups, CATEGORIES, wants_classes=True).detect()
        self.names = read_names(listed, encoding) if listed else []
        if listed and not self.names:
            raise DataError(f"--categories: {listed} lists no category")
        if repeated := [name for name, count in Counter(map(folded, self.names)).items() if count > 1]:
            raise UsageError(f"--categories lists {repeated[0]!r} twice")
        examples = self.layout.read(example_files(groups))
        examples = examples.filter(col.optional(examples, col.SKIP, pa.string()).is_null())
        found = col.optional(examples, col.LABEL, pa.string()).drop_null().to_pylist()
        # Of the spellings of one name, the first stands for all.
        self.names = self.names or sorted({folded(name): name for name in sorted(found, reverse=True)}.values())

    def label(self, files: pa.Table) -> pa.Table:
        files = self.layout.read(files, "no_category")
        found, by_folded = col.optional(files, col.LABEL, pa.string()), {folded(name): name for name in self.names}
        no_folder = "the file is not in a category's folder; expected CATEGORY/NAME.json, or see --pattern"
        files = col.skip_where(files, found.is_null(), "no_category", no_folder)
        names = found.fill_null("").to_pylist()
        labels = pa.array([by_folded.get(folded(name)) for name in names], pa.string())
        details = pa.array([f"{name!r} is not one of --categories" for name in names], pa.string())
        return col.with_column(col.skip_where(files, labels.is_null(), "unknown_label", details), col.LABEL, labels)
