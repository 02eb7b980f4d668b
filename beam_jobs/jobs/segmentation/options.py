"""The options of the `segmentation` job."""

import dataclasses
from typing import Literal

from transforms.core.settings import DEFAULT_TEMPLATE
from transforms.errors import UsageError
from transforms.kinds.masks.options import MaskOptions, parse_mask_values, parse_threshold

from ...framework.image_options import ImageFileOptions
from ...framework.options import one_of, option, path, path_pattern

_SAGEMAKER = "/opt/ml/processing/"


@dataclasses.dataclass(frozen=True, kw_only=True)
class SegmentationOptions(ImageFileOptions):
    """Turns images and their masks into TFRecords, or into a tree of PNGs, with masks as class ids."""

    input: tuple[str, ...] = option(
        (), "PATH", "the input folder; may be repeated", path, role="run", repeated=True, aliases=["input_path"]
    )
    output: str = option("", "PATH", "the folder for the data set", path, role="run", aliases=["output_path"])
    masks: str | None = option(None, "PATH", "the folder of masks, if --input holds the images", path, role="run")
    mask_suffix: str | None = option(None, "TEXT", "what a mask's name adds to its image's (default: _L, _mask...)")
    mask_pattern: tuple[str, ...] = option(
        (),
        "PATTERN",
        "the masks' paths, as in masks/{name}_gt.png; needs --pattern; may be repeated",
        path_pattern,
        repeated=True,
    )
    merge_masks: bool = option(False, None, "make one mask of all that pair with an image")
    empty_masks: bool = option(False, None, "give an image without a mask one that is all background")
    class_file: str | None = option(
        None, "FILE", "class names and colours (default: class_dict.csv or label_colors.txt)", path, role="file"
    )
    void: str | None = option(
        None, "NAME|N", "the class or pixel value that means no class (default: Void, or else 255)"
    )
    mask_values: tuple[int, ...] | Literal["ids"] | None = option(
        None, "V,V...|ids", "each class's pixel value, such as 0,128,255; or ids, if they are ids", parse_mask_values
    )
    mask_threshold: int | None = option(
        None, "N", "cut every mask in two: pixels of brightness N or more are the object", parse_threshold
    )
    white_class: str | None = option(None, "NAME|N", "the class of white, in masks that are only black and white")
    masks_drawn_on: Literal["upright", "stored"] | None = option(
        None, "upright|stored", "how the masks' author saw images with an EXIF rotation", one_of("upright", "stored")
    )
    format: str = option(
        "tfrecord",
        "tfrecord|png",
        f"png writes folders of images and masks; paths then default to {_SAGEMAKER}input, output and report",
        one_of("tfrecord", "png"),
    )
    report_path: str | None = option(
        None, "PATH", "a folder for copies of preprocessing_report.json and class_dict.json", path, role="run"
    )

    def __post_init__(self) -> None:
        if self.format == "png":
            object.__setattr__(self, "input", self.input or (_SAGEMAKER + "input",))
            object.__setattr__(self, "output", self.output or _SAGEMAKER + "output")
            if self.output.startswith(_SAGEMAKER) and not self.report_path:
                object.__setattr__(self, "report_path", _SAGEMAKER + "report")
            if self.compression or self.file_template != DEFAULT_TEMPLATE:
                raise UsageError("--compression and --file-template are for TFRecords, not for --format png")
        if bool(self.pattern) != bool(self.mask_pattern):
            raise UsageError("give both --pattern and --mask-pattern, as in images/{name}.jpg and masks/{name}.png")
        if self.mask_pattern and self.mask_suffix:
            raise UsageError("give --mask-pattern or --mask-suffix, not both")
        if self.masks in self.input:
            raise UsageError("--masks names the input folder; leave it out if images and masks lie side by side")
        super().__post_init__()

    @property
    def mask_options(self) -> MaskOptions:
        return MaskOptions(self.void, self.mask_values, self.mask_threshold, self.white_class)
