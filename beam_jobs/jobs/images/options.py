"""The options of the `images` job."""

import dataclasses

from transforms.errors import UsageError
from transforms.kinds.labels.settings import LabelSettings

from ...framework.image_options import ImageFileOptions
from ...framework.options import names_or_file, one_of, option, path, regex, whole_number


def _cap(text: str) -> int | str:
    return text.lower() if text.lower() == "smallest" else whole_number(1)(text)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImagesOptions(ImageFileOptions):
    """Turns folders of images into TFRecords. Labels come from class folders, file names or a label file."""

    test_input: tuple[str, ...] = option((), "PATH", "a folder for the test split", path, role="run", repeated=True)
    label_regex: str | None = option(
        None, "REGEX", "take labels from file names: the group named 'label', or else the whole match", regex
    )
    test_label_regex: str | None = option(None, "REGEX", "the same for the test split", regex, aliases=["test_regex"])
    label_file: str | None = option(None, "FILE.csv", "take labels from a table of files", path, role="file")
    file_column: str | None = option(None, "COLUMN", "its column of file names, by name or by position from 0")
    label_column: str | None = option(None, "COLUMN", "its column of labels")
    unlabeled_test: bool = option(False, None, "the test split has no labels, whatever its names say")
    label_type: str | None = option(
        None,
        "class|chars",
        "give label_id or label_ids (default: chars for labels from file names, else class)",
        one_of("class", "chars"),
    )
    classes: str | None = option(
        None,
        "A,B,...|FILE",
        "fix the class ids: names in order, or a file with one a line",
        names_or_file,
        role="file",
    )
    charset: str | None = option(None, "CHARS", "fix the character ids")
    vocab_from: str | None = option(None, "DATASET", "keep the ids of an earlier data set", path, role="file")
    balance: int | str | None = option(
        None, "N", "keep a seeded sample of N of each class (default: the smallest class's size)", _cap, bare="smallest"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for problem, is_there in {
            "give --label-file or --label-regex, not both": self.label_file and self.label_regex,
            "give only one of --classes, --charset and --vocab-from": sum(map(bool, self._fixed_ids)) > 1,
            "--classes needs --label-type class": self.classes and self.label_type == "chars",
            "--charset needs --label-type chars": self.charset and self.label_type == "class",
            "--file-column and --label-column need --label-file": (self.file_column or self.label_column)
            and not self.label_file,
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
