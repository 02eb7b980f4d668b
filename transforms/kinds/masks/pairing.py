"""Pairs images with their masks, by what their patterns capture."""

import collections
import dataclasses
import unicodedata
from collections.abc import Callable
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.batch import INLINE, Batch, Parcel, Spool
from ...core.escaping import encodable, name_bytes, name_text
from ...core.regroup import Each, PartitionBy
from ...errors import UsageError
from ...hashing import hash_each
from ..layouts.file_layout import FileLayout
from ..layouts.matching import PATTERN
from ..layouts.patterns import parse

MASK = "mask_"  # a pair has its image's columns, and with this prefix its mask's: null for an empty mask
MORE_MASKS = "more_masks"  # where masks are merged: a list of those after the first
NAME = "name"  # a file's key, less the folders that say its role or its split
PROBLEM = "problem"  # why a file is in no pair
_FILE_COLUMNS = ("path", "size", "stamp", col.SOURCE)
_PAIR, _IS_MASK = "_pair", "_is_mask"


class PairMasks(beam.PTransform):
    """Batches of listed files -> batches with a row for each pair, and one with a `problem` for each other file.

    `layout_of` gives the FileLayout from the value of the one Parcel in `context`. With `merge` an image may have
    several masks, and with `allow_none` it may have none.
    """

    def __init__(
        self,
        context: beam.PCollection,
        layout_of: Callable[[Any], FileLayout],
        *,
        merge: bool = False,
        allow_none: bool = False,
        spool: Spool = INLINE,
    ) -> None:
        super().__init__()
        self._context, self._pairer = context, _Pairer(layout_of, merge, allow_none, spool)

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        pairer = self._pairer
        keyed = files | "Read" >> Each(pairer.read, beam.pvalue.AsSingleton(self._context))
        return keyed | PartitionBy(_PAIR, spool=pairer.spool) | "Pair" >> Each(pairer.pair)


def reject_unpaired(files: pa.Table) -> pa.Table:
    """Apart from PairMasks, so that a list of splits can first leave files out."""
    details = col.optional(files, PROBLEM, pa.string())
    files = col.skip_where(files, details.is_valid(), "unpaired", details)
    return files.drop_columns([PROBLEM] * (PROBLEM in files.column_names))


def shared_captures(layout: FileLayout) -> list[str]:
    """Those that every mask pattern has, and an image pattern too. A split that a pattern spells out counts."""
    patterns = zip(layout.mask_patterns + layout.patterns, layout.pattern_splits, strict=True)
    captures = [parse(pattern).captures | ({"split"} if split else set()) for pattern, split in patterns]
    masks, images = captures[: len(layout.mask_patterns)], captures[len(layout.mask_patterns) :]
    shared = set.intersection(*masks) & set.union(*images)
    if not shared - {"split"}:
        raise UsageError("--pattern and --mask-pattern need a capture in common, such as {name}, to pair files by")
    return sorted(shared)


@dataclasses.dataclass(frozen=True)
class _Pairer:
    layout_of: Callable[[Any], FileLayout]
    merge: bool
    allow_none: bool
    spool: Spool

    def read(self, files: Batch, context: Parcel) -> list[Batch]:
        """Files that belong together get the same hash."""
        table, layout = files.table, self.layout_of(context.value)
        found, shared = layout.match(table), shared_captures(layout)
        table = layout.read_matches(table, found, "unpaired")
        texts = {name: col.decoded(values.fill_null(b"")) for name, values in found.items() if name != PATTERN}
        folders = [texts[name] for name in ("label", "group") if name in texts]
        keys = [texts[name] for name in shared if name != "split"]
        if "split" in shared:
            keys.append(col.optional(table, col.GIVEN, pa.string()).fill_null("").to_pylist())
        if "split" in shared and (numbered := _numbered_parts(layout)):
            folders.insert(0, [text if text in numbered else "" for text in texts["split"]])
            keys.append(folders[0])
        if not layout.mask_root and not any(parse(pattern).up for pattern in layout.mask_patterns):
            keys.append(list(map(str, table["root"].to_pylist())))
        pairs = (name_bytes(unicodedata.normalize("NFC", "\0".join(parts))) for parts in zip(*keys, strict=True))
        names = map(_tree_name, col.decoded(table["key"]), texts.get("name", [""] * len(table)), *folders)
        added = {
            _PAIR: hash_each(pairs),
            _IS_MASK: pc.less(found[PATTERN], len(layout.mask_patterns)),
            NAME: pa.array(names, pa.binary()),
        }
        for name, values in added.items():
            table = col.with_column(table, name, values)
        return [self.spool.batch(table)]

    def pair(self, table: pa.Table) -> list[Batch]:
        table = table.sort_by([("key", "ascending"), ("root", "ascending")])
        skipped = col.optional(table, col.SKIP, pa.string()).is_valid()
        others, table = (
            table.filter(skipped),
            table.filter(pc.invert(skipped)).drop_columns(col.only(table, col.SKIP, col.DETAIL).column_names),
        )
        together: dict[int, tuple[list[int], list[int]]] = collections.defaultdict(lambda: ([], []))
        for row, (pair, is_mask) in enumerate(zip(table[_PAIR].to_pylist(), table[_IS_MASK].to_pylist(), strict=True)):
            together[pair][is_mask].append(row)
        results: list[tuple[int, list[int], str | None]] = []
        for images, masks in together.values():
            if (len(images) == 1 and (len(masks) == 1 or (masks and self.merge))) or (not masks and self.allow_none):
                results += [(image, masks, None) for image in images]
            else:
                problem = _problem(len(images), [table[col.SOURCE][row].as_py() for row in images + masks])
                results += [(row, [], problem) for row in images + masks]
        tables = [others.drop_columns([_PAIR, _IS_MASK])] if len(others) else []
        return [self.spool.batch(part) for part in tables + ([self._pairs(table, results)] if results else [])]

    def _pairs(self, table: pa.Table, results: list[tuple[int, list[int], str | None]]) -> pa.Table:
        rows, masks, problems = zip(*results, strict=True)
        pairs = table.drop_columns([_PAIR, _IS_MASK]).take(pa.array(rows))
        first = pa.array([own[0] if own else None for own in masks], pa.int64())
        for name in _FILE_COLUMNS:
            pairs = pairs.append_column(MASK + name, table[name].take(first))
        pairs = pairs.append_column(MASK + NAME, pc.coalesce(table[NAME].take(first), pairs[NAME]))
        if self.merge:
            more = pa.array([own[1:] for own in masks], pa.list_(pa.int64()))
            files = table.select(_FILE_COLUMNS).to_struct_array().combine_chunks().take(more.values)
            pairs = pairs.append_column(MORE_MASKS, pa.ListArray.from_arrays(more.offsets, files))
        return pairs.append_column(PROBLEM, pa.array(problems, pa.string()))


def _numbered_parts(layout: FileLayout) -> set[str]:
    """train2014 and train2017 are one split, and may use the same file names."""
    numbered = [(text, split) for text, split in layout.splits if text[-1].isdecimal()]
    sharing = collections.Counter(split for _, split in layout.splits)
    return {text for text, split in numbered if sharing[split] > 1}


def _tree_name(key: str, captured: str, *folders: str) -> bytes:
    name = key.rpartition("/")[2]
    above, _, last = captured.rpartition("/")
    return name_bytes("/".join(filter(None, (*folders, above if last in name else captured, name))))


def _problem(images: int, sources: list[bytes]) -> str:
    if images == len(sources):
        return "no mask has this image's name; see --mask-pattern, --split-list, and --empty-masks if it needs none"
    if not images:
        return "no image has this mask's name; see --pattern and --mask-pattern"
    names = ", ".join(sorted(map(name_text, sources))[:6])
    advice = "; --merge-masks would make one of these masks" if images == 1 else ""
    return encodable(f"these files share a name, so no pair is certain: {names}{advice}")
