"""A checked computation over columns, and its evaluation. NumPy runs it for the records and TensorFlow for serving."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....errors import DataError

BOOL, INT, FLOAT, FLOAT32, TEXT = "bool", "int64", "float64", "float32", "string"
TIME_PARTS = ("minute", "hour", "weekday", "day", "month", "year")
WHOLE_FLOAT32, WHOLE_FLOAT = 2.0**24, 2.0**53  # below these, the type holds every integer


class Term(NamedTuple):
    """`operation` is `column`, `constant`, `cast`, a part of a time, or the name of a function of the Backend."""

    operation: str
    dtype: str
    operands: tuple["Term", ...] = ()
    detail: Any = None  # a column's name, a constant's value, or a function's last argument

    def cast(self, dtype: str) -> "Term":
        return self if self.dtype == dtype else Term("cast", dtype, (self,))

    @property
    def columns(self) -> dict[str, str]:
        """The type of each column that it reads."""
        if self.operation == "column":
            return {self.detail: self.dtype}
        return {name: dtype for operand in self.operands for name, dtype in operand.columns.items()}


def column(name: str, dtype: str) -> Term:
    return Term("column", dtype, detail=name)


def constant(value: bool | int | float | str) -> Term:
    return Term("constant", {bool: BOOL, int: INT, float: FLOAT, str: TEXT}[type(value)], detail=value)


class Backend(Protocol):
    def column(self, name: str, dtype: str) -> Any: ...

    def constant(self, value: Any, dtype: str) -> Any: ...

    def cast(self, values: Any, dtype: str) -> Any: ...

    def function(self, name: str) -> Callable[..., Any]:
        """By NumPy's name. There are also those that `_FUNCTIONS` adds."""


def evaluate(term: Term, backend: Backend) -> Any:
    if term.operation == "column":
        return backend.column(term.detail, term.dtype)
    if term.operation == "constant":
        return backend.constant(term.detail, term.dtype)
    operands = [evaluate(operand, backend) for operand in term.operands]
    if term.operation == "cast":
        return backend.cast(operands[0], term.dtype)
    if term.operation in TIME_PARTS:
        return _time_part(term.operation, operands[0])
    return backend.function(term.operation)(*operands, *([] if term.detail is None else [term.detail]))


def compute(term: Term, read: Callable[[str], pa.Array], rows: int) -> np.ndarray:
    """The term's value in each row. `read` gives a column by its name."""
    with np.errstate(all="ignore"):  # a division by zero gives NaN or infinity, which the caller deals with
        values = evaluate(term, _NumPy(read))
    return values if np.ndim(values) else np.full(rows, values)


def log1p(values: np.ndarray) -> np.ndarray:
    """As `np.log1p`, whose last bit depends on the processor. Plain arithmetic is the same everywhere."""
    shifted = 1 + values
    fraction, exponent = np.frexp(shifted * math.sqrt(0.5))
    ratio = np.ldexp(shifted, -exponent)  # between the square roots of 1/2 and 2
    ratio = (ratio - 1) / (ratio + 1)
    square, series = ratio * ratio, np.zeros_like(fraction)
    for odd in range(21, 0, -2):  # log(x) = 2 atanh((x - 1) / (x + 1))
        series *= square
        series += 2 / odd
    logs = exponent * math.log(2) + ratio * series + (values - (shifted - 1)) / shifted
    return np.where(values > -1, np.where(np.isinf(values), values, logs), np.where(values == -1, -np.inf, np.nan))


def _time_part(part: str, seconds: Any) -> Any:
    """In UTC, by integer arithmetic that both backends have. A week starts on Monday, as 0."""
    days = seconds // 86_400
    if part in ("minute", "hour", "weekday"):
        return seconds // 60 % 60 if part == "minute" else seconds // 3600 % 24 if part == "hour" else (days + 3) % 7
    # Years that start in March end with their leap day, and repeat in eras of 400.
    era, of_era = (days + 719_468) // 146_097, (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * of_year + 2) // 153
    if part == "day":
        return of_year - (153 * month + 2) // 5 + 1
    return (month + 2) % 12 + 1 if part == "month" else era * 400 + year + month // 10


def _without_overflow(function: np.ufunc) -> Callable[[Any, Any], Any]:
    def checked(left: Any, right: Any) -> Any:
        result = function(left, right)
        if result.dtype == np.int64 and (np.abs(function(left, right, dtype=np.float64) - result) > 2.0**62).any():
            raise DataError("an expression's result does not fit a 64-bit integer; multiply by 1.0 to use floats")
        return result

    return checked


def _divide_integers(left: Any, right: Any, operation: str) -> np.ndarray:
    """`floor_divide` or `mod`, done in integers. The result is a float, which is not finite where `right` is 0."""
    function = getattr(np, operation)
    result = function(left, right).astype(np.float64)
    if (np.abs(result) >= WHOLE_FLOAT).any():
        raise DataError("an expression's // or % gives more than 2**53, which needs a positive constant as the divisor")
    return np.where(right == 0, function(left, 0.0), result)


def _is_in(values: Any, choices: tuple[Any, ...]) -> np.ndarray:
    if isinstance(values, pa.Array):
        return np.asarray(pc.is_in(values, pa.array(choices, pa.string())))
    return np.isin(values, np.array(choices, values.dtype))


def _has_token(cells: pa.Array, wanted: tuple[Any, str]) -> np.ndarray:
    from ..tokens import tokenize  # which needs the config, as the config needs this module

    coded = cells.dictionary_encode()
    flat, offsets = tokenize(wanted[0], coded.dictionary)
    hits = np.append(0, np.cumsum(np.asarray(pc.equal(flat, wanted[1]))))
    return (np.diff(hits[offsets]) > 0)[coded.indices.to_numpy()]


class _NumPy(NamedTuple):
    """Text stays in Arrow arrays, and a constant is a scalar."""

    read: Callable[[str], pa.Array]

    def column(self, name: str, dtype: str) -> Any:
        return self.read(name) if dtype == TEXT else self.read(name).to_numpy()

    def constant(self, value: Any, dtype: str) -> Any:
        return value if dtype == TEXT else np.dtype(dtype).type(value)

    def cast(self, values: Any, dtype: str) -> Any:
        return values.astype(dtype)

    def function(self, name: str) -> Callable[..., Any]:
        return _FUNCTIONS.get(name) or getattr(np, name)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _without_overflow(getattr(np, name)) for name in ("add", "subtract", "multiply")},
    "log1p": log1p,
    "bucket": lambda values, bounds: np.searchsorted(np.array(bounds, np.float64), values),
    "divide_integers": _divide_integers,
    "round_small": lambda values: np.where(np.abs(values) < WHOLE_FLOAT32, values.astype(np.float32), values),
    "has_token": _has_token,
    "is_in": _is_in,
    "same_text": lambda left, right: np.asarray(pc.equal(left, right)),
}
