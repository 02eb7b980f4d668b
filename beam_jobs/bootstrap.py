"""Starts a Python process of our own, in which `beam_jobs` and `transforms` mean this copy of them.

Many projects have a `transforms.py`, so `sys.path` cannot be trusted to find ours. This file is also the script that
the new process runs, so it imports nothing of ours.
"""

import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Sequence

_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def command(module: str, *arguments: str, search_path: Sequence[str] | None = None) -> list[str]:
    """The command that calls `module.main(*arguments)`, by default with this process's `sys.path`."""
    path = json.dumps(importable_path() if search_path is None else search_path)
    return [sys.executable, "-P", f"-Xutf8={sys.flags.utf8_mode}", os.path.abspath(__file__), path, module, *arguments]


def importable_path() -> list[str]:
    """Python's imports pass over entries that are not strings, such as a `Path`."""
    return [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]


def import_our_package(name: str) -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, [_ROOT])
    if name not in sys.modules and spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


if __name__ == "__main__":
    sys.path = json.loads(sys.argv[1])
    import_our_package("beam_jobs")
    import_our_package("transforms")
    importlib.import_module(sys.argv[2]).main(*sys.argv[3:])
