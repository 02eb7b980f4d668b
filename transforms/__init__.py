"""Beam transforms that turn raw data into sharded TFRecords. docs/extending.md shows how they fit together."""

import importlib
from typing import Any

__version__ = "0.3.0"

# Imported on first use: Beam takes a second to load, and the readers and `--help` do without it.
_MODULES = {
    "AssignSplits": "stages.split.assign",
    "BalanceClasses": "stages.split.balance",
    "BuildVocabulary": "stages.fit.vocabulary",
    "Contents": "core.contents",
    "Feature": "core.schema",
    "FindDuplicates": "stages.split.duplicates",
    "Layout": "core.settings",
    "ListFiles": "stages.listing",
    "NumberEvents": "stages.split.events",
    "PlanShards": "stages.plan",
    "preprocess_splits": "stages.preprocess",
    "Publish": "stages.publish.transform",
    "ReadDataset": "stages.read_dataset",
    "Scan": "scan",
    "Schema": "core.schema",
    "StoredDataset": "dataset.readers.stored",
    "Unusable": "errors",
    "WriteDataset": "stages.write_dataset",
    "WriteShards": "stages.write",
    "as_table": "core.batch",
    "encode_examples": "dataset.example",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
