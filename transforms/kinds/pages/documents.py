"""The input's own splits, which no document may straddle."""

import pyarrow as pa

from ... import columns as col
from ...core.batch import Batch
from ...core.escaping import name_text
from ...errors import DataError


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
