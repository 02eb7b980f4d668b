"""Whether a column's cells are times, whole numbers or floats, and the keys that read them without loss."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..numbers import (
    FLOAT32_WHOLE,
    FLOAT64_WHOLE,
    Faults,
    detect_currency,
    fits_mark,
    to_doubles,
    to_integers,
    without_currency,
    without_missing,
)
from ..times import detect_layout, to_seconds

MOSTLY = 0.95  # a few cells that do not parse are bad rows, and no reason to call a column text
_TRIED_DATES = 300
_TIME_NAME = re.compile(r"(?i)time|date|_at$|^ts$")
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])id)$|[a-z]I[dD]$")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_SHORT_YEAR = rf"^\d\d?-{_MONTH}-\d\d$"  # a spreadsheet's 15-Jan-24
_DATE = (
    r"^(\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d)($|[ T,])|^\d{8}T\d"
    rf"|^(\w+,? )?(\d\d?\w*\.?[- ]{_MONTH}[-, ]+|{_MONTH} \d\d?\w*,? (\S+ ){{0,2}})\d{{4}}\b"
)
_CODE = r"^0\d+$|^\+\d{7,}$|^(\d\d+[eE]\d+|\d[eE](0\d|\d{3})\d*)$"  # 007, a phone number, 31E0001


class Values(NamedTuple):
    """The cells that are not missing."""

    distinct: pa.Array
    counts: np.ndarray
    has_gaps: bool

    @staticmethod
    def of(cells: pa.Array) -> "Values":
        counted = pc.value_counts(cells)
        distinct = without_missing(counted.field("values"))
        counts = counted.field("counts").filter(distinct.is_valid()).to_numpy()
        return Values(distinct.drop_null(), counts, distinct.null_count > 0)

    def share(self, chosen: Any) -> float:
        return self.counts[np.asarray(chosen)].sum() / max(1, self.counts.sum())

    def like(self, pattern: str) -> pa.Array:
        return pc.match_substring_regex(self.distinct, pattern)

    def only(self, chosen: pa.Array) -> "Values":
        return Values(self.distinct.filter(chosen), self.counts[np.asarray(chosen)], self.has_gaps)

    def without_currency(self) -> tuple["Values", str | None]:
        """A percent sign counts as one if all have it. Otherwise 0.5 might stand for 50%."""
        sign = "%" if self.share(self.like(r"\d\s*%$")) == 1 else detect_currency(self.distinct)
        return (self._replace(distinct=without_currency(self.distinct, sign)) if sign else self), sign


def is_named_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def draft_time(values: Values, stored_as: pa.DataType) -> dict[str, Any] | None:
    """Beside the field's keys, `is_signed` says that a value is negative, and `is_unclear` that it needs a format."""
    if pa.types.is_timestamp(stored_as) or pa.types.is_date(stored_as):
        return {"type": "timestamp", "is_signed": values.like(r"^19[0-6]|^1[0-8]|^[-0]").true_count > 0}
    if values.share(values.like(_SHORT_YEAR)) >= MOSTLY:
        return {"type": "timestamp", "format": "%d-%b-%y"}
    if values.share(is_date := values.like(_DATE)) < MOSTLY:
        return None
    dates = values.distinct.filter(is_date)
    layout = detect_layout(dates[:: 1 + len(dates) // 20_000].to_pylist())
    layout = layout or _short_year_layout(dates)
    faults: Faults = {}
    seconds = to_seconds(tried := dates[:: 1 + len(dates) // _TRIED_DATES], layout, None, faults)
    reasons = [fault.reason for fault in faults.values()]
    if reasons.count("not_a_time") > max(1, (1 - MOSTLY) * len(tried)) or reasons == ["not_a_time"] * len(tried):
        return None
    field = {"type": "timestamp", "is_unclear": "ambiguous_time" in reasons} | ({"format": layout} if layout else {})
    return field | {"is_signed": (pc.min(seconds).as_py() or 0) < 0}


def _short_year_layout(dates: pa.Array) -> str | None:
    """For 1/25/19 and 25.01.19. A first number is the day and not the year if it varies far more than the last."""
    parts = pc.extract_regex(dates, r"^(?P<first>\d\d?)(?P<mark>[-./])(?P<second>\d\d?)[-./](?P<year>\d\d)(?:$| )")
    if parts.null_count:
        return None
    first, second, year = (np.unique(parts.field(name).cast(pa.int64())) for name in ("first", "second", "year"))
    if second.max() <= 12 and len(first) < 2 * len(year) + 12:
        return None
    in_full = pc.replace_substring_regex(dates, r"^(\d+\D\d+\D)", r"\120")
    layout = detect_layout(in_full[:: 1 + len(dates) // 20_000].to_pylist())
    return layout and layout.replace("%Y", "%y")


def draft_number(name: str, values: Values, stored_as: pa.DataType, decimal: str) -> dict[str, Any] | None:
    """Beside the field's keys: `is_signed` if a value is negative, `is_serial` if they may be dates, and `twins`."""
    is_float = pa.types.is_floating(stored_as)
    if not len(values.distinct):
        return {"type": "float"} if is_float else {"type": "int"} if pa.types.is_integer(stored_as) else None
    if values.share(values.like("^(?i:true|false|yes|no)$")) == 1 and values.like("^(?i:no)$").false_count:  # or Norway
        return {"type": "int"}
    values, sign = values.without_currency()
    fits = values.like("^(?i:[-+]?inf(inity)?)$")
    for mark in decimal:
        fits = pc.or_(fits, fits_mark(pc.replace_substring(values.distinct, "\u2212", "-"), mark))
    if values.share(fits) < MOSTLY or values.like(_CODE).true_count:
        return None
    has_codes = pc.and_not(values.like(r"\d"), fits).true_count > 0  # such as C536379 among invoice numbers
    values = values.only(fits)
    is_plain = not is_float and not values.like(f"[{decimal}eEnN]").true_count
    if is_plain and (has_codes or to_integers(values.only(values.like(r"\d{19}")).distinct, None, {}).null_count):
        return None
    if values.share(values.like(rf"^\d{{20,}}[{decimal}]0+$")) > 0.5:  # ids too long for 64 bits
        return None
    numbers = np.asarray(
        to_doubles(values.distinct, decimal, {}).fill_null(0.5)
    )  # one that is unclear may be a fraction
    field = _number_type(name, values, numbers, is_plain, stored_as in (pa.float16(), pa.float32()))
    if field["type"] == "float" and not is_float and (twins := _twins(values)):
        field["twins"] = twins
    if re.search(r"(?i)date|day|time|when", name) and 20_000 <= numbers.min() <= numbers.max() <= 60_000:
        field["is_serial"] = True
    return field | ({"currency": sign} if sign else {}) | {"is_signed": bool((numbers < 0).any())}


def _twins(values: Values) -> str | None:
    """Two cells such as 1.1 and 1.10, which are one number, but two versions or codes."""
    is_padded = np.asarray(values.like(r"^\d+\.\d*[1-9]0+$"))
    shortened = pc.utf8_rtrim(padded := values.distinct.filter(is_padded), "0")
    at = pc.index(pc.is_in(shortened, values.distinct), True).as_py()
    return f"{shortened[at].as_py()} and {padded[at].as_py()}" if at >= 0 else None


def _number_type(name: str, values: Values, numbers: np.ndarray, is_plain: bool, is_float32: bool) -> dict[str, Any]:
    """Whole numbers that a float32 would change are integers, even where pandas wrote them as 2244994901.0."""
    sizes = np.abs(numbers[np.isfinite(numbers)])
    least, most, fractions = sizes.min(initial=np.inf), sizes.max(initial=0), values.share(numbers != np.floor(numbers))
    is_finite, is_id = len(sizes) == len(numbers), is_named_id(name)
    if is_float32:
        return {"type": "float"}
    if _TIME_NAME.search(name) and is_finite and 1e8 < least <= most < 1e11:
        return {"type": "timestamp"}
    is_shortened = most >= FLOAT64_WHOLE and values.share(values.like("[eE]")) > 0.5
    if is_plain or (
        is_finite and not fractions and not is_shortened and most < 2**63 and (is_id or most > FLOAT32_WHOLE)
    ):
        return {"type": "int"}
    # Only measurements are rounded. The job stops at a number that may be an id or a time, and names the choices.
    is_measured = (fractions >= 1 - MOSTLY and not 1e9 < least <= most < 1e13) or values.share(
        np.abs(numbers) >= 2**63
    ) > 0.5
    return {"type": "float", "round": True} if most > FLOAT32_WHOLE and is_measured and not is_id else {"type": "float"}
