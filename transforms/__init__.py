"""Beam transforms that turn raw data into sharded TFRecords. docs/extending.md shows how they fit together."""

import importlib
from typing import Any

__version__ = "0.2.0"

# Imported on first use: Beam takes a second to load, and the readers and `--help` do without it.
_MODULES = {
    "AssignSplits": "split",
    "BalanceClasses": "balance",
    "BuildVocabulary": "vocabulary",
    "Contents": "contents",
    "Feature": "schema",
    "FindDuplicates": "duplicates",
    "Layout": "settings",
    "ListFiles": "listing",
    "PlanShards": "plan",
    "preprocess_splits": "preprocess",
    "Publish": "publish",
    "ReadDataset": "read",
    "Scan": "scan",
    "Schema": "schema",
    "StoredDataset": "reading.stored",
    "Unusable": "errors",
    "WriteDataset": "dataset",
    "WriteShards": "write",
    "as_table": "batch",
    "encode_examples": "output.example",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
