"""Loads Beam as quickly as it can be loaded. Only for a process of our own: the command line, or a worker."""

import ctypes
import gc
import importlib
import logging
import os
import sys
import types
from typing import Any

# Beam and Arrow load these if they are installed, for connectors that a local run never uses. They take most of the
# start-up time, and some of them look for a cloud's metadata server.
_UNUSED = (
    "apitools",
    "azure",
    "boto3",
    "bson",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "hdfs",
    "pandas",
    "pymongo",
    "redis",
    "requests",
    "tensorflow",
)
# Beam insists on these, and calls them only for features that our graph does without.
_POSTPONED = ("beartype", "beartype.door", "beartype.roar", "httplib2", "yaml")
_YOUNG_OBJECTS = 50_000  # a scan makes a few for each file, and no cycles
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Hider:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


class _Postponed(types.ModuleType):
    """Stands in for a module while Beam is imported, and loads the real one when it is used."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is not self:
            return getattr(importlib.import_module(self.__name__), name)
        if name.startswith("__"):
            raise AttributeError(name)
        return Exception if name.endswith("Exception") else lambda *args, **more: getattr(self, name)(*args, **more)


def import_beam(runs_locally: bool) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    keep_freed_memory()
    hider = _Hider(_UNUSED if runs_locally else ())
    stand_ins = {name: _Postponed(name) for name in _POSTPONED if runs_locally and name not in sys.modules}
    sys.modules.update(stand_ins)
    sys.meta_path.insert(0, hider)
    logging.disable(logging.WARNING)
    gc.disable()
    try:
        importlib.import_module("apache_beam")
        importlib.import_module("pyarrow").array([0])  # looks for pandas, once
    finally:
        sys.meta_path.remove(hider)
        for name in stand_ins:
            del sys.modules[name]
        logging.disable(logging.NOTSET)
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.enable()


def keep_freed_memory() -> None:
    """glibc returns large blocks to the kernel at once, so each image would fault its pages in anew."""
    if mallopt := sys.platform == "linux" and getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
