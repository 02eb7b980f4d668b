"""A published data set, as its manifest describes it."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from ... import storage
from ...core.schema import Feature, Schema
from ...core.settings import is_inside
from ...errors import DataError, UsageError
from ..manifest import MANIFEST, listed_files, read_manifest
from .messages import Values, message_types, stored_values
from .records import Damaged, read_records


class StoredDataset:
    """`manifest` is for a data set that is still being staged."""

    def __init__(self, folder: str | os.PathLike[str], manifest: dict[str, Any] | None = None) -> None:
        self.folder = os.path.expanduser(folder)
        if storage.is_local(self.folder):
            self.folder = os.path.abspath(self.folder)
        try:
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
        wanted = [names] if isinstance(names, str) else list(names or (feature.name for feature in self.schema))
        for name in wanted:
            if name not in self.schema:
                known = ", ".join(feature.name for feature in self.schema)
                raise UsageError(f"{self.folder} has no feature {name!r}; it has {known}")
        return [self.schema[name] for name in wanted]

    def vocabulary(self, feature: str) -> list[Any]:
        """The tokens that a feature's ids stand for."""
        [found] = self.features([feature])
        if found.vocabulary is None:
            named = ", ".join(other.name for other in self.schema if other.vocabulary) or "none"
            raise UsageError(f"the feature {feature} has no vocabulary; those with one are: {named}")
        path = self.path(f"vocab/{found.vocabulary}.json")
        try:
            tokens = storage.read_json(path)
        except ValueError:
            tokens = None
        if not isinstance(tokens, list):
            raise DataError(f"{path} is missing or damaged")
        return tokens

    def _shards(self, split: str) -> list[dict[str, Any]]:
        return self.manifest["splits"][split]["shards"]
