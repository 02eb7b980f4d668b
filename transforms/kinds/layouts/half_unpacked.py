"""Stops at an input folder whose examples are partly still in archives, which are not opened beside other input."""

import posixpath
import re
from collections.abc import Sequence

import pyarrow as pa

from ...core.escaping import name_bytes
from ...errors import stop
from .annotations import excluding
from .file_layout import FileLayout
from .matching import is_excluded
from .split_names import splits_named

_SHOWN = 5


def check_unpacked(archives: Sequence[str], files: int, layout: FileLayout) -> None:
    """`archives` are the keys of those that were passed over, and `files` is how many other files are input."""
    if archives:
        table = pa.table({"key": pa.array(map(name_bytes, archives), pa.binary()), "root": [0] * len(archives)})
        excluded = is_excluded(table, layout.exclude, layout.roots).to_pylist()
        archives = [key for key, is_out in zip(archives, excluded, strict=True) if not is_out]
    # One that is named for a split holds that split. Where they outnumber the files, the files are the strays.
    needed = archives if len(archives) > files else [key for key in archives if splits_named([_stem(key)])]
    if needed:
        names = ", ".join(needed[:_SHOWN]) + f" and {len(needed) - _SHOWN:,} more" * (len(needed) > _SHOWN)
        raise stop(
            f"the input is only partly unpacked, so the data set would lack what is in {names}. If those are "
            "examples, unpack them, or give each archive and folder its own --input.",
            {excluding(needed): "to go on without them"},
        )


def _stem(key: str) -> str:
    return re.sub(r"(?i)(\.tar)?\.\w+$", "", posixpath.basename(key))
