"""Lists input folders, fanning out over subfolders and over the files of a large one."""

import dataclasses
import itertools
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import storage
from ..blobs import check_unchanged
from ..columns import SOURCE, decoded, numbers
from ..core.batch import INLINE, Batch, Spool
from ..core.escaping import name_text
from ..core.regroup import Each, Merge, Spread, split_by_key
from ..dataset.manifest import MANIFEST, read_own
from ..hashing import combine, hash_each
from ..storage import Folder, Stat
from ..storage.archives.mounts import still_packed
from ..storage.base import CLUTTER, is_clutter
from ..storage.objects import ObjectStore

_BATCH_FILES = 5000
_PENDING_FILES = 500_000
_SERIAL_ENTRIES = 50_000
_ARCHIVES_SHOWN = 3
_WALKS = 256  # at most, from one folder
_CLUTTER_KEY = rf"(^|/)(\.[^/]*|{'|'.join(map(re.escape, sorted(CLUTTER)))})$"
_IMAGE_KEY = r"\.(jpe?g|png|gif|bmp|tiff?|webp)$"
_STAT = ("size", "stamp")
UNREADABLE = Stat(0, -1)  # a broken link, a pipe, a file that we may not look at


class Inventory(NamedTuple):
    """Stands for a whole listing. `outline` changes with any input's name or size, and `digest` with its stamp too."""

    files: int = 0
    ignored: int = 0
    digest: int = 0
    outline: int = 0
    unopened: tuple[str, ...] = ()  # the keys of ignored archives, which may hold examples

    @staticmethod
    def merge(parts: "list[Inventory]") -> "Inventory":
        files, ignored, digest, outline = map(sum, zip(*(part[:4] for part in parts), strict=True))
        unopened = tuple(sorted(key for part in parts for key in part.unopened))
        return Inventory(files, ignored, digest % 2**64, outline % 2**64, unopened)

    def notes(self) -> list[str]:
        if not self.unopened:
            return []
        shown = ", ".join(name_text(os.fsencode(key)) for key in self.unopened[:_ARCHIVES_SHOWN])
        more = f" and {len(self.unopened) - _ARCHIVES_SHOWN:,} more" * (len(self.unopened) > _ARCHIVES_SHOWN)
        return [
            f"archives that were not opened: {shown}{more}. Only zip and tar files are read, and only in a folder "
            "with no other examples. If these hold examples, unpack them first."
        ]


class Listing(NamedTuple):
    files: beam.PCollection  # batches with root (an index), key, path, _source, size and stamp
    inventory: beam.PCollection  # one Inventory


class ListFiles(beam.PTransform):
    """Pipeline -> Listing of the files under `roots` that `wants(path)`. Names are bytes, as on the disk.

    Hidden files, clutter, earlier data sets and all else are counted as ignored. Links are followed, except in a loop.
    The folders in `exclude` are not entered. A root may also be one file.
    """

    def __init__(
        self,
        roots: Sequence[str],
        wants: Callable[[str], bool] = bool,
        exclude: Sequence[str] = (),
        spool: Spool = INLINE,
    ) -> None:
        super().__init__()
        self._lister = _Lister(tuple(roots), wants, tuple(exclude), spool)

    def expand(self, begin: beam.pvalue.PBegin) -> Listing:
        lister = self._lister
        walks = (
            begin
            | beam.Impulse()
            | "Roots" >> Each(lister.start)
            | "SpreadFolders" >> Spread()
            | "Folders" >> Each(lister.step, False)
            | "SpreadSubfolders" >> Spread()
            | "Subfolders" >> Each(lister.step, True)
        )
        if not all(map(storage.is_local, lister.roots)):
            walks = walks | "SpreadRanges" >> Spread() | "Ranges" >> Each(lister.step, True, False)
        found = (
            walks | "SpreadNames" >> Spread() | "Stat" >> Each(lister.describe).with_outputs("inventory", main="files")
        )
        return Listing(found.files, found.inventory | "Inventory" >> Merge(Inventory.merge))


def read_in_parts(files: Batch) -> list[pa.Table]:
    """The path and stamp of the listed files that a job may read in parts or twice, such as tables and label files.

    That leaves out images: each is read whole, by `read_files`, which checks its stamp.
    """
    table = files.table
    is_image = pc.match_substring_regex(table["key"], _IMAGE_KEY, ignore_case=True)
    table = table.filter(pc.and_not(pc.not_equal(table["stamp"], UNREADABLE.stamp), is_image))
    return [table.select(["path", "stamp"])] if len(table) else []


def recheck(files: Batch) -> list[None]:
    """Stops the job if one of the files has changed since it was listed."""
    check_unchanged(decoded(files.table["path"], os.fsdecode), files.table["stamp"].to_pylist())
    return []


def hash_buckets(names: Iterable[bytes], count: int) -> np.ndarray:
    """One of at least `count` buckets for each name. A new name changes one bucket, so most saved work holds."""
    return hash_each(names) % np.uint64(1 << (count - 1).bit_length())


class _Place(NamedTuple):
    key: str  # of a folder: empty, or ending in a slash
    above: tuple[str, ...]  # canonical paths of the folders on the way to it
    hidden: bool = False
    bounds: tuple[str, str | None] | None = None  # for only a range of its names, in an object store


class _Walk(NamedTuple):
    root: int
    places: list[_Place]


class _Names(NamedTuple):
    root: int
    base: str  # a key's path starts with this
    keys: Batch | None  # `key`, and `size` and `stamp` where listing gave them
    ignored: int = 0


@dataclasses.dataclass(frozen=True)
class _Lister:
    roots: tuple[str, ...]
    wants: Callable[[str], bool]
    exclude: tuple[str, ...]
    spool: Spool

    def start(self, _: bytes) -> Iterator[_Walk | _Names]:
        for root, path in enumerate(self.roots):
            if storage.stat(path) is None:
                yield from self.step(_Walk(root, [_Place("", ())]), False)
            else:
                name = os.path.basename(path)
                yield from self._batches(root, path.removesuffix(name), [name], [])

    def step(self, work: _Walk | _Names, to_the_bottom: bool, may_cut: bool = True) -> Iterator[_Walk | _Names]:
        if isinstance(work, _Names):
            yield work
            return
        base = storage.join(self.roots[work.root], "")
        store = storage.store_for(base)
        # A root inside another is listed once, as itself.
        excluded = {storage.store_for(path).canonical(path) for path in (*self.exclude, *self.roots)}
        excluded.remove(store.canonical(base))
        places, later, keys, stats, ignored = list(work.places), list[_Place](), list[str](), list[Stat](), 0
        while places:
            place = places.pop()
            name = place.key[:-1].rpartition("/")[2]
            here = store.canonical_below(place.above[-1], name) if place.above else store.canonical(base)
            if here in excluded or _leads_back(here, place.above):
                continue
            try:
                for page in _pages(base, place, may_cut):
                    if isinstance(page, _Place):
                        yield _Walk(work.root, [page])
                        continue
                    if place.key and MANIFEST in page.files and read_own(base + place.key + MANIFEST):
                        place = place._replace(hidden=True)
                    if place.hidden:
                        ignored += len(page.files)
                    else:
                        keys += [place.key + name for name in page.files] if place.key else page.files
                        stats += page.stats or ()
                    for name in page.folders:
                        below = _Place(f"{place.key}{name}/", (*place.above, here), place.hidden or is_clutter(name))
                        (places if to_the_bottom else later).append(below)
                    if len(keys) >= _PENDING_FILES:
                        yield from self._batches(work.root, base, keys, stats)
                        keys, stats = [], []
            except PermissionError:
                if not place.hidden:
                    raise
        yield from self._batches(work.root, base, keys, stats)
        yield _Names(work.root, base, None, ignored)
        if later:
            # Many small folders go together, or each would become a tiny batch.
            count = min(len(later), _WALKS if len(work.places) == 1 else 2, 32 + len(later) // 256)
            shares = hash_buckets((os.fsencode(place.key) for place in later), count)
            yield from (_Walk(work.root, list(itertools.compress(later, shares == n))) for n in np.unique(shares))

    def describe(self, names: _Names) -> Iterator[Batch | beam.pvalue.TaggedOutput]:
        files, unopened = self._wanted(names.base, names.keys.table) if names.keys else (pa.table({}), ())
        digest = outline = 0
        if len(files):
            roots, keys = np.full(len(files), names.root, np.int16), files["key"]
            outlines = combine(hash_each(keys.to_pylist()), numbers(files, "size"), roots)
            digest, outline = int(combine(outlines, numbers(files, "stamp")).sum()), int(outlines.sum())
            # With several inputs, reports need the folder's name to tell their files apart.
            folder = os.path.basename(names.base.rstrip("/")) + "/" if len(self.roots) > 1 else ""
            path, source = (pc.binary_join_element_wise(os.fsencode(s), keys, b"") for s in (names.base, folder))
            table = {"root": roots, "key": keys, "path": path, SOURCE: source} | {name: files[name] for name in _STAT}
            yield self.spool.batch(pa.table(table))
        ignored = names.ignored + len(names.keys or ()) - len(files)
        yield beam.pvalue.TaggedOutput("inventory", Inventory(len(files), ignored, digest, outline, unopened))

    def _wanted(self, base: str, files: pa.Table) -> tuple[pa.Table, tuple[str, ...]]:
        """The files that are input, and the keys of the archives among the others."""
        files = files.filter(pc.invert(pc.match_substring_regex(files["key"], _CLUTTER_KEY, ignore_case=True)))
        files = files.take(pc.sort_indices(files["key"]))
        paths = [base + key for key in decoded(files["key"], os.fsdecode)]
        wanted = list(map(bool, map(self.wants, paths)))
        files = files.filter(pa.array(wanted, pa.bool_()))
        others = itertools.compress(paths, map(operator.not_, wanted))
        unopened = tuple(path.removeprefix(base) for path in still_packed(others))
        if "size" in files.column_names:
            return files, unopened
        stats = storage.store_for(base).stat_many(list(itertools.compress(paths, wanted)))
        return _with_stats(files, [stat or UNREADABLE for stat in stats]), unopened

    def _batches(self, root: int, base: str, keys: list[str], stats: list[Stat]) -> Iterator[_Names]:
        if keys:
            raw = os.fsencode("\0".join(keys)).split(b"\0")
            files = pa.table({"key": pa.array(raw, pa.binary())})
            files = _with_stats(files, stats) if len(stats) == len(keys) else files  # archives give none
            shares = split_by_key(files, hash_buckets(raw, -(-len(keys) // _BATCH_FILES)))
            yield from (_Names(root, base, batch) for batch in self.spool.batches(list(shares.values())))


def _pages(base: str, place: _Place, may_cut: bool) -> Iterator[Folder | _Place]:
    """A folder's entries. An object store gives only a thousand at a time, so the rest of a large one is shared out."""
    path, listed = base + place.key, 0
    store = storage.store_for(path)
    if not isinstance(store, ObjectStore):
        yield from store.list_folder(path)
        return
    for page in store.list_folder(path, *place.bounds or ()):
        yield page
        listed += len(page.files) + len(page.folders)
        if may_cut and not place.bounds and listed >= _SERIAL_ENTRIES:
            last = max([*page.files, *(f"{name}/" for name in page.folders)])
            points = store.cut_points(path, last, _WALKS)
            yield from (place._replace(bounds=pair) for pair in zip([last, *points], [*points, None], strict=True))
            return


def _leads_back(folder: str, above: Sequence[str]) -> bool:
    """Whether the folder is one of those on the way to it, or holds one."""
    prefix = storage.join(folder, "")
    return any(f"{path}/".startswith(prefix) for path in above)


def _with_stats(files: pa.Table, stats: Sequence[tuple[int, int]]) -> pa.Table:
    columns = np.fromiter(itertools.chain.from_iterable(stats), np.int64, 2 * len(stats)).reshape(-1, 2).T
    return pa.table([files["key"], *columns], ["key", *_STAT])
