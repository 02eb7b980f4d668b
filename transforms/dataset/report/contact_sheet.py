"""The report's pictures, with their labels."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...core.schema import Feature
from ...errors import Unusable
from ..boxes import CLASS_FIELD, boxes_feature
from ..readers.display import Vocabularies, shorten, spell_token
from ..readers.drawing import boxes_in, colour_of
from ..readers.messages import Values
from ..readers.stored import StoredDataset
from .markup import Markup, aside, tag
from .pictures import draw

_BUDGET = 5_000_000  # in the units of Picture.cost: some tens of milliseconds


def contact_sheet(
    dataset: StoredDataset,
    records: Iterable[tuple[str, dict[str, Values]]],
    vocabularies: Vocabularies,
    image: Feature,
    mask: Feature | None,
    void: int | None,
) -> list[Markup]:
    figures: dict[str, list[Markup]] = {split: [] for split in dataset.counts}
    spent, classes = 0, set[int]()
    has_boxes = boxes_feature(dataset.schema) is not None
    for split, record in records:
        boxes = boxes_in(record) if has_boxes else None
        label, key = _label(dataset, record, vocabularies), _text(dataset, record, "key")
        try:
            picture = draw(
                image, record[image.name].items[0], record[mask.name].items[0] if mask else None, void, boxes
            )
        except Unusable as flaw:  # --no-verify lets such an image through
            shown = aside(f"Does not decode: {flaw}")
        else:
            shown = tag("img", src=picture.url, alt=shorten(label or key))
            spent, classes = spent + picture.cost, classes | picture.classes
        caption = tag("figcaption", tag("b", label), tag("span", key), title=shorten(key, 300))
        figures[split].append(tag("figure", shown, tag("small", split), caption))
        if spent > _BUDGET:
            break
    sheet = tag("div", figures.values(), class_="sheet masks" if mask or has_boxes else "sheet")
    if mask:
        return [sheet, _legend(classes, vocabularies.get(mask.vocabulary or "", ()), "void: not tinted")]
    return [sheet, _legend(classes, vocabularies.get(CLASS_FIELD, ()))] if has_boxes else [sheet]


def _legend(classes: set[int], names: Sequence[Any], blank: str | None = None) -> Markup:
    entries = (
        tag(
            "li",
            tag("i", style="background:#{:02x}{:02x}{:02x}".format(*colour_of(class_id))),
            spell_token(names[class_id]) if class_id < len(names) else str(class_id),
        )
        for class_id in sorted(classes)
    )
    return tag("ul", entries, blank and tag("li", tag("i"), blank), class_="legend")


def _label(dataset: StoredDataset, record: dict[str, Values], vocabularies: Vocabularies) -> str:
    """The text named `label`, or else the token of the first id that has one."""
    if label := _text(dataset, record, "label"):
        return label
    for feature in dataset.schema:
        tokens = vocabularies.get(feature.vocabulary or "")
        if tokens is not None and feature.dtype == "int64" and not feature.shape and feature.name in record:
            number = int(record[feature.name].items[0])
            return spell_token(tokens[number]) if 0 <= number < len(tokens) else "no label"
    return ""


def _text(dataset: StoredDataset, record: dict[str, Values], name: str) -> str:
    is_text = (
        name in record
        and name in dataset.schema
        and dataset.schema[name].content == "text"
        and not dataset.schema[name].shape
    )
    return record[name].items[0].decode(errors="backslashreplace") if is_text else ""
