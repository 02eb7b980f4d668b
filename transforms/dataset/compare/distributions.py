"""Compares each feature's values, over all splits together, since a split by time changes every day."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...core.schema import Feature
from ..readers.display import shorten, spell_token
from ..statistics.remarks import Entry, spell_number
from .changes import Change, Thresholds, percent
from .distances import Shares, Shift, Spread, is_chance, noise, number_shift, token_shift, value_count

_SHOWN_SHIFT, _SHOWN_MISSING = 0.05, 0.01
_FAR_FACTOR, _FAR_SHARE, _FAR_VALUES = 10, 0.015, 5
_TIME_RANGES = [(3e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]  # 1979 to 2096, in s, ms, µs and ns
Entries = Sequence[Entry]  # one for each split


@dataclasses.dataclass(frozen=True)
class Judge:
    thresholds: Thresholds
    chance: float  # for one test
    growth: float  # the share of the new examples that the old data set had no room for

    def feature(self, feature: Feature, old: Entries, new: Entries) -> Iterator[Change]:
        name, sizes = feature.name, (_total(old, "count"), _total(new, "count"))
        examples = (sizes[0] + _total(old, "missing"), sizes[1] + _total(new, "missing"))
        yield from self.gaps(name, old, new)
        if not all(sizes):
            return
        if _all_have("unknown", old, new):
            values = (sum(map(value_count, old)), sum(map(value_count, new)))
            known = values[0] - _total(old, "unknown")
            if values[1] == _total(new, "unknown") and not is_chance(known, *examples, self.chance):
                yield Change("distributions", name, "every token is now unknown or missing", True)
                return
        if _all_have("commonest", old, new):
            yield from self.tokens("distributions", name, Shares.of(old), Shares.of(new), sizes)
        elif _all_have("min", old, new):
            yield from self._numbers(name, "", old, new, sizes)
        is_picture = feature.content in ("image", "mask") or _all_have("width", old, new)
        for part in ("width", "height", "brightness") if is_picture else ("lengths",):
            if _all_have(part, old, new) and (
                feature.shape or part != "lengths" or not _all_have("commonest", old, new)
            ):
                olds, news = ([entry[part] for entry in entries if part in entry] for entries in (old, new))
                yield from self._numbers(name, f"{part}: ", olds, news, (_total(olds, "count"), _total(news, "count")))

    def gaps(self, name: str, old: Entries, new: Entries) -> Iterator[Change]:
        sizes = (_total(old, "count"), _total(new, "count"))
        gaps = (_total(old, "missing"), _total(new, "missing"))
        examples = (sizes[0] + gaps[0], sizes[1] + gaps[1])
        yield from self.missing(name, _shares(gaps, examples), examples)
        if all(sizes) and _all_have("missing_values", old, new):
            gaps = (_total(old, "missing_values"), _total(new, "missing_values"))
            values = (gaps[0] + _total(old, "values"), gaps[1] + _total(new, "values"))
            yield from self.missing(name, _shares(gaps, values), sizes, "values in lists")

    def tokens(self, section: str, name: str, old: Shares, new: Shares, sizes: tuple[int, int]) -> Iterator[Change]:
        shift = token_shift(old, new, sizes, self.chance)
        moves = new.gains_over(old)
        for token, loss in old.gains_over(new).items():
            moves[token] = max(loss, moves.get(token, 0))

        def share(shares: Shares, token: Any) -> str:
            return percent(shares.least[token]) if token in shares.least else "rare" if shares.unlisted else "0%"

        largest = [token for token in sorted(moves, key=moves.__getitem__, reverse=True)[:3] if moves[token]]
        text = ", ".join(f"{shorten(spell_token(t), 40)} {share(old, t)} -> {share(new, t)}" for t in largest)
        yield from self._judged(section, name, shift, text, always=section == "classes")

    def missing(self, name: str, shares: Sequence[float], sizes: tuple[int, int], of: str = "") -> Iterator[Change]:
        before, after = shares
        is_emptied = after == 1 and not is_chance((1 - before) * sizes[0], *sizes, self.chance)
        limit = self.thresholds.max_missing
        fails = after - before > max(limit, noise(*sizes, self.chance)) or (is_emptied and limit < 1)
        if fails or abs(after - before) >= _SHOWN_MISSING or after == 1 > before:
            text = f"missing{f' {of}' * bool(of)}: {percent(before)} -> {percent(after)}"
            yield Change("distributions", name, text, fails, {"check": "missing", "old": before, "new": after})

    def _numbers(self, name: str, part: str, old: Entries, new: Entries, sizes: tuple[int, int]) -> Iterator[Change]:
        before, after = Spread.of(old), Spread.of(new)
        if not before.total or not after.total:
            return
        (old_low, old_top), (new_low, new_top) = _range(old), _range(new)
        text = f"{part}mean {_mean(old)} -> {_mean(new)}, range {_spell_range(old)} -> {_spell_range(new)}"
        is_time = isinstance(old_low, int) and any(a <= old_low and new_top <= b for a, b in _TIME_RANGES)
        if is_time and old_low <= new_low and old_top < new_top:
            yield Change("distributions", name, f"{text}; these look like times that move on")
            return
        shifts, alarm = [number_shift(before, after, old_top, sizes, self.chance)], ""
        # A feature that is mostly zero hardly shifts as a whole, whatever becomes of its other values.
        rare_old, rare_new = Spread.of(old, with_zeros=False), Spread.of(new, with_zeros=False)
        rare = (min(sizes[0], rare_old.total), min(sizes[1], rare_new.total))
        if all(rare):
            shifts.append(number_shift(rare_old, rare_new, old_top, rare, self.chance))
            far = _FAR_FACTOR * max(-old_low, old_top)
            outside = float(1 - rare_new.share_up_to(far) + rare_new.share_up_to(-far))
            if outside >= _FAR_SHARE and outside * rare[1] >= _FAR_VALUES:
                alarm = f"{percent(outside)} of the values other than 0 are over {_FAR_FACTOR} times any old one"
        elif not is_chance(rare[0], *sizes, self.chance):
            alarm = "every value is now 0" if new_low == new_top == 0 else ""
        if alarm:
            yield Change("distributions", name, f"{text}; {alarm}", self.thresholds.max_shift < 1, {"check": "range"})
        else:
            yield from self._judged("distributions", name, max(shifts, key=self._excess), text)

    def _excess(self, shift: Shift) -> float:
        """Growth may bring later dates, higher ids and new tokens, in proportion to itself."""
        return shift.distance - min(self.growth, shift.novel) - max(self.thresholds.max_shift, shift.noise)

    def _judged(self, section: str, name: str, shift: Shift, text: str, always: bool = False) -> Iterator[Change]:
        fails = self._excess(shift) > 1e-9
        if fails or shift.distance >= (0.0005 if always else max(_SHOWN_SHIFT, shift.noise)):
            facts = {"check": "shift", "shift": round(shift.distance, 4), "noise": round(min(1, shift.noise), 4)}
            yield Change(section, name, f"{text} (shift {percent(shift.distance)})", fails, facts)


def pooled_classes(report: Mapping[str, Any]) -> dict[str, int]:
    """Examples by class; or by tag, or pixels by class, where the job counts those."""
    by_split = report.get("class_pixels") or report.get("tags")
    totals: dict[str, int] = {}
    for counts in (by_split or {name: split.get("classes", {}) for name, split in report["splits"].items()}).values():
        for name, count in counts.items():
            totals[name] = totals.get(name, 0) + count
    return totals


def _shares(counts: Sequence[int], totals: Sequence[int]) -> list[float]:
    return [count / max(1, total) for count, total in zip(counts, totals, strict=True)]


def _total(entries: Entries, key: str) -> int:
    return sum(entry.get(key, 0) for entry in entries)


def _all_have(key: str, *sides: Entries) -> bool:
    """Going by each side's largest split, since a small one may lack a value."""
    return all(key in max(entries, key=lambda entry: entry["count"]) for entries in sides)


def _range(entries: Entries) -> tuple[float, float]:
    known = [entry for entry in entries if "histogram" in entry]
    return min(entry["min"] for entry in known), max(entry["max"] for entry in known)


def _spell_range(entries: Entries) -> str:
    return " to ".join(map(spell_number, _range(entries)))


def _mean(entries: Entries) -> str:
    pairs = [(entry["mean"], sum(entry["histogram"]["counts"])) for entry in entries if "histogram" in entry]
    return spell_number(sum(mean * count for mean, count in pairs) / sum(count for _, count in pairs))
