"""Numbers as people write them. Arrow converts the plain ones; Python sees each other spelling once."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import Unusable

Faults = dict[int, Unusable]  # by row

_SPREADSHEET_ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!"),  # German
    *("#VALEUR!", "#NOMBRE!", "#NOM?"),  # French
    *("#N/D", "#¡DIV/0!", "#¡VALOR!", "#¡REF!", "#¡NUM!", "#VALOR!", "#VALORE!", "#RIF!"),  # Spanish and its kin
    *("#N/B", "#DEEL/0!", "#WAARDE!", "#VERW!", "#GETAL!"),  # Dutch
)
MISSING_MARKS = (
    "",
    "NA",
    "N/A",
    "n/a",
    "<NA>",
    "NaN",
    "nan",
    "-nan",
    "NAN",
    "NaT",
    "NULL",
    "null",
    "None",
    "\\N",
    "?",
    *_SPREADSHEET_ERRORS,
)
# A decimal mark is ".", "," or this, for a table that may use either. None stands for a point that nothing confirms.
EITHER_MARK = ".,"
FLOAT32_WHOLE = 2**24  # a float32 holds every whole number up to here
FLOAT64_WHOLE = 2**53
FLOAT_MAX = float(np.finfo(np.float32).max)
_TRUTH = {"true": 1, "false": 0, "yes": 1, "no": 0}
_SHOWN_IN_FULL = 10**11
_INFINITY = re.compile(r"[-+]?(?:inf|infinity)", re.IGNORECASE)
_GROUPING = " '’\xa0\u202f"
_LAKHS = {".": r"|[1-9]\d?(?:,\d\d)+,\d{3}", ",": ""}  # India's 1,23,456
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+{_LAKHS[mark]})(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)"
        r"(?:[eE][-+]?\d{1,3})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_CURRENCY = r"(?P<sign>[A-Z]{0,2}\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|SEK|NOK|DKK|PLN|kr)\b)"


def parse_float(text: str, decimal: str | None) -> float:
    if _INFINITY.fullmatch(text):
        return float(text)
    plain = _plain_spelling(text, decimal)
    if decimal is None and not _SPELLINGS["."].fullmatch(text.replace("\u2212", "-")):
        advice = 'set the file\'s `decimal` to ",", or cells such as 1.234 would be read with a point'
        raise Unusable("ambiguous_number", f"{show(text)} has a decimal comma, unlike the first rows; {advice}")
    if abs(value := float(plain)) > FLOAT_MAX:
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


def fits_mark(cells: pa.Array, mark: str) -> pa.Array:
    """Whether each cell is a number with that decimal mark."""
    return pc.match_substring_regex(cells, f"^{_SPELLINGS[mark].pattern}$")


def shown_marks(cells: pa.Array) -> set[str]:
    """The decimal marks that some cell needs, as 4,5 and 1.000,5 need the comma."""
    point, comma = fits_mark(cells, "."), fits_mark(cells, ",")
    return {
        mark for mark, own, other in ((".", point, comma), (",", comma, point)) if pc.and_not(own, other).true_count
    }


def detect_currency(cells: pa.Array) -> str | None:
    """The currency sign, if the cells have just one."""
    signs = pc.unique(pc.struct_field(pc.extract_regex(cells, _CURRENCY), "sign").drop_null())
    return signs[0].as_py() if len(signs) == 1 else None


def without_currency(cells: pa.Array, sign: str) -> pa.Array:
    """`-$5`, `$ -5`, `-5 $` and the accountant's `($5)` become -5."""
    gap, literal = "[ \xa0\u202f]*", "".join(rf"\x{{{ord(character):x}}}" for character in sign)
    cells = pc.replace_substring_regex(cells, rf"^\s*([-+(\x{{2212}}]?){literal}{gap}|{gap}{literal}(\)?)\s*$", r"\1\2")
    return pc.replace_substring_regex(cells, r"^\(([\d.,]+)\)\s*$", r"-\1")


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
    if _may_have_letters(cells):  # Arrow would take 0x1F for a number
        return None
    return try_cast(cells, pa.int64())


def to_floats(cells: pa.Array, decimal: str | None, faults: Faults, rounds: bool = False) -> pa.Array:
    """Missing cells and faults come out as nulls."""
    return to_float32(to_doubles(cells, decimal, faults), faults, rounds)


def to_doubles(cells: pa.Array, decimal: str | None, faults: Faults) -> pa.Array:
    if (values := _plain_floats(cells, decimal)) is not None:
        return values
    cells = without_missing(cells)
    if (values := _plain_floats(cells, decimal)) is not None:
        return values
    if decimal not in _SPELLINGS:
        plain = r"^-?\d{1,30}(\.\d*)?$" if decimal is None else r"^-?\d{1,30}$"
        return convert(cells, plain, pa.float64(), lambda text: parse_float(text, decimal), faults)
    is_spelled = pc.and_not(fits_mark(cells, decimal), pc.match_substring_regex(cells, "[eE]|.{31}"))
    digits = pc.replace_substring_regex(pc.if_else(is_spelled, cells, None), rf"[^-\d{decimal}]", "")
    others = map_distinct(pc.if_else(is_spelled, None, cells), pa.float64(), lambda t: parse_float(t, decimal), faults)
    return pc.coalesce(pc.replace_substring(digits, ",", ".").cast(pa.float64()), others)


def to_float32(doubles: pa.Array, faults: Faults, rounds: bool) -> pa.Array:
    """Unless it `rounds`, a number is a fault if a float32 has no room for its digits before the decimal mark."""
    floats = doubles.cast(pa.float32())
    if not (np.abs(floats.to_numpy(zero_copy_only=False)) >= FLOAT32_WHOLE).any():
        return floats
    exact, stored = doubles.fill_null(0).to_numpy(), floats.fill_null(0).to_numpy()
    is_large = np.isfinite(exact) & (np.abs(exact) > FLOAT32_WHOLE)
    is_changed = (stored != exact) | (np.abs(exact) >= FLOAT64_WHOLE)  # the double may have lost digits already
    for row in np.flatnonzero(is_large & (np.isinf(stored) if rounds else is_changed)).tolist():
        if np.isinf(stored[row]):
            fault = Unusable("not_a_number", f"{exact[row]} is too large for a 32-bit float")
        else:
            advice = "make the field an int, id or timestamp, or set `round: true`"
            fault = Unusable("inexact_number", f"{exact[row]} has more digits than a 32-bit float holds; {advice}")
        faults.setdefault(row, fault)
    return floats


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


def _may_have_letters(cells: pa.Array) -> bool:
    text = cells.buffers()[2]
    return bool(text and np.frombuffer(text, np.uint8).max() > ord("9"))


def _plain_floats(cells: pa.Array, decimal: str | None) -> pa.Array | None:
    if decimal == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    elif decimal == EITHER_MARK and pc.and_(fits_mark(cells, ","), pc.match_substring(cells, ".")).true_count:
        return None
    values = try_cast(cells, pa.float64())
    if values is None or pc.less_equal(pc.abs(values), FLOAT_MAX).false_count:
        return None
    has_codes = _may_have_letters(cells) and pc.match_substring_regex(cells, r"[eE][-+]?\d{4}").true_count  # 31E0001
    return None if has_codes else values


def _plain_spelling(text: str, decimal: str | None) -> str:
    """The number with a decimal point and no grouping. With no known mark, a lone point is a decimal point."""
    signed = text.replace("\u2212", "-")
    marks = [mark for mark in decimal or ".," if len(text) < 400 and _SPELLINGS[mark].fullmatch(signed)]
    if not marks:
        rule = f" with the decimal mark {decimal!r}" if decimal in _SPELLINGS and {".", ","} & set(text) else ""
        raise Unusable("not_a_number", f"{show(text)} is not a number{rule}")
    if len(marks) > 1 and ("," in text or (decimal and "." in text)):
        raise _ambiguous(text)
    return re.sub(rf"[^-+\deE{marks[0]}]", "", signed).replace(",", ".")


def _ambiguous(text: str) -> Unusable:
    return Unusable(
        "ambiguous_number", f'{show(text)} can be read in two ways; set the file\'s `decimal` to "." or ","'
    )
