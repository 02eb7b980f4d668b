"""Loads Beam quickly. It changes global settings, so it is only for a process of our own."""

import contextlib
import functools
import gc
import importlib
import logging
import os

from .. import memory

_YOUNG_OBJECTS = 50_000  # a scan makes a few for each file, and no cycles


@functools.cache
def import_beam(runs_locally: bool) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    memory.keep_freed_memory()
    memory.fit_under_cap()
    with contextlib.ExitStack() as stack:
        if runs_locally:
            from .beam_internals.lean_import import lean_imports

            stack.enter_context(lean_imports())
        logging.disable(logging.WARNING)
        stack.callback(logging.disable, logging.NOTSET)
        gc.disable()
        stack.callback(gc.enable)
        importlib.import_module("apache_beam")
        importlib.import_module("pyarrow").array([0])  # looks for pandas, once
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
