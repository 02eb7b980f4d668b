"""A published data set, as its manifest describes it."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ... import storage
from ...core.checksums import entry_of
from ...core.schema import Feature, Schema
from ...core.settings import is_inside
from ...errors import DataError, UsageError
from ..boxes import boxes_feature
from ..manifest import MANIFEST, listed_files, read_manifest
from .messages import Values, message_types, stored_values
from .records import Damaged, read_records, reading

_REMOTE_STATS_AT_ONCE = 16


class StoredDataset:
    """`manifest` is for a data set that is still being staged."""

    def __init__(self, folder: str | os.PathLike[str], manifest: dict[str, Any] | None = None) -> None:
        self.folder = os.path.expanduser(folder)
        if storage.is_local(self.folder):
            self.folder = os.path.abspath(self.folder)
        try:
            with reading(storage.join(self.folder, MANIFEST)):
                self.manifest = manifest or read_manifest(self.folder)
            self.name: str = self.manifest["name"]
            self.schema = Schema.from_json(self.manifest["schema"])
            self.compression: str | None = self.manifest["compression"]
            self.counts = {name: int(split["examples"]) for name, split in self.manifest["splits"].items()}
            self.shard_counts = {name: [int(s["examples"]) for s in self._shards(name)] for name in self.counts}
            self.files = {entry["path"]: (entry["bytes"], entry["checksum"]) for entry in listed_files(self.manifest)}
        except (KeyError, TypeError, ValueError, AttributeError, UsageError) as error:
            if isinstance(error, UsageError) and not hasattr(self, "manifest"):
                raise  # about the path
            raise Damaged(storage.join(self.folder, MANIFEST), f"{type(error).__name__}: {error}") from None

    def path(self, name: str) -> str:
        if not is_inside(name):
            raise DataError(f"the manifest of {self.folder} names {name!r}, which is outside that folder")
        return storage.join(self.folder, name)

    def check_sizes(self, names: Iterable[str]) -> None:
        """Finds files that are missing or cut, without reading them."""
        if storage.is_local(self.folder):
            list(map(self.check_size, names))
        else:
            with ThreadPoolExecutor(_REMOTE_STATS_AT_ONCE) as pool:
                list(pool.map(self.check_size, names))

    def check_size(self, name: str) -> None:
        path, (size, _) = self.path(name), self.files[name]
        with reading(path):
            found = storage.stat(path)
        if found is None:
            raise DataError(f"{path} is missing")
        if found.size != size:
            raise Damaged(path, f"it has {found.size:,} bytes instead of {size:,}")

    def read_checked(self, name: str) -> bytes:
        """A whole small file, such as a vocabulary."""
        path = self.path(name)
        with reading(path):
            data = storage.read(path)
        if name in self.files and entry_of(name, data)["checksum"] != self.files[name][1]:
            raise Damaged(path, "its checksum is not the manifest's")
        return data

    def shards(self, split: str) -> list[dict[str, Any]]:
        """The manifest's entries, for a reader."""
        if split not in self.counts:
            raise UsageError(f"{self.folder} has no split {split!r}; it has {', '.join(self.counts)}")
        if not self._shards(split):
            raise UsageError(f"{self.folder} holds its examples as plain files, not as TFRecords")
        return self._shards(split)

    def split_sizes(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"examples": count, "shards": len(shards := self._shards(name))}
            | {"bytes": sum(shard["bytes"] for shard in shards)}
            for name, count in self.counts.items()
        }

    def records(self, split: str) -> Iterator[bytes]:
        for shard in self.shards(split):
            yield from self.records_of(shard)

    def records_of(self, shard: dict[str, Any]) -> Iterator[bytes]:
        path, count = self.path(shard["path"]), 0
        self.check_size(shard["path"])
        for payload in read_records(path, self.compression):
            count += 1
            yield payload
        if count != shard["examples"]:
            raise Damaged(path, f"it has {count:,} records instead of {shard['examples']:,}")

    def samples(self, split: str, count: int) -> Iterator[dict[str, Values]]:
        """The first records. They are stored in a shuffled order, so that is a fair sample."""
        payloads = itertools.islice(self.records(split) if self._shards(split) else (), count)
        return map(stored_values, map(message_types().example.FromString, payloads))

    def features(self, names: Iterable[str] | None = None) -> list[Feature]:
        """Those that a reader gives: the stored ones, and `boxes` where there are any."""
        known = {feature.name: feature for feature in (*self.schema, boxes_feature(self.schema)) if feature}
        wanted = [names] if isinstance(names, str) else list(names or known)
        for name in wanted:
            if name not in known:
                raise UsageError(f"{self.folder} has no feature {name!r}; it has {', '.join(known)}")
        return [known[name] for name in wanted]

    def vocabulary(self, feature: str) -> list[Any]:
        """The tokens that a feature's ids stand for."""
        [found] = self.features([feature])
        if found.vocabulary is None:
            named = ", ".join(other.name for other in self.schema if other.vocabulary) or "none"
            raise UsageError(f"the feature {feature} has no vocabulary; those with one are: {named}")
        name = f"vocab/{found.vocabulary}.json"
        try:
            tokens = json.loads(self.read_checked(name))
        except ValueError:
            tokens = None
        if not isinstance(tokens, list):
            raise Damaged(self.path(name), "it is no list of tokens")
        return tokens

    def _shards(self, split: str) -> list[dict[str, Any]]:
        return self.manifest["splits"][split]["shards"]
