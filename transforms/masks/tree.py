"""Writes pairs as plain files: SPLIT/x.png and SPLIT_labels/x_L.png."""

import os

import pyarrow as pa

from .. import progress
from ..blobs import read_blobs
from ..contents import Contents, Receipt
from ..imaging.formats import IMAGE_SUFFIXES, format_of
from ..plan import Shard
from ..workspace import Build
from ..write import slices, stage
from .pairing import MASK, NAME

_SUFFIXES = {"PNG": (".png",), "JPEG": (".jpg", ".jpeg")}


def write_tree(number: int, shard: Shard, rows: pa.Table, contents: Contents, build: Build) -> Receipt:
    """A ShardWriter. A shard is then just one worker's portion of the files."""
    entries = []
    for part in slices(rows):
        for folder, blobs, names in ((shard.split, "image", NAME), (f"{shard.split}_labels", "mask", MASK + NAME)):
            for name, data in zip(part[names].to_pylist(), read_blobs(part[blobs]), strict=True):
                entries.append(stage(build, f"{folder}/{_with_true_suffix(os.fsdecode(name), data)}", data))
        progress.advance(progress.WRITE, len(part))
    return Receipt(number, len(rows), None, entries)


def _with_true_suffix(name: str, data: bytes) -> str:
    stem, suffix = os.path.splitext(name)
    fitting = _SUFFIXES[str(format_of(data))]
    if suffix in fitting:
        return name
    return (stem if suffix[1:].lower() in IMAGE_SUFFIXES else name) + fitting[0]
