"""What the user said about boxes."""

import dataclasses

ANNOTATION_FORMATS = ("coco", "voc", "yolo", "csv")
BOX_FORMATS = {
    "xyxy": "left, top, right, bottom",
    "xywh": "left, top, width, height",
    "cxcywh": "centre x, centre y, width, height",
    "yxyx": "top, left, bottom, right",
}
PIXELS, FRACTIONS = "pixels", "fractions"


@dataclasses.dataclass(frozen=True, kw_only=True)
class BoxSettings:
    """Each field is the option of that name."""

    annotations: tuple[str, ...] = ()
    annotation_format: str | None = None
    box_format: str | None = None
    box_units: str | None = None
    pixel_origin: int | None = None
    boxes_drawn_on: str | None = None
    stated_size: str | None = None
    clip_boxes: bool = False
    unannotated: str | None = None
    file_column: str | None = None
    label_column: str | None = None
    box_columns: tuple[str, ...] = ()
    classes: str | None = None
    vocab_from: str | None = None
    extend_vocab: bool = False
    encoding: str = "utf-8"
