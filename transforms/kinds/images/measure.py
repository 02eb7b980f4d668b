"""What a scan learns from each image's miniature: its means and deviations, and its signature."""

import collections
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ... import columns as col
from ...blobs import Blob, blob_column, whole_files
from ...errors import Unusable
from ...formats.images.miniature import Miniature
from ...formats.images.prepare import prepare_source
from ...formats.images.sizing import Resize, Size
from ...formats.images.source import Source
from ...formats.images.tones import Tones
from ...scan import Findings
from ..copies import signature

_PENDING_SAMPLES = 1 << 18  # as float64, they still fit a core's cache


def page_original(source: Source, stored: Blob, resize: Resize | None, tones: Tones, findings: Findings) -> Blob:
    """A page has no file of its own to compare, and its `stored` form will only do if that is not resized."""
    if not resize or not resize.placement(*source.upright_size):
        return stored
    try:
        return findings.store(prepare_source(source, None, False, tones)[0])
    except Unusable:  # too large to store at full size
        return stored


class Measurements:
    """Collects the miniatures of one task, and measures those of one size together."""

    def __init__(self, most: int) -> None:
        self._measured = np.full((most, 8), np.nan, np.float32)
        self._signatures = np.zeros((most, signature.LENGTH), np.int16)
        self._originals: dict[int, Blob] = {}
        self._pending: dict[tuple, list[tuple[Sequence[int], np.ndarray]]] = collections.defaultdict(list)
        self._pending_samples = 0

    def add(self, row: int, size: Size, miniature: Miniature | None, original: Blob | None = None) -> None:
        """`size` is the upright input's. `original` is the picture to compare, where that is not the whole file."""
        self.add_sizes(row, size)
        if original:
            self._originals[row] = original
        if miniature:
            self.add_stack([row], size, miniature._replace(pixels=miniature.pixels[None]))

    def add_sizes(self, rows: int | Sequence[int], size: Size) -> None:
        self._measured[rows, :2] = size

    def add_stack(self, rows: Sequence[int], size: Size, stack: Miniature) -> None:
        """The pixels of `stack` hold a miniature for each row."""
        pixels, cell, is_lossy = stack
        self._pending[size, cell, is_lossy, pixels.shape[1:]].append((rows, pixels))
        self._pending_samples += pixels.size
        if self._pending_samples >= _PENDING_SAMPLES:
            self._measure()

    def added_to(self, tasks: pa.Table, contents: Sequence[int]) -> pa.Table:
        """The usable tasks, in the order of the rows that were added, with the columns in `PICTURE_COLUMNS`."""
        self._measure()
        originals = whole_files(tasks["path"], col.numbers(tasks, "size"), np.array(contents, np.uint64))
        if self._originals:
            places = np.arange(len(tasks))
            places[list(self._originals)] = len(tasks) + np.arange(len(self._originals))
            originals = pa.concat_arrays([originals, blob_column(list(self._originals.values()))]).take(places)
        for name, values in ((col.MEASURED, self._measured), (col.SIGNATURE, self._signatures)):
            lists = pa.FixedSizeListArray.from_arrays(values[: len(tasks)].ravel(), values.shape[1])
            tasks = tasks.append_column(name, lists)
        return tasks.append_column(col.ORIGINAL, originals)

    def _measure(self) -> None:
        for (size, cell, is_lossy, shape), parts in self._pending.items():
            rows = np.concatenate([part[0] for part in parts])
            pixels = np.concatenate([part[1] for part in parts]).reshape(len(rows), *shape[:2], -1)
            planes = pixels.transpose(0, 3, 1, 2).astype(np.float64, order="C")
            self._signatures[rows] = signature.signatures(planes, size, cell, is_lossy)
            samples = planes.reshape(*planes.shape[:2], -1)
            means = samples @ np.ones(samples.shape[2]) / samples.shape[2]
            squares = np.einsum("icp,icp->ic", samples, samples) / samples.shape[2]
            self._measured[rows, 2:5] = means
            self._measured[rows, 5:] = np.sqrt(np.maximum(squares - means**2, 0))
        self._pending.clear()
        self._pending_samples = 0
