"""A JSON or YAML document whose errors name the key at fault."""

import contextlib
import difflib
import json
import re
from collections.abc import Collection
from typing import Any, NoReturn

import yaml

from ... import storage
from ...core import limits
from ...errors import UsageError

REQUIRED: Any = object()
_KINDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a mapping",
}
_MAX_VALUES = 1_000_000  # YAML's aliases let a small file stand for billions
_MAX_YAML_VALUES = 200_000  # as written. Each takes far more time and memory than one in JSON.


class Node:
    """A mapping in the document."""

    def __init__(self, value: Any, origin: str, path: str = "", keys: Collection[str] | None = None) -> None:
        self.origin, self.path = origin, path
        if not isinstance(value, dict):
            self.fail(None, f"must be a mapping, not {_show(value)}")
        self.values: dict[str, Any] = {str(key): item for key, item in value.items() if item is not None}
        for key in self.values:
            if keys is not None and key not in keys:
                self.fail(key, f"is not a known key. {suggest(key, keys)}")

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def fail(self, key: str | None, problem: str) -> NoReturn:
        raise UsageError(f"{self.origin}: {self._path_to(key) or 'the config'} {problem}")

    def get(self, key: str, kinds: type | tuple[type, ...], default: Any = None) -> Any:
        if key not in self.values:
            return self.fail(key, "is missing") if default is REQUIRED else default
        value, kinds = self.values[key], kinds if isinstance(kinds, tuple) else (kinds,)
        if isinstance(value, str) and str not in kinds:  # people quote these, as in "sort": "true"
            if bool in kinds and value.lower() in ("true", "false"):
                return value.lower() == "true"
            if int in kinds and value.removeprefix("-").isdecimal() and len(value) < 20:
                return int(value)
        if type(value) is float and float not in kinds and int in kinds and value.is_integer():
            return int(value)
        if type(value) not in kinds:
            self.fail(key, f"must be {' or '.join(_KINDS[kind] for kind in kinds)}, not {_show(value)}")
        return value

    def choice(self, key: str, choices: Collection[str], default: Any = None) -> Any:
        value = self.get(key, str, default)
        if key not in self:
            return value
        if value.strip().lower() not in choices:
            self.fail(key, f"cannot be {_show(value)}. {suggest(value, choices)}")
        return value.strip().lower()

    def count(self, key: str, default: Any = None) -> Any:
        value = self.get(key, int, default)
        if key in self and not 1 <= value < 1 << 63:
            self.fail(key, f"must be from 1 to 2^63 - 1, not {_show(value)}")
        return value

    def number(self, key: str, default: Any = None) -> Any:
        if isinstance(text := self.values.get(key), str):  # YAML reads 1e6 as text
            with contextlib.suppress(ValueError):
                return float(text)
        return self.get(key, (float, int), default)

    def text(self, key: str, default: Any = None) -> Any:
        value = self.get(key, str, default)
        return self.fail(key, "must not be empty") if value == "" else value

    def name(self, key: str, default: Any = REQUIRED) -> str:
        return feature_name(self.text(key, default)) or self.fail(key, "must hold a letter or a digit")

    def texts(self, key: str, default: Any = ()) -> tuple[str, ...]:
        value = self.get(key, (str, list), default)
        if not all(isinstance(item, str) for item in value):
            self.fail(key, "must hold only text; put numbers in quotes")
        return (value,) if isinstance(value, str) else tuple(value)

    def child(self, key: str, keys: Collection[str] | None = None, default: Any = REQUIRED) -> "Node":
        return Node(self.get(key, dict, default), self.origin, self._path_to(key), keys)

    def children(self, key: str, keys: Collection[str] | None) -> list["Node"]:
        items = self.get(key, list, REQUIRED) or self.fail(key, "must not be empty")
        return [Node(item, self.origin, f"{self._path_to(key)}[{index}]", keys) for index, item in enumerate(items)]

    def _path_to(self, key: str | None) -> str:
        return ".".join(filter(None, (self.path, key)))


def feature_name(name: str) -> str:
    """A name that is safe for a file and a tensor. One that starts with an underscore is the pipeline's own."""
    return re.sub(r"\W+", "_", name).strip("_")[:100]


def suggest(wrong: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(wrong.lower()[:100], list(choices), 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def read_document(path: str) -> Any:
    found = storage.stat(path)
    if found is None:
        raise UsageError(f"--config {path}: no such file")
    if found.size > limits.CONFIG_BYTES:
        raise UsageError(f"{path} has {found.size:,} bytes; the limit for a config is {limits.CONFIG_BYTES:,}")
    data = storage.read(path)
    too_deep = UsageError(f"{path} is nested deeper than the limit of {limits.CONFIG_DEPTH} levels")
    is_json = path.lower().endswith(".json")
    try:
        document = json.loads(data, object_pairs_hook=_mapping) if is_json else _load_yaml(data, path)
    except RecursionError as error:
        raise too_deep from error
    except (KeyError, IndexError, TypeError, AttributeError) as error:  # how PyYAML fails on `!!bool x` or `!!int ''`
        raise UsageError(f"{path} is not valid YAML: a value does not suit its !! tag ({error})") from error
    except (ValueError, OverflowError, yaml.YAMLError) as error:
        raise UsageError(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {error}") from error
    level = [document]
    for _ in range(limits.CONFIG_DEPTH):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if sum(map(len, nested)) > _MAX_VALUES:
            raise UsageError(f"{path} holds more than the limit of {_MAX_VALUES:,} values")
        level = [item for items in nested for item in items]
    if level:
        raise too_deep
    return document


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Both formats would silently keep the last of a repeated key."""
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is repeated")
        mapping[key] = value
    return mapping


def _load_yaml(data: bytes, path: str) -> Any:
    """Counts the values before it builds any."""
    depth = values = 0
    for event in yaml.parse(data, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        values += isinstance(event, yaml.NodeEvent)
        if depth > limits.CONFIG_DEPTH:
            raise RecursionError
        if values > _MAX_YAML_VALUES:
            raise UsageError(f"{path} holds more than the limit of {_MAX_YAML_VALUES:,} values for YAML; use JSON")
    return yaml.load(data, _Loader)


class _Loader(yaml.CSafeLoader):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._flattened: set[yaml.MappingNode] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node in self._flattened:
            return
        self._flattened.add(node)
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        _mapping([(key.value, None) for key in keys])
        for key in keys:  # a token or a table may be called `yes` or `007`
            key.tag = key.tag if key.value == "<<" else "tag:yaml.org,2002:str"
        super().flatten_mapping(node)
        if len(node.value) > _MAX_VALUES // 100:
            raise ValueError("a mapping has too many keys")


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def _show(value: Any) -> str:
    return _KINDS[type(value)] if type(value) in (list, dict) else repr(value)[:80]
