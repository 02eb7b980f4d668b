"""The options of the `detection` job."""

import dataclasses
import os
from typing import Any

from transforms.errors import UsageError
from transforms.kinds.boxes.settings import ANNOTATION_FORMATS, BOX_FORMATS, FRACTIONS, PIXELS, BoxSettings

from ...framework.image_options import ImageFileOptions
from ...framework.options import Role, names_or_file, one_of, option, path


def _choice(help: str, *choices: str) -> Any:
    return option(None, "|".join(choices), help, one_of(*choices))


def _box_columns(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(","))
    if len(names) not in (1, 4) or len(set(names)) < len(names):
        raise ValueError("expected four columns, or one whose cells have four numbers")
    return names


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectionOptions(ImageFileOptions):
    """Turns images with boxes into TFRecords for the Object Detection API. Reads COCO, Pascal VOC, YOLO and CSV."""

    test_input: tuple[str, ...] = option((), "PATH", "a folder for the test split", path, role="run", repeated=True)
    annotations: tuple[str, ...] = option(
        (),
        "PATH",
        "an annotation file, or a folder of them (default: found in the input); may be repeated",
        path,
        role="run",
        repeated=True,
    )
    annotation_format: str | None = _choice("the annotations' format (default: detected)", *ANNOTATION_FORMATS)
    box_format: str | None = _choice("what a box's four numbers are (default: the format's own)", *BOX_FORMATS)
    box_units: str | None = _choice("whether they are pixels, or go from 0 to 1", PIXELS, FRACTIONS)
    pixel_origin: int | None = option(
        None, "0|1", "the number of an image's first pixel (default 0)", lambda text: int(one_of("0", "1")(text))
    )
    boxes_drawn_on: str | None = _choice("how the boxes' author saw images with an EXIF rotation", "upright", "stored")
    stated_size: str | None = _choice(
        "what to do if an annotation states another size (default: reject)", "scale", "ignore"
    )
    clip_boxes: bool = option(False, None, "also clip boxes that lie mostly outside their image")
    unannotated: str | None = _choice(
        "keep images without an annotation as backgrounds, or leave them out", "keep", "skip"
    )
    file_column: str | None = option(None, "COLUMN", "a CSV's column of file names, by name or by position from 0")
    label_column: str | None = option(None, "COLUMN", "its column of classes, or none if there is one class")
    box_columns: tuple[str, ...] = option((), "A,B,C,D", "its columns of coordinates", _box_columns)
    classes: str | None = option(
        None,
        "A,B,...|FILE",
        "fix the class ids: names in order, a file with one a line, or a label map",
        names_or_file,
        role="file",
    )
    vocab_from: str | None = option(None, "DATASET", "keep the ids of an earlier data set", path, role="file")
    extend_vocab: bool = option(False, None, "with --vocab-from: give new classes the next ids")

    def __post_init__(self) -> None:
        super().__post_init__()
        for problem, is_there in {
            "give --classes or --vocab-from, not both": self.classes and self.vocab_from,
            "--extend-vocab needs --vocab-from": self.extend_vocab and not self.vocab_from,
            "--group-by label: an image with boxes has no one label": self.group_by == "label",
            "a folder cannot be both --input and --test-input": set(self.input) & set(self.test_input),
        }.items():
            if is_there:
                raise UsageError(problem)

    @property
    def boxes(self) -> BoxSettings:
        return BoxSettings(**{field.name: getattr(self, field.name) for field in dataclasses.fields(BoxSettings)})

    @property
    def image_roots(self) -> list[str]:
        return [*self.input, *self.test_input]

    def within_input(self, annotations: str) -> str | None:
        """The path from the input that holds it."""
        return next(
            (os.path.relpath(annotations, r) for r in self.image_roots if f"{annotations}/".startswith(f"{r}/")), None
        )

    def values(self, *roles: Role) -> dict[str, Any]:
        """Which annotations are read is a setting, though the place of the input is none."""
        chosen = tuple(self.within_input(one) or os.path.basename(one) for one in self.annotations)
        return ({"annotations": chosen} if "scan" in roles else {}) | super().values(*roles)
