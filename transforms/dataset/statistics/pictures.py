"""The sizes and colours of a feature's pictures, and the odd ones among them.

A scan measures every image on the reduced decode that checks it. That blurs fine detail away, and so understates the
deviations. A few images are therefore decoded in full here, and their difference corrects the totals.
"""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...columns import MEASURED, SOURCE, matrix, numbers
from ...core.schema import Feature
from ...errors import Unusable
from ..readers.pixels import channels_of, decode_image, raw_array
from .numbers import Numbers

ODD_KINDS = ("blank", "tiny", "dark", "elongated")
_BLANK_STD, _DARK_MEAN = 1.5 / 255, 20 / 255
_TINY_SIDE, _ELONGATED_RATIO = 32, 4
_LISTED, _DRAWN = 100, 6
# What the full decodes of one split may cost, in units of about ten nanoseconds.
_BUDGET, _BUDGET_IF_UNMEASURED, _COST_OF_ANY = 6_000_000, 50_000_000, 15_000
_GOLDEN_RATIO = 0.6180339887


class Portion(NamedTuple):
    """A shard's place among those of its split."""

    place: int
    shards: int


@dataclasses.dataclass(frozen=True)
class Pictures:
    """Moments are the sums, over images, of each channel's mean and mean square, on a scale from 0 to 1."""

    width: Numbers
    height: Numbers
    brightness: Numbers
    measured: int  # by the scan
    moments: np.ndarray
    sampled: int  # decoded in full
    sample_moments: np.ndarray
    paired: int  # both
    corrections: np.ndarray  # for those, the moments of the full decode less the scan's
    odd_counts: dict[str, int]
    odd: dict[str, list[tuple[str, str | None]]]  # by kind: a few keys, the first of them with a thumbnail's URL

    @staticmethod
    def merge(parts: "Sequence[Pictures]") -> "Pictures":
        def gathered(name: str) -> list[Any]:
            return [getattr(part, name) for part in parts]

        ranges = [Numbers.merge(gathered(name)) for name in ("width", "height", "brightness")]
        totals = ("measured", "moments", "sampled", "sample_moments", "paired", "corrections")
        counts = {kind: sum(part.odd_counts[kind] for part in parts) for kind in ODD_KINDS}
        odd = {kind: [one for part in parts for one in part.odd[kind]][:_LISTED] for kind in ODD_KINDS}
        return Pictures(*ranges, *(sum(gathered(name)) for name in totals), counts, odd)  # type: ignore[call-arg,arg-type]

    def to_report(self, feature: Feature) -> dict[str, Any]:
        sizes = {
            name: {"count": n.count} | n.to_report() for name, n in (("width", self.width), ("height", self.height))
        }
        odd = {k: {"count": n, "keys": [key for key, _ in self.odd[k]]} for k, n in self.odd_counts.items() if n}
        moments = self.sample_moments / max(1, self.sampled)
        if self.measured and self.sampled < self.width.count:
            moments = self.moments / self.measured + self.corrections / max(1, self.paired)
        means, squares = moments[:, : min(3, channels_of(feature))].clip(0, 1)
        colours = {
            "channel_mean": means.round(5).tolist(),
            "channel_std": np.sqrt((squares - means * means).clip(0)).round(5).tolist(),
            "brightness": {"count": self.brightness.count} | self.brightness.to_report(),
        }
        return sizes | (colours if self.brightness.count else {}) | {"odd": odd}


class PictureCollector:
    """Summarises the pictures of one shard, a few at a time."""

    def __init__(self, feature: Feature, portion: Portion, effort: int = 1) -> None:
        """`effort` multiplies the number of full decodes."""
        self._feature, self._portion, self._effort = feature, portion, effort
        self._quota: int | None = None
        self._sizes: list[np.ndarray] = []
        self._scanned: list[np.ndarray] = []
        self._decoded: list[np.ndarray] = []
        self._odd_counts = collections.Counter[str]()
        self._odd: dict[str, list[tuple[str, str | None]]] = {kind: [] for kind in ODD_KINDS}

    def add(self, payloads: Sequence[Any], rows: pa.Table, is_scanned: bool) -> np.ndarray:
        """Each picture's place in ODD_KINDS, or -1. With `is_scanned`, the rows hold their sizes and measurements."""
        sizes = self._stored_sizes(payloads, rows, is_scanned)
        scanned, original = np.full((len(sizes), 2, 3), np.nan), sizes
        if is_measured := is_scanned and MEASURED in rows.column_names:
            found = matrix(rows, MEASURED).astype(np.float64)
            original, means, deviations = found[:, :2], found[:, 2:5] / 255, found[:, 5:] / 255
            scanned = np.stack([means, means * means + deviations * deviations], 1)
        if self._quota is None:
            self._quota = self._sample_size(payloads, sizes, _BUDGET if is_measured else _BUDGET_IF_UNMEASURED)
        decoded = np.full_like(scanned, np.nan)
        for row in range(min(self._quota, len(sizes))):
            with contextlib.suppress(
                Unusable, ValueError
            ):  # --no-verify, or a job of one's own, lets any bytes through
                decoded[row] = _moments(self._feature, _bytes(payloads[row]))
        self._quota = max(0, self._quota - len(sizes))
        self._sizes.append(sizes)
        self._scanned.append(scanned)
        self._decoded.append(decoded)
        kinds = _odd_kinds(original, np.where(np.isnan(scanned), decoded, scanned))
        self._note_odd(kinds, payloads, rows)
        return kinds

    def finish(self) -> Pictures:
        sizes, scanned, decoded = map(np.concatenate, (self._sizes, self._scanned, self._decoded))
        brightness = np.where(np.isnan(scanned), decoded, scanned)[:, 0].mean(axis=1).astype(np.float32)
        ranges = [*(Numbers.of(column, missing_value=-1) for column in sizes.T), Numbers.of(brightness)]
        known = [moments[~np.isnan(moments[:, 0, 0])] for moments in (scanned, decoded, decoded - scanned)]
        totals = itertools.chain.from_iterable((len(moments), moments.sum(axis=0)) for moments in known)
        counts = {kind: self._odd_counts[kind] for kind in ODD_KINDS}
        return Pictures(*ranges, *totals, counts, self._odd)  # type: ignore[call-arg,arg-type]

    def _stored_sizes(self, payloads: Sequence[Any], rows: pa.Table, is_scanned: bool) -> np.ndarray:
        """Width and height, or -1."""
        shape = self._feature.decoded_shape[:2]
        if len(shape) == 2 and None not in shape:
            return np.tile(np.array(shape[::-1], np.int64), (len(payloads), 1))
        if is_scanned and {"width", "height"} <= set(rows.column_names):
            return np.stack([numbers(rows, "width"), numbers(rows, "height")], 1).astype(np.int64)
        return np.array([_size(self._feature, _bytes(payload)) for payload in payloads], np.int64)

    def _sample_size(self, payloads: Sequence[Any], sizes: np.ndarray, budget: int) -> int:
        """The shard's part of the budget. Where that is less than one image, only some shards take one."""
        first = _bytes(payloads[0])
        pixels = float(np.median(sizes.prod(axis=1))) * (0.5 if first.startswith(b"\xff\xd8") else 1.5)
        wanted = budget * self._effort / (pixels + _COST_OF_ANY) / self._portion.shards
        return int(wanted + 0.999 - self._portion.place * _GOLDEN_RATIO % 1 * 0.999) or int(self._portion.place == 0)

    def _note_odd(self, kinds: np.ndarray, payloads: Sequence[Any], rows: pa.Table) -> None:
        keys = next((rows[name] for name in ("key", SOURCE) if name in rows.column_names), None)
        for number, kind in enumerate(ODD_KINDS):
            places, listed = np.flatnonzero(kinds == number), self._odd[kind]
            self._odd_counts[kind] += len(places)
            for row in places[: _LISTED - len(listed)].tolist():
                key = "" if keys is None else keys[row].as_py()
                is_drawn = len(listed) < (_DRAWN if self._portion.place == 0 or len(places) < len(kinds) else 0)
                url = _thumbnail(self._feature, _bytes(payloads[row])) if is_drawn else None
                listed.append((key.decode(errors="surrogateescape") if isinstance(key, bytes) else str(key), url))


def _odd_kinds(sizes: np.ndarray, moments: np.ndarray) -> np.ndarray:
    means, squares = moments[:, 0], moments[:, 1]
    shorter, longer = sizes.min(axis=1), sizes.max(axis=1)
    tests = [
        ((squares - means * means).max(axis=1) < _BLANK_STD**2) & (longer > _TINY_SIDE),
        (shorter > 0) & (longer <= _TINY_SIDE),
        means.mean(axis=1) < _DARK_MEAN,
        (shorter > 0) & (longer >= _ELONGATED_RATIO * shorter),
    ]
    return np.select(tests, range(len(ODD_KINDS)), -1).astype(np.int8)


def _bytes(payload: Any) -> bytes:
    return payload.as_py() if isinstance(payload, pa.Scalar) else bytes(payload)


def _size(feature: Feature, data: bytes) -> tuple[int, ...]:
    from ...formats.images.prepare import open_image  # a job without images should not wait for the codecs to load

    try:
        return raw_array(feature, data).shape[1::-1] if feature.content == "array" else open_image(data).upright_size
    except (Unusable, ValueError):
        return -1, -1


def _moments(feature: Feature, data: bytes) -> np.ndarray:
    from PIL import Image

    pixels = raw_array(feature, data) if feature.content == "array" else decode_image(feature, data)
    if pixels.dtype == np.uint8:  # Pillow counts the levels in a fraction of the time that NumPy takes to add them
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        counts = np.array(picture.histogram(), np.int64).reshape(-1, 256)
    else:
        counts = np.stack([np.bincount(pixels[..., at].ravel(), minlength=1 << 16) for at in range(pixels.shape[2])])
    levels = np.linspace(0, 1, counts.shape[1])
    return np.stack([(counts * levels**power).sum(axis=1) for power in (1, 2)]) / counts[0].sum()


def _thumbnail(feature: Feature, data: bytes) -> str | None:
    from ..report.pictures import draw

    try:
        return draw(feature, data).url
    except (Unusable, ValueError):
        return None
