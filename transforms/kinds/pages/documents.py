"""The input's own splits, which no document may straddle."""

from collections.abc import Sequence

import pyarrow as pa

from ... import columns as col
from ...core.batch import Batch
from ...core.escaping import name_text
from ...errors import DataError
from ..layouts.split_names import are_several, root_splits, split_folders, splits_named


def likely_splits(files: pa.Table) -> set[str]:
    return set(splits_named(set(_top_folders(files))))


def with_given_splits(files: pa.Table, likely: set[str], roots: Sequence[str]) -> pa.Table:
    """`likely` is what `likely_splits` gave for the whole input."""
    by_root, by_folder = root_splits(roots), split_folders(likely)
    by_folder = by_folder if are_several(by_folder) else {}
    if not by_folder and not any(by_root):
        return files
    places = zip(files["root"].to_pylist(), _top_folders(files), strict=True)
    given = [by_root[root] or by_folder.get(folder) for root, folder in places]
    return col.with_column(files, col.GIVEN, pa.array(given, pa.string()))


def if_given(examples: Batch) -> list[Batch]:
    """Splits that we choose keep documents whole by themselves."""
    return [examples] if col.GIVEN in examples.table.column_names else []


def check_whole_documents(examples: pa.Table, are_listed: bool) -> list[bool]:
    """For a table that has all the pages of its documents."""
    seen: dict[int, tuple[str, bytes]] = {}
    for row in col.only(examples, col.GROUP, col.SPLIT, col.SOURCE).drop_null().sort_by(col.SOURCE).to_pylist():
        split, source = seen.setdefault(row[col.GROUP], (row[col.SPLIT], row[col.SOURCE]))
        if split != row[col.SPLIT]:
            where = f"{name_text(source)} is in {split}, and {name_text(row[col.SOURCE])} in {row[col.SPLIT]}"
            if are_listed:
                raise DataError(f"--split-list divides a document: {where}")
            raise DataError(
                f"the split folders divide a document: {where}. Move its pages together. If these are two documents "
                "of one name, rename one, or add --group-by folder if their folders within the input differ."
            )
    return [True]


def _top_folders(files: pa.Table) -> list[str]:
    return [key.partition("/")[0] if "/" in key else "" for key in col.decoded(files["key"])]
