"""What the user said about labels."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelSettings:
    """Each field is the option of that name."""

    label_regex: str | None = None
    test_label_regex: str | None = None
    label_file: str | None = None
    file_column: str | None = None
    label_column: str | None = None
    unlabeled_test: bool = False
    label_type: str | None = None
    classes: str | None = None
    charset: str | None = None
    vocab_from: str | None = None
    group_by: str | None = None
    stratify: str | None = None
    split_list: dict[str, str] | None = None
    encoding: str = "utf-8"
    preview: int | None = None
