"""What the `detection` job learns from all its examples, and the features that it makes of them."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...blobs import read_blobs
from ...core.contents import Contents
from ...core.schema import Feature, Schema
from ...dataset.boxes import CLASS_FIELD, CLASS_NAME, IMAGE, LABEL
from ...dataset.example import Columns
from ...errors import DataError
from ...formats.images.formats import format_of
from ..images.conversions import Conversions
from ..layouts.file_layout import unclear
from ..layouts.sections import some
from .annotations import CORNERS
from .classes import Classes, label_map, vocabularies, with_found
from .convert import TALLIES
from .drawn import BOXES_READ
from .pairing import UNANNOTATED
from .plan import BoxInput

LABEL_MAP = "label_map.pbtxt"
SIZES = {"small": 32**2, "medium": 96**2, "large": np.inf}  # COCO's, by the area in pixels that each stays below
_NO_SPLIT = ""
# The features with a value for each box: their fields in `boxes`, and their types.
_OF_BOXES: dict[str, tuple[str, Any]] = {f"image/object/bbox/{corner}": (corner, "float32") for corner in CORNERS} | {
    "image/object/is_crowd": ("is_crowd", "int64"),
    "image/object/difficult": ("difficult", "int64"),
    "image/object/area": ("area", "float32"),
}


class BoxTotals(NamedTuple):
    boxes: Counter[tuple[str, str, int]]  # by split, class and place in SIZES
    tallies: Counter[tuple[str, str]]  # by split: the TALLIES, and the `images` and those `without_boxes`
    most: int  # boxes in one image
    sizes: set[tuple[int, int]]  # of images; two are enough to know that they vary
    conversions: Conversions

    @staticmethod
    def of(table: pa.Table) -> "BoxTotals":
        lists, splits = col.one_array(table["boxes"]), table[col.SPLIT].cast(pa.string()).fill_null(_NO_SPLIT)
        boxes, lengths = lists.flatten(), pc.list_value_length(lists).to_numpy()
        sizes = np.searchsorted(list(SIZES.values()), boxes.field("area").to_numpy(), "right")
        each = {
            "split": splits.take(np.repeat(np.arange(len(table)), lengths)),
            "name": boxes.field("name"),
            "size": sizes,
        }
        counted = pa.table(each).group_by(list(each), use_threads=False).aggregate([([], "count_all")]).to_pylist()
        flags = {name: col.numbers(table, name) for name in TALLIES}
        flags |= {"images": np.ones(len(table), int), "without_boxes": lengths == 0}
        rows = {split: np.asarray(pc.equal(splits, split)) for split in splits.unique().to_pylist()}
        return BoxTotals(
            Counter({(row["split"], row["name"], row["size"]): row["count_all"] for row in counted}),
            Counter({(split, name): int(flags[name][own].sum()) for split, own in rows.items() for name in flags}),
            int(lengths.max()),
            {(pick(table["height"]).as_py(), pick(table["width"]).as_py()) for pick in (pc.min, pc.max)},
            Conversions.of(table),
        )

    @staticmethod
    def merge(parts: "list[BoxTotals]") -> "BoxTotals":
        return BoxTotals(
            sum((part.boxes for part in parts), Counter()),
            sum((part.tallies for part in parts), Counter()),
            max(part.most for part in parts),
            set(sorted(set().union(*(part.sizes for part in parts)))[:2]),
            Conversions.merge([part.conversions for part in parts]),
        )

    def total(self, name: str) -> int:
        return sum(count for (split, own), count in self.tallies.items() if own == name and split != _NO_SPLIT)


def describe(totals: BoxTotals, plan: BoxInput, scanned: Counter[str], is_preview: bool) -> Contents[Classes]:
    """`scanned` has the counts of the ledger."""
    if not is_preview:
        _check(totals, plan)
    classes = with_found(plan.classes, {name for _, name, _ in totals.boxes}, plan.format == "yolo")
    report = _report(totals, plan, classes, scanned, is_preview)
    contents = Contents(
        _schema(totals),
        vocabularies(classes),
        {LABEL_MAP: label_map(classes)},
        {"boxes": report},
        [*plan.notes, *_notes(totals, plan, classes, report)],
        encoder=classes,
    )
    return plan.layout.added_to(contents)


def encode(examples: pa.Table, classes: Classes) -> Columns:
    lists, images = col.one_array(examples["boxes"]), read_blobs(examples["image"])
    boxes, offsets = lists.flatten(), np.append(0, pc.list_value_length(lists).to_numpy().cumsum()).astype(np.int32)
    places = pc.index_in(boxes.field("name"), pa.array(classes.values(), pa.string()))
    values = {name: boxes.field(field) for name, (field, _) in _OF_BOXES.items()}
    values |= {LABEL: pa.array(classes, pa.int64()).take(places), CLASS_NAME: boxes.field("name")}
    return {name: pa.ListArray.from_arrays(offsets, flat) for name, flat in values.items()} | {
        IMAGE: images,
        "image/format": [(format_of(image) or "").lower().encode() for image in images],
        "image/height": examples["height"],
        "image/width": examples["width"],
        "image/filename": examples["key"],
        "image/source_id": examples["source_id"].cast(pa.string()),
        "key": examples["key"],
    }


def _schema(totals: BoxTotals) -> Schema:
    height, width = min(totals.sizes) if len(totals.sizes) == 1 else (None, None)
    ragged: dict[str, Any] = {"shape": (None,), "pad_to": totals.most}
    return Schema(
        [
            Feature(IMAGE, "bytes", content="image", decoded_shape=(height, width, 3)),
            *(Feature(f"image/{name}", "bytes", content="text") for name in ("format", "filename", "source_id")),
            *(Feature(f"image/{name}", "int64") for name in ("height", "width")),
            Feature(LABEL, "int64", vocabulary=CLASS_FIELD, **ragged),
            Feature(CLASS_NAME, "bytes", content="text", **ragged),
            *(Feature(name, dtype, **ragged) for name, (_, dtype) in _OF_BOXES.items()),
            Feature("key", "bytes", content="text"),
        ]
    )


def _check(totals: BoxTotals, plan: BoxInput) -> None:
    """Stops where the result shows a usual reading to be wrong."""
    if not totals.boxes:
        raise DataError("the annotations give no box with an area for any usable image; see --box-format")
    if 2 * totals.total("fraction_like") > totals.boxes.total():
        choices = [("if they go from 0 to 1", "--box-units fractions"), ("if they are pixels", "--box-units pixels")]
        raise unclear("most boxes lie within the first pixel of their image", choices)
    if plan.settings.unannotated:
        return
    images, lacking = totals.total("images"), totals.total("unannotated")
    cause = f"{lacking:,} of {images:,} images have no annotation" if 2 * lacking > images else None
    for split in plan.layout.split_names + [split for split, _ in plan.layout.split_lists]:
        if 0 < totals.tallies[split, "images"] == totals.tallies[split, "unannotated"]:
            cause = f"no image of the split {split} has an annotation"
    if cause:
        choices = [
            ("to leave out all images without one", "--unannotated skip"),
            ("if they show no object", "--unannotated keep"),
        ]
        raise unclear(cause, choices)


def _report(
    totals: BoxTotals, plan: BoxInput, classes: Classes, scanned: Counter[str], is_preview: bool
) -> dict[str, Any]:
    by_class: dict[str, Counter[str]] = {}
    sizes = {name: dict.fromkeys(SIZES, 0) for name in classes.values()}
    for (split, name, size), count in sorted(totals.boxes.items()):
        if split != _NO_SPLIT:
            by_class.setdefault(split, Counter())[name] += count
            sizes[name][list(SIZES)[size]] += count
    written = sum(counts.total() for counts in by_class.values())
    dropped = {name: totals.total(name) for name in ("no_area", "cropped_out")}
    usable = totals.boxes.total() + sum(count for (_, name), count in totals.tallies.items() if name in dropped)
    rejected = scanned[BOXES_READ] - usable
    found = max(scanned[BOXES_READ], 0 if is_preview else sum(len(one.entries.boxes) for one in plan.files.values()))
    return {
        "format": plan.format,
        "found": found,
        "written": written,
        "dropped": dropped,
        "rejected": rejected,
        "left_out": found - written - sum(dropped.values()) - rejected,
        "clipped": totals.total("clipped"),
        "cut_by_crop": totals.total("cut_by_crop"),
        "images_without_boxes": totals.total("without_boxes"),
        "images_without_annotation": {"kept": totals.total("unannotated"), "left_out": scanned[UNANNOTATED]},
        "classes": {split: dict(counts) for split, counts in by_class.items()},
        "sizes": {name: counts for name, counts in sizes.items() if any(counts.values())},
    }


def _notes(totals: BoxTotals, plan: BoxInput, classes: Classes, report: dict[str, Any]) -> list[str]:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)

    fates = {
        "written": report["written"],
        "dropped without area": report["dropped"]["no_area"],
        "cropped out": report["dropped"]["cropped_out"],
        "in rejected images": report["rejected"],
        "in images that were left out": report["left_out"],
    }
    changes = listed({"clipped to their image": report["clipped"], "cut by the crop": report["cut_by_crop"]})
    notes = [f"boxes: {report['found']:,} found: {listed(fates)}" + f"; {changes}" * bool(changes)]
    notes.append(f"classes: {len(classes):,}, with ids {min(classes, default=0)} to {max(classes, default=0)}")
    if plan.format == "yolo" and not plan.yolo_names:
        notes[-1] += "; found no names for them, see --classes"
    spellings = Counter(name.casefold() for name in report["sizes"])
    if alike := [name for name in report["sizes"] if spellings[name.casefold()] > 1]:
        notes.append(f"classes that differ only in letter case: {some(alike)}")
    if plan.own_splits:
        notes.append("splits: as the annotations give them")
    if empty := report["images_without_boxes"]:
        lacking = totals.total("unannotated")
        notes.append(f"images without boxes: {empty:,}" + f", of which {lacking:,} have no annotation" * bool(lacking))
    if left_out := report["images_without_annotation"]["left_out"]:
        notes.append(f"left out: {left_out:,} images that have no annotation; see --unannotated")
    if turned := totals.total("taken_as_upright"):
        notes.append(
            f"{turned:,} images have an EXIF rotation. YOLO's boxes are for the upright image; see --boxes-drawn-on"
        )
    return notes
