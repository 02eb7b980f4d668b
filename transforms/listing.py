"""Lists input folders, fanning out over subfolders and over the files of a large one."""

import dataclasses
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import storage
from .batch import INLINE, Batch, Spool
from .columns import SOURCE
from .hashing import combine, hash_each
from .regroup import Each, Merge, Spread
from .storage import Stat

_T = TypeVar("_T")
_BATCH_FILES = 8192
_PENDING_FILES = 500_000
_WALKS = 256  # at most, from one folder
_CLUTTER = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found"})
UNREADABLE = Stat(0, -1)  # a broken link, a pipe, a file that we may not look at


class Inventory(NamedTuple):
    """Stands for a whole listing: `digest` changes with any input's name, size or time, in whatever order."""

    files: int = 0
    ignored: int = 0
    digest: int = 0

    @staticmethod
    def merge(parts: "list[Inventory]") -> "Inventory":
        files, ignored, digest = map(sum, zip(*parts, strict=True))
        return Inventory(files, ignored, digest % 2**64)


class Listing(NamedTuple):
    files: beam.PCollection  # batches with root (an index), key, path, _source, size and stamp
    inventory: beam.PCollection  # one Inventory


class ListFiles(beam.PTransform):
    """Pipeline -> Listing of the files under `roots` that `wants(path)`. Names are bytes, as on the disk.

    Hidden files, clutter and all else are counted as ignored. Links are followed, except in a loop. The folders in
    `exclude` are not entered. A root may also be one file.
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
        found = (
            begin
            | beam.Impulse()
            | "Roots" >> Each(lister.start)
            | "SpreadFolders" >> Spread()
            | "Folders" >> Each(lister.step, False)
            | "SpreadSubfolders" >> Spread()
            | "Subfolders" >> Each(lister.step, True)
            | "SpreadNames" >> Spread()
            | "Stat" >> Each(lister.describe).with_outputs("inventory", main="files")
        )
        return Listing(found.files, found.inventory | "Inventory" >> Merge(Inventory.merge))


def deal(items: Sequence[_T], names: Iterable[bytes], hands: int) -> list[list[_T]]:
    """Even shares, in a power of two. One item more or less changes one share, so saved work on the rest holds."""
    if hands <= 1:
        return [list(items)]
    shares: list[list[_T]] = [[] for _ in range(1 << (hands - 1).bit_length())]
    for item, name in zip(items, names, strict=True):
        shares[zlib.crc32(name) % len(shares)].append(item)
    return [share for share in shares if share]


class _Place(NamedTuple):
    key: str  # of a folder: empty, or ending in a slash
    above: tuple[str, ...]  # canonical paths of the folders on the way to it
    hidden: bool = False


class _Walk(NamedTuple):
    root: int
    places: list[_Place]


class _Names(NamedTuple):
    root: int
    base: str  # a key's path starts with this
    keys: str  # joined by NULs, which is far quicker to pass on than a list
    stats: dict[str, Stat]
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
                yield _Names(root, path.removesuffix(name), name, {})

    def step(self, work: _Walk | _Names, to_the_bottom: bool) -> Iterator[_Walk | _Names]:
        if isinstance(work, _Names):
            yield work
            return
        base = storage.join(self.roots[work.root], "")
        store = storage.store_for(base)
        excluded = {storage.store_for(path).canonical(path) for path in self.exclude}
        places, later, keys, stats, ignored = list(work.places), list[_Place](), list[str](), dict[str, Stat](), 0
        while places:
            place = places.pop()
            here = store.canonical(base + place.key)
            if here in excluded or any(f"{path}/".startswith(storage.join(here, "")) for path in place.above):
                continue
            try:
                for page in store.list_folder(base + place.key):
                    names = [] if place.hidden else [name for name in page.files if not _is_clutter(name)]
                    ignored += len(page.files) - len(names)
                    keys += [place.key + name for name in names] if place.key else names
                    if page.stats is not None:
                        stats.update(zip((place.key + name for name in page.files), page.stats, strict=True))
                    for name in page.folders:
                        below = _Place(f"{place.key}{name}/", (*place.above, here), place.hidden or _is_clutter(name))
                        (places if to_the_bottom else later).append(below)
                    if len(keys) >= _PENDING_FILES:
                        yield from _hand_out(work.root, base, keys, stats)
                        keys, stats = [], {}
            except PermissionError:
                if not place.hidden:
                    raise
        yield from _hand_out(work.root, base, keys, stats)
        yield _Names(work.root, base, "", {}, ignored)
        if later:
            # Many small folders go together, or each would become a tiny batch.
            hands = min(len(later), _WALKS if len(work.places) == 1 else 2, 32 + len(later) // 256)
            yield from (_Walk(work.root, share) for share in deal(later, (os.fsencode(p.key) for p in later), hands))

    def describe(self, names: _Names) -> Iterator[Batch | beam.pvalue.TaggedOutput]:
        base, wants, stat = names.base, self.wants, storage.store_for(names.base).stat
        listed = sorted(names.keys.split("\0")) if names.keys else []
        keys = [key for key in listed if wants(base + key)]
        stats = []
        for key in keys:
            try:
                stats.append(names.stats.get(key) or stat(base + key))
            except OSError:
                stats.append(UNREADABLE)
        digest = 0
        if keys:
            raw = os.fsencode("\0".join(keys)).split(b"\0")
            sizes, stamps = (np.array(column, np.int64) for column in zip(*stats, strict=True))
            roots = np.full(len(keys), names.root, np.int16)
            digest = int(combine(hash_each(raw), sizes, stamps, roots).sum())
            column = pa.array(raw, pa.binary())
            # With several inputs, reports need the folder's name to tell their files apart.
            folder = os.path.basename(base.rstrip("/")) + "/" if len(self.roots) > 1 else ""
            path, source = (pc.binary_join_element_wise(os.fsencode(start), column, b"") for start in (base, folder))
            table = {"root": roots, "key": column, "path": path, SOURCE: source, "size": sizes, "stamp": stamps}
            yield self.spool.batch(pa.table(table))
        ignored = names.ignored + len(listed) - len(keys)
        yield beam.pvalue.TaggedOutput("inventory", Inventory(len(keys), ignored, digest))


def _is_clutter(name: str) -> bool:
    return name[0] == "." or name.lower() in _CLUTTER


def _hand_out(root: int, base: str, keys: list[str], stats: dict[str, Stat]) -> Iterator[_Names]:
    if keys:
        for share in deal(keys, os.fsencode("\0".join(keys)).split(b"\0"), -(-len(keys) // _BATCH_FILES)):
            yield _Names(root, base, "\0".join(share), {key: stats[key] for key in share} if stats else {})
