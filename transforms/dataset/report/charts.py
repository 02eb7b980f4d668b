"""Small charts of one feature, side by side on the same scales: of its splits, or of two data sets."""

import collections
from collections.abc import Iterator, Sequence

from ..readers.display import shorten, spell_token
from ..statistics.remarks import Entry, spell_number
from .markup import Markup, bar, tag

_BARS, _TOKENS = 40, 6


def chart_rows(name: str, entries: Sequence[Entry]) -> Iterator[Markup]:
    """Table rows, with a cell for each entry."""

    def row(aspect: str, cells: Sequence[object]) -> Markup:
        return tag("tr", tag("td", tag("code", name), tag("small", aspect)), (tag("td", cell) for cell in cells))

    def have(key: str) -> bool:
        return any(key in entry for entry in entries)

    parts = {"width": "width", "height": "height", "brightness": "brightness, 0 to 1"}
    if have("commonest"):
        yield row("commonest", list(zip(token_bars(entries), map(_counts, entries), strict=True)))
    elif have("min"):
        yield row("values", list(zip(histograms(entries), map(_counts, entries), strict=True)))
    if have("channel_mean"):
        yield row("channels, 0 to 1", list(map(_channels, entries)))
    if have("values") or not any(map(have, ("commonest", "min", "width"))):
        parts["lengths"] = "lengths"
    for key, aspect in parts.items():
        if have(key):
            yield row(aspect, histograms([entry.get(key, {}) for entry in entries]))


def histograms(entries: Sequence[Entry]) -> list[Markup]:
    """The bins are powers of two wide and start at multiples of that, so narrow ones add up to wide ones exactly."""
    drawn = [entry for entry in entries if "histogram" in entry]
    if not drawn:
        return [tag("span", "no values", class_="bad")] * len(entries)
    least, most = min(entry["min"] for entry in drawn), max(entry["max"] for entry in drawn)
    if least == most:
        return [tag("div", f"always {spell_number(least)}" if "histogram" in e else "no values") for e in entries]
    edges = [entry["histogram"]["edges"] for entry in drawn]
    low, high, width = min(e[0] for e in edges), max(e[-2] for e in edges), max(e[1] - e[0] for e in edges)
    while high // width - low // width >= _BARS:
        width *= 2
    first, count = int(low // width), int(high // width - low // width) + 1

    def shares(entry: Entry) -> dict[int, float]:
        found: dict[int, float] = collections.defaultdict(float)
        counts = entry["histogram"]["counts"]
        for edge, number in zip(entry["histogram"]["edges"], counts, strict=False):
            found[int(edge // width) - first] += number / sum(counts)
        return found

    tallest = max(max(shares(entry).values()) for entry in drawn)

    def chart(entry: Entry) -> Markup:
        if "histogram" not in entry:
            return tag("span", "no values", class_="bad")
        heights = {place: max(2, round(100 * share / tallest)) for place, share in shares(entry).items() if share}
        path = "".join(f"M{10 * place} 100v-{height}h9v{height}z" for place, height in heights.items())
        svg = tag("svg", tag("path", d=path), viewBox=f"0 0 {10 * count} 100", preserveAspectRatio="none")
        axis = tag("div", (tag("span", spell_number(end)) for end in (least, most)), class_="axis")
        mean, std, smallest, largest = (spell_number(entry[key]) for key in ("mean", "std", "min", "max"))
        return tag("div", svg, axis, f"mean {mean} ± {std}, from {smallest} to {largest}")

    return list(map(chart, entries))


def token_bars(entries: Sequence[Entry]) -> list[Markup]:
    """The same tokens in each, so that their bars can be compared."""
    shares = [
        {
            spell_token(one["token"]): one["count"] / entry.get("values", entry["count"] + entry["missing"])
            for one in listed
        }
        for entry in entries
        for listed in [entry.get("commonest", [])]
    ]
    weights: dict[str, float] = collections.defaultdict(float)
    for entry, some in zip(entries, shares, strict=True):
        for token, share in some.items():
            weights[token] += share * entry["count"]
    shown = sorted(weights, key=weights.__getitem__, reverse=True)[:_TOKENS]
    largest = max((some.get(token, 0) for some in shares for token in shown), default=1)

    def line(token: str, share: float | None, is_whole: bool) -> Markup:
        caption = ("0" if is_whole else "–") if share is None else _percent(share)
        label = tag("span", shorten(token if token.strip() else repr(token), 60))
        return tag("div", label, bar((share or 0) / largest, caption), class_="token")

    return [
        tag("div", (line(token, some.get(token), entry.get("distinct") == len(some)) for token in shown))
        for entry, some in zip(entries, shares, strict=True)
    ]


def _counts(entry: Entry) -> Markup:
    facts = [f"{entry['distinct']:,} distinct"] if entry.get("distinct") else []
    if entry.get("unknown"):
        facts.append(f"{_percent(entry['unknown_share'])} unknown")
    if entry.get("missing"):
        facts.append(
            f"{entry['missing']:,} missing ({_percent(entry['missing'] / (entry['count'] + entry['missing']))})"
        )
    facts += [f"{entry[key]:,} {key.replace('_', ' ')}" for key in ("missing_values", "infinite") if entry.get(key)]
    return tag("div", ", ".join(facts), class_="note")


def _channels(entry: Entry) -> list[Markup]:
    return [
        tag("div", f"{name} ", tag("code", ", ".join(f"{value:.3f}" for value in entry[f"channel_{name}"])))
        for name in ("mean", "std")
        if f"channel_{name}" in entry
    ]


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "<0.1%"
