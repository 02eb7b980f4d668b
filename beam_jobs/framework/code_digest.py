"""A digest of the code of a job of one's own, so that an edit to it is not taken for "up to date".

It follows what the class refers to, through the user's own modules. It needs no source file, which a notebook lacks.
"""

import dis
import importlib.util
import pathlib
import pickle
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

from transforms.hashing import digest

_OURS = ("beam_jobs", "transforms")
_BOOKKEEPING = ("__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__annotations__", "_abc_impl")


def code_digest(job_type: type) -> str:
    package = job_type.__module__.partition(".")[0]
    return "" if package in _OURS else digest(*_Walk(package).parts(job_type))


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seen: dict[int, Any] = {}  # holding each value keeps its id from being used again

    def parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, str | bytes | int | float | complex | None):
            yield value if isinstance(value, bytes) else ascii(value)
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield type(value).__name__
            for member in self._members(value):
                yield from self.parts(member)

    def _members(self, value: Any) -> Iterator[Any]:
        if isinstance(value, dict | types.MappingProxyType):
            yield from value.items()
        elif isinstance(value, list | tuple | set | frozenset):
            yield from sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        elif isinstance(value, types.CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, types.ModuleType):
            yield value.__name__
            if self._is_own(value.__name__):
                yield {name: item for name, item in vars(value).items() if not name.startswith("__")}
        elif isinstance(value, type | types.FunctionType):
            yield value.__qualname__
            if self._is_own(value.__module__):
                yield from _class_members(value) if isinstance(value, type) else self._function_members(value)
        elif isinstance(value, property):
            yield value.fget
        elif inner := next((name for name in ("__wrapped__", "__func__") if name in dir(value)), None):
            yield getattr(value, inner)
        else:
            yield from _object_members(value)

    def _function_members(self, function: types.FunctionType) -> Iterator[Any]:
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        yield [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
        for instruction in _instructions(function.__code__):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield function.__globals__.get(instruction.argval)
            elif instruction.opname == "IMPORT_NAME" and instruction.argval:  # perhaps not imported yet
                yield self._source_of(instruction.argval.partition(".")[0])

    def _source_of(self, name: str) -> list[bytes]:
        spec = importlib.util.find_spec(name) if name not in ("__main__", *_OURS) else None
        if not spec or not spec.has_location or _is_installed(str(spec.origin)):
            return []
        origin = pathlib.Path(str(spec.origin))
        files = sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]
        return [file.read_bytes() for file in files]

    def _is_own(self, module: str | None) -> bool:
        package = (module or "builtins").partition(".")[0]
        if package in (self._package, "__main__", *_OURS):
            return package not in _OURS
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        return bool(file) and not _is_installed(str(file))


def _class_members(kind: type) -> Iterator[Any]:
    yield kind.__bases__
    yield sorted(item for item in vars(kind).items() if item[0] not in _BOOKKEEPING)


def _object_members(value: Any) -> Iterator[Any]:
    """What pickle would save of it, such as an array's bytes or a regular expression's pattern."""
    if isinstance(value, re.Pattern):
        yield from (value.pattern, value.flags)
        return
    try:
        saved = value.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError):  # a lock or an open file, which says nothing about the records
        return
    yield saved[:3] if isinstance(saved, tuple) else saved
    yield [list(items) for items in saved[3:5] if items] if isinstance(saved, tuple) else None


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _instructions(inner)


def _is_installed(file: str) -> bool:
    return file.startswith(sysconfig.get_path("stdlib")) or bool(re.search(r"/(site|dist)-packages/", file))
