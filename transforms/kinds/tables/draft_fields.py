"""Guesses a table's fields from its first rows, for people to edit."""

import itertools
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...columns import one_array
from ...errors import DataError
from ...formats.delimited.blocks import TextFile, read_blocks
from ...formats.delimited.cells import parse_block
from ...formats.delimited.dialect import ONE_COLUMN, detect_dialect, name_key
from ...formats.delimited.splitting import split_rows
from .config import Column
from .config_parser import feature_name
from .numbers import Faults, detect_decimal, to_floats, to_integers, without_missing
from .sources import is_parquet, parquet_schema, read_parquet, row_groups
from .times import to_seconds

_SAMPLE_BLOCKS = 2
_MOSTLY = 0.95  # a few cells that do not parse are bad rows, and no reason to call a column text
_TIME_NAME = re.compile(r"(?i)time|date|_at$|^ts$")
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])id)$|[a-z]I[dD]$")


def draft_fields(sample: dict[Column, pa.Array]) -> list[dict[str, Any]]:
    fields = [field for column, cells in sample.items() if (field := _draft_field(column, cells))]
    _make_names_unique(fields)
    return fields


def sample_file(path: str, encoding: str | None) -> tuple[dict[str, Any], dict[Column, pa.Array]]:
    """The file's settings, and the first cells of each column."""
    settings: dict[str, Any] = {}
    if is_parquet(path):
        header: list[str] | None = parquet_schema(path).names
        positions = list(range(len(header or ())))
        blocks = (cells for piece in row_groups(path) if piece.length for cells in read_parquet(path, piece, positions))
    else:
        text = TextFile.at(path, encoding or "utf-8")
        head = text.head()
        delimiter = "::" if all("::" in line for line in head.splitlines()[:5]) else None
        dialect = detect_dialect(head, delimiter=delimiter)
        if dialect.header is None and _starts_with_names(head, dialect.delimiter):
            dialect = detect_dialect(head, delimiter=delimiter, header=True)
        header, wanted = dialect.header, range(dialect.width)
        blocks = (
            parse_block(text, block, dialect, True, wanted) for block in read_blocks(text, dialect, True) if wanted
        )
        settings = {"header": header is not None}
        if dialect.delimiter != ONE_COLUMN and (delimiter or header is None):
            settings["delimiter"] = dialect.delimiter
        if encoding:
            settings["encoding"] = encoding
    parts = [cells.columns for cells in itertools.islice(blocks, _SAMPLE_BLOCKS) if len(cells.lines)]
    if not parts:
        raise DataError(f"{path} has no rows to draft a config from")
    keys = [name_key(name) for name in header or ()]
    return settings, {
        header[at] if header and keys[at] and keys.count(keys[at]) == 1 else at: one_array(
            pa.chunked_array([part[at] for part in parts])
        )
        for at in parts[0]
    }


def _starts_with_names(head: str, delimiter: str) -> bool:
    """In a table of words alone, the first row is taken for a header unless it holds a number or its words recur."""
    first, *rest = [cells for _, cells in split_rows(head, delimiter) if cells] or [[]]
    recurs = any(cell == other for row in rest for cell, other in zip(first, row, strict=False))
    return all(re.match(r"[^\W\d]", cell) for cell in first) and not recurs


def _draft_field(column: Column, values: pa.Array) -> dict[str, Any] | None:
    place = {"column": column} if isinstance(column, str) else {"name": f"column_{column}", "pos": column}
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        is_tokens = pa.types.is_string(values.type.value_type) or pa.types.is_large_string(values.type.value_type)
        return {**place, "type": "embedding", "dict": {"delimiter": "\x1f"}} if is_tokens else None
    try:
        cells = pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(""))
    except pa.ArrowException:
        return None
    present = without_missing(cells).drop_null()
    if pa.types.is_floating(values.type):
        kind: str | None = "float"
    else:
        kind = "timestamp" if pa.types.is_temporal(values.type) else _number_type(str(column), present)
    if kind is None:
        return {**place, **_text_type(cells.filter(pc.not_equal(cells, "")))}
    if len(present) < len(cells):
        return {**place, "type": kind, "missing": "nan" if kind == "float" else -1}
    return {**place, "type": "id" if kind == "int" and _ID_NAME.search(str(column)) else kind}


def _number_type(name: str, cells: pa.Array) -> str | None:
    if not len(cells) or pc.match_substring_regex(cells, r"^0\d+$").true_count:  # 007 is a code
        return None
    sample = cells[:: max(1, len(cells) // 500)]
    decimal = detect_decimal(sample.to_pylist())
    faults: Faults = {}
    if pc.match_substring_regex(sample, r"^\d{1,4}[-./]\d\d?[-./]\d{1,4}\b").true_count >= _MOSTLY * len(sample):
        to_seconds(sample, None, None, faults)
        if sum(fault.reason == "not_a_time" for fault in faults.values()) <= (1 - _MOSTLY) * len(sample):
            return "timestamp"
    integers = to_integers(sample, decimal, faults)
    if to_floats(sample, decimal, faults).null_count > (1 - _MOSTLY) * len(sample):
        return None if integers.null_count else "int"  # true and false
    if pc.match_substring_regex(cells, r"^[-+]?\d*[.,]\d|\d[eE][-+]?\d").true_count:
        return "float"
    if pc.match_substring_regex(cells, r"^\d{19}").true_count:
        return None
    return "timestamp" if _TIME_NAME.search(name) and 1e8 < (pc.min(integers).as_py() or 0) < 1e11 else "int"


def _text_type(cells: pa.Array) -> dict[str, Any]:
    if pc.match_substring(cells, "|").true_count > 0.1 * len(cells):
        few = len(pc.unique(pc.split_pattern(cells, "|").flatten())) <= 100
        return {"type": "one_hot_dense" if few else "embedding", "dict": {"type": "split", "delimiter": "|"}}
    is_prose = len(pc.unique(cells)) > 0.5 * len(cells) and pc.match_substring(cells, " ").true_count > 0.5 * len(cells)
    return {"type": "text" if is_prose else "embedding"}


def field_name(field: dict[str, Any]) -> str:
    return field.get("name") or field["column"]


def _make_names_unique(fields: list[dict[str, Any]]) -> None:
    taken = {""}
    for position, field in enumerate(fields):
        if feature_name(field_name(field)).lower() in taken:
            field["name"] = feature_name(f"{feature_name(field_name(field)) or 'column'}_{position}")
        taken.add(feature_name(field_name(field)).lower())
