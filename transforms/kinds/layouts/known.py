"""The layouts that detection knows. The first row that fits wins; docs/layouts.md lists them too."""

import re
from typing import NamedTuple


class LabeledLayout(NamedTuple):
    """One for labelled files. Patterns are relative to a split folder, or to the input if it has none.

    nested, flat   The patterns for a split with class folders, and for one without.
    needs          "classes" if there must be class folders.
    label_files    A glob. Such files must be there, and `first_line` must be found at the start of one.
    label_pattern  Such a file must be there for each image.
    """

    name: str
    nested: tuple[str, ...] = ("{label}/**",)
    flat: tuple[str, ...] = ("**",)
    needs: str = ""
    label_files: str = ""
    first_line: str = ""
    label_pattern: str = ""


def _transcripts(image: str, text: str) -> LabeledLayout:
    return LabeledLayout("a transcript beside each image", (image,), (image,), label_pattern=text)


_METADATA = "metadata.{csv,jsonl,parquet}"
CLASS_FOLDERS = LabeledLayout("class folders", needs="classes")
INPUTS = LabeledLayout("an input for each class", flat=("../{label}/**",))
FILE_NAMES = LabeledLayout("labels in file names", flat=("{label}_*", "{label}.*"))
IMAGES = (
    LabeledLayout("Roboflow", ("**",), label_files="_classes.csv"),
    LabeledLayout("Hugging Face", ("**",), label_files=_METADATA, first_line=r"(?=.*\bfile_name\b).*\blabels?\b|PAR1"),
    LabeledLayout("Tiny ImageNet", needs="classes", label_files="val_annotations.txt"),
    LabeledLayout("GTSRB", needs="classes", label_files="{GT-final_test,Test}.csv", first_line=".*ClassId"),
    _transcripts("{name}.bin.png", "{name}.gt.txt"),
    _transcripts("{name}.nrm.png", "{name}.gt.txt"),
    _transcripts("{name}.*", "{name}.gt.txt"),
    _transcripts("{name}.*", "{name}.txt"),
    _transcripts("{name}", "{name}.txt"),
    CLASS_FOLDERS,
    LabeledLayout("Hugging Face", ("**",), label_files=_METADATA, first_line=r".*\bfile_name\b"),
    INPUTS,
    FILE_NAMES,
)
LABELS_ELSEWHERE = (LabeledLayout("split folders, if any", ("**",)),)  # for a label file, --label-regex or page numbers
CATEGORIES = (CLASS_FOLDERS, INPUTS, *LABELS_ELSEWHERE)


class PairedLayout(NamedTuple):
    """One for images with masks. Paths are relative to the input, or to a folder that wraps all of it.

    It fits if `pattern` and `mask_pattern` both match files, and all other images are in `exclude`.
    """

    name: str
    pattern: str
    mask_pattern: str
    exclude: tuple[str, ...] = ()
    split_lists: str = ""
    class_file: str = ""


_VOC_EXTRAS = ("Segmentation{Object,ObjectPNG,ObjectVisualization,ClassVisualization,ClassAug}/**", "Visualization/**")
PAIRS = (
    *(
        PairedLayout(
            "Cityscapes",
            wrapper + "leftImg8bit/{split}/*/{name}_leftImg8bit.*",
            wrapper + "gtFine/{split}/*/{name}_gtFine_labelIds.png",
            (wrapper + "gtFine/**/*_{color,instanceIds,labelTrainIds,instanceTrainIds}.png",),
        )
        for wrapper in ("", "*/")  # each archive may have been unpacked into a folder of its own
    ),
    PairedLayout("nnU-Net", "images{split}/{name}_0000.*", "labels{split}/{name}.*"),
    PairedLayout(
        "labelme", "JPEGImages/{name}.*", "SegmentationClassPNG/{name}.png", _VOC_EXTRAS, class_file="class_names.txt"
    ),
    PairedLayout(
        "Pascal VOC",
        "JPEGImages/{name}.*",
        "SegmentationClass/{name}.*",
        _VOC_EXTRAS,
        split_lists="ImageSets/Segmentation/{train,val,test}.txt",
        class_file="class_names.txt",
    ),
    PairedLayout("MVTec AD", "{split}/{label}/{name}.png", "ground_truth/{label}/{name}_mask.png"),
    PairedLayout("Carvana", "train/{name}.jpg", "train_masks/{name}_mask.gif", ("{test,test_hq,train_hq}/*.jpg",)),
)


class BoxLayout(NamedTuple):
    """One for images with boxes. It fits if files match `annotations`, and `signature` is found at their start or end.

    per_image    Each image has a file of its own, of which a few are opened.
    prefer       Where some of the files match this glob, the others are not read.
    exclude      Other images that come with this layout.
    split_lists  Lists of each split's images.
    """

    name: str
    format: str
    annotations: str
    signature: str
    per_image: bool = False
    prefer: str = ""
    exclude: tuple[str, ...] = ()
    split_lists: str = ""


_LISTS = "{train,trainval,val,valid,test}.txt"
_LEFT_EDGE = r"(?:b?box[ _]?)?(?:x[ _-]?(?:min|[01c]|tl|cent(?:er|re))?|min[ _]?x|left|c(?:ent(?:er|re))?[ _]?x)|b?box"
BOXES = (
    BoxLayout("COCO", "coco", "*.json", r'"categories"\s*:\s*\[|"category_id"\s*:', prefer="instances_*"),
    BoxLayout(
        "Pascal VOC",
        "voc",
        "*.xml",
        r"<annotation[\s>/]",
        per_image=True,
        exclude=("Segmentation{Class,ClassPNG,ClassAug,Object}/",),
        split_lists="**/ImageSets/Main/" + _LISTS,
    ),
    BoxLayout("YOLO", "yolo", "*.txt", r"\A\W*\d[\d.]*(?:[ \t,]+[-+\d.e]+){4}", per_image=True, split_lists=_LISTS),
    BoxLayout(
        "a row for each box",
        "csv",
        "*.{csv,tsv,parquet}",
        rf"""\A(?:.*\n){{0,20}}?(?:.*[,;\t|])?\W*(?:{_LEFT_EDGE})["' ]*[,;\t|\r\n]"""
        r"|\A.*\.(?:jpe?g|png|bmp|tiff?|webp)\W.*(?:[,;\t] ?[-\d.]+){4}|\APAR1[\s\S]*(?:x_?min|bbox)",
    ),
)

# Any other input with masks is read by these words, in the names of its folders and at the ends of its files' names.
IMAGE_WORDS = "(?:jpeg|png)?images?|imgs?|img_dir|frames?|input"
MASK_WORDS = (
    "labels?|masks?|annot(?:ations?)?|ann_dir|gt|ground[-_ ]?truth|trimaps|segmentations?|segmentationclass|segs?"
)
MASK_SUFFIX = r"_L|_P|(?i:[-_. ](?:mask|labels?|gt|seg|segmentation))"

# What people call a folder that merely holds the images, and what cameras call the files.
CONTAINER = re.compile(
    r"(?:.*[-_ ])?(?:(?:jpeg|png)?image|img|photo|pic(?:ture)?|sample|captcha|data(?:set)?|file|archive|jpe?g|png|raw"
    r"|all|unknown|unlabell?ed|test|(?:part|batch|chunk|shard|fold)(?=[-_ ]?\d))s?(?:[-_ \d].*)?",
    re.IGNORECASE,
)
CAMERA = re.compile(r"_?(?:img|image|dscn?|dscf|pxl|dji|photo|frame|scan|screenshot)(?:_[\d_]+)?", re.IGNORECASE)
