"""shardwright: raw files in, a training-ready data set out."""

import importlib
import importlib.util
import os
import sys
from typing import Any

# Imported on first use: Beam takes a second to load, and the readers and `--help` do without it.
_MODULES = {
    "FileJob": "framework.file_job",
    "FileOptions": "framework.options",
    "Job": "framework.job",
    "Options": "framework.options",
    "main": "cli.main",
    "option": "framework.options",
    "run": "api.caller",
}
# What a training script needs. These come from the `transforms` package.
_READING = {
    "DataError": "errors",
    "Reader": "dataset.readers.reader",
    "ShardwrightError": "errors",
    "UsageError": "errors",
    "load": "dataset.readers.tf_data",
}
__all__ = [*_MODULES, *(name for name in _READING if name != "load")]  # `import *` must not need TensorFlow


def __getattr__(name: str) -> Any:
    if name in _READING:
        return getattr(importlib.import_module(f"{library_name()}.{_READING[name]}"), name)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name != "run" and library_name() != "transforms":
        raise ImportError(
            f"beam_jobs.{name} needs shardwright's `transforms` package, which another module of that name hides. "
            "Rename that module, or move it into a package. The built-in jobs and the readers work beside it."
        )
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)


def library_name() -> str:
    """The name to import our `transforms` by. If the plain one means a user's module, it is left to them."""
    from . import _transforms

    loaded = sys.modules.get("transforms")
    spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec("transforms")
    folder = os.path.dirname(os.path.realpath(spec.origin)) if spec and spec.origin else None
    return "transforms" if folder == os.path.realpath(_transforms.__path__[0]) else _transforms.__name__
