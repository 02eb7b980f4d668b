"""What every annotation format is read into."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Corners are in the annotation's own units. An area is NaN where the annotation gives none.
BOXES = pa.schema(
    dict.fromkeys(CORNERS, pa.float64())
    | {"name": pa.string(), "area": pa.float32(), "is_crowd": pa.int8(), "difficult": pa.int8()}
)


class Problem(NamedTuple):
    """Why an image is a reject."""

    reason: str
    detail: str


@dataclasses.dataclass
class Annotations:
    """An entry for each of some images, with their boxes.

    names       The image's name, as the annotation spells it.
    sizes       (entries, 2): the stated width and height, or zeros.
    counts      The number of boxes. `boxes` holds them entry by entry.
    problems    By entry.
    ids         The image ids of a COCO file, if all are whole numbers.
    splits      From a table's split column.
    categories  Class names by id, where the file lists them.
    """

    names: Sequence[str]
    sizes: np.ndarray
    counts: np.ndarray
    boxes: pa.Table
    problems: dict[int, Problem] = dataclasses.field(default_factory=dict)
    ids: np.ndarray | None = None
    splits: list[str] | None = None
    categories: dict[int, str] | None = None


def box_table(corners: np.ndarray, names: Any, area: Any = np.nan, is_crowd: Any = 0, difficult: Any = 0) -> pa.Table:
    others = zip((area, is_crowd, difficult), (np.float32, np.int8, np.int8), strict=True)
    columns = [*corners.T, names, *(np.full(len(corners), values, kind) for values, kind in others)]
    return pa.table(columns, schema=BOXES)


def corners_of(boxes: pa.Table) -> np.ndarray:
    return np.stack([boxes[name].to_numpy() for name in CORNERS], axis=1)


def to_corners(values: np.ndarray, box_format: str, pixel_origin: int | None = None) -> np.ndarray:
    """(n, 4) in one of BOX_FORMATS -> xmin, ymin, xmax and ymax.

    With an origin of 1, corners name a box's first and last pixel, so only the first moves.
    """
    values = values[:, [1, 0, 3, 2]] if box_format == "yxyx" else values
    start, other = values[:, :2] - (pixel_origin or 0), values[:, 2:]
    with np.errstate(invalid="ignore", over="ignore"):
        if box_format == "cxcywh":
            return np.hstack([start - other / 2, start + other / 2])
        return np.hstack([start, start + other if box_format == "xywh" else other])


def by_entry(boxes: pa.Table, owners: np.ndarray, entries: int) -> tuple[np.ndarray, pa.Table]:
    """The `counts` and `boxes` of Annotations, from each box's entry."""
    is_sorted = bool((owners[1:] >= owners[:-1]).all())
    return np.bincount(owners, minlength=entries), boxes if is_sorted else boxes.take(np.argsort(owners, kind="stable"))
