"""The options of the `movielens` job."""

import contextlib
import dataclasses
import math

from transforms.errors import UsageError

from ...framework.options import option, whole_number
from ..tables.options import RowOptions


def _rating(text: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(rating := float(text)):
            return rating
    raise ValueError("expected a number such as 4 or 3.5")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MovieLensOptions(RowOptions):
    """Turns any edition of MovieLens into one Example for each rating, with its movie's and user's features."""

    min_rating: float | None = option(None, "X", "leave out ratings below X", _rating)
    k_core: int | None = option(
        None, "N", "keep only users and movies that have N ratings among those kept", whole_number(1)
    )
    history: int | None = option(None, "N", "add `history`: the user's last N earlier movies", whole_number(1))
    negatives: int | None = option(None, "N", "add `negatives`: N movies that the user has not rated", whole_number(1))

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.input) > 1:
            raise UsageError("give one --input, the folder of one edition")
        if self.split and "last" in self.split.kinds:
            object.__setattr__(self, "stratify", self.stratify or "user_id")
