"""What a comparison knows of one data set. What its report lacks, as in release 0.2.0, is computed from its records."""

import functools
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.schema import Feature
from ..manifest import REPORT, SCALING
from ..readers.numpy_parsing import NumpyParsing
from ..readers.records import Damaged, in_chunks
from ..readers.stored import StoredDataset
from ..statistics.collector import Collector
from ..statistics.pictures import Portion
from ..statistics.remarks import Entry
from ..statistics.summary import features_report

_CHUNK_BYTES = 4 << 20
_DECODING_EFFORT = 4
_CLASS_NAMES = ("label_id", "label", "class", "target", "y")


class Profile:
    """`read_limit` is the most records that are read for one purpose."""

    def __init__(self, folder: str, read_limit: int) -> None:
        self.given_path, self.read_limit = folder, read_limit
        self.dataset = StoredDataset(folder)
        self.schema, self.counts = self.dataset.schema, self.dataset.counts
        self.total = sum(self.counts.values())
        self.has_records = all(self.dataset.shard_counts.values())
        self.report = self._read_json(REPORT)
        self.fitted = self._read_json(SCALING) if SCALING in self.dataset.files else {}

    @functools.cached_property
    def vocabularies(self) -> dict[str, list[Any]]:
        by_field = {feature.vocabulary: feature.name for feature in self.schema if feature.vocabulary}
        stored = {field: name for field, name in by_field.items() if f"vocab/{field}.json" in self.dataset.files}
        return {field: list(map(_hashable, self.dataset.vocabulary(name))) for field, name in stored.items()}

    def tokens(self, feature: Feature) -> list[Any] | None:
        return self.vocabularies.get(feature.vocabulary or "")

    def label(self, chosen: str | None) -> Feature | None:
        """The feature that holds an example's class or target."""
        by_name = {feature.name.lower(): feature for feature in self.schema if not feature.shape}
        if chosen:
            return next((feature for feature in self.schema if feature.name == chosen), None)
        names = (*_CLASS_NAMES, str(self.dataset.manifest["settings"].get("stratify")).lower())
        return next((by_name[name] for name in names if name in by_name), None)

    @property
    def missing_values(self) -> dict[str, float]:
        firsts = {name: next(iter(by_split.values())) for name, by_split in self.report.get("features", {}).items()}
        return {name: entry["missing_value"] for name, entry in firsts.items() if "missing_value" in entry}

    def features(self, missing_values: Mapping[str, float]) -> dict[str, dict[str, Entry]]:
        """As in report.json. `missing_values` serve where they have to be computed."""
        if self.report.get("features") or not self.has_records:
            return self.report.get("features", {})
        by_split = {}
        for split, count in self.counts.items():
            wanted = min(count, math.ceil(count * self.read_limit / self.total))  # the records are shuffled
            collector = Collector(self.schema, self.vocabularies, missing_values, Portion(0, 1), _DECODING_EFFORT)
            for columns in self.columns(split, list(self.schema), wanted):
                collector.add(columns, pa.table({"key": columns["key"]} if "key" in columns else {}))
            by_split[split] = collector.finish(wanted)
        return features_report(self.schema, by_split, self.vocabularies, missing_values)

    def columns(self, split: str, features: Sequence[Feature], limit: int | None = None) -> Iterator[dict[str, Any]]:
        """The split's records, a few megabytes at a time."""
        parsing = NumpyParsing(list(features), decode=False, pad=False)
        for payloads in in_chunks(itertools.islice(self.dataset.records(split), limit), _CHUNK_BYTES):
            yield {f.name: _as_column(f, rows) for f, rows in zip(features, parsing.columns(payloads), strict=True)}

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return json.loads(self.dataset.read_checked(name), object_hook=_with_hashable_token)
        except ValueError:
            raise Damaged(self.dataset.path(name), "it is not JSON") from None


def _hashable(token: Any) -> Any:
    """A pipeline of one's own may have any JSON value as a token."""
    return json.dumps(token) if isinstance(token, list | dict) else token


def _with_hashable_token(entry: dict[str, Any]) -> dict[str, Any]:
    return entry | {"token": _hashable(entry["token"])} if entry.keys() == {"token", "id", "count"} else entry


def _as_column(feature: Feature, rows: Any) -> pa.Array:
    kind = pa.binary() if feature.dtype == "bytes" else None
    if not feature.shape:
        return pa.array(rows, kind)
    rows = list(rows)
    ends = np.cumsum([0, *(row.size for row in rows)])
    return pa.ListArray.from_arrays(ends, pa.array(np.concatenate(rows, axis=None), kind))
