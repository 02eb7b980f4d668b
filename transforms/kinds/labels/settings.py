"""What the user said about labels."""

import dataclasses
import re

LABEL_TYPES = ("class", "chars", "tags", "float", "text", "none")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelSettings:
    """Each field is the option of that name."""

    label_regex: str | None = None
    test_label_regex: str | None = None
    file_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    columns: tuple[str, ...] = ()
    unlabeled_test: bool = False
    label_type: str | None = None
    tag_separator: str | None = None
    classes: str | None = None
    charset: str | None = None
    vocab_from: str | None = None
    extend_vocab: bool = False
    disjoint_classes: bool = False
    group_by: str | None = None
    stratify: str | None = None
    encoding: str = "utf-8"

    @property
    def other_columns(self) -> list[str]:
        """Those of a label file that options name. A `--group-by` with other signs is a regular expression."""
        keys = [key for key in (self.group_by, self.stratify) if key and re.fullmatch(r"[\w #%:-]+", key)]
        return list(dict.fromkeys([*self.columns, *(key for key in keys if key not in ("label", "folder"))]))
