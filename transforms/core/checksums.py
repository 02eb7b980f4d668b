"""Checks that saved work is still what was written. A rerun trusts nothing that fails these."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import xxhash

from .. import __version__, storage

Entry = dict[str, Any]  # how the manifest lists a file
new_checksum = xxhash.xxh3_64
_BLOCK_BYTES = 4 << 20
_FILES_AT_ONCE = 8
_STATS_FOR_A_LISTING = 100
_SEAL = b'{"checksum": "%s", "value": '
_SEAL_BYTES = len(_SEAL % new_checksum().hexdigest().encode())


def file_entry(path: str, size: int, checksum: str) -> Entry:
    return {"path": path, "bytes": size, "checksum": f"xxh3_64:{checksum}"}


def entry_of(path: str, data: bytes) -> Entry:
    return file_entry(path, len(data), new_checksum(data).hexdigest())


def seal(value: Any) -> bytes:
    """Plain values as JSON, with a checksum."""
    return _sealed(storage.json_bytes(value, None))


def unseal(data: bytes) -> Any:
    """None if the bytes are damaged, or were sealed by another release, whose work may differ from ours."""
    body = data[_SEAL_BYTES:-1]
    return json.loads(body) if _sealed(body) == data else None


def _sealed(body: bytes) -> bytes:
    return _SEAL % new_checksum(__version__.encode() + body).hexdigest().encode() + body + b"}"


def missing_files(folder: str, entries: Sequence[Entry]) -> list[Entry]:
    """The entries whose files are absent, or of another size. No file is read."""
    paths = [storage.join(folder, entry["path"]) for entry in entries]
    if storage.is_local(folder) or len(paths) < _STATS_FOR_A_LISTING:
        sizes = [stat and stat[0] for stat in storage.stat_many(paths)]
    else:
        listed = {
            storage.join(parent, name): stat.size
            for parent in {path.rpartition("/")[0] for path in paths}
            if storage.is_folder(parent)
            for page in storage.store_for(parent).list_folder(parent)
            for name, stat in zip(page.files, page.stats or (), strict=True)
        }
        sizes = list(map(listed.get, paths))
    return [entry for entry, size in zip(entries, sizes, strict=True) if size != entry["bytes"]]


def damaged_files(folder: str, entries: Sequence[Entry]) -> list[Entry]:
    """The entries whose files are absent, or hold other bytes."""

    def is_damaged(entry: Entry) -> bool:
        path, checksum, size = storage.join(folder, entry["path"]), new_checksum(), 0
        try:
            with storage.store_for(path).open(path) as file:
                while block := file.read(min(_BLOCK_BYTES, entry["bytes"] + 1)):
                    checksum.update(block)
                    size += len(block)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return True
        return not file_entry(entry["path"], size, checksum.hexdigest()).items() <= entry.items()

    with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
        return [entry for entry, is_bad in zip(entries, threads.map(is_damaged, entries), strict=True) if is_bad]
