"""What the `segmentation` job learns from all its examples, and the files that say so."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ... import storage
from ...core.contents import Contents
from ...core.escaping import name_text
from ...core.schema import Feature, Schema
from ...core.split_spec import is_train
from ...formats.images.tones import Tones
from ...stages.split.assign import in_split
from ..images.conversions import Conversions
from .classes import Classes
from .readings import Readings
from .statistics import Tally
from .two_level import HALF

STEP_REPORTS = ("preprocessing_report.json", "class_dict.json")
_FIELD = "class"


class MaskTotals(NamedTuple):
    tallies: dict[str, Tally]  # by split
    sizes: set[tuple[int, int]]  # two are enough to know that they vary
    conversions: Conversions
    readings: Readings
    overlap: int  # pixels to which merged masks gave different classes

    @staticmethod
    def of(table: pa.Table) -> "MaskTotals":
        names = table[col.SPLIT].combine_chunks().dictionary.to_pylist()
        tallies = {name: Tally.of(rows["counts"]) for name in names if len(rows := in_split(table, name))}
        table = table.filter(table[col.SPLIT].is_valid())
        return MaskTotals(
            tallies,
            set(zip(table["height"].to_pylist(), table["width"].to_pylist(), strict=True)),
            Conversions.of(table),
            Readings.of(table["readings"]),
            pc.sum(table["overlap"]).as_py() or 0,
        )

    @staticmethod
    def merge(parts: "list[MaskTotals]") -> "MaskTotals":
        names = sorted({name for part in parts for name in part.tallies})
        return MaskTotals(
            {name: Tally.merge([part.tallies[name] for part in parts if name in part.tallies]) for name in names},
            set(sorted(set().union(*(part.sizes for part in parts)))[:2]),
            Conversions.merge([part.conversions for part in parts]),
            Readings.merge([part.readings for part in parts]),
            sum(part.overlap for part in parts),
        )


def describe(totals: MaskTotals, classes: Classes, tones: Tones) -> Contents:
    totals.conversions.refuse_further_pages()
    readings = totals.readings
    seen = np.flatnonzero(Tally.merge(list(totals.tallies.values())).pixels).tolist()
    readings.check(classes, set(seen))
    names = list(classes.names) or [str(id_) for id_ in range(max(set(seen) - {classes.void}, default=0) + 1)]
    height, width = min(totals.sizes) if len(totals.sizes) == 1 else (None, None)
    features = [
        Feature("image", "bytes", content="image", decoded_shape=(height, width, 3)),
        Feature("mask", "bytes", content="mask", decoded_shape=(height, width, 1), vocabulary=_FIELD),
        Feature("height", "int64"),
        Feature("width", "int64"),
        Feature("key", "bytes", content="text"),
    ]
    unknown = {name_text(source): pixels for source, pixels in sorted(readings.unknown.items())}
    files = _step_reports(totals, names, classes)
    files["class_stats.json"] = storage.json_bytes(_class_stats(totals, names, classes.void))
    files["unknown_pixels.json"] = storage.json_bytes(unknown)

    void_name = f" ({names[classes.void]})" if classes.void < len(classes.names) else ""
    origin = "the class file" if classes.names != tuple(map(str, classes.values)) else "the masks' own values"
    notes = [f"classes: {len(names)}, from {origin}; void is {classes.void}{void_name}"]
    if unknown:
        notes.append(
            f"{readings.unknown.total():,} pixels in {len(unknown):,} masks match no class and became void; "
            "see unknown_pixels.json"
        )
    cut = {"masks": readings.counts["cut"], "threshold": classes.threshold or HALF, "changed_pixels": readings.rounded}
    if cut["masks"]:
        notes.append(
            "{masks:,} masks are black and white (--mask-threshold {threshold}); "
            "{changed_pixels:,} grey pixels were changed to one of the two".format(**cut)
        )
    if totals.overlap:
        notes.append(f"merged masks disagree on {totals.overlap:,} pixels, which have the class of the last by name")
    report = {
        "void_id": classes.void,
        "class_pixels": {
            split: dict(zip(names, tally.pixels.tolist(), strict=False))
            for split, tally in sorted(totals.tallies.items())
        },
        "unknown_pixels": {"masks": len(unknown), "pixels": readings.unknown.total()},
    }
    report |= {"two_level_masks": cut} if cut["masks"] else {}
    report |= {"overlapping_pixels": totals.overlap} if totals.overlap else {}
    return totals.conversions.added_to(Contents(Schema(features), {_FIELD: names}, files, report, notes), tones)


def _step_reports(totals: MaskTotals, names: list[str], classes: Classes) -> dict[str, bytes]:
    """Later steps of a SageMaker pipeline read these, so their form is fixed."""
    sizes = dict.fromkeys(("train", "val", "test"), 0) | {name: t.masks for name, t in sorted(totals.tallies.items())}
    report = {"preprocessing": {"dataset": {f"num_{name}_samples": size for name, size in sizes.items()}}}
    class_dict = dict(enumerate(zip(names, classes.colours or [None] * len(names), strict=True)))
    texts = (json.dumps(content, indent=2).encode() for content in (report, class_dict))
    return dict(zip(STEP_REPORTS, texts, strict=True))


def _class_stats(totals: MaskTotals, names: list[str], void: int) -> dict[str, object]:
    train = Tally.merge([tally for name, tally in totals.tallies.items() if is_train(name)])
    splits = {
        name: {
            "pixels": tally.pixels[: len(names)].tolist(),
            "masks": tally.masks_with[: len(names)].tolist(),
            "void_pixels": int(tally.pixels[void]),
        }
        for name, tally in sorted(totals.tallies.items())
    }
    weights = train.weights(void)[: len(names)].round(6).tolist()
    return {"classes": names, "void_id": void, "weights": weights, "splits": splits}
