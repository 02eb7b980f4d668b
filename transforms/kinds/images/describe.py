"""What the `images` job learns from all its examples."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...core.contents import Contents
from ...core.schema import Feature, Schema
from ..labels.describe import LabelTotals, describe_labels
from ..labels.features import LabelFeatures
from ..labels.labeler import Labeler
from .conversions import Conversions


class ImageTotals(NamedTuple):
    labels: LabelTotals
    sizes: set[tuple[int, int]]  # two are enough to know that they vary
    conversions: Conversions

    @staticmethod
    def of(table: pa.Table, labeler: Labeler) -> "ImageTotals":
        sizes = {(pick(table["height"]).as_py(), pick(table["width"]).as_py()) for pick in (pc.min, pc.max)}
        return ImageTotals(LabelTotals.of(table, labeler), sizes, Conversions.of(table))

    @staticmethod
    def merge(parts: "list[ImageTotals]") -> "ImageTotals":
        return ImageTotals(
            LabelTotals.merge([part.labels for part in parts]),
            set(sorted(set().union(*(part.sizes for part in parts)))[:2]),
            Conversions.merge([part.conversions for part in parts]),
        )


def describe(totals: ImageTotals, labeler: Labeler, output: str, is_preview: bool) -> Contents[LabelFeatures]:
    labels = describe_labels(totals.labels, labeler, output, is_preview)
    height, width = min(totals.sizes) if len(totals.sizes) == 1 else (None, None)
    image = Feature("image", "bytes", content="image", decoded_shape=(height, width, 3))
    contents = Contents(
        Schema([image, *labels.encoder.features, Feature("key", "bytes", content="text")]),
        labels.vocabularies,
        report=labels.report,
        notes=labels.notes,
        has_classes=labeler.kind == "class",
        encoder=labels.encoder,
    )
    return labeler.layout.added_to(contents)
