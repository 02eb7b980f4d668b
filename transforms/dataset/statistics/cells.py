"""A feature's column in one plain form, whether a job gave it or it was read back from records."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.schema import Feature
from ..example import as_arrow

_TYPES = {"bytes": pa.binary(), "float32": pa.float32(), "int64": pa.int64()}


class Cells(NamedTuple):
    values: Any  # of all rows, end to end: a NumPy array of numbers, or an Arrow array of bytes
    lengths: np.ndarray | None  # how many values each row has. None: one each.

    @property
    def rows(self) -> int:
        return len(self.values if self.lengths is None else self.lengths)


def cells_of(feature: Feature, column: Any, tokens: Sequence[Any] | None = None) -> Cells:
    """A multi-hot row over `tokens` becomes the list of the ids that it sets."""
    array, lengths = as_arrow(feature, column), None
    if array.type.num_fields:
        array, lengths = array.flatten(), pc.list_value_length(array).to_numpy()
    elif feature.shape:  # where tables share a data set, the schema calls a single value a list
        lengths = np.ones(len(array), np.int32)
    if array.type != _TYPES[feature.dtype]:
        array = array.cast(_TYPES[feature.dtype], safe=False)
    values = array if feature.dtype == "bytes" else array.to_numpy()
    if tokens is not None and lengths is not None and is_multi_hot(feature, tokens):
        places = np.flatnonzero(values != 0)
        return Cells(places % max(1, len(tokens)), np.diff(np.searchsorted(places, np.cumsum(lengths)), prepend=0))
    return Cells(values, lengths)


def is_multi_hot(feature: Feature, tokens: Sequence[Any]) -> bool:
    return feature.dtype == "float32" and feature.shape[-1:] == (len(tokens),)


def holds_ids(feature: Feature, tokens: Sequence[Any] | None) -> bool:
    return tokens is not None and (feature.dtype == "int64" or is_multi_hot(feature, tokens))


def joined(parts: Sequence[Cells]) -> Cells:
    if len(parts) == 1:
        return parts[0]
    values, lengths = zip(*parts, strict=True)
    concatenate = np.concatenate if isinstance(values[0], np.ndarray) else pa.concat_arrays
    return Cells(concatenate(values), None if lengths[0] is None else np.concatenate(lengths))
