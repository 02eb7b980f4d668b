"""Writes pairs as plain files: SPLIT/x.png and SPLIT_labels/x_L.png."""

import os
from typing import Any

import pyarrow as pa

from ...blobs import read_blobs
from ...core import progress
from ...core.contents import Contents, Receipt
from ...formats.images.formats import IMAGE_SUFFIXES, format_of
from ...stages.plan import Shard
from ...stages.staging import stage
from ...stages.summaries import ShardSummary
from ...stages.workspace import Build
from ...stages.write import slices
from .pairing import MASK, NAME

_SUFFIXES = {"PNG": (".png",), "JPEG": (".jpg", ".jpeg")}
_SAMPLES = 12


def write_tree(number: int, shard: Shard, rows: pa.Table, contents: Contents, build: Build) -> Receipt:
    """A ShardWriter. A shard is then just one worker's portion of the files."""
    entries: dict[str, list[dict[str, Any]]] = {"image": [], "mask": []}
    summary = ShardSummary(shard, rows, contents, build)
    for part in slices(rows):
        columns = dict(zip(part.column_names, part.columns, strict=True)) | {
            name: read_blobs(part[name]) for name in entries
        }
        summary.add(part, columns)
        for folder, blobs, names in ((shard.split, "image", NAME), (f"{shard.split}_labels", "mask", MASK + NAME)):
            for name, data in zip(part[names].to_pylist(), columns[blobs], strict=True):
                entries[blobs].append(stage(build, f"{folder}/{_with_true_suffix(os.fsdecode(name), data)}", data))
        progress.advance(progress.WRITE, len(part))
    samples = [{name: files[row]["path"] for name, files in entries.items()} for row in range(min(len(rows), _SAMPLES))]
    return Receipt(
        number, len(rows), None, entries["image"] + entries["mask"], samples, summary.stage(number, has_records=False)
    )


def _with_true_suffix(name: str, data: bytes) -> str:
    stem, suffix = os.path.splitext(name)
    fitting = _SUFFIXES[str(format_of(data))]
    if suffix in fitting:
        return name
    return (stem if suffix[1:].lower() in IMAGE_SUFFIXES else name) + fitting[0]
