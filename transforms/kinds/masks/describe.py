"""What the `segmentation` job learns from all its examples, and the files that say so."""

import itertools
import json
from collections import Counter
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
from ...errors import DataError
from ...stages.split.assign import in_split
from .classes import IGNORE, Classes
from .pairing import MASK
from .statistics import Tally

STEP_REPORTS = ("preprocessing_report.json", "class_dict.json")
_FIELD = "class"


class MaskTotals(NamedTuple):
    tallies: dict[str, Tally]  # by split
    sizes: set[tuple[int, int]]  # two are enough to know that they vary
    unknown: Counter[bytes]  # pixels, by mask file
    converted: Counter[str]
    legend: set[int]
    bordered: int  # masks that have 255 beside an id above 0
    binary: int  # masks that have 255, and otherwise only 0
    first_binary: list[bytes]

    @staticmethod
    def of(table: pa.Table) -> "MaskTotals":
        names = table[col.SPLIT].combine_chunks().dictionary.to_pylist()
        tallies = {name: Tally.of(rows["counts"]) for name in names if len(rows := in_split(table, name))}
        table = table.filter(table[col.SPLIT].is_valid())
        flawed = table.filter(pc.greater(table["unknown"], 0))
        binary = table[MASK + col.SOURCE].filter(pc.invert(table["beside_255"])).to_pylist()
        return MaskTotals(
            tallies,
            set(zip(table["height"].to_pylist(), table["width"].to_pylist(), strict=True)),
            Counter(dict(zip(flawed[MASK + col.SOURCE].to_pylist(), flawed["unknown"].to_pylist(), strict=True))),
            Counter(table["converted"].drop_null().to_pylist()),
            set(pc.list_flatten(table["legend"]).unique().to_pylist()),
            table["beside_255"].to_pylist().count(True),
            len(binary),
            sorted(binary)[:1],
        )

    @staticmethod
    def merge(parts: "list[MaskTotals]") -> "MaskTotals":
        names = sorted({name for part in parts for name in part.tallies})
        return MaskTotals(
            {name: Tally.merge([part.tallies[name] for part in parts if name in part.tallies]) for name in names},
            set(sorted(set().union(*(part.sizes for part in parts)))[:2]),
            sum((part.unknown for part in parts), Counter()),
            sum((part.converted for part in parts), Counter()),
            set().union(*(part.legend for part in parts)),
            sum(part.bordered for part in parts),
            sum(part.binary for part in parts),
            sorted(source for part in parts for source in part.first_binary)[:1],
        )


def describe(totals: MaskTotals, classes: Classes, void_is_given: bool) -> Contents:
    _check_palettes(totals.legend)
    seen = np.flatnonzero(Tally.merge(list(totals.tallies.values())).pixels).tolist()
    if not classes.colours and not void_is_given and classes.void == IGNORE:
        _check_255_is_void(totals)
    names = list(classes.names) or [str(id_) for id_ in range(max(set(seen) - {classes.void}, default=0) + 1)]
    height, width = min(totals.sizes) if len(totals.sizes) == 1 else (None, None)
    features = [
        Feature("image", "bytes", content="image", decoded_shape=(height, width, 3)),
        Feature("mask", "bytes", content="mask", decoded_shape=(height, width, 1), vocabulary=_FIELD),
        Feature("height", "int64"),
        Feature("width", "int64"),
        Feature("key", "bytes", content="text"),
    ]
    unknown = {name_text(source): pixels for source, pixels in sorted(totals.unknown.items())}
    files = _step_reports(totals, names, classes)
    files["class_stats.json"] = storage.json_bytes(_class_stats(totals, names, classes.void))
    files["unknown_pixels.json"] = storage.json_bytes(unknown)

    void_name = f" ({names[classes.void]})" if classes.void < len(classes.names) else ""
    origin = "the class file" if classes.names else "the masks' own values"
    notes = [f"classes: {len(names)}, from {origin}; void is {classes.void}{void_name}"]
    if unknown:
        notes.append(
            f"{totals.unknown.total():,} pixels in {len(unknown):,} masks match no class and became void; "
            "see unknown_pixels.json"
        )
    converted = dict(sorted(totals.converted.items()))
    if converted:
        notes.append("converted: " + ", ".join(f"{count:,} {reason}" for reason, count in converted.items()))
    report = {
        "void_id": classes.void,
        "class_pixels": {
            split: dict(zip(names, tally.pixels.tolist(), strict=False))
            for split, tally in sorted(totals.tallies.items())
        },
        "unknown_pixels": {"masks": len(unknown), "pixels": totals.unknown.total()},
        "converted": converted,
    }
    return Contents(Schema(features), {_FIELD: names}, files, report, notes)


def _check_255_is_void(totals: MaskTotals) -> None:
    """A border runs round objects, so it seldom comes alone. Where it mostly does, 255 is more likely the object."""
    if totals.binary and totals.binary >= totals.bordered:
        raise DataError(
            f"{totals.binary:,} of the masks, such as {name_text(totals.first_binary[0])}, hold only 0 and 255, and "
            "255 means void, so they would show no object. If 255 is a class, give a --class-file with the lines "
            "'background,0' and 'object,255', and save all masks with those values. If it is void, add --void 255."
        )


def _check_palettes(legend: set[int]) -> None:
    """PNG optimisers number each file's colours afresh, and the indices are then no classes."""
    by_index = Counter(entry & 0xFF for entry in legend)
    for first, second in itertools.pairwise(sorted(legend)):
        if first >> 8 == second >> 8 and by_index[first & 0xFF] + by_index[second & 0xFF] > 2:
            raise DataError(
                f"the masks' palettes disagree: the colour {tuple((first >> 8).to_bytes(3))} has index {first & 0xFF} "
                f"in one and {second & 0xFF} in another. Give a --class-file with each class's colour."
            )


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
