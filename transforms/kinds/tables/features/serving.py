"""Runs Terms in TensorFlow, for the exported `transform_fn`. Only the export imports this module."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..config import Field
from .derived import stored_term
from .terms import FLOAT, FLOAT32, WHOLE_FLOAT32, Term, evaluate

_RENAMED = {
    "floor_divide": "floordiv",
    "mod": "floormod",
    "isnan": "is_nan",
    "isfinite": "is_finite",
    "same_text": "equal",
}


class TensorFlow:
    """A Backend. `read` gives a column by its name, and `like` is any tensor with one value for each row."""

    def __init__(self, read: Callable[[str], Any], like: Any, tokenize: Callable[[Field, Any], Any]) -> None:
        self._read, self._like, self._tokenize = read, like, tokenize

    def run(self, term: Term) -> Any:
        return evaluate(term, self)

    def derive(self, field: Field) -> Any:
        """Mirrors `derived._stored`. A row that would be rejected gets NaN or 0."""
        values = self.run(stored_term(field))
        if values.dtype.is_floating:
            is_number = tf.math.is_finite(values)
            values = tf.cast(tf.where(is_number, values, 0), tf.int64) if field.type == "int" else values
            fill = field.missing if field.missing is not None else 0 if field.type == "int" else float("nan")
            return tf.where(is_number, values, tf.constant(fill, values.dtype))
        return values if field.type == "int" else tf.strings.as_string(values)

    def column(self, name: str, dtype: str) -> Any:
        return self._read(name)

    def constant(self, value: Any, dtype: str) -> Any:
        # Given a plain constant, TensorFlow would turn a division into a product, which rounds differently.
        return tf.fill(tf.shape(self._like)[:1], tf.constant(value, dtype))

    def cast(self, values: Any, dtype: str) -> Any:
        return tf.cast(values, dtype)

    def function(self, name: str) -> Callable[..., Any]:
        own: dict[str, Callable[..., Any]] = {
            "where": tf.where,
            "bucket": lambda x, bounds: tf.reduce_sum(tf.cast(x[:, None] > tf.constant(bounds, FLOAT), tf.int64), 1),
            "divide_integers": _divide_integers,
            "round_small": lambda x: tf.where(tf.abs(x) < WHOLE_FLOAT32, tf.cast(tf.cast(x, FLOAT32), FLOAT), x),
            "is_in": lambda x, choices: tf.reduce_any(x[:, None] == tf.constant(choices, x.dtype), 1),
            "has_token": lambda cells, wanted: tf.reduce_any(self._tokenize(wanted[0], cells) == wanted[1], 1),
        }
        return own.get(name) or getattr(tf.math, _RENAMED.get(name, name))


def _divide_integers(left: Any, right: Any, operation: str) -> Any:
    function, by_zero = getattr(tf.math, _RENAMED[operation]), tf.equal(right, 0)
    result = tf.cast(function(left, tf.where(by_zero, tf.ones_like(right), right)), FLOAT)
    return tf.where(by_zero, function(tf.cast(left, FLOAT), tf.cast(right, FLOAT)), result)
