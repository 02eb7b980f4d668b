"""The options of the `images` job."""

import dataclasses
import itertools

from transforms.errors import UsageError
from transforms.kinds.labels.settings import LABEL_TYPES, LabelSettings
from transforms.kinds.layouts.patterns import parse

from ...framework.image_options import ImageFileOptions
from ...framework.options import names_or_file, one_of, option, path, path_pattern, regex, whole_number


def _cap(text: str) -> int | str:
    return text.lower() if text.lower() == "smallest" else whole_number(1)(text)


def _names(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    if taken := {"image", "key", "label", "label_id", "label_ids", "label_hot", "label_value"}.intersection(names):
        raise ValueError(f"{min(taken)} is the name of another feature")
    return names


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImagesOptions(ImageFileOptions):
    """Turns folders of images into TFRecords. Labels come from class folders, file names or a label file."""

    test_input: tuple[str, ...] = option((), "PATH", "a folder for the test split", path, role="run", repeated=True)
    label_regex: str | None = option(
        None, "REGEX", "take labels from file names: the group named 'label', or else the whole match", regex
    )
    test_label_regex: str | None = option(None, "REGEX", "the same for the test split", regex, aliases=["test_regex"])
    label_pattern: tuple[str, ...] = option(
        (),
        "PATTERN",
        "the text file with each image's label, as in {name}.gt.txt; needs --pattern",
        path_pattern,
        repeated=True,
    )
    label_file: tuple[str, ...] = option(
        (),
        "FILE",
        "take labels from a table of files: CSV, text, JSON Lines or Parquet; may be repeated",
        path,
        role="file",
        repeated=True,
    )
    file_column: str | None = option(None, "COLUMN", "its column of file names, by name or by position from 0")
    label_column: str | None = option(None, "COLUMN", "its column of labels; or its 0/1 columns, as a,b,c")
    split_column: str | None = option(None, "COLUMN", "its column of splits, or none (default: found by its cells)")
    columns: tuple[str, ...] = option((), "A,B,...", "more of its columns, to store as features", _names)
    unlabeled_test: bool = option(False, None, "the test split has no labels, whatever its names say")
    label_type: str | None = option(
        None,
        "|".join(LABEL_TYPES),
        "what a label is (default: chars for labels from file names or text files, else mostly class)",
        one_of(*LABEL_TYPES),
    )
    tag_separator: str | None = option(None, "TEXT", "what is between the tags in a cell (default: | ; , or a space)")
    disjoint_classes: bool = option(False, None, "let a given split have none of train's classes")
    classes: str | None = option(
        None,
        "A,B,...|FILE",
        "fix the class ids: names in order, or a file with one a line, with or without ids",
        names_or_file,
        role="file",
    )
    charset: str | None = option(None, "CHARS", "fix the character ids")
    vocab_from: str | None = option(None, "DATASET", "keep the ids of an earlier data set", path, role="file")
    extend_vocab: bool = option(False, None, "with --vocab-from: give new labels the next ids")
    balance: int | str | None = option(
        None, "N", "keep a seeded sample of N of each class (default: the smallest class's size)", _cap, bare="smallest"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for problem, is_there in {
            "give --label-file or --label-regex, not both": self.label_file and self.label_regex,
            "give only one of --classes, --charset and --vocab-from": sum(map(bool, self._fixed_ids)) > 1,
            "--classes needs --label-type class or tags": self.classes
            and self.label_type not in (None, "class", "tags"),
            "--charset needs --label-type chars": self.charset and self.label_type not in (None, "chars"),
            "--extend-vocab needs --vocab-from": self.extend_vocab and not self.vocab_from,
            "--tag-separator needs --label-type tags": self.tag_separator and self.label_type != "tags",
            "give --label-pattern without --label-file and --label-regex": self.label_pattern
            and (self.label_file or self.label_regex or self.test_label_regex),
            "--label-pattern needs --pattern: give one for all patterns, or one for each": self.label_pattern
            and (not self.pattern or len(self.label_pattern) not in (1, len(self.pattern))),
            "--label-pattern names one file: it has no wildcard, and only the captures of --pattern": not all(
                parse(text).is_filled_by(parse(own))
                for text, own in zip(itertools.cycle(self.label_pattern), self.pattern, strict=False)
            ),
            "give --unlabeled-test or --test-label-regex, not both": self.unlabeled_test and self.test_label_regex,
            "a folder cannot be both --input and --test-input": set(self.input) & set(self.test_input),
        }.items():
            if is_there:
                raise UsageError(problem)

    @property
    def labels(self) -> LabelSettings:
        return LabelSettings(**{field.name: getattr(self, field.name) for field in dataclasses.fields(LabelSettings)})

    @property
    def _fixed_ids(self) -> tuple[str | None, ...]:
        return self.classes, self.charset, self.vocab_from
