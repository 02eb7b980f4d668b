"""The features that hold boxes. Their names are those of TensorFlow's Object Detection API."""

import dataclasses
from collections.abc import Iterable

from ..core.schema import Feature, Schema

IMAGE = "image/encoded"
LABEL, CLASS_NAME = "image/object/class/label", "image/object/class/text"
CLASS_FIELD = "label"  # of the vocabulary
EDGES = tuple(f"image/object/bbox/{edge}" for edge in ("ymin", "xmin", "ymax", "xmax"))  # in TensorFlow's order
BOXES = "boxes"


@dataclasses.dataclass(frozen=True)
class Boxes(Feature):
    """A feature of shape (n, 4) that is not stored. The readers stack it from its `edges`."""

    @property
    def edges(self) -> list[Feature]:
        return [Feature(name, "float32", (None,), pad_to=self.pad_to) for name in EDGES]


def boxes_feature(schema: Schema) -> Boxes | None:
    if BOXES in schema or not all(name in schema and schema[name].shape == (None,) for name in EDGES):
        return None
    return Boxes(BOXES, "float32", (None, 4), pad_to=schema[EDGES[0]].pad_to)


def stored_features(features: Iterable[Feature]) -> list[Feature]:
    """Those that must be parsed to give these."""
    parts = (part for feature in features for part in (feature.edges if isinstance(feature, Boxes) else [feature]))
    return list({part.name: part for part in parts}.values())
