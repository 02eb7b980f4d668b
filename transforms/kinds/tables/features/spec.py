"""What a config says about rows, scaling and each user's lists. docs/features.md describes the keys."""

from dataclasses import dataclass
from typing import NamedTuple

from .terms import Term

FITTED_STEPS = ("z_score", "min_max", "quantiles")


class Step(NamedTuple):
    """One entry of a field's `transform`."""

    name: str
    least: float | None = None  # for clip
    most: float | None = None
    buckets: int | None = None  # for quantiles


@dataclass(frozen=True)
class Sample:
    keep: float
    where: Term | None = None
    weight: str = "weight"  # the name of the feature


@dataclass(frozen=True)
class UserList:
    """A feature that lists values of the field `of`, and depends on all the rows with the same value of `by`."""

    name: str
    type: str  # history or negatives
    of: str
    by: str
    length: int
    time: str | None = None  # for a history: the field that orders it
    where: Term | None = None  # for a history: the rows that it may hold
    by_popularity: bool = False  # for negatives

    @property
    def lengths_column(self) -> str:
        return f"{self.name} lengths"
