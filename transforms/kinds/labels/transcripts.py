"""Labels that lie in a text file for each image."""

import os
import unicodedata

import pyarrow as pa

from ... import columns as col
from ... import storage
from ...core import limits
from ...core.escaping import encodable
from ..layouts.file_layout import FileLayout
from ..layouts.matching import PATTERN
from ..layouts.patterns import parse


def with_transcripts(files: pa.Table, found: dict[str, pa.Array], layout: FileLayout, encoding: str) -> pa.Table:
    """Adds `_label`: the text of the file that `--label-pattern` gives for each image, less its last line end."""
    captures = pa.table(found).to_pylist()
    rows = [row for row, mark in enumerate(col.optional(files, col.SKIP, pa.string()).to_pylist()) if not mark]
    roots, paths = files["root"].to_pylist(), []
    for row in rows:
        number = captures[row].pop(PATTERN)
        pattern = parse(layout.label_patterns[min(number, len(layout.label_patterns) - 1)])
        values = {name: os.fsdecode(value or b"") for name, value in captures[row].items()}
        paths.append(storage.join(layout.roots[roots[row]].rsplit("/", pattern.up)[0], pattern.fill(values)))
    labels: list[str | None] = [None] * len(files)
    problems: list[str | None] = [None] * len(files)
    contents = storage.read_many(paths, [0] * len(paths), [limits.LABEL_BYTES + 1] * len(paths))
    for row, path, data in zip(rows, paths, contents, strict=True):
        name = encodable(path.rpartition("/")[2])
        if isinstance(data, FileNotFoundError):
            continue
        if isinstance(data, OSError) or len(data) > limits.LABEL_BYTES:
            problems[row] = f"{name} cannot be read, or has over {limits.LABEL_BYTES:,} bytes"
            continue
        try:
            text = data.decode(encoding).removeprefix("\ufeff").replace("\r\n", "\n").rstrip("\n")
            labels[row] = unicodedata.normalize("NFC", text) or None
        except UnicodeError:
            problems[row] = f"{name} is not {encoding} text; name its encoding with --encoding"
    details = pa.array(problems, pa.string())
    files = col.skip_where(files, details.is_valid(), "bad_label", details)
    return col.with_column(files, col.LABEL, pa.array(labels, pa.string()))
