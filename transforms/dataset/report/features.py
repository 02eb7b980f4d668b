"""The report's sections on what each feature holds, and on odd images."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from ..readers.display import shorten
from ..statistics.pictures import Pictures
from ..statistics.remarks import Entry, odd_counts
from ..statistics.summary import Summaries
from .charts import chart_rows
from .markup import Markup, aside, tag

_FEATURES, _SPLITS, _THUMBNAILS = 100, 4, 6


def feature_charts(features: Mapping[str, Mapping[str, Entry]]) -> Iterator[Markup]:
    """`features` has each feature's entries by the heading of their column."""
    if features:
        columns = list(next(iter(features.values())))[:_SPLITS]
        yield _chart_table(columns, dict(itertools.islice(features.items(), _FEATURES)))
    if len(features) > _FEATURES:
        yield aside(f"The first {_FEATURES} of {len(features):,} features; report.json has all.")


def odd_images(features: Mapping[str, Mapping[str, Entry]], summaries: Mapping[str, Summaries]) -> Iterator[Markup]:
    for name, by_split in features.items():
        found = {
            split: values for split, some in summaries.items() if isinstance(values := some[name].values, Pictures)
        }
        if counts := odd_counts(by_split):
            yield aside(tag("code", name), ": ", ", ".join(f"{count:,} {kind}" for kind, count in counts.items()), ".")
            yield tag("div", (_figures(kind, found) for kind in counts), class_="sheet")


def _chart_table(columns: Sequence[str], features: Mapping[str, Mapping[str, Entry]]) -> Markup:
    heading = tag("tr", (tag("th", name) for name in ("feature", *columns)))
    rows = (chart_rows(name, [entries[column] for column in columns]) for name, entries in features.items())
    return tag("div", tag("table", heading, rows, class_="charts"), class_="scroll")


def _figures(kind: str, by_split: Mapping[str, Pictures]) -> Iterator[Markup]:
    drawn = [(split, key, url) for split, pictures in by_split.items() for key, url in pictures.odd[kind] if url]
    for split, key, url in drawn[:_THUMBNAILS]:
        caption = tag("figcaption", tag("b", kind), tag("span", key), title=shorten(key, 300))
        yield tag("figure", tag("img", src=url, alt=shorten(key)), tag("small", split), caption)
