"""Pass one of the `segmentation` job: checks and converts each pair."""

from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...blobs import Blob, blob_column
from ...errors import Unusable
from ...formats.images.png import Png
from ...formats.images.prepare import open_image, prepare_source
from ...formats.images.sizing import Resize
from ...hashing import hash_bytes
from ...scan import Findings, read_files
from .align import AlignedMask, align_mask
from .classes import Classes
from .pairing import MASK, NAME
from .statistics import counts_column


class Pair(NamedTuple):
    content: int  # a hash of the image alone, so that a corrected mask stays in its split
    image: Blob
    converted: str | None
    mask: Blob
    facts: AlignedMask


def convert_pairs(
    tasks: pa.Table,
    classes: Classes,
    findings: Findings,
    *,
    resize: Resize | None,
    verify: bool,
    to_tree: bool,
    drawn_on: Literal["upright", "stored"] | None,
) -> tuple[pa.Table, list[Pair]]:
    """The usable tasks and their results. A reject names the file that is at fault."""
    kept, pairs = [], []
    files = zip(tasks["path"].to_pylist(), read_files(tasks), read_files(tasks, MASK), strict=True)
    for row, (path, image, mask) in enumerate(files):
        at_fault = col.SOURCE
        try:
            source = open_image(_or_raise(image))
            # A PNG that is only copied to the tree is no record, and has passed its checksums already.
            is_checked = not verify or (to_tree and isinstance(source, Png))
            stored, reason = prepare_source(source, resize, verify=not is_checked)
            at_fault = MASK + col.SOURCE
            aligned = align_mask(_or_raise(mask), source, classes, resize, drawn_on)
        except Unusable as problem:
            findings.reject(tasks[at_fault][row].as_py(), problem.reason, problem.detail)
            continue
        content = hash_bytes(source.data)
        blob = findings.store(stored) if reason else (path, 0, len(stored), content)
        kept.append(row)
        pairs.append(Pair(content, blob, reason, findings.store(aligned.png), aligned))
    return tasks.take(pa.array(kept, pa.int64())), pairs


def pair_columns(tasks: pa.Table, pairs: list[Pair], several_inputs: bool) -> dict[str, Any]:
    _, images, reasons, masks, facts = zip(*pairs, strict=True)
    _, widths, heights, counts, unknown, legends, beside_255 = zip(*facts, strict=True)
    names = {name: tasks[name] for name in (NAME, MASK + NAME)}
    if several_inputs:  # they may use the same names, so each gets a folder in the tree
        folders = pa.array([b"input%d" % (root + 1) for root in tasks["root"].to_pylist()], pa.binary())
        names = {name: pc.binary_join_element_wise(folders, column, b"/") for name, column in names.items()}
    return names | {
        "image": blob_column(images),
        "converted": pa.array(reasons, pa.string()),
        "mask": blob_column(masks),
        MASK + col.SOURCE: tasks[MASK + col.SOURCE],
        "width": widths,
        "height": heights,
        "counts": counts_column(counts),
        "unknown": unknown,
        "beside_255": pa.array(beside_255, pa.bool_()),
        "legend": pa.array(legends, pa.list_(pa.int64())),
    }


def _or_raise(file: bytes | Unusable) -> bytes:
    if isinstance(file, Unusable):
        raise file
    return file
