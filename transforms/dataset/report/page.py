"""Lays out report.html from report.json, the manifest and a few records."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ...blobs import Blob
from ..readers.display import Vocabularies, shorten, spell_bytes, spell_token, spell_type
from ..readers.stored import StoredDataset
from ..statistics.summary import Summaries
from .boxes import box_tables
from .duplicates import duplicate_sets
from .features import feature_charts, odd_images
from .markup import Markup, aside, bar, table, tag, whole_page
from .samples import samples

_CLASSES, _RAREST_CLASSES, _SPLITS_COMPARED = 40, 10, 6
_TOKENS, _ROWS = 24, 200


def render_report(
    report: dict[str, Any],
    dataset: StoredDataset,
    vocabularies: Vocabularies,
    rejects: list[dict[str, Any]],
    summaries: Mapping[str, Summaries] | None = None,
    originals: dict[str, Blob] | None = None,
) -> bytes:
    """`rejects` holds a few of each reason. `summaries` bring thumbnails of odd images, and `originals` of copies."""
    sections = {
        "Splits": _splits(report, dataset),
        "Samples": samples(dataset, vocabularies, report.get("void_id")),
        "Class balance": _balance(report),
        "Boxes": box_tables(report),
        "Features": feature_charts(report.get("features", {})),
        "Odd images": odd_images(report.get("features", {}), summaries or {}),
        "Rejects": _rejects(report, rejects),
        "Duplicates and label conflicts": duplicate_sets(report["duplicates"], originals or {}),
        "Vocabularies": _vocabularies(vocabularies),
        "Schema": [_schema(dataset)],
        "Notes": [tag("div", note, class_="note") for note in report["notes"][:_ROWS]],
    }
    return whole_page(f"{report['name']}: data set report", _header(report), sections)


def _header(report: dict[str, Any]) -> Markup:
    figures = {name.replace("_", " "): count for name, count in report["inputs"].items()}
    tiles = (
        tag("li", tag("b", count), name, class_="bad" if count and name == "rejected" else "")
        for name, count in figures.items()
    )
    title = tag("h1", report["name"], tag("small", f"shardwright {report['job']}"))
    return tag("header", title, tag("ul", tiles, class_="tiles"))


def _splits(report: dict[str, Any], dataset: StoredDataset) -> Iterator[Markup]:
    total = report["inputs"]["written"]

    def row(name: str, split: dict[str, Any]) -> list[Any]:
        share = split["examples"] / total
        stored = spell_bytes(split["bytes"]) if split["shards"] else "plain files"
        return [name, split["examples"], bar(share, f"{share:.1%}"), split["shards"], stored]

    yield table(["split", "examples", "share", "shards", "size"], itertools.starmap(row, dataset.split_sizes().items()))
    for name, split in report["splits"].items():
        if split.get("excess"):
            yield aside(f"{name} is {split['excess']:,} over its target, since a group is never divided.")
    if report["empty_splits"]:
        yield aside(f"There were too few examples for: {', '.join(report['empty_splits'])}.")


def _balance(report: dict[str, Any]) -> Iterator[Markup]:
    by_split = report.get("class_pixels") or report.get("tags")
    by_split = by_split or {name: split.get("classes") for name, split in report["splits"].items()}
    by_split = dict(itertools.islice(((n, by_split[n]) for n in report["splits"] if by_split.get(n)), _SPLITS_COMPARED))
    totals: Counter[str] = Counter()
    for counts in by_split.values():
        totals.update(counts)
    if not totals:
        return
    shown = [name for name, _ in totals.most_common(_CLASSES)]
    if len(totals) > _CLASSES:
        shown[-_RAREST_CLASSES:] = heapq.nsmallest(_RAREST_CLASSES, reversed(totals), totals.__getitem__)[::-1]
    sums = {split: max(1, sum(counts.values())) for split, counts in by_split.items()}
    largest = max(counts.get(name, 0) / sums[split] for split, counts in by_split.items() for name in shown) or 1

    def cell(split: str, name: str) -> Markup:
        count = by_split[split].get(name, 0)
        share = count / sums[split]
        if not count:
            return bar(0, tag("span", "none", class_="bad"))
        percent = f"{share:.1%}" if share >= 0.001 else "<0.1%"
        return bar(share / largest, percent if "class_pixels" in report else f"{count:,} ({percent})")

    yield table(["class", *by_split], ([name, *(cell(split, name) for split in by_split)] for name in shown))
    if "tags" in report:
        yield aside("Shares of each split's tags. An image may have any number of them.")
    if "class_pixels" in report:
        yield aside("Shares of each split's pixels.")
    if len(totals) > _CLASSES:
        common = _CLASSES - _RAREST_CLASSES
        yield aside(f"The {common} largest and {_RAREST_CLASSES} smallest of {len(totals):,}; report.json has all.")


def _rejects(report: dict[str, Any], rejects: list[dict[str, Any]]) -> Iterator[Markup]:
    def example(reject: dict[str, Any]) -> Markup:
        line = "" if reject["line"] is None else f", line {reject['line']}"
        return tag("div", tag("code", reject["source"], line), ": ", reject["detail"])

    reasons = Counter(report["rejects"]).most_common(_ROWS)
    if not reasons:
        yield aside("Every input could be used.")
        return
    rows = ([reason, count, [example(r) for r in rejects if r["reason"] == reason]] for reason, count in reasons)
    yield table(["reason", "inputs", "for example"], rows)
    yield aside("rejects.jsonl lists them all.")


def _vocabularies(vocabularies: Vocabularies) -> Iterator[Markup]:
    def head(tokens: Any) -> Markup:
        chips = (tag("li", tag("small", n), shorten(spell_token(tokens[n]), 40)) for n in range(len(tokens))[:_TOKENS])
        return tag("ul", chips, tag("li", "…") if len(tokens) > _TOKENS else None, class_="chips")

    if vocabularies:
        rows = ([field, len(tokens), head(tokens)] for field, tokens in itertools.islice(vocabularies.items(), _ROWS))
        yield table(["field", "tokens", "first ids"], rows)


def _schema(dataset: StoredDataset) -> Markup:
    features = itertools.islice(dataset.schema, 5 * _ROWS)
    return table(["feature", "type"], ([tag("code", feature.name), spell_type(feature)] for feature in features))
