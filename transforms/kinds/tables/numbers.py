"""Numbers as people write them. Arrow converts the plain ones; Python sees each other spelling once."""

import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import Unusable

Faults = dict[int, Unusable]  # by row

MISSING_MARKS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N", "?")
_TRUTH = {"true": 1, "false": 0, "yes": 1, "no": 0}
_SHOWN_IN_FULL = 10**11
_FLOAT_MAX = float(np.finfo(np.float32).max)
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’\xa0\u202f]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d{1,3})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def parse_float(text: str, decimal: str | None) -> float:
    value = float(_plain_spelling(text, decimal))
    if not math.isfinite(value) or abs(value) > _FLOAT_MAX:
        raise Unusable("not_a_number", f"{show(text)} is too large for a 32-bit float")
    return value


def parse_integer(text: str, decimal: str | None) -> int:
    if text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    if decimal is None and re.fullmatch(r"[-+]?[1-9]\d{0,2}\.000", text):
        raise _ambiguous(text)
    number = Decimal(_plain_spelling(text, decimal))
    # A spreadsheet that shows a long id as 1.2E+15 has lost its last digits.
    has_all_digits = abs(number) < _SHOWN_IN_FULL or int(number.as_tuple().exponent) <= 0
    if -(1 << 63) <= number < 1 << 63 and number == int(number) and has_all_digits:
        return int(number)
    raise Unusable("not_a_number", f"{show(text)} is not a whole number, written in full, that fits in 64 bits")


def detect_decimal(cells: Iterable[str]) -> str | None:
    """The decimal mark, if cells such as 4,5 show one and none shows the other."""
    fits = [[mark for mark in ".," if _SPELLINGS[mark].fullmatch(cell)] for cell in cells if len(cell) < 100]
    shown = {marks[0] for marks in fits if len(marks) == 1}
    return shown.pop() if len(shown) == 1 else None


def to_integers(cells: pa.Array, decimal: str | None, faults: Faults) -> pa.Array:
    """Missing cells and faults come out as nulls."""
    if (plain := plain_integers(cells)) is not None:
        return plain
    cells = without_missing(cells)
    if (plain := plain_integers(cells)) is not None:
        return plain
    cells = pc.replace_substring_regex(cells, r"^(\d+)\.0$", r"\1") if decimal != "," else cells
    return convert(cells, r"^-?\d{1,18}$", pa.int64(), lambda text: parse_integer(text, decimal), faults)


def plain_integers(cells: pa.Array) -> pa.Array | None:
    """None unless each cell is just digits and a sign."""
    text = cells.buffers()[2]
    if text and np.frombuffer(text, np.uint8).max() > ord("9"):  # Arrow would take 0x1F for a number
        return None
    return try_cast(cells, pa.int64())


def to_floats(cells: pa.Array, decimal: str | None, faults: Faults) -> pa.Array:
    """Missing cells and faults come out as nulls."""
    values = _plain_floats(cells, decimal)
    if values is None:
        cells = without_missing(cells)
        values = _plain_floats(cells, decimal)
    if values is None:
        plain = r"^-?\d{1,30}$" if decimal == "," else r"^-?\d{1,30}(\.\d*)?$"
        values = convert(cells, plain, pa.float64(), lambda text: parse_float(text, decimal), faults)
    return values.cast(pa.float32())


def without_missing(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(MISSING_MARKS)), None, cells)


def convert(cells: pa.Array, plain: str, kind: pa.DataType, parse: Callable[[str], Any], faults: Faults) -> pa.Array:
    """Casts the cells that match the pattern `plain`, and parses the rest."""
    is_plain = pc.match_substring_regex(cells, plain)
    others = map_distinct(pc.if_else(is_plain, None, cells), kind, parse, faults)
    return pc.coalesce(pc.if_else(is_plain, cells, None).cast(kind), others)


def map_distinct(cells: pa.Array, kind: pa.DataType, parse: Callable[[str], Any], faults: Faults) -> pa.Array:
    """Calls `parse` once for each distinct cell. Where it raises Unusable, the row gets a fault and a null."""
    encoded = cells.dictionary_encode()
    values, errors = [], {}
    for index, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values.append(parse(text))
        except Unusable as error:
            values.append(None)
            errors[index] = Unusable(error.reason, error.detail)  # without the frames that it holds on to
    if errors:
        indices = encoded.indices.fill_null(-1).to_numpy()
        for row in np.flatnonzero(np.isin(indices, list(errors))).tolist():
            faults.setdefault(row, errors[indices[row]])
    return pa.array(values, kind).take(encoded.indices)


def try_cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        cells[:64].cast(kind)  # a failing cast is slow, as it words an error for each cell
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def show(cell: str) -> str:
    return repr(cell) if len(cell) <= 60 else f"{cell[:60]!r}..."


def _plain_floats(cells: pa.Array, decimal: str | None) -> pa.Array | None:
    if decimal == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    values = try_cast(cells, pa.float64())
    return None if values is None or pc.less_equal(pc.abs(values), _FLOAT_MAX).false_count else values


def _plain_spelling(text: str, decimal: str | None) -> str:
    """The number with a decimal point and no grouping. With no known mark, a lone point is a decimal point."""
    signed = text.replace("\u2212", "-")
    marks = [mark for mark in decimal or ".," if len(text) < 400 and _SPELLINGS[mark].fullmatch(signed)]
    if not marks:
        rule = f" with the decimal mark {decimal!r}" if decimal and {".", ","} & set(text) else ""
        raise Unusable("not_a_number", f"{show(text)} is not a number{rule}")
    if len(marks) > 1 and "," in text:
        raise _ambiguous(text)
    return re.sub(rf"[^-+\deE{marks[0]}]", "", signed).replace(",", ".")


def _ambiguous(text: str) -> Unusable:
    return Unusable(
        "ambiguous_number", f'{show(text)} can be read in two ways; set the file\'s `decimal` to "." or ","'
    )
