"""The report's section on duplicates, with copies of a picture side by side."""

from collections.abc import Iterator
from typing import Any

from ...blobs import Blob, blob_column, read_blobs
from ...core.schema import Feature
from ...errors import Unusable
from .markup import Markup, aside, table, tag
from .pictures import draw

_SETS, _THUMBNAILS = 10, 4
_IMAGE = Feature("image", "bytes", content="image")


def duplicate_sets(found: dict[str, Any], originals: dict[str, Blob]) -> Iterator[Markup]:
    """`found` is the `duplicates` of report.json. `originals` has the pictures of its members, by source."""
    if not found["sets"]:
        yield aside("No two examples have the same content.")
        return
    counts = {"sets": "sets of copies", "extra_copies": "extra copies", "across_splits": "sets across splits"}
    counts |= {"label_conflicts": "label conflicts", "dropped": "dropped", "joining_groups": "sets that join groups"}
    counts = {name: heading for name, heading in counts.items() if name in found}
    yield table(counts.values(), [[found[name] for name in counts]])

    def row(sample: dict[str, Any]) -> list[Any]:
        flaws = ["across splits"] * sample["across_splits"] + ["label conflict"] * sample["label_conflict"]
        members = sample["members"]
        figures = [_figure(member, originals) for member in members[:_THUMBNAILS]] if originals else []
        lines = [tag("div", tag("code", member["source"]), " ", _fate(member)) for member in members]
        sheet = tag("div", figures, class_="sheet copies") if figures else None
        return [sample["copies"], tag("span", ", ".join(flaws), class_="bad"), [sheet, lines]]

    if found["samples"]:
        yield table(["copies", "problem", "examples"], map(row, found["samples"][:_SETS]))
        if len(found["samples"]) > _SETS:
            yield aside("report.json lists more.")


def _fate(member: dict[str, Any]) -> str:
    label = "" if member.get("label") is None else f", labelled {member['label']}"
    return (f"in {member['split']}" if member["split"] else "dropped") + label


def _figure(member: dict[str, Any], originals: dict[str, Blob]) -> Markup | None:
    try:
        url = draw(_IMAGE, read_blobs(blob_column([originals[member["source"]]]))[0]).url
    except Unusable:  # under --no-verify
        return None
    caption = tag("figcaption", tag("code", member["source"].rpartition("/")[2]), tag("span", _fate(member)))
    return tag("figure", tag("img", src=url, alt=""), caption)
