"""Tells masks from images by their paths, and pairs them by name."""

import collections
import dataclasses
import functools
import os
import re
import unicodedata
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from .. import columns as col
from ..batch import INLINE, Batch, Rows, Spool, as_table
from ..escaping import encodable
from ..hashing import hash_each
from ..regroup import Each, PartitionBy

MASK = "mask_"  # a pair has its image's columns, and with this prefix its mask's
NAME = "name"  # a file's key, less the folders that say its role or its split
PROBLEM = "problem"  # why a file is in no pair
_MASK_COLUMNS = ("path", "size", "stamp", col.SOURCE, NAME)
_FAMILY = "_family"

_SPLITS = {"train": "train(?:ing)?", "val": "val(?:id(?:ation)?)?", "test": "test(?:ing)?"}
_ROLES = {
    "image": "(?:jpeg|png)?images?|imgs?|img_dir",
    "mask": "labels?|masks?|annot(?:ations?)?|ann_dir|gt|ground_?truth|trimaps|segmentations?|segmentationclass",
}
_WORD = "|".join(f"(?P<{name}>{pattern})" for name, pattern in (_SPLITS | _ROLES).items())
_KNOWN_FOLDER = re.compile(rf"(?:(?:{_WORD})[-_ ]?){{1,2}}", re.IGNORECASE)
_MASK_SUFFIX = r"_L|_P|(?i:[-_. ](?:mask|labels?|gt|seg|segmentation))"


class PairMasks(beam.PTransform):
    """Batches of listed files -> batches with a row for each pair, and one with a `problem` for each other file.

    Split folders give `_given`. All files of the root numbered `mask_root` are masks. `suffix` is what a mask's name
    may add to its image's.
    """

    def __init__(self, mask_root: int | None = None, suffix: str | None = None, spool: Spool = INLINE) -> None:
        super().__init__()
        self._pairer = _Pairer(mask_root, re.escape(suffix) if suffix else _MASK_SUFFIX, spool)

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        pairer = self._pairer
        return files | PartitionBy(_FAMILY, pairer.place, pairer.spool) | "Pair" >> Each(pairer.pair)


def reject_unpaired(files: pa.Table) -> pa.Table:
    """Apart from PairMasks, so that a list of splits can first leave files out."""
    details = files[PROBLEM].combine_chunks()
    return col.skip_where(files, details.is_valid(), "unpaired", details).drop_columns(PROBLEM)


class _Folder(NamedTuple):
    split: str | None
    role: str | None
    rest: str  # empty, or ending in a slash


@functools.lru_cache(maxsize=4096)
def _read_folder(path: str) -> _Folder:
    split, role, rest = None, None, ""
    for part in filter(None, path.split("/")):
        match = _KNOWN_FOLDER.fullmatch(part)
        splits, roles = ([name for name in names if match and match[name]] for names in (_SPLITS, _ROLES))
        # Below a split's folder, "train" is a vehicle; and "trainval" is no one split.
        if len(splits) + bool(split) > 1 or not match:
            rest += part + "/"
        else:
            split, role = splits[0] if splits else split, roles[-1] if roles else role
    return _Folder(split, role, rest)


class _File(NamedTuple):
    row: int
    role: str | None
    stem: str
    extension: str
    source: bytes


@dataclasses.dataclass(frozen=True)
class _Pairer:
    mask_root: int | None
    suffix: str
    spool: Spool

    def place(self, rows: Rows) -> pa.Table:
        """Files that could make a pair get the same family."""
        table, suffixes = as_table(rows), re.compile(rf"(?:{self.suffix})+$")
        folders, names, families = [], [], []
        for root, key in zip(table["root"].to_pylist(), map(os.fsdecode, table["key"].to_pylist()), strict=True):
            path, _, name = key.rpartition("/")
            folder = _read_folder(path)
            folders.append(folder._replace(role="mask") if root == self.mask_root else folder)
            names.append(os.fsencode(folder.rest + name))
            scope = root if self.mask_root is None else ""
            families.append(os.fsencode(f"{scope}/{folder.split}/{suffixes.sub('', _stem(folder.rest + name))}"))
        added = {
            col.GIVEN: pa.array([folder.split for folder in folders], pa.string()),
            "role": pa.array([folder.role for folder in folders], pa.string()),
            NAME: pa.array(names, pa.binary()),
            _FAMILY: hash_each(families),
        }
        for name, values in added.items():
            table = col.with_column(table, name, values)
        return table

    def pair(self, table: pa.Table) -> list[Batch]:
        families = collections.defaultdict(list)
        columns = (table[name].to_pylist() for name in (_FAMILY, "role", NAME, col.SOURCE))
        for row, (family, role, name, source) in enumerate(zip(*columns, strict=True)):
            name = os.fsdecode(name)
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


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", os.path.splitext(name)[0])


def _problem(images: list[_File], masks: list[_File]) -> str:
    if not masks:
        return "no mask has this image's name; see --masks, --mask-suffix and --split-list"
    if not images:
        return "no image has this mask's name; see --mask-suffix"
    names = sorted(os.fsdecode(file.source) for file in images + masks)
    return encodable(f"these files share a name, so no pair is certain: {', '.join(names[:6])}")
