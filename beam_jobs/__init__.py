"""shardwright: raw files in, a training-ready data set out."""

import importlib
from typing import Any

# Imported on first use: Beam takes a second to load, and the readers and `--help` do without it.
_MODULES = {
    "FileJob": "file_job",
    "FileOptions": "options",
    "Job": "job",
    "Options": "options",
    "main": "cli",
    "option": "options",
    "run": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
