"""A digest of the code of a job of one's own, so that an edit to it is not taken for "up to date".

It follows what the class refers to, through the user's own modules. It needs no source file, which a notebook lacks.
"""

import contextlib
import dis
import importlib.machinery
import importlib.util
import itertools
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
        self._seen: dict[int, tuple[int, Any]] = {}  # holding each value keeps its id from being used again
        self._imported: set[str] = set()

    def parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, str | bytes | int | float | complex | None):
            yield value if isinstance(value, bytes) else ascii(value)
        elif id(value) in self._seen:
            yield f"same as {self._seen[id(value)][0]}"
        else:
            self._seen[id(value)] = len(self._seen), value
            yield type(value).__name__
            for member in self._members(value):
                yield from self.parts(member)
            yield "end"

    def _members(self, value: Any) -> Iterator[Any]:
        if isinstance(value, dict | types.MappingProxyType):
            yield from value.items()
        elif isinstance(value, list | tuple | set | frozenset):
            yield from sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        elif isinstance(value, types.CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, types.ModuleType):
            yield value.__name__
            is_plain_folder = hasattr(value, "__path__") and not getattr(value, "__file__", None)
            if self._is_own(value.__name__) or (is_plain_folder and any(map(_is_own_file, value.__path__))):
                yield {name: item for name, item in vars(value).items() if not name.startswith("__")}
        elif isinstance(value, type | types.FunctionType):
            yield value.__qualname__
            if self._is_own(value.__module__):
                yield from _class_members(value) if isinstance(value, type) else self._function_members(value)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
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
        yield from self._imported_sources(function.__code__, function.__globals__.get("__package__") or "")

    def _imported_sources(self, code: types.CodeType, package: str) -> Iterator[bytes]:
        """The user's modules that the code imports when it runs, and those that they import. None is imported here."""
        for name in _imported_names(code, package):
            if name in self._imported or name.partition(".")[0] in ("__main__", *_OURS):
                continue
            self._imported.add(name)
            spec = _find(name)
            if spec and spec.has_location and (name.partition(".")[0] == self._package or _is_own_file(spec.origin)):
                yield (source := pathlib.Path(str(spec.origin)).read_bytes())
                with contextlib.suppress(SyntaxError, ValueError):  # compiled, or the import itself will say so
                    yield from self._imported_sources(compile(source, name, "exec"), spec.parent or "")

    def _is_own(self, module: str | None) -> bool:
        package = (module or "builtins").partition(".")[0]
        if package in (self._package, "__main__", *_OURS):
            return package not in _OURS
        return _is_own_file(getattr(sys.modules.get(module or ""), "__file__", None))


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


def _imported_names(code: types.CodeType, package: str) -> Iterator[str]:
    """Each module that an import statement may load: `from a.b import c` gives a, a.b and a.b.c."""
    instructions = [one for one in _instructions(code) if one.opname != "EXTENDED_ARG"]
    for level, members, statement in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if statement.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name("." * level.argval + statement.argval, package)
                yield from itertools.accumulate(name.split("."), "{}.{}".format)
                yield from (f"{name}.{member}" for member in members.argval or ())


def _find(name: str) -> importlib.machinery.ModuleSpec | None:
    """Unlike importlib's own, this does not import a module's package."""
    parent, _, last = name.rpartition(".")
    if not parent:
        return getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
    folders = list(getattr(_find(parent), "submodule_search_locations", None) or ())
    found = importlib.machinery.PathFinder.find_spec(last, folders) if folders else None
    return importlib.util.spec_from_file_location(name, found.origin) if found and found.has_location else found


def _is_own_file(file: str | None) -> bool:
    if not file or file.startswith(sysconfig.get_path("stdlib")):
        return False
    return not re.search(r"/(site|dist)-packages/", file)
