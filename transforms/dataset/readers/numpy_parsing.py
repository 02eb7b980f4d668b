"""From serialized records to NumPy values, by the schema."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...core.schema import Feature
from ...errors import UsageError
from ..boxes import Boxes
from .messages import items_of, message_types
from .padding import PAD_VALUES, is_padded
from .pixels import decode_image, raw_array

Record = dict[str, Any]
_HIGH_BYTES = bytes(range(128, 256))


@dataclasses.dataclass(frozen=True)
class NumpyParsing:
    """The fields are the arguments of `Reader`."""

    features: list[Feature]
    decode: bool
    pad: bool | None

    def __post_init__(self) -> None:
        for feature in self.features:
            if is_padded(feature, self.pad) and feature.pad_to is None:
                raise UsageError(f"the schema gives no longest size for {feature.name}; pad it when you make batches")

    def records(self, payloads: Sequence[bytes]) -> Iterator[Record]:
        """Images are decoded only as their records are taken."""
        names = [feature.name for feature in self.features]
        return map(dict, map(zip, itertools.repeat(names), zip(*self.columns(payloads), strict=True)))

    def columns(self, payloads: Sequence[bytes]) -> list[Iterable[Any]]:
        """For each feature, its value in each record."""
        parse = message_types().outline.FromString
        outlines = [parse(payload).features.feature for payload in payloads]

        def column(feature: Feature) -> Iterable[Any]:
            if isinstance(feature, Boxes):
                return map(np.column_stack, zip(*map(column, feature.edges), strict=True))
            return self._column(feature, list(map(operator.itemgetter(feature.name), outlines)))

        return list(map(column, self.features))

    def _column(self, feature: Feature, serialized: list[bytes]) -> Iterable[Any]:
        parse, dtype = message_types().feature.FromString, feature.dtype
        convert = _bytes_decoder(feature) if self.decode else None
        if feature.is_ragged:
            alone = (_as_array(items_of(parse(one), dtype), convert) for one in serialized)
            rows = _integer_lists(serialized) if dtype == "int64" else alone
            if len(feature.shape) > 1:
                rows = (row.reshape(-1 if row.size else 0, *feature.shape[1:]) for row in rows)
            return map(functools.partial(self._padded, feature), rows) if is_padded(feature, self.pad) else rows
        # Messages that are joined parse as one, with their lists joined: a whole column for the price of one call.
        items = items_of(parse(b"".join(serialized)), dtype)
        if dtype == "bytes" and not feature.shape:
            return map(convert, items) if convert else items
        return _as_array(items, convert).reshape(len(serialized), *feature.shape)

    def _padded(self, feature: Feature, rows: np.ndarray) -> np.ndarray:
        filler = "" if feature.content == "text" and self.decode else PAD_VALUES[feature.dtype]
        shape = (max(feature.pad_to or 0, len(rows)), *rows.shape[1:])
        whole = np.zeros(shape, rows.dtype) if filler == 0 else np.full(shape, filler, rows.dtype)
        whole[: len(rows)] = rows
        return whole


def _integer_lists(serialized: list[bytes]) -> Iterator[np.ndarray]:
    items = items_of(message_types().feature.FromString(b"".join(serialized)), "int64")
    start = 0
    for one in serialized:
        # A varint has one byte below 128. Two tags and two lengths come before the numbers of a packed list.
        end = start + max(0, len(one.translate(None, _HIGH_BYTES)) - 4)
        yield items[start:end]
        start = end


def _as_array(items: Any, convert: Callable[[bytes], Any] | None) -> np.ndarray:
    return np.fromiter(map(convert or bytes, items), object) if isinstance(items, list) else items


def _bytes_decoder(feature: Feature) -> Callable[[bytes], Any] | None:
    if feature.content == "text":
        return operator.methodcaller("decode", "utf-8", "surrogateescape")  # a key may be any file name
    if feature.content == "array":
        return lambda data: raw_array(feature, data).copy()
    return None if feature.content == "plain" else functools.partial(decode_image, feature)
