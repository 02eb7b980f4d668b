"""The options of the `movielens` job."""

import dataclasses

from transforms.errors import UsageError

from ..tables.options import RowOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class MovieLensOptions(RowOptions):
    """Turns any edition of MovieLens into one Example for each rating, with its movie's and user's features."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.input) > 1:
            raise UsageError("give one --input, the folder of one edition")
        if self.split and "last" in self.split.kinds:
            object.__setattr__(self, "stratify", self.stratify or "user_id")
