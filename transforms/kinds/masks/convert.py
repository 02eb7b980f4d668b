"""Pass one of the `segmentation` job: checks and converts each pair."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...blobs import Blob, blob_column
from ...errors import Unusable
from ...formats.images.prepare import open_image, prepare_source
from ...formats.images.sizing import Resize
from ...formats.images.tones import Losses, Tones
from ...hashing import hash_bytes
from ...scan import Findings, read_files
from ..images.conversions import conversion_columns
from ..images.measure import Measurements, page_original
from ..layouts.names import GROUP_NAME
from ..pages.paged_files import PAGE, page_numbers, read_paged_files, with_page_number
from .align import AlignedMask, DrawnOn, align_masks, upright_mask
from .classes import Classes
from .ids import Reading
from .pairing import MASK, MORE_MASKS, NAME
from .readings import readings_column
from .statistics import counts_column

_stack_hash = functools.lru_cache(maxsize=1)(hash_bytes)


class Pair(NamedTuple):
    content: int  # a hash of the image alone, so that a corrected mask stays in its split
    image: Blob
    converted: str | None
    losses: Losses
    mask: Blob
    facts: AlignedMask
    readings: list[tuple[bytes, Reading]]  # with each mask file's name
    stack: int | None  # for a slice, a hash of its whole file


def convert_pairs(
    tasks: pa.Table,
    classes: Classes,
    findings: Findings,
    *,
    resize: Resize | None,
    verify: bool,
    tones: Tones,
    drawn_on: DrawnOn | None,
) -> tuple[pa.Table, list[Pair]]:
    """The usable tasks and their results. A reject names the file that is at fault."""
    kept, measurements = [], Measurements(len(tasks))
    pairs: list[Pair] = []
    files = zip(
        tasks["path"].to_pylist(), page_numbers(tasks), read_paged_files(tasks), _mask_files(tasks), strict=True
    )
    for row, (path, page, image, mask_files) in enumerate(files):
        at_fault, masks, readings = tasks[col.SOURCE][row].as_py(), [], []
        try:
            source = open_image(_or_raise(image), page)
            stored, reason = prepare_source(source, resize, verify, tones)
            for name, data in mask_files:
                at_fault = b"%s#page=%d" % (name, page) if page else name
                masks.append(upright_mask(_or_raise(data), source, classes, drawn_on, page))
                readings.append((at_fault, masks[-1].reading))
        except Unusable as problem:
            findings.reject(at_fault, problem.reason, problem.detail)
            continue
        content = hash_bytes(source.samples(1, tones).tobytes() if page else source.data)
        aligned, stack = align_masks(masks, source, classes, resize), _stack_hash(source.data) if page else None
        blob = findings.store(stored) if reason else (path, 0, len(stored), content)
        original = page_original(source, blob, resize if verify else None, tones, findings) if page else None
        measurements.add(len(pairs), source.upright_size, source.miniature() if verify else None, original)
        kept.append(row)
        pairs.append(Pair(content, blob, reason, source.losses, findings.store(aligned.png), aligned, readings, stack))
    return measurements.added_to(tasks.take(pa.array(kept, pa.int64())), [pair.content for pair in pairs]), pairs


def _mask_files(tasks: pa.Table) -> Iterator[list[tuple[bytes, bytes | Unusable]]]:
    """For each task, the name and the bytes of each of its masks. It may have none, or more than one."""
    has_mask = tasks[MASK + "path"].is_valid()
    masked = tasks.filter(has_mask)
    firsts = zip(
        masked[MASK + col.SOURCE].to_pylist(), read_paged_files(masked, MASK) if len(masked) else (), strict=True
    )
    others: Iterator[tuple[bytes, bytes | Unusable]] = iter(())
    counts = [0] * len(tasks)
    if MORE_MASKS in tasks.column_names and len(more := pc.list_flatten(tasks[MORE_MASKS]).combine_chunks()):
        listed = pa.Table.from_struct_array(more)
        others = zip(listed[col.SOURCE].to_pylist(), read_files(listed), strict=True)
        counts = pc.list_value_length(tasks[MORE_MASKS]).fill_null(0).to_pylist()
    for has_first, count in zip(has_mask.to_pylist(), counts, strict=True):
        yield [*itertools.islice(firsts, int(has_first)), *itertools.islice(others, count)]


def pair_columns(tasks: pa.Table, pairs: list[Pair], several_inputs: bool) -> dict[str, Any]:
    _, images, reasons, losses, masks, facts, readings, stacks = zip(*pairs, strict=True)
    _, widths, heights, counts, overlaps = zip(*facts, strict=True)
    names = {name: tasks[name] for name in (NAME, MASK + NAME)}
    if PAGE in tasks.column_names:
        names = {name: with_page_number(column, tasks[PAGE], before_suffix=True) for name, column in names.items()}
    if several_inputs:  # they may use the same names, so each gets a folder in the tree
        folders = pa.array([b"input%d" % (root + 1) for root in tasks["root"].to_pylist()], pa.binary())
        names = {name: pc.binary_join_element_wise(folders, column, b"/") for name, column in names.items()}
    # Neighbouring slices are nearly copies, so a stack stays in one split.
    group = {col.GROUP: pa.array(stacks, pa.uint64())} if any(stacks) and GROUP_NAME not in tasks.column_names else {}
    return (
        names
        | group
        | {
            "image": blob_column(images),
            **conversion_columns(reasons, losses),
            "mask": blob_column(masks),
            MASK + col.SOURCE: tasks[MASK + col.SOURCE],
            "width": widths,
            "height": heights,
            "counts": counts_column(counts),
            "overlap": overlaps,
            "readings": readings_column(readings),
        }
    )


def _or_raise(file: bytes | Unusable) -> bytes:
    if isinstance(file, Unusable):
        raise file
    return file
