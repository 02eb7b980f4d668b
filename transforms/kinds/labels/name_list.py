"""Matches the lines of a user's list, such as a label file, to listed files: by path, by name or by stem."""

import collections
import dataclasses
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import storage
from ...columns import DETAIL, GIVEN, IGNORED, LEFT_OUT, LINE, SKIP, SOURCE, decoded, optional
from ...core.batch import INLINE, Batch, Parcel, Rows, Spool, as_table
from ...core.escaping import encodable
from ...core.regroup import Each, Merge
from ...errors import DataError
from ...formats.delimited.dialect import ONE_COLUMN, name_key, read_sheet
from ..layouts.annotations import ANNOTATION

_FILE_HEADING = re.compile(r"(?:file|image|img)(?:s|name|path|id)?|name|path|id")
_CLASS_HEADING = re.compile(r"(?:class|label|category)(?:names?)?|classes|labels|categories|names?")
_IMAGE_AND_MORE = re.compile(
    r'"?(.+?\.(?:jpe?g|png|gif|bmp|tiff?|webp)(?="?[\s,;])|\S+(?=(?:\s+-?\d+)+$))', re.IGNORECASE
)


class Scope(NamedTuple):
    """The files that a list speaks of: those whose path starts with `folder`, and that are in no other split."""

    folder: str = ""
    split: str | None = None


class Entry(NamedTuple):
    name: str
    values: tuple[str, ...]
    source: str
    line: int
    scope: Scope = Scope()


def read_split_lists(lists: Iterable[tuple[str, str]], encoding: str = "utf-8") -> "NameList | None":
    """From each split's name and file. The value of each entry is its split."""
    entries = []
    for split, path in lists:
        lines = read_file_names(path, encoding)
        if not lines:
            raise DataError(f"--split-list: {path} names no files, so {split} would be empty")
        entries += [Entry(name, (split,), os.path.basename(path), line) for line, name in lines]
    return NameList(entries) if entries else None


def read_file_names(path: str, encoding: str = "utf-8") -> list[tuple[int, str]]:
    """Each line's number and text."""
    lines = _lines(path, encoding)
    first_cell = re.split("[,;\t]", lines[0][1])[0].strip('"') if lines else ""
    return lines[1:] if _is_heading(path, first_cell, _FILE_HEADING) else lines


def read_names(names_or_path: str, encoding: str = "utf-8") -> list[str]:
    """Names between commas, or those in the file at an absolute path: one on each line, or all on one."""
    if not storage.is_path(names_or_path):
        return [name.strip() for name in _composed(names_or_path).strip(", ").split(",")]
    names = [name for _, name in _lines(names_or_path, encoding)]
    if len(names) == 1:
        return list(filter(None, read_sheet(names_or_path, encoding=encoding, header=False).rows[0][1]))
    return names[1:] if names and _is_heading(names_or_path, names[0], _CLASS_HEADING) else names


def _lines(path: str, encoding: str) -> list[tuple[int, str]]:
    sheet = read_sheet(path, encoding=encoding, delimiter=ONE_COLUMN, header=False)
    return [(line, cells[0]) for line, cells in sheet.rows]


def _is_heading(path: str, cell: str, headings: re.Pattern[str]) -> bool:
    """Only in a spreadsheet's file: in a plain list, `label` is as likely a class."""
    return path.lower().endswith((".csv", ".tsv")) and headings.fullmatch(name_key(cell)) is not None


class NameList:
    def __init__(self, entries: Iterable[Entry]) -> None:
        by_name = collections.defaultdict(list)
        for entry in entries:
            by_name[entry.scope, _normal(entry.name)].append(entry)
        self.entries = list(by_name.values())  # those with the same name, together
        whole: dict[Scope, dict[str, int]] = collections.defaultdict(dict)
        starts: dict[Scope, dict[str, int]] = collections.defaultdict(dict)
        for number, ((scope, name), same) in enumerate(by_name.items()):
            whole[scope][name] = number
            if start := _IMAGE_AND_MORE.match(same[0].name):
                starts[scope][_normal(start[1])] = number
        narrowest_first = sorted(whole, key=lambda scope: -len(scope.folder))
        self._scopes = [(scope, _Endings(whole[scope]), _Endings(starts[scope])) for scope in narrowest_first]

    def find(self, path: str, split: str | None = None) -> tuple[int, bool]:
        """The number of the file's entries, or -1; and whether its name only starts their line, as in `a.jpg 3`."""
        parts = _composed(path).split("/")
        for scope, whole, starts in self._scopes:
            if path.startswith(scope.folder) and (not split or not scope.split or split == scope.split):
                if (number := whole.find(parts)) >= 0:
                    return number, False
                if (number := starts.find(parts)) >= 0:
                    return number, True
        return -1, False


class _Endings:
    def __init__(self, numbers: dict[str, int]) -> None:
        self._numbers = numbers
        self._folded = {name.casefold(): number for name, number in numbers.items()}
        self._depths = sorted({name.count("/") + 1 for name in numbers}, reverse=True)

    def find(self, parts: list[str]) -> int:
        """The number of the name that spells out most of the path's end, with or without its suffix; else -1."""
        for depth in self._depths:
            ending = "/".join(parts[-depth:])
            stem = posixpath.splitext(ending)[0]
            for name in (ending, stem):
                if name in self._numbers:
                    return self._numbers[name]
            for name in (ending.casefold(), stem.casefold()):
                if name in self._folded:
                    return self._folded[name]
        return -1


class MatchNames(beam.PTransform):
    """Batches of listed files -> the same, with the values of each file's entry in `columns`; null if it has none.

    `names` holds one Parcel, from whose value `pick` gives a NameList; or None, and the files pass as they are.
    A file is marked as a reject if its entries disagree, or if its entry fits other files too. An entry that fits no
    file becomes a reject row. `rank(table)` gives each file 0, 1 or 2: an entry goes to the lowest that it fits.
    """

    def __init__(
        self,
        names: beam.PCollection,
        columns: tuple[str, ...],
        *,
        pick: Callable[[Any], NameList | None] = lambda value: value,
        rank: Callable[[pa.Table], pa.Array] | None = None,
        spool: Spool = INLINE,
    ) -> None:
        super().__init__()
        self._names, self._matcher = names, _Matcher(columns, pick, rank, spool)

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        matcher, names = self._matcher, beam.pvalue.AsSingleton(self._names)
        files |= "Find" >> Each(matcher.find, names)
        hits = beam.pvalue.AsList(
            files
            | "Hits" >> Each(matcher.hits, names)
            | "Count" >> Merge(_merge_hits)
            | "Pack" >> Each(lambda table: [matcher.spool.parcel(table)])
        )
        matched = files | "Match" >> Each(matcher.match, names, hits)
        unmatched = self._names | "Unmatched" >> Each(matcher.unmatched, hits)
        return (matched, unmatched) | beam.Flatten()


_CLAIM = "_claim"  # the entry's number times _RANKS, plus the file's rank; negative without an entry
_STARTS_LINE, _PASSED_OVER, _RANKS = 3, 4, 5  # ranks after the caller's, and their number


def _composed(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def _normal(name: str) -> str:
    return posixpath.normpath(_composed(name).replace("\\", "/"))


def _merge_hits(parts: list[np.ndarray]) -> np.ndarray:
    """Sorted claims, each at most twice: enough to tell none, one and many."""
    numbers, counts = np.unique(np.concatenate(parts), return_counts=True)
    return np.repeat(numbers, np.minimum(counts, 2))


@dataclasses.dataclass(frozen=True)
class _Matcher:
    columns: tuple[str, ...]
    pick: Callable[[Any], NameList | None]
    rank: Callable[[pa.Table], pa.Array] | None
    spool: Spool

    def find(self, rows: Rows, parcel: Parcel) -> Iterator[Rows]:
        if not (names := self.pick(parcel.value)):
            yield rows
            return
        table = as_table(rows)
        paths = decoded(optional(table, "path", pa.binary()).fill_null(b""))
        found = np.array(list(map(names.find, paths, optional(table, GIVEN, pa.string()).to_pylist())), np.int64)
        numbers, only_starts = found.reshape(-1, 2).T
        ranks = np.where(only_starts, _STARTS_LINE, self.rank(table).to_numpy() if self.rank else 0)
        is_annotation = pc.match_substring_regex(table["key"], ANNOTATION, ignore_case=True).to_numpy()
        skip = optional(table, SKIP, pa.string())
        # An image that is passed over still takes its entry, which is then not missing, but never from another.
        is_passed_over = pc.is_in(skip, pa.array([IGNORED, LEFT_OUT])).to_numpy(zero_copy_only=False)
        numbers = np.where(is_passed_over & is_annotation, -1, numbers)
        yield self.spool.extend(rows, {_CLAIM: _RANKS * numbers + np.where(is_passed_over, _PASSED_OVER, ranks)})

    def hits(self, batch: Batch, parcel: Parcel) -> Iterator[np.ndarray]:
        if self.pick(parcel.value):
            claims = batch.table[_CLAIM].to_numpy()
            yield claims[claims >= 0]

    def match(self, batch: Batch, parcel: Parcel, hits: list[Parcel[np.ndarray]]) -> Iterator[Batch]:
        if not (names := self.pick(parcel.value)):
            yield batch
            return
        table, groups = batch.table, names.entries
        claims = table[_CLAIM].to_numpy()

        def claimants(first: np.ndarray, last: np.ndarray) -> np.ndarray:
            return np.searchsorted(hits[0].value, last, "right") - np.searchsorted(hits[0].value, first)

        numbers = np.where(claimants(claims - claims % _RANKS, claims - 1) > 0, -1, claims // _RANKS)
        is_shared = claimants(claims, claims) > 1
        values: list[tuple[str | None, ...]] = [(None,) * len(self.columns)] * len(table)
        reasons: list[str | None] = [None] * len(table)
        details = reasons.copy()
        for row in np.flatnonzero(numbers >= 0).tolist():
            first, *others = groups[numbers[row]]
            rival = next((other for other in others if other.values != first.values), None)
            if rival:
                said = (f"{e.source}, line {e.line} says {', '.join(filter(None, e.values))}" for e in (first, rival))
                reasons[row], details[row] = "conflicting_rows", encodable(", but ".join(said))
            elif is_shared[row]:
                problem = f"{first.name!r} in {first.source}, line {first.line} fits several files; list their paths"
                reasons[row], details[row] = "ambiguous_name", encodable(problem)
            else:
                values[row] = first.values
        added = {name: pa.array([value[i] for value in values], pa.string()) for i, name in enumerate(self.columns)}
        for name, new in ((SKIP, reasons), (DETAIL, details)):
            added[name] = pc.coalesce(optional(table, name, pa.string()), pa.array(new, pa.string()))
        yield self.spool.batch(INLINE.extend(batch, added).table.drop_columns(_CLAIM))

    def unmatched(self, parcel: Parcel, hits: list[Parcel[np.ndarray]]) -> Iterator[Batch]:
        groups = names.entries if (names := self.pick(parcel.value)) else []
        missing = np.setdiff1d(np.arange(len(groups)), hits[0].value // _RANKS if hits else [])
        entries = [entry for number in missing.tolist() for entry in groups[number]]
        if entries:
            rows = {
                "key": pa.array([entry.name.encode() for entry in entries], pa.binary()),
                SOURCE: pa.array([os.fsencode(entry.source) for entry in entries], pa.binary()),
                "size": [0] * len(entries),
                LINE: [entry.line for entry in entries],
                SKIP: ["missing_file"] * len(entries),
                DETAIL: [encodable(f"no input file is named {entry.name!r}") for entry in entries],
            }
            yield self.spool.batch(pa.table(rows))
