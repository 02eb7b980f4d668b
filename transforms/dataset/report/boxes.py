"""The report's section on boxes: what became of them, and their classes and sizes."""

from collections.abc import Iterator
from typing import Any

from .markup import Markup, aside, bar, table, tag

_CLASSES, _SPLITS = 100, 6


def box_tables(report: dict[str, Any]) -> Iterator[Markup]:
    if not (boxes := report.get("boxes")):
        return
    counts = {name: boxes[name] for name in ("found", "written")} | boxes["dropped"]
    counts |= {name: boxes[name] for name in ("rejected", "left_out", "clipped", "cut_by_crop", "images_without_boxes")}
    yield table([name.replace("_", " ") for name in counts], [counts.values()])
    splits, sizes = list(report["splits"])[:_SPLITS], boxes["sizes"]
    if not sizes:
        return

    def row(name: str) -> list[Any]:
        in_splits = (boxes["classes"].get(split, {}).get(name) for split in splits)
        total = sum(sizes[name].values())
        by_size = (bar(count / total, count) for count in sizes[name].values())
        return [name, total, *(tag("span", n) if n else tag("span", "none", class_="bad") for n in in_splits), *by_size]

    names = sorted(sizes, key=lambda name: -sum(sizes[name].values()))
    yield table(["class", "boxes", *splits, *sizes[names[0]]], map(row, names[:_CLASSES]))
    yield aside("As in COCO, a small object covers under 32 x 32 stored pixels, and a large one 96 x 96 or more.")
    if len(names) > _CLASSES:
        yield aside(f"The {_CLASSES} largest of {len(names):,} classes; report.json has all.")
