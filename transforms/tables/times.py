"""Timestamps as people write them, as seconds since 1970 in UTC."""

import math
import re
from datetime import UTC, datetime

import dateutil.parser
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import Unusable
from .numbers import Faults, map_distinct, parse_integer, plain_integers, show, try_cast, without_missing

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LIKE_A_DATE = (19000101, 21001231)  # as seconds, these are 24 days of 1970
_LAST_SECOND = 10**11  # in the year 5138; as milliseconds, in 1973


def to_seconds(cells: pa.Array, layout: str | None, unit: str | None, faults: Faults) -> pa.Array:
    """`layout` is a strptime format; `unit` is that of plain numbers. Missing cells and faults come out as nulls."""
    seconds = None if layout else _plain_seconds(cells, unit)
    if seconds is None:
        cells = without_missing(cells)
        seconds = None if layout else _plain_seconds(cells, unit)
    if seconds is None:
        seconds = _formatted_seconds(cells, layout) if layout else _iso_seconds(cells)
    if seconds is None:
        seconds = map_distinct(cells, pa.int64(), lambda text: parse_time(text, layout, unit), faults)
    return seconds


def floor_seconds(times: pa.Array) -> pa.Array:
    """Arrow timestamps or dates as seconds."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    return _floor_divide(times.cast(pa.int64()), UNITS[times.type.unit])


def parse_time(text: str, layout: str | None, unit: str | None) -> int:
    if not layout and (
        number := re.fullmatch(r"(-?\d+|\d{1,3}(?:[, ]\d{3}){2,}|\d{1,3}(?:\.\d{3}){2,})([.,]\d+)?", text)
    ):
        value = parse_integer(number[1], None)
        if unit is None and _LIKE_A_DATE[0] <= value <= _LIKE_A_DATE[1]:
            raise Unusable(
                "ambiguous_time", f'{show(text)} may be a date or seconds; set `format: "%Y%m%d"` or `unit: s`'
            )
        if unit is None and abs(value) >= _LAST_SECOND:
            raise Unusable("ambiguous_time", f"{show(text)} is too large for seconds; set `unit: ms` or a `format`")
        return value // UNITS[unit or "s"]
    try:
        moment = datetime.strptime(text, layout) if layout else _parse_date(text)
        return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except (ValueError, OverflowError, re.error) as error:
        expected = f"of the format {layout!r}" if layout else "that can be read without a `format`"
        raise Unusable("not_a_time", f"{show(text)} is not a time {expected}") from error


def _parse_date(text: str) -> datetime:
    if len(text) > 100:
        raise ValueError(text)
    if re.match(r"\d{4}\D\d\d?\D\d", text):
        return _read(text, 2000, day_first=False)
    moment = _read(text, 2000, day_first=False)
    if moment != _read(text, 2004, day_first=False):  # a part is missing, and was filled in
        raise ValueError(text)
    if moment != _read(text, 2000, day_first=True) or not re.search(r"(?<![-+]\d\d:)\b\d{4}(?!\d)", text):
        example = "`format`, such as '%d/%m/%Y' or '%m/%d/%y'"
        raise Unusable("ambiguous_time", f"{show(text)} can be read as more than one date; set the field's {example}")
    return moment


def _read(text: str, default_year: int, day_first: bool) -> datetime:
    default = datetime(default_year, 1, 1) if default_year == 2000 else datetime(default_year, 3, 2)
    return dateutil.parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)


def _zone(name: str | None, offset: int | None) -> int | None:
    """dateutil would take a name such as CST for this machine's zone, or ignore it."""
    if name and offset is None:
        raise ValueError(name)
    return offset


def _plain_seconds(cells: pa.Array, unit: str | None) -> pa.Array | None:
    values = plain_integers(cells)
    if values is None or unit:
        return None if values is None else _floor_divide(values, UNITS[unit or "s"])
    like_a_date = pc.and_(pc.greater_equal(values, _LIKE_A_DATE[0]), pc.less_equal(values, _LIKE_A_DATE[1]))
    return None if like_a_date.true_count or pc.greater_equal(pc.abs(values), _LAST_SECOND).true_count else values


def _iso_seconds(cells: pa.Array) -> pa.Array | None:
    for zone in (None, "UTC"):
        if (times := try_cast(cells, pa.timestamp("us", zone))) is not None:
            return floor_seconds(times)
    return None


def _formatted_seconds(cells: pa.Array, layout: str) -> pa.Array | None:
    """Arrow turns 31 February into March, so its result counts only if it prints as the cell again."""
    if not set(re.findall("%(.?)", layout)) <= set("YmdHMS") or not all(f"%{part}" in layout for part in "Ymd"):
        return None
    times = pc.strptime(cells, layout, "s", error_is_null=True)
    printed, given = (pc.replace_substring(text, "0", "") for text in (pc.strftime(times, layout), cells))
    return times.cast(pa.int64()) if printed.equals(given) else None


def _floor_divide(values: pa.Array, divisor: int) -> pa.Array:
    if divisor == 1:
        return values
    missing = values.is_null().to_numpy(zero_copy_only=False)
    return pa.array(values.fill_null(0).to_numpy() // divisor, mask=missing)
