"""Loads Beam quickly. It changes global settings, so it is only for a process of our own."""

import contextlib
import functools
import gc
import importlib
import logging
import os
import sys

from .. import memory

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
_YOUNG_OBJECTS = 50_000  # a scan makes a few for each file, and no cycles


class _HideUnused:
    """An import finder that makes those libraries look as if they were not installed."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@functools.cache
def import_beam(runs_locally: bool) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    memory.keep_freed_memory()
    memory.fit_under_cap()
    with contextlib.ExitStack() as stack:
        if runs_locally:
            sys.meta_path.insert(0, _HideUnused)
            stack.callback(sys.meta_path.remove, _HideUnused)
        logging.disable(logging.WARNING)
        stack.callback(logging.disable, logging.NOTSET)
        gc.disable()
        stack.callback(gc.enable)
        importlib.import_module("apache_beam")
        importlib.import_module("pyarrow").array([0])  # looks for pandas, once
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
