"""Finds values among fixed keys, batch after batch. Arrow's `index_in` would hash all the keys for each batch."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ..hashing import mix

_FEW_KEYS = 20_000
_LIKELY_KEYS = 1_000_000
_DENSE_SPAN = 1 << 22
_SHORT_BYTES = 40
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


class KeyIndex:
    """`keys` are distinct strings or integers. Nulls match nothing."""

    def __init__(self, keys: pa.Array) -> None:
        self._keys = keys
        self._dense: np.ndarray | None = None
        self._sorted: np.ndarray | None = None
        self._likely: np.ndarray | None = None  # by a hash's last bits: the position of one key that has them
        self._is_text = not pa.types.is_integer(keys.type)
        present = np.flatnonzero(keys.is_valid().to_numpy(zero_copy_only=False))
        if not len(present) or (self._is_text and len(keys) <= _FEW_KEYS):
            return
        longest = pc.max(pc.binary_length(keys)).as_py() if self._is_text else 0
        self._words = -(-longest // 8) if longest <= _SHORT_BYTES else 0
        numbers = self._numbers(keys)[present]
        self._least, span = int(numbers.min()), int(numbers.max()) - int(numbers.min()) + 1
        if not self._is_text and span <= max(_DENSE_SPAN, 2 * len(keys)):
            self._dense = np.full(span + 1, -1, np.int32)  # the last entry is for all that is out of range
            self._dense[numbers - self._least] = present
            return
        order = np.argsort(numbers)
        numbers = numbers[order]
        if not (numbers[1:] == numbers[:-1]).any():  # else two strings share a hash, and Arrow has to do it
            self._sorted, self._positions = numbers, present[order].astype(np.int32)
            if self._is_text and len(keys) <= _LIKELY_KEYS:
                self._likely = np.full(4 << len(keys).bit_length(), present[0], np.int32)
                self._likely[self._slots(numbers, self._likely)] = self._positions

    def positions(self, values: pa.Array) -> np.ndarray:
        """Each value's position among the keys, or -1."""
        values = values.cast(self._keys.type)
        if self._dense is not None:
            slots = (self._numbers(values) - self._least).view(np.uint64)
            found = self._dense.take(np.minimum(slots, len(self._dense) - 1, out=slots).view(np.int64))
        elif self._sorted is not None and len(self._keys) > len(values):
            numbers = self._numbers(values)
            if self._likely is None:
                found = self._search(self._sorted, numbers, values)
            else:
                found = self._likely.take(self._slots(numbers, self._likely))
                others = np.flatnonzero(self._differ(found, values))
                found[others] = self._search(self._sorted, numbers[others], values.take(others))
        else:
            return np.asarray(pc.index_in(values, value_set=self._keys, skip_nulls=True).fill_null(-1))
        return np.where(np.asarray(values.is_valid()), found, -1) if values.null_count else found

    def _search(self, among: np.ndarray, numbers: np.ndarray, values: pa.Array) -> np.ndarray:
        order = np.argsort(numbers)  # searching in order spares most cache misses
        found = np.empty(len(values), np.int32)
        found[order] = self._positions.take(np.searchsorted(among, numbers[order]), mode="clip")
        found[self._differ(found, values)] = -1
        return found

    def _differ(self, positions: np.ndarray, values: pa.Array) -> np.ndarray:
        return np.asarray(pc.not_equal(self._keys.take(positions), values).fill_null(True))

    @staticmethod
    def _slots(hashes: np.ndarray, table: np.ndarray) -> np.ndarray:
        return hashes.view(np.int64) & (len(table) - 1)

    def _numbers(self, values: pa.Array) -> np.ndarray:
        if not self._is_text:
            return np.asarray(values.fill_null(0), np.int64)
        if self._words:
            return _short_text_hashes(values.fill_null("").cast(pa.large_binary()), self._words)
        hashes, step = np.empty(len(values), np.uint64), 1 << 14
        for start in range(0, len(values), step):
            texts = np.asarray(values[start : start + step].fill_null("").cast(pa.large_binary()))
            hashes[start : start + step] = np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64, len(texts))
        return hashes


def _short_text_hashes(texts: pa.Array, words: int) -> np.ndarray:
    """Hashes the length and the first `words` times eight bytes of all the texts at once."""
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    data = np.zeros(offsets[-1] - offsets[0] + 8 * words, np.uint8)
    data[: -8 * words] = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    at_each_byte = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)
    hashes = lengths.astype(np.uint64) << np.uint64(56)
    for skipped in range(0, 8 * words, 8):
        hashes = mix(hashes ^ (at_each_byte[starts + skipped] & _MASKS.take(lengths - skipped, mode="clip")))
    return hashes
