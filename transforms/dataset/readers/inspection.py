"""A look inside a data set, or inside TFRecords that others wrote."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ... import storage
from ...core.schema import Feature, Schema
from ...errors import Unusable, UsageError
from ...formats.images.formats import format_of
from ..boxes import IMAGE
from ..manifest import MANIFEST
from .display import Vocabularies, aligned, shorten, spell_bytes, spell_type, spell_value, summarize
from .drawing import boxes_in, with_boxes
from .foreign import guess_pixels, guess_schema, survey
from .messages import Values
from .pixels import array_pixels, is_picture
from .records import reading
from .stored import StoredDataset


@dataclasses.dataclass(frozen=True)
class Inspection:
    title: dict[str, Any]
    splits: dict[str, dict[str, Any]]
    schema: Schema
    samples: dict[str, list[dict[str, Values]]]  # by split
    vocabularies: Vocabularies
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return self.title | {
            "splits": self.splits,
            "schema": self.schema.to_json(),
            "vocabularies": {field: len(tokens) for field, tokens in self.vocabularies.items()},
            "samples": {split: list(self._summaries(split)) for split in self.samples},
            "notes": self.notes,
        }

    def lines(self) -> list[str]:
        title = self.title
        made = f" ({title['job']}, format version {title['format_version']})" if title["job"] else ""
        lines = [f"{title['name']}{made}", *self.notes, "", "splits:"]
        lines += aligned((name, _spell_split(split)) for name, split in self.splits.items())
        if self.vocabularies:
            sizes = ((field, f"{len(tokens):,} tokens") for field, tokens in self.vocabularies.items())
            lines += ["", "vocabularies:", *aligned(sizes)]
        return [*lines, "", *self.content_lines()]

    def content_lines(self) -> list[str]:
        """The schema and the samples."""
        lines = ["schema:", *aligned((feature.name, spell_type(feature)) for feature in self.schema)]
        for split in self.samples:
            for number, summary in enumerate(self._summaries(split)):
                values = ((name, shorten(spell_value(value))) for name, value in summary.items())
                lines += ["", f"{split}, record {number}:", *aligned(values)]
        return lines

    def images(self) -> Iterator[tuple[str, bytes]]:
        """A file name and its bytes, for each picture in the samples; and for a copy with its boxes drawn."""
        for split, records in self.samples.items():
            for number, record in enumerate(records):
                for feature in self.schema:
                    for place, data in enumerate(self._pictures(feature, record.get(feature.name))):
                        stem = f"{split}-{number}-{feature.name[:100]}" + (f"-{place}" if place else "")
                        suffix = (format_of(data) or "bin").lower().replace("jpeg", "jpg")
                        yield re.sub(r"[^\w-]", "_", stem) + f".{suffix}", data
                        if feature.name == IMAGE and (drawn := _with_boxes(data, record)):
                            yield re.sub(r"[^\w-]", "_", f"{split}-{number}-boxes") + ".png", drawn

    def _pictures(self, feature: Feature, values: Values | None) -> list[bytes]:
        from ...formats.images import png

        if values is None or values.dtype != feature.dtype:
            return []
        if is_picture(feature):
            is_raw = feature.content == "array"
            return [png.encode(array_pixels(feature, data)) if is_raw else data for data in values.items]
        pixels = None if self.title["job"] else guess_pixels(feature, values)
        return [] if pixels is None else [png.encode(pixels)]

    def _summaries(self, split: str) -> Iterator[dict[str, Any]]:
        return (summarize(self.schema, record, self.vocabularies) for record in self.samples[split])


def inspect(paths: Sequence[str], samples: int, split: str | None = None, count_all: bool = False) -> Inspection:
    """Takes `samples` records from `split`, by default from the first."""
    folder = paths[0].removesuffix(MANIFEST) or "."
    if len(paths) == 1 and storage.is_folder(folder) and _has_our_manifest(folder):
        return _inspect_ours(StoredDataset(folder), samples, split)
    found = survey(paths, count_all)
    splits = {
        name: {"examples": part.examples, "shards": len(part.files), "bytes": part.size}
        | ({"is_estimate": True} if part.is_estimate else {})
        for name, part in sorted(found.items(), key=lambda item: (not item[0].startswith("train"), item[0]))
    }
    studied = [record for part in found.values() for record in part.records]
    notes = [f"No manifest: splits are told by file names, and the schema by {len(studied):,} records."]
    notes += sorted({note for part in found.values() for note in part.notes})
    if any(part.is_estimate for part in found.values()):
        notes.append("Large splits are estimated from their first files; --count-all reads every one.")
    name = paths[0] + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
    split = _chosen(split, list(splits))
    title = {"name": name, "job": None, "format_version": None}
    return Inspection(title, splits, guess_schema(studied), {split: found[split].records[:samples]}, {}, notes)


def _with_boxes(image: bytes, record: dict[str, Values]) -> bytes | None:
    from ...formats.images import png
    from ...formats.images.prepare import open_image

    try:
        boxes = boxes_in(record)
        return png.encode(with_boxes(open_image(image).decode(), boxes, named=True)) if boxes else None
    except Unusable:  # its own bytes are saved all the same
        return None


def _has_our_manifest(folder: str) -> bool:
    """Even a cut one, or its data set would pass for someone else's files."""
    path = storage.join(folder, MANIFEST)
    with reading(path):
        return bool(storage.stat(path) and re.search(rb'"format":\s*"shardwright"', storage.read(path)))


def _inspect_ours(dataset: StoredDataset, samples: int, split: str | None) -> Inspection:
    split = _chosen(split, list(dataset.counts))
    dataset.check_sizes(shard["path"] for part in dataset.manifest["splits"].values() for shard in part["shards"])
    return Inspection(
        {key: dataset.manifest.get(key) for key in ("name", "job", "format_version")},
        dataset.split_sizes(),
        dataset.schema,
        {split: list(dataset.samples(split, samples))},
        {feature.vocabulary: dataset.vocabulary(feature.name) for feature in dataset.schema if feature.vocabulary},
        [f"Shards are compressed with {dataset.compression}."] if dataset.compression else [],
    )


def _chosen(split: str | None, names: list[str]) -> str:
    if split is not None and split not in names:
        raise UsageError(f"there is no split {split!r}; there are {', '.join(names)}")
    return split or names[0]


def _spell_split(split: dict[str, Any]) -> str:
    examples = f"{'about ' * split.get('is_estimate', False)}{split['examples']:,} examples"
    if not split["shards"]:
        return f"{examples}, as plain files"
    return f"{examples} in {split['shards']:,} shard{'s' * (split['shards'] > 1)}, {spell_bytes(split['bytes'])}"
