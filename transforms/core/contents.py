"""What Fit learns, and what Write leaves behind."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, cast

from .batch import Parcel
from .schema import Schema

EncoderT = TypeVar("EncoderT")


@dataclasses.dataclass(frozen=True)
class Contents(Generic[EncoderT]):
    """What a data set holds beside its records.

    vocabularies  Tokens by field, for vocab/FIELD.json.
    files         More files, by path within the data set. A Parcel keeps a large one away from the writers.
    report        More entries for report.json.
    notes         Lines for the summary, such as the layout that was detected.
    has_classes   Whether `_label` is a class, to be counted in each split.
    encoder       What `encode` needs to turn examples into features, such as label ids. `Contents[T]` gives its type.
    missing_values  By feature, a number that stands for a missing value. The statistics leave it out, as they do NaN.
    """

    schema: Schema
    vocabularies: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    files: Mapping[str, bytes | Parcel[bytes]] = dataclasses.field(default_factory=dict)
    report: dict[str, Any] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    has_classes: bool = False
    encoder: EncoderT = cast("Any", None)
    missing_values: Mapping[str, float] = dataclasses.field(default_factory=dict)


class Receipt(NamedTuple):
    """The staged files of one planned shard."""

    number: int
    examples: int
    shard: dict[str, Any] | None  # its manifest entry; None where the examples are files of their own
    files: list[dict[str, Any]]  # the entries of all other files, such as the index
    samples: Sequence[dict[str, str]] = ()  # where examples are files: the paths of a few, by feature, for the report
    summary: dict[str, Any] | None = None  # the entry of its ShardSummary, which is staged but never published

    @property
    def entries(self) -> list[dict[str, Any]]:
        return [*self.files, *filter(None, [self.shard, self.summary])]
