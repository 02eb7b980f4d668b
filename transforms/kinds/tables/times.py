"""Timestamps as people write them, as seconds since 1970 in UTC."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import Unusable
from .numbers import Faults, map_distinct, parse_integer, plain_integers, show, try_cast, without_missing

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Numbers that are unlikely to be seconds, unless a unit says so.
_DOUBTFUL = (
    (20_000, 60_000, "may be a spreadsheet's day number; save the column as dates, or set `unit: s`"),
    (19_000_101, 21_001_231, 'may be a date or seconds; set `format: "%Y%m%d"` or `unit: s`'),
    (10**11, 2**63 - 1, "is too large for seconds; set `unit: ms` or a `format`"),
)
_NUMBER = re.compile(r"(-?\d+|\d{1,3}(?:[,\s]\d{3}){2,}|\d{1,3}(?:\.\d{3}){2,})([.,]\d+)?([eE]\+?\d+)?")
_DATE = re.compile(r"(\d\d?|\d{4})([-./])(\d\d?)\2(\d{4}|\d\d?)( \d\d?:\d\d(:\d\d)?(\.\d+)?( [AP]M)?)?")
_CLOCK_FRACTION = r"(?::\d\d?|T\d{6})[.,](?P<digits>\d{1,9})"
_SECOND = UNITS["ns"]
_PARTS = {"%Y": r"\d{4}", "%m": r"\d\d?", "%d": r"(?P<day>\d\d?)", "%H": r"\d\d?", "%M": r"\d\d?", "%S": r"[0-5]?\d"}


def to_seconds(cells: pa.Array, layout: str | None, unit: str | None, faults: Faults) -> pa.Array:
    """`layout` is a strptime format; `unit` is that of plain numbers. Missing cells and faults come out as nulls."""
    seconds = None if layout else plain_seconds(cells, unit)
    if seconds is None:
        cells = without_missing(cells)
        seconds = None if layout else plain_seconds(cells, unit)
    if seconds is None:
        seconds = _formatted_seconds(cells, layout) if layout else _iso_seconds(cells)
    if seconds is None:
        seconds = map_distinct(cells, pa.int64(), lambda text: parse_time(text, layout, unit), faults)
    return seconds


def to_nanos(cells: pa.Array, layout: str | None, unit: str | None) -> pa.Array:
    """What `to_seconds` or `floor_seconds` drops from each time, in nanoseconds. Cells that are no time give any."""
    if pa.types.is_timestamp(cells.type):
        cells, layout, unit = cells.cast(pa.int64()), None, cells.type.unit
    elif cells.type != pa.string() or (layout and "%f" not in layout):
        return pa.repeat(pa.scalar(0, pa.int32()), len(cells))
    elif layout:
        nanos = map_distinct(without_missing(cells), pa.int32(), lambda text: _formatted_nanos(text, layout), {})
        return nanos.fill_null(0)
    per_second = UNITS[unit or "s"]
    if per_second == 1 and cells.type == pa.string() and _is_all_digits(cells):
        return pa.repeat(pa.scalar(0, pa.int32()), len(cells))
    if (whole := cells if cells.type == pa.int64() else plain_integers(cells)) is not None:
        return pa.array((whole.fill_null(0).to_numpy() % per_second * (_SECOND // per_second)).astype(np.int32))
    cells = without_missing(cells)
    digits = pc.struct_field(pc.extract_regex(cells, _CLOCK_FRACTION), "digits")
    of_clocks = pc.utf8_rpad(digits, 9, "0").cast(pa.int64())
    numbers = pc.if_else(pc.match_substring_regex(cells, r"^-?\d[\d.,\s]*([eE]\+?\d+)?$"), cells, None)
    of_numbers = map_distinct(numbers, pa.int64(), lambda text: _number_nanos(text, per_second), {})
    return pc.coalesce(of_clocks, of_numbers, 0).cast(pa.int32())


def _is_all_digits(cells: pa.Array) -> bool:
    text = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    return bool(text.min(initial=ord("0")) >= ord("0") and text.max(initial=ord("9")) <= ord("9"))


def detect_layout(cells: Iterable[str]) -> str | None:
    """The format that dates such as 31/01/2024 share, if some show whether the day comes first."""
    layouts, orders = set(), set()
    for date in filter(None, map(_DATE.fullmatch, cells)):
        first, mark, second, last, time, seconds, fraction, half = date.groups()
        if len(first) == 4:
            orders.add("%Y/%m/%d")
        elif len(last) == 4 and max(int(first), int(second)) > 12:
            orders.add("%d/%m/%Y" if int(first) > 12 else "%m/%d/%Y")
        clock = (" %I:%M" if half else " %H:%M") + ":%S" * bool(seconds) + ".%f" * bool(fraction) + " %p" * bool(half)
        layouts.add((mark, clock if time else ""))
    layouts -= {(mark, "") for mark, clock in layouts if clock}  # spreadsheets leave out midnight
    if len(layouts) != 1 or len(orders) != 1:
        return None
    [(mark, clock)], [order] = layouts, orders
    return None if (order, mark) == ("%Y/%m/%d", "-") else order.replace("/", mark) + clock


def floor_seconds(times: pa.Array) -> pa.Array:
    """Arrow timestamps or dates as seconds."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    return _floor_divide(times.cast(pa.int64()), UNITS[times.type.unit])


def parse_time(text: str, layout: str | None, unit: str | None) -> int:
    if not layout and (number := _NUMBER.fullmatch(text)):
        value, _ = _number_parts(number)
        for least, most, doubt in () if unit else _DOUBTFUL:
            if least <= value <= most:
                raise Unusable("ambiguous_time", f"{show(text)} {doubt}")
        return value // UNITS[unit or "s"]
    with contextlib.suppress(ValueError, OverflowError, re.error):
        is_date_alone = layout and " " not in text and re.fullmatch(r"\S*%Y\S* %[HI].*", layout)
        moment = (
            datetime.strptime(text, layout.partition(" ")[0] if is_date_alone else layout)
            if layout
            else _parse_date(text)
        )
        return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    expected = f"of the format {layout!r}" if layout else "that can be read without a `format`"
    raise Unusable("not_a_time", f"{show(text)} is not a time {expected}")


def _number_parts(number: re.Match[str]) -> tuple[int, Decimal]:
    """The whole part and the fraction, which both have the number's sign."""
    whole, fraction, exponent = (part or "" for part in number.groups())
    fraction = fraction.replace(",", ".")
    if not exponent:
        return parse_integer(whole, None), Decimal(("-0" if whole[0] == "-" else "0") + fraction)
    if whole.isdecimal() and len(exponent) < 5 and (rest := Decimal(whole + fraction + exponent)) < 2**63 and rest % 1:
        return int(rest), rest % 1  # such as 1.7000000005e+09, which is how Arrow spells a float
    return parse_integer(number[0], None), Decimal(0)


def _number_nanos(text: str, per_second: int) -> int:
    if not (number := _NUMBER.fullmatch(text)):
        return 0
    whole, fraction = _number_parts(number)
    return int((whole % per_second + fraction) * (_SECOND // per_second))


def _formatted_nanos(text: str, layout: str) -> int:
    with contextlib.suppress(ValueError, re.error):
        return datetime.strptime(text, layout).microsecond * 1000
    return 0


def _parse_date(text: str) -> datetime:
    def read(default: datetime, day_first: bool) -> datetime:
        return dateutil.parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)

    if len(text) > 100:
        raise ValueError(text)
    moment = read(datetime(2000, 1, 1), False)
    if re.match(r"\d{4}(\D\d\d?\D\d|\d{4}T)", text):
        return moment
    if moment != read(datetime(2004, 3, 2), False):  # a part is missing, and was filled in
        raise ValueError(text)
    if moment != read(datetime(2000, 1, 1), True) or not re.search(rf"\b{moment.year}\b", text):
        example = "`format`, such as '%d/%m/%Y' or '%m/%d/%y'"
        raise Unusable("ambiguous_time", f"{show(text)} can be read as more than one date; set the field's {example}")
    return moment


def _zone(name: str | None, offset: int | None) -> int | None:
    """dateutil would take a name such as CST for this machine's zone, or ignore it."""
    if name and offset is None:
        raise ValueError(name)
    return offset


def plain_seconds(cells: pa.Array, unit: str | None) -> pa.Array | None:
    """None unless all are whole numbers that can only be seconds, or have a unit."""
    values = cells if cells.type == pa.int64() else plain_integers(cells)
    if values is None or unit:
        return None if values is None else _floor_divide(values, UNITS[unit or "s"])
    numbers = values.drop_null().to_numpy()
    return None if any(np.any((numbers >= least) & (numbers <= most)) for least, most, _ in _DOUBTFUL) else values


def _iso_seconds(cells: pa.Array) -> pa.Array | None:
    for unit, zone in itertools.product(("us", "ns"), (None, "UTC")):
        if (times := try_cast(cells, pa.timestamp(unit, zone))) is not None:
            return floor_seconds(times)
    return None


def _formatted_seconds(cells: pa.Array, layout: str) -> pa.Array | None:
    """Arrow turns 31 February into March, so its result counts only if the day is still the cell's."""
    parts = re.findall("%.?", layout)
    if not {"%Y", "%m", "%d"} <= set(parts) <= set(_PARTS) or len(set(parts)) < len(parts) or not layout.isascii():
        return None
    pattern = "".join(_PARTS.get(part) or re.escape(part) for part in re.split("(%.)", layout))
    days = pc.struct_field(pc.extract_regex(cells, f"^{pattern}$"), "day").cast(pa.int64())
    times = pc.strptime(cells, layout, "s", error_is_null=True)
    return times.cast(pa.int64()) if times.null_count == cells.null_count and pc.day(times).equals(days) else None


def _floor_divide(values: pa.Array, divisor: int) -> pa.Array:
    if divisor == 1:
        return values
    return pa.array(values.fill_null(0).to_numpy() // divisor, mask=np.asarray(values.is_null()))
