"""manifest.json, which marks a whole data set and says what is in it. docs/format.md describes it."""

import json
from collections.abc import Iterator
from typing import Any

from .. import storage
from ..errors import DataError

FORMAT_VERSION = 1
MANIFEST, RUN, REPORT, REJECTS = "manifest.json", "run.json", "report.json", "rejects.jsonl"
REPORT_PAGE, EXAMPLES = "report.html", "examples.parquet"
SCALING = "scaling.json"  # what a table job fitted for its numbers
_FORMAT = "shardwright"


def new_manifest(**entries: Any) -> dict[str, Any]:
    return {"format": _FORMAT, "format_version": FORMAT_VERSION, **entries}


def find_manifest(folder: str) -> dict[str, Any] | None:
    """None where the folder has no manifest of ours."""
    manifest = read_own(storage.join(folder, MANIFEST))
    if manifest and manifest["format_version"] > FORMAT_VERSION:
        raise DataError(f"{folder} has format version {manifest['format_version']}, which needs a newer shardwright")
    return manifest


def read_manifest(folder: str) -> dict[str, Any]:
    manifest = find_manifest(folder)
    if manifest is None:
        raise DataError(f"{folder} holds no whole data set: its {MANIFEST} is missing, damaged or not shardwright's")
    return manifest


def read_own(path: str) -> dict[str, Any] | None:
    """A JSON file that `new_manifest` made; None if it is missing, or is some other file of the same name."""
    try:
        return parse_own(storage.read(path))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def parse_own(data: bytes) -> dict[str, Any] | None:
    try:
        found = json.loads(data)
    except ValueError:
        return None
    return found if isinstance(found, dict) and found.get("format") == _FORMAT else None


def listed_files(manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The path, bytes and checksum of every file but the manifest and run.json."""
    for split in manifest["splits"].values():
        yield from split["shards"]
    yield from manifest["files"]
