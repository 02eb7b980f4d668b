"""Reads the candidates of each cluster, and compares their pixels.

The largest picture of a set is its model, and every other member is compared with the model itself. So a chain of
small changes, as in a video, never links its two ends.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ... import columns as col
from ...blobs import read_blobs
from ...formats.images.tones import Tones
from .candidates import CLUSTER, SIBLINGS, pictures_of
from .neighbours import Pictures, distances, tolerances
from .same_picture import Decoded, difference
from .signature import LEVEL, NOT_DECODED

MODEL = "model"  # uint64: the content of the example that this one is a copy of, or its own
PIXELS = "pixels"  # uint64: a hash of its pixels, or 0 if they were not read
AREA, BYTES, IS_BLANK = "area", "bytes", "is_blank"
_MODELS_TRIED = 2
_NEAREST_SKETCHES = 8
_READ_BYTES = 16 << 20


def confirm_copies(table: pa.Table, tones: Tones) -> pa.Table:
    """A table of `find_candidates` -> a few numbers for each of its rows, for `link_examples`."""
    pictures, originals = pictures_of(table), col.one_array(table[col.ORIGINAL])
    contents, lengths = col.numbers(table, col.CONTENT), originals.field("length").to_numpy()
    areas = pictures.sizes.prod(1, dtype=np.int64)
    models, digests = np.arange(len(table)), np.zeros(len(table), np.uint64)
    if CLUSTER in table.column_names:
        clusters = col.numbers(table, CLUSTER)
        order = np.lexsort((contents, -lengths, -areas, clusters))
        decode = _decoder(originals, order, tones)
        for rows in np.split(order, np.flatnonzero(col.run_starts(clusters[order]))[1:]):
            models[rows], digests[rows] = _match(rows, pictures, decode)
    is_flat = np.abs(pictures.signatures[:, 1:-3]).max(1) <= LEVEL // 16
    is_blank = is_flat & (pictures.signatures[:, -1] != NOT_DECODED)
    found = col.only(table, col.CONTENT, col.GROUP, SIBLINGS, col.ID, col.SOURCE, col.GIVEN)
    added = {MODEL: contents[models], PIXELS: digests, AREA: areas, BYTES: lengths, IS_BLANK: is_blank}
    for name, values in added.items():
        found = col.with_column(found, name, values)
    return found


def _match(rows: np.ndarray, pictures: Pictures, decode: Callable[[int], Decoded]) -> tuple[list[int], list[int]]:
    """The model and the digest of each row of a cluster."""
    model_of: dict[int, int] = {}  # by digest
    sketches: dict[int, np.ndarray] = {}
    models: list[int] = []
    digests = []
    for row in rows.tolist():
        picture = decode(row)
        digests.append(digest := picture.digest)
        if digest in model_of:
            continue
        near = _nearest(row, np.array(models), pictures) if models else []
        if len(near) > _MODELS_TRIED:
            sketches |= {model: decode(model).sketch for model in near if model not in sketches}
            sketches[row] = picture.sketch
            near.sort(key=lambda model: np.abs(sketches[model] - sketches[row]).max())
        tried = [(difference(decode(model), picture), model) for model in near[:_MODELS_TRIED]]
        model_of[digest] = min((pair for pair in tried if pair[0] is not None), default=(0, row))[1]
        if model_of[digest] == row:
            models.append(row)
    return [model_of[digest] for digest in digests], digests


def _nearest(row: int, models: np.ndarray, pictures: Pictures) -> list[int]:
    """The models that it may be a lossy or resized copy of."""
    others, one = pictures.take(models), pictures.take(np.array([row]))
    apart, allowed = distances(others.signatures, one.signatures), tolerances(others, one)
    order = np.argsort(apart, kind="stable")
    # The cluster is linked already, perhaps through a third copy, so the tolerance is wider here.
    return models[order[apart[order] < 2 * allowed[order]]][:_NEAREST_SKETCHES].tolist()


def _decoder(originals: pa.StructArray, order: np.ndarray, tones: Tones) -> Callable[[int], Decoded]:
    """Files are read many at a time in the `order` of their use, and only a few pictures are kept decoded."""
    runs = np.cumsum(originals.field("length").to_numpy()[order]) // _READ_BYTES
    run_of = dict(zip(order.tolist(), runs.tolist(), strict=True))
    unread = itertools.groupby(order.tolist(), run_of.__getitem__)
    files: dict[int, bytes] = {}
    last_run = -1

    @functools.lru_cache(maxsize=_MODELS_TRIED + 1)
    def decode(row: int) -> Decoded:
        nonlocal files, last_run
        if run_of[row] > last_run:
            last_run, run = next(unread)
            rows = list(run)
            files = dict(zip(rows, read_blobs(originals.take(rows)), strict=True))
        return Decoded(files.get(row) or read_blobs(originals[row : row + 1])[0], tones)

    return decode
