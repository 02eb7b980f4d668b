"""Checks a data set's files against its manifest."""

import concurrent.futures
import io
import posixpath
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from ... import storage
from ...core.checksums import file_entry, new_checksum
from ..manifest import MANIFEST, RUN
from .records import Damaged, records_in
from .stored import StoredDataset

_BLOCK_BYTES = 256 << 10
_REMOTE_FILES_AT_ONCE = 8


class Problem(NamedTuple):
    path: str
    kind: str  # missing, extra, damaged or unreadable
    detail: str


def find_problems(dataset: StoredDataset) -> list[Problem]:
    """Reads every byte once."""
    shards = {shard["path"]: shard for split in dataset.manifest["splits"].values() for shard in split["shards"]}
    with concurrent.futures.ThreadPoolExecutor(_REMOTE_FILES_AT_ONCE) as pool:
        each = map if storage.is_local(dataset.folder) else pool.map
        checked = list(each(lambda name: _check_file(dataset, name, shards.get(name)), dataset.files))
    return sorted([*filter(None, checked), *_miscounts(dataset), *_extras(dataset, list(shards))])


class _Hashed(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file: Any = file
        self.checksum = new_checksum()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        self.checksum.update(buffer[:count])
        return count

    def block(self) -> bytes | None:
        return self.read(_BLOCK_BYTES)


def _check_file(dataset: StoredDataset, name: str, shard: dict[str, Any] | None) -> Problem | None:
    path, (size, checksum) = dataset.path(name), dataset.files[name]
    try:
        found = storage.stat(path)
        if found is None:
            return Problem(name, "missing", "the manifest lists it")
        if found.size != size:
            return Problem(name, "damaged", f"it has {found.size:,} bytes instead of {size:,}")
        with storage.store_for(path).open(path) as file:
            hashed = _Hashed(file)
            pieces = records_in(hashed, path, dataset.compression) if shard else iter(hashed.block, b"")
            count = sum(1 for _ in pieces)
    except Damaged as damage:
        return Problem(name, "damaged", damage.detail)
    except OSError as error:
        return Problem(name, "unreadable", error.strerror or "permission denied")
    if shard and count != shard["examples"]:
        return Problem(name, "damaged", f"it has {count:,} records instead of {shard['examples']:,}")
    if file_entry(name, size, hashed.checksum.hexdigest())["checksum"] != checksum:
        return Problem(name, "damaged", "its checksum is not the manifest's")
    return None


def _miscounts(dataset: StoredDataset) -> Iterator[Problem]:
    for split, counts in dataset.shard_counts.items():
        if counts and sum(counts) != dataset.counts[split]:
            detail = f"it gives {split} {dataset.counts[split]:,} examples, but its shards {sum(counts):,}"
            yield Problem(MANIFEST, "damaged", detail)


def _extras(dataset: StoredDataset, shards: list[str]) -> Iterator[Problem]:
    """Unlisted files that a trainer's glob would take for examples. A user's other files are no fault."""
    patterns = {_without_numbers(name) for name in shards}
    # Where examples are plain files, any file of their kind in their folders would be taken for one.
    kinds = set() if shards else {_kind(name) for name in dataset.files if "/" in name}
    for folder in {"", *map(posixpath.dirname, shards), *(folder for folder, _ in kinds)}:
        path = dataset.path(folder) if folder else dataset.folder
        for page in storage.store_for(path).list_folder(path) if storage.is_folder(path) else ():
            for file in page.files:
                name = posixpath.join(folder, file)
                if name in dataset.files or name in (MANIFEST, RUN) or file.startswith("."):
                    continue
                if re.search(r"(?i)\.tfr(ec|\b)", file) or _without_numbers(name) in patterns or _kind(name) in kinds:
                    yield Problem(name, "extra", "the manifest does not list it")


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _kind(name: str) -> tuple[str, str]:
    return posixpath.dirname(name), posixpath.splitext(name)[1]
