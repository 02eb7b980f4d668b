"""How many pixels each class has, and the loss weights that follow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .class_file import MAX_CLASSES

_TYPE = pa.list_(pa.struct([("id", pa.uint8()), ("pixels", pa.int64()), ("area", pa.int64())]))


def counts_column(counts: Sequence[np.ndarray]) -> pa.Array:
    """For each mask, the classes that it has."""
    dense = np.array(counts)
    rows, ids = np.nonzero(dense)
    fields = [ids.astype(np.uint8), dense[rows, ids], dense.sum(axis=1)[rows]]
    offsets = np.searchsorted(rows, np.arange(len(dense) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, fields=list(_TYPE.value_type)))


class Tally(NamedTuple):
    """Some masks. The arrays are by class id."""

    masks: int
    pixels: np.ndarray
    masks_with: np.ndarray
    area_with: np.ndarray  # all the pixels of the masks that have the class

    @staticmethod
    def of(column: pa.ChunkedArray) -> "Tally":
        ids, pixels, area = (field.to_numpy() for field in pc.list_flatten(column).flatten())
        sums = (np.bincount(ids, weights, MAX_CLASSES).astype(np.int64) for weights in (pixels, None, area))
        return Tally(len(column), *sums)

    @staticmethod
    def merge(parts: "Sequence[Tally]") -> "Tally":
        nothing = Tally(0, *np.zeros((3, MAX_CLASSES), np.int64))
        return Tally(*map(sum, zip(nothing, *parts, strict=True)))  # type: ignore[arg-type]

    def weights(self, void: int) -> np.ndarray:
        """Median frequency balancing (Eigen and Fergus, 2015). Void and absent classes get 0."""
        present = (self.pixels > 0) & (np.arange(MAX_CLASSES) != void)
        weights = np.zeros(MAX_CLASSES)
        if present.any():
            frequencies = self.pixels[present] / self.area_with[present]
            weights[present] = np.median(frequencies) / frequencies
        return weights
