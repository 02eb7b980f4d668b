"""The report's sample records: a contact sheet where they hold pictures, and a table where they do not."""

import itertools
from collections.abc import Iterator

from ..readers.display import Vocabularies, shorten, spell_value, summarize
from ..readers.messages import Values
from ..readers.pixels import is_picture
from ..readers.stored import StoredDataset
from .markup import Markup, aside, table, tag

_PICTURES, _ROWS, _COLUMNS, _SPLITS = 24, 8, 30, 4
_ROW_BUDGET_VALUES = 2_000_000
_CELL_LETTERS = 60


def samples(dataset: StoredDataset, vocabularies: Vocabularies, void: int | None) -> list[Markup]:
    """`void` is the id in masks that gets no colour."""
    pictures = [feature for feature in dataset.schema if is_picture(feature) and not feature.shape]
    image = next((feature for feature in pictures if feature.content != "mask"), None)
    mask = next((feature for feature in pictures if feature.content == "mask"), None)
    if image is None:
        return _rows(dataset, vocabularies)
    from .contact_sheet import contact_sheet  # a job without images should not wait for the codecs to load

    return contact_sheet(dataset, _from_each_split(dataset, _PICTURES), vocabularies, image, mask, void)


def _from_each_split(dataset: StoredDataset, count: int) -> Iterator[tuple[str, dict[str, Values]]]:
    """In turns, so that every split is seen however soon a budget is spent."""
    streams = {split: dataset.samples(split, count) for split in list(dataset.counts)[:_SPLITS]}
    turns = ((split, next(stream, None)) for _ in range(count) for split, stream in streams.items())
    return itertools.islice(((split, record) for split, record in turns if record is not None), count)


def _rows(dataset: StoredDataset, vocabularies: Vocabularies) -> list[Markup]:
    names, rows, spent = [feature.name for feature in dataset.schema][:_COLUMNS], [], 0
    for split, record in _from_each_split(dataset, _ROWS):
        summary = summarize(dataset.schema, record, vocabularies)
        cells = (spell_value(summary[name], brief=True) if name in summary else "" for name in names)
        rows.append([split, *(shorten(cell, _CELL_LETTERS) for cell in cells)])
        spent += sum(len(values.items) for values in record.values())
        if spent > _ROW_BUDGET_VALUES:
            break
    rows.sort(key=lambda row: list(dataset.counts).index(row[0]))
    more = len(dataset.schema) - len(names)
    ending = [aside(more, " more features are not shown.")] if more else []
    return [tag("div", table(["split", *names], rows), class_="records"), *ending] if rows else []
