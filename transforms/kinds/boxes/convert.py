"""Pass one of the `detection` job: checks each image and its boxes, and converts them together."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...blobs import changed
from ...errors import Unusable
from ...formats.images import exif
from ...formats.images.prepare import open_image
from ...formats.images.sizing import Resize, Size
from ...hashing import hash_column
from ...scan import Findings, read_files
from . import geometry
from .annotations import CORNERS, Problem, corners_of
from .drawn import ROW, Drawn, ranges, reject
from .geometry import Frame
from .pairing import ENTRY
from .plan import BoxInput

# For each example, how many of its boxes were so. `unannotated` and `taken_as_upright` are 0 or 1.
TALLIES = ("clipped", "no_area", "cut_by_crop", "cropped_out", "unannotated", "taken_as_upright", "fraction_like")
_SOURCE_ID_BITS = 53  # so that JSON and float64 hold it exactly


def original_sizes(tasks: pa.Table, sizes: Sequence[Size], reasons: Sequence[str | None]) -> list[tuple[Size, int]]:
    """Each input image's size and EXIF orientation. One that had no reason to be converted is stored as it was."""
    originals = [(size, exif.UPRIGHT) for size in sizes]
    rows = np.flatnonzero([reason is not None for reason in reasons])
    for row, data in zip(rows.tolist(), read_files(tasks.take(rows)), strict=True):
        if isinstance(data, Unusable):
            raise changed(os.fsdecode(tasks["path"][row].as_py()))
        source = open_image(data)
        originals[row] = (source.width, source.height), source.orientation
    return originals


def place_boxes(
    tasks: pa.Table,
    drawn: Drawn,
    originals: list[tuple[Size, int]],
    stored_sizes: np.ndarray,
    resize: Resize | None,
    plan: BoxInput,
    findings: Findings,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Whether each task's boxes fit its image, and the columns of those that do.

    `originals` has each input image's size and EXIF orientation, and `stored_sizes` the size that it has now.
    """
    rows = col.numbers(tasks, ROW)
    counts, problems = drawn.counts[rows], dict[int, Problem]()
    frames, is_presumed = _frames(originals, drawn, rows, plan, problems)
    owners = np.repeat(np.arange(len(rows)), counts)
    boxes = drawn.boxes.take(ranges((drawn.counts.cumsum() - drawn.counts)[rows], counts))
    corners, sizes, in_pixels = corners_of(boxes), frames[owners, :2], drawn.in_pixels[rows][owners]
    fractions = np.where(in_pixels[:, None], corners / np.tile(sizes, 2), corners)
    verdicts = geometry.judge(fractions, sizes)
    too_far = verdicts.mostly_outside & (not plan.settings.clip_boxes)
    for flags, reason, what in (
        (verdicts.malformed, "bad_box", "is not four numbers, or ends before it starts"),
        (verdicts.outside, "box_outside", "lies outside the image of {}"),
        (too_far, "box_outside", "lies mostly outside the image of {}; check --box-format, or add --clip-boxes"),
    ):
        for box in np.flatnonzero(flags).tolist():
            where = "from ({:g}, {:g}) to ({:g}, {:g}) ".format(*corners[box]) * bool(np.isfinite(corners[box]).all())
            detail = f"a box of {boxes['name'][box].as_py()!r} {where}{what.format('{:g}x{:g}'.format(*sizes[box]))}"
            if reason == "box_outside" and not in_pixels[box]:
                detail += "; its numbers were read as fractions of that size, see --box-units"
            problems.setdefault(int(owners[box]), Problem(reason, detail))
    fits = np.ones(len(rows), bool)
    for row, problem in problems.items():
        reject(tasks, row, problem, findings)
        fits[row] = False

    inside = geometry.turned(np.nan_to_num(fractions).clip(0, 1), frames[owners, 2])
    by_original = {one: geometry.windows_of(exif.upright_size(*one[0], one[1]), resize) for one in set(originals)}
    placed, is_cut = geometry.placed(inside, np.array([by_original[one] for one in originals])[owners])
    stored = placed.astype(np.float32)
    is_kept = (stored[:, 2:] > stored[:, :2]).all(axis=1)
    areas = geometry.area(placed) * stored_sizes.prod(axis=1)[owners]
    with np.errstate(all="ignore"):  # a stated area is the object's own, and scales as its box does
        scaled = boxes["area"].to_numpy() * (areas / (geometry.area(inside) * sizes.prod(axis=1)))
    areas = np.where(np.isfinite(scaled) & (scaled > 0) & in_pixels, scaled, areas).astype(np.float32)
    for name, values in (*zip(CORNERS, stored.T, strict=True), ("area", areas)):
        boxes = col.with_column(boxes, name, values)

    def tally(flags: Any) -> np.ndarray:
        return np.bincount(owners[flags], minlength=len(rows)).astype(np.int32)

    is_cut &= ~verdicts.no_area
    tallies = (
        tally(verdicts.clipped & is_kept),
        tally(~is_kept & ~is_cut),
        tally(is_cut & is_kept),
        tally(is_cut & ~is_kept),
        np.asarray(tasks[ENTRY].is_null()),
        is_presumed,
        tally(is_kept & in_pixels & (corners <= 1).all(axis=1) & (plan.settings.box_units is None)),
    )
    offsets = np.append(0, tally(is_kept).cumsum()).astype(np.int32)
    structs = pa.StructArray.from_arrays([col.one_array(c) for c in boxes.columns], boxes.column_names).filter(is_kept)
    hashed = (hash_column(tasks[col.SOURCE]) >> np.uint64(64 - _SOURCE_ID_BITS)).astype(np.int64)
    columns = {"boxes": pa.ListArray.from_arrays(offsets, structs), **dict(zip(TALLIES, tallies, strict=True))}
    columns["source_id"] = np.where(drawn.ids[rows] >= 0, drawn.ids[rows], hashed)
    return fits, columns


def _frames(
    originals: list[tuple[Size, int]], drawn: Drawn, rows: np.ndarray, plan: BoxInput, problems: dict[int, Problem]
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's Frame; and whether it has an EXIF rotation that only YOLO's convention speaks for."""
    settings, is_presumed = plan.settings, plan.format == "yolo" and not plan.settings.boxes_drawn_on
    if is_presumed:  # its trainers load images upright
        settings = dataclasses.replace(settings, boxes_drawn_on="upright")
    has_boxes = drawn.counts[rows] > 0
    frames = []
    for row, (original, stated, needed) in enumerate(
        zip(originals, drawn.sizes[rows].tolist(), has_boxes, strict=True)
    ):
        frame = Frame(*original[0], exif.UPRIGHT)
        try:
            frame = (
                geometry.frame_of(*original, tuple(stated) if min(stated) > 0 else None, settings) if needed else frame
            )
        except Unusable as flaw:
            problems[row] = Problem(flaw.reason, flaw.detail)
        frames.append(frame)
    is_turned = np.array([orientation != exif.UPRIGHT for _, orientation in originals])
    return np.array(frames, np.float64), is_turned & has_boxes & is_presumed


def commonest_classes(boxes: pa.ListArray) -> pa.Array:
    """The class that has the most boxes in each image, for --stratify. Of equals, the first by name."""
    owners, names = pc.list_parent_indices(boxes), boxes.flatten().field("name")
    counted = pa.table({"owner": owners, "name": names}).group_by(["owner", "name"], use_threads=False)
    ranked = counted.aggregate([([], "count_all")]).sort_by([("count_all", "descending"), ("name", "ascending")])
    return col.one_array(ranked["name"].take(pc.index_in(np.arange(len(boxes)), ranked["owner"].combine_chunks())))
