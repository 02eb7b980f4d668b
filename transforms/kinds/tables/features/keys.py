"""Users and items as integers, to count them by and to shuffle them by."""

import numpy as np
import pyarrow as pa

from ....dataset.example import offsets_of
from ....hashing import hash_column

_SHORT = 7


def integer_keys(values: pa.Array) -> np.ndarray:
    """An int64 for each integer or text. Short text is its own bytes and length, which is far quicker than a hash."""
    if values.type != pa.string():
        return values.to_numpy()
    offsets = offsets_of(values)
    lengths = np.diff(offsets).astype(np.uint64)
    if not (is_short := lengths <= _SHORT).any():
        return hash_column(values).view(np.int64)
    text = bytes((values.buffers()[2] or b"")[int(offsets[0]) : int(offsets[-1])]) + bytes(8)
    words = np.ndarray(len(text) - _SHORT, "<u8", text, strides=(1,))[offsets[:-1] - offsets[0]]
    keys = words << np.uint64(8) << np.uint64(8) * (_SHORT - np.minimum(lengths, _SHORT)) | lengths
    if not is_short.all():
        keys[~is_short] = hash_column(values.filter(~is_short))
    return keys.view(np.int64)
