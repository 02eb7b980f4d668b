"""Tells masks from images by their paths, and pairs them by name."""

import collections
import dataclasses
import functools
import os
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.batch import INLINE, Batch, Parcel, Spool
from ...core.escaping import encodable, name_bytes, name_text
from ...core.regroup import Collect, Each, PartitionBy
from ...hashing import hash_each
from ..layouts.split_names import root_splits
from .folders import Folders, likely_splits

MASK = "mask_"  # a pair has its image's columns, and with this prefix its mask's
NAME = "name"  # a file's key, less the folders that say its role or its split
PROBLEM = "problem"  # why a file is in no pair
_MASK_COLUMNS = ("path", "size", "stamp", col.SOURCE, NAME)
_FAMILY = "_family"

_MASK_SUFFIX = r"_L|_P|(?i:[-_. ](?:mask|labels?|gt|seg|segmentation))"


class PairMasks(beam.PTransform):
    """Batches of listed files -> batches with a row for each pair, and one with a `problem` for each other file.

    Split folders give `_given`, and so do the names of `roots`. All files of the root numbered `mask_root` are masks.
    `suffix` is what a mask's name may add to its image's.
    """

    def __init__(
        self, roots: Sequence[str], mask_root: int | None = None, suffix: str | None = None, spool: Spool = INLINE
    ) -> None:
        super().__init__()
        by_root = dict(enumerate(root_splits(roots)))
        self._pairer = _Pairer(by_root, mask_root, re.escape(suffix) if suffix else _MASK_SUFFIX, spool)

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        pairer, spool = self._pairer, self._pairer.spool
        folders = (
            files
            | Collect(lambda table: likely_splits(map(_parent, col.decoded(table["key"]))))
            | "Folders" >> Each(lambda likely: [spool.parcel(Folders(likely))])
        )
        placed = files | "Place" >> Each(pairer.place, beam.pvalue.AsSingleton(folders))
        return placed | PartitionBy(_FAMILY, spool=spool) | "Pair" >> Each(pairer.pair)


def reject_unpaired(files: pa.Table) -> pa.Table:
    """Apart from PairMasks, so that a list of splits can first leave files out."""
    details = files[PROBLEM].combine_chunks()
    return col.skip_where(files, details.is_valid(), "unpaired", details).drop_columns(PROBLEM)


class _File(NamedTuple):
    row: int
    role: str | None
    stem: str
    extension: str
    source: bytes


@dataclasses.dataclass(frozen=True)
class _Pairer:
    split_by_root: dict[int, str | None]
    mask_root: int | None
    suffix: str
    spool: Spool

    def place(self, files: Batch, known: Parcel[Folders]) -> list[Batch]:
        """Files that could make a pair get the same family."""
        table, suffixes = files.table, re.compile(rf"(?:{self.suffix})+$")
        folders, names, families, read = [], [], [], functools.cache(known.value.read)
        for root, key in zip(table["root"].to_pylist(), col.decoded(table["key"]), strict=True):
            path, _, name = key.rpartition("/")
            folder = read(path)
            role = "mask" if root == self.mask_root else folder.role
            folders.append(folder._replace(role=role, split=self.split_by_root.get(root) or folder.split))
            names.append(name_bytes(folder.rest + name))
            scope = root if self.mask_root is None else ""
            families.append(name_bytes(f"{scope}/{folder.split}/{suffixes.sub('', _stem(folder.rest + name))}"))
        added = {
            col.GIVEN: pa.array([folder.split for folder in folders], pa.string()),
            "role": pa.array([folder.role for folder in folders], pa.string()),
            NAME: pa.array(names, pa.binary()),
            _FAMILY: hash_each(families),
        }
        for name, values in added.items():
            table = col.with_column(table, name, values)
        return [self.spool.batch(table)]

    def pair(self, table: pa.Table) -> list[Batch]:
        families = collections.defaultdict(list)
        columns = (table[name].to_pylist() for name in (_FAMILY, "role", NAME, col.SOURCE))
        for row, (family, role, name, source) in enumerate(zip(*columns, strict=True)):
            name = name_text(name)
            families[family].append(_File(row, role, _stem(name), os.path.splitext(name)[1].lower(), source))
        rows, masks, problems = zip(*(each for files in families.values() for each in self._match(files)), strict=True)
        pairs = table.drop_columns([_FAMILY, "role"]).take(pa.array(rows))
        for name in _MASK_COLUMNS:
            pairs = pairs.append_column(MASK + name, pc.take(table[name], pa.array(masks, pa.int64())))
        return [self.spool.batch(pairs.append_column(PROBLEM, pa.array(problems, pa.string())))]

    def _match(self, files: list[_File]) -> list[tuple[int, int | None, str | None]]:
        """The row of each image with that of its mask, or else the row of a file with its problem."""
        masks = [file for file in files if self._is_mask(file, files)]
        by_stem: dict[str, tuple[list[_File], list[_File]]] = collections.defaultdict(lambda: ([], []))
        for file in files:
            if file not in masks:
                by_stem[file.stem][0].append(file)
        image_stems = set(by_stem)
        for mask in masks:
            by_stem[mask.stem if mask.stem in image_stems else self._bare(mask.stem)][1].append(mask)
        results: list[tuple[int, int | None, str | None]] = []
        for images, own_masks in by_stem.values():
            if len(images) == len(own_masks) == 1:
                results.append((images[0].row, own_masks[0].row, None))
            else:
                results += [(file.row, None, _problem(images, own_masks)) for file in images + own_masks]
        return results

    def _is_mask(self, file: _File, family: list[_File]) -> bool:
        if file.role == "mask" or self.mask_root is not None or any(other.role == "mask" for other in family):
            return file.role == "mask"
        # Side by side in one folder: x_L.png beside x.png, or x.png beside x.jpg.
        is_beside_photo = any(other.stem == file.stem and other.extension in (".jpg", ".jpeg") for other in family)
        has_suffix = self._bare(file.stem) != file.stem
        return file.role is None and (has_suffix or (file.extension == ".png" and is_beside_photo))

    def _bare(self, stem: str) -> str:
        return re.sub(rf"(?:{self.suffix})$", "", stem)


def _parent(key: str) -> str:
    return key.rpartition("/")[0]


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", os.path.splitext(name)[0])


def _problem(images: list[_File], masks: list[_File]) -> str:
    if not masks:
        return "no mask has this image's name; see --masks, --mask-suffix and --split-list"
    if not images:
        return "no image has this mask's name; see --mask-suffix"
    names = sorted(name_text(file.source) for file in images + masks)
    return encodable(f"these files share a name, so no pair is certain: {', '.join(names[:6])}")
