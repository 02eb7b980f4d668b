"""JSON Lines: an object on each line. Arrow parses a block whose rows are alike, and Python any other."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns import one_array
from ..errors import DataError, Unusable
from .delimited.blocks import CR, LF, Block, TextFile, read_blocks
from .delimited.cells import BadRow, Cells
from .delimited.dialect import ONE_COLUMN, Dialect
from .delimited.stray_quotes import line_starts
from .nested import Path, is_list, leaf, leaves

_PROBED_ROWS = 20
_DEEPEST = 32
_EXACT_IN_A_DOUBLE = 2**53
_FIRST_OBJECT = re.compile(r'\s*\{\s*(?:"(?:[^"\\\n]|\\.)*"\s*:|\})')
_ARRAY_OF_OBJECTS = re.compile(r'\s*\[\s*\{\s*"')


class Number(str):
    """A JSON number as it was written, since a float would lose a long id's digits and the zeros of 10.00."""

    __slots__ = ()


def is_json_lines(path: str, head: str) -> bool:
    return bool(re.search(r"(?i)\.(jsonl|ndjson)(\.\w+)?$", path) or _FIRST_OBJECT.match(head))


def is_json_array(head: str) -> bool:
    return bool(_ARRAY_OF_OBJECTS.match(head))


def line_blocks(file: TextFile) -> Iterator[Block]:
    return read_blocks(file, Dialect(ONE_COLUMN, None, 1, 1), quoted=False)


def read_array(text: str, path: str) -> tuple[dict[int, dict[str, Any]], list[BadRow]]:
    """As `read_objects`, for the items of one JSON array. An item's number stands for its line."""
    try:
        items = dict(enumerate(_DECODER.decode(text), 1))
        _json_text(list(items.values())).encode()
    except (ValueError, RecursionError, Unusable) as error:
        raise DataError(f"{path} is not valid JSON: {error}") from error
    bad_rows = [BadRow(at, "bad_json", "the item is no object") for at, item in items.items() if type(item) is not dict]
    return {at: item for at, item in items.items() if type(item) is dict}, bad_rows


def read_objects(text: str, first_line: int = 1) -> tuple[dict[int, dict[str, Any]], list[BadRow]]:
    """The objects by their lines, and the lines that hold none."""
    objects, bad_rows = {}, []
    for line, row in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), first_line):
        try:
            if row.strip():
                objects[line] = _object(row)
        except Unusable as problem:
            bad_rows.append(BadRow(line, problem.reason, problem.detail))
    return objects, bad_rows


def object_paths(objects: Iterable[dict[str, Any]]) -> list[Path]:
    """In the order in which they first occur. A key that holds null here and an object there is only the latter."""
    has_value: dict[Path, bool] = {}

    def walk(value: Any, path: Path) -> None:
        if type(value) is dict and len(path) < _DEEPEST:
            for key, inner in value.items():
                walk(inner, (*path, key))
        elif type(value) is list and value and type(value[0]) is dict:
            for item in value:
                walk(item, path)
        else:
            has_value[path] = has_value.get(path) or (value is not None and value != [])

    for row in objects:
        walk(row, ())
    parents = {path[:depth] for path in has_value for depth in range(len(path))}
    return [path for path, has in has_value.items() if has or path not in parents]


def paths_like(text: str, names: Collection[str]) -> list[Path]:
    """The paths of the rows that may have one of the columns. Few rows need parsing, where a key is rare."""
    words = {max(re.split(r"[\W_]+", name.rpartition(".")[2].lower()), key=len) for name in names}
    if all(map(str.isascii, words)):  # other characters may be written as \u escapes
        has_word = re.compile("|".join(words)).search
        is_here = any(word in text.lower() for word in words)
        text = "\n".join(row for row in text.split("\n") if has_word(row.lower())) if is_here else ""
    return object_paths(read_objects(text)[0].values())


def has_only(data: bytes, paths: Collection[Path]) -> bool:
    """A quick proof that the rows have no other keys. False also where Arrow cannot tell."""
    import pyarrow.json

    if _object_lines(data)[1] is None or re.search(rb"[\[{]{%d}" % _DEEPEST, data):
        return False
    try:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        schema = pyarrow.json.read_json(pa.BufferReader(data), options).schema
    except pa.ArrowException:
        return False
    return all(path in paths for path, kind in leaves(schema) if kind != pa.null())


def parse_lines(
    file: TextFile,
    block: Block,
    wanted: Mapping[int, Path],
    numeric: Collection[int] = (),
    delimiters: Mapping[int, str] | None = None,
) -> Cells:
    """As `text_columns`, exactly as written. Those in `numeric` may come as numbers instead."""
    data = block.data if block.data.isascii() else file.decode(block.data).encode()
    if (regular := _parse_regular(data, block.line, wanted, numeric)) is not None:
        return regular
    objects, bad_rows = read_objects(data.decode(), block.line)
    return Cells(np.fromiter(objects, np.int64), text_columns(list(objects.values()), wanted, delimiters), bad_rows)


def text_columns(
    objects: list[dict[str, Any]], wanted: Mapping[int, Path], delimiters: Mapping[int, str] | None = None
) -> dict[int, pa.Array]:
    """Columns of text or of lists of text.

    Where only some rows have a list, the others are split at the column's delimiter. Without one, lists are JSON text.
    """
    return {
        at: _text_column([value_at(row, path) for row in objects], (delimiters or {}).get(at))
        for at, path in wanted.items()
    }


def value_at(value: Any, path: Path) -> Any:
    for depth, key in enumerate(path):
        if type(value) is list:
            return [value_at(item, path[depth:]) if type(item) is dict else None for item in value]
        value = value.get(key) if type(value) is dict else None
    return value


def _text_column(values: list[Any], delimiter: str | None) -> pa.Array:
    kinds = {type(value) for value in values} - {type(None)}
    if delimiter and list in kinds and len(kinds) > 1:
        texts = (None if type(value) is list else _text(value) for value in values)
        values = [text.split(delimiter) if text else value or None for value, text in zip(values, texts, strict=True)]
        kinds = {list}
    if kinds == {list}:
        return pa.array([value and [_text(item) for item in value] for value in values], pa.list_(pa.string()))
    return pa.array([_text(value) for value in values], pa.string())


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _json_text(value)


def _json_text(value: Any) -> str:
    if type(value) is list:
        return f"[{', '.join(map(_json_text, value))}]"
    if type(value) is dict:
        return "{" + ", ".join(f"{_json_text(key)}: {_json_text(inner)}" for key, inner in value.items()) + "}"
    return value if type(value) is Number else json.dumps(value, ensure_ascii=False)


def _object(row: str) -> dict[str, Any]:
    try:
        value = _DECODER.decode(row)
        if "\\u" in row or row.count("[") + row.count("{") > 100:
            _json_text(value).encode()  # fails for half of a surrogate pair, and for very deep nesting
    except json.JSONDecodeError as error:
        raise Unusable("bad_json", f"{error.msg} at character {error.pos + 1}") from None
    except UnicodeError:
        raise Unusable("bad_json", "a \\u escape stands for no character") from None
    except RecursionError:
        raise Unusable("bad_json", "the row is nested too deeply") from None
    if type(value) is not dict:
        raise Unusable("bad_json", "the line holds no object")
    return value


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise Unusable("bad_json", "an object has the same key twice")
    return mapping


_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_unique_keys)


def _parse_regular(data: bytes, line: int, wanted: Mapping[int, Path], numeric: Collection[int]) -> Cells | None:
    """Arrow's parser, told the types that the first rows have. None if another row differs, or digits would be lost."""
    import pyarrow.json

    starts, lines = _object_lines(data)
    if not wanted or lines is None:
        return None
    probed = list(read_objects(data[: np.append(starts, len(data))[: _PROBED_ROWS + 1][-1]].decode())[0].values())
    doubles = {path for at, path in wanted.items() if at in numeric}
    for as_double in (set(), doubles) if doubles else (set(),):  # whole numbers may be followed by fractions
        schema = pa.schema(_arrow_type(probed, (), set(wanted.values()), doubles, as_double))
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=b"\\" in data and b"\\u" in data)  # one byte is found far more quickly
            columns = {at: leaf(one_array(table[path[0]]), path[1:]) for at, path in wanted.items()}
        except pa.ArrowInvalid:
            continue
        if len(table) == len(lines) and all(map(_is_exact, columns.values())):
            return Cells(line + lines, {at: c if at in numeric else _as_text(c) for at, c in columns.items()}, [])
        break
    return None


def _object_lines(data: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    """Where each line starts, and the lines that are not empty, from 0. None unless each of those opens an object."""
    starts = line_starts(data)
    firsts = np.frombuffer(data, np.uint8)[starts]
    lines = np.flatnonzero((firsts != LF) & (firsts != CR))
    return starts, lines if len(lines) and (firsts[lines] == ord("{")).all() else None


def _arrow_type(
    values: list[Any], here: Path, paths: set[Path], numeric: set[Path], as_double: set[Path], in_list: bool = False
) -> pa.DataType:
    """The type of the values at `here`, with only the fields on the way to `paths`."""
    lists = [value for value in values if type(value) is list]
    if lists and not in_list:
        items = [item for items in lists for item in items]
        return pa.list_(_arrow_type(items, here, paths, numeric, as_double, True))
    fields = {}
    for key in {path[len(here)] for path in paths if len(path) > len(here)}:
        inner, below = [value.get(key) for value in values if type(value) is dict], (*here, key)
        own = {path for path in paths if path[: len(below)] == below}
        fields[key] = _arrow_type(inner, below, own, numeric, as_double, in_list)
    if fields:
        return pa.struct(fields)
    kinds = {type(value) for value in values} - {type(None)}
    if kinds == {bool}:
        return pa.bool_()
    if kinds == {Number} or (not kinds and here in numeric):
        is_whole = all(value.lstrip("-").isdecimal() for value in values if value)
        return pa.float64() if here in as_double or (here in numeric and not is_whole) else pa.int64()
    return pa.string()


def _is_exact(column: pa.Array) -> bool:
    items = column.flatten() if is_list(column.type) else column
    if pa.types.is_floating(items.type):
        return not (np.abs(items.to_numpy(zero_copy_only=False)) >= _EXACT_IN_A_DOUBLE).any()
    return not pa.types.is_nested(items.type)


def _as_text(column: pa.Array) -> pa.Array:
    return column.cast(pa.list_(pa.string()) if is_list(column.type) else pa.string())
