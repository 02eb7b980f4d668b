"""Imports Beam without the libraries that a local run never uses. docs/performance.md says how much that saves."""

import contextlib
import importlib
import sys
import types
from collections.abc import Iterator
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
# Beam always imports these, but calls them only for features that our graph does without.
_POSTPONED = ("beartype", "beartype.door", "beartype.roar", "httplib2", "yaml")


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


@contextlib.contextmanager
def lean_imports() -> Iterator[None]:
    hider = _Hider(_UNUSED)
    stand_ins = {name: _Postponed(name) for name in _POSTPONED if name not in sys.modules}
    sys.modules.update(stand_ins)
    sys.meta_path.insert(0, hider)
    try:
        yield
    finally:
        sys.meta_path.remove(hider)
        for name in stand_ins:
            del sys.modules[name]
