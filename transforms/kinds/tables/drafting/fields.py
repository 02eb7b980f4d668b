"""Guesses a table's decimal mark and fields from a sample, for people to edit."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....formats.nested import is_list
from ..config import Column, Field
from ..config_node import feature_name
from ..number_lists import split_lists
from ..numbers import EITHER_MARK, fits_mark, show, shown_marks
from .sampling import LIST_DELIMITER, Sample, Sampled
from .values import MOSTLY, Values, draft_number, draft_time, is_named_id

_FEW_TAGS = 100
_MANY_ROWS, _NEARLY_ALL = 100, 0.99
_NUMBER_LIST = r"^[\[{][-+.,\deE\s]*[\]}]$|^(-?\d+\.\d+([eE][-+]?\d+)?,? +){2,}-?\d+\.\d+([eE][-+]?\d+)?$"


def draft_decimal(sample: Sample, remarks: list[str]) -> str | None:
    """The mark that most columns of numbers show. None if the sample leaves it open."""
    votes, unclear = Counter[str](), {}
    for column, (cells, stored_as) in sample.columns.items():
        if (
            is_list(cells.type)
            or stored_as != pa.string()
            or not pc.match_substring_regex(cells, r"\d[.,]\d").true_count
        ):
            continue
        values = Values.of(cells).without_currency()[0]
        fitting = {mark: fits_mark(values.distinct, mark) for mark in ".,"}
        if values.share(pc.or_(*fitting.values())) >= MOSTLY:
            shown = shown_marks(values.distinct)
            if len(marks := [mark for mark in sorted(shown) if values.share(fitting[mark]) >= MOSTLY]) == 1:
                votes[marks[0]] += 1
            elif shown and not marks:
                remarks.append(f"{column!r} has both decimal marks, so a cell such as 1.234 will be rejected.")
                return None
            elif not shown:
                unclear[column] = values.distinct.filter(pc.match_substring_regex(values.distinct, "[.,]")).to_pylist()
    delimiter = sample.settings.get("delimiter")
    if votes:
        mark = max(",." if delimiter == ";" else ".,", key=lambda mark: votes[mark])
        remarks += [f"Columns differ in their decimal mark; those without {mark!r} are read as tokens."] * (
            len(votes) > 1
        )
        return mark
    for column, examples in unclear.items():
        if example := next((cell for cell in examples if "," in cell or delimiter == ";"), None):
            remarks.append(f'{example} in {column!r} can be read in two ways; set the file\'s `decimal` to "." or ",".')
            return None
    return "." if unclear or delimiter == "," else None


def draft_fields(
    sample: Sample, decimal: str | None, remarks: list[str], may_lack: Column | None = None
) -> list[dict[str, Any]]:
    """For a left join, `may_lack` is the key: any other column may then be missing."""
    fields = []
    for column, sampled in sample.columns.items():
        place = {"column": column} if isinstance(column, str) else {"name": f"column_{column}", "pos": column}
        is_padded = sample.settings.get("type") in ("jsonl", "parquet")
        field = _draft_field(column, sampled, decimal or EITHER_MARK, may_lack not in (None, column), is_padded)
        if field.get("round"):
            remarks.append(f"{column!r} has numbers with more digits than a 32-bit float holds; they are rounded.")
        if field.pop("is_unclear", False):
            remarks.append(f"The dates of {column!r} can be read in two ways; give it a `format`, such as '%d/%m/%Y'.")
        if field.pop("is_serial", False):
            remarks.append(f"{column!r} may hold a spreadsheet's day numbers. To get times, save it as dates.")
        if "%y" in field.get("format", ""):
            remarks.append(f"{column!r} has years of two digits, which are read as 1969 to 2068.")
        if twins := field.pop("twins", None):
            remarks.append(
                f"{column!r} has both {twins}, which are one number. If they are codes, make it an embedding."
            )
        if field["type"] == "embedding" and "dict" not in field and (doubt := _doubt_about_tokens(sampled.cells)):
            remarks.append(f"{column!r} is read as tokens, {doubt}.")
        fields.append(place | field)
    _make_names_unique(fields)
    return fields


def field_name(field: dict[str, Any]) -> str:
    return field.get("name") or field["column"]


def keep_unique_tokens(sample: Sample, fields: list[dict[str, Any]]) -> None:
    """Makes text of the main table's row ids. With a vocabulary, all those outside `train` would get the unknown id."""
    for field, (cells, _) in zip(fields, sample.columns.values(), strict=True):
        if field["type"] == "embedding" and "dict" not in field:
            counts = pc.value_counts(cells.filter(pc.not_equal(cells, ""))).field("counts").to_numpy()
            if len(counts) >= max(_MANY_ROWS, _NEARLY_ALL * counts.sum()):
                field["type"] = "text"


def _doubt_about_tokens(cells: pa.Array) -> str | None:
    values = Values.of(cells)
    if not len(values.distinct):
        return "since the sample has no value to tell its type by"
    is_number = values.without_currency()[0].like(r"^[-+]?[\d.,]*\d$")
    if values.share(is_number) > 0.5 and is_number.false_count:
        odd = values.distinct.filter(pc.invert(is_number))[0].as_py()
        return f"since it has cells such as {show(odd)} among its numbers"
    return None


def _draft_field(column: Column, sampled: Sampled, decimal: str, may_lack: bool, keeps_spaces: bool) -> dict[str, Any]:
    cells, stored_as = sampled
    if is_list(cells.type):
        return _draft_list(column, cells, stored_as, may_lack) or {
            "type": "embedding",
            "dict": {"delimiter": LIST_DELIMITER},
        }
    values = Values.of(cells)
    if field := _draft_value(column, values, stored_as, decimal if stored_as == pa.string() else ".", may_lack):
        return field
    if len(values.distinct) and values.share(pc.match_substring_regex(values.distinct, _NUMBER_LIST)) >= MOSTLY:
        lists = split_lists(Field("", "", "float"), cells)
        if field := _draft_list(column, lists, pa.string(), may_lack):
            return field
    trimmed = pc.utf8_trim_whitespace(cells)
    field = _draft_text(trimmed.filter(pc.not_equal(trimmed, "")))
    return field | {"strip": False} if keeps_spaces and "dict" not in field and not trimmed.equals(cells) else field


def _draft_value(
    column: Column, values: Values, stored_as: pa.DataType, decimal: str, may_lack: bool
) -> dict[str, Any] | None:
    """None unless they are numbers or times."""
    field = draft_time(values, stored_as) or draft_number(str(column), values, stored_as, decimal)
    if field is None:
        return None
    is_signed = field.pop("is_signed", False)
    if values.has_gaps or may_lack:
        return field | {"missing": "nan" if field["type"] == "float" else {"reserved": -(2**63) if is_signed else -1}}
    return field | {"type": "id"} if field == {"type": "int"} and is_named_id(str(column)) else field


def _draft_list(column: Column, lists: pa.Array, stored_as: pa.DataType, may_lack: bool) -> dict[str, Any] | None:
    """None unless the items are numbers or times. Floats are a vector if every list has as many."""
    if (field := _draft_value(column, Values.of(lists.flatten()), stored_as, ".", False)) is None:
        return None
    lengths = np.unique(pc.list_value_length(lists).fill_null(0))
    is_vector = field["type"] == "float" and len(lengths) == 1 and not may_lack
    kind = "int" if field["type"] == "id" else field["type"]
    return field | {"type": kind, "list": {"length": int(lengths[0])} if is_vector else True}


def _draft_text(cells: pa.Array) -> dict[str, Any]:
    is_prose = len(pc.unique(cells)) > 0.5 * len(cells) and pc.match_substring(cells, " ").true_count > 0.5 * len(cells)
    if pc.match_substring(cells, "|").true_count > 0.1 * len(cells):
        tags = pc.split_pattern(cells, "|").flatten()
        if len(distinct := pc.unique(tags)) <= max(_FEW_TAGS, len(tags) // 2) or not is_prose:  # or a title has a bar
            kind = "one_hot_dense" if len(distinct) <= _FEW_TAGS else "embedding"
            return {"type": kind, "dict": {"type": "split", "delimiter": "|"}}
    return {"type": "text" if is_prose else "embedding"}


def _make_names_unique(fields: list[dict[str, Any]]) -> None:
    taken = {""}
    for position, field in enumerate(fields):
        while feature_name(field_name(field)).lower() in taken:
            field["name"] = f"{feature_name(field_name(field))[:90] or 'column'}_{position}"
        taken.add(feature_name(field_name(field)).lower())
