"""The limits of a comparison, and its findings."""

import dataclasses
from typing import Any

from ...errors import UsageError

SECTIONS = ("schema", "counts", "classes", "ids", "distributions", "examples")
CHANCE = 0.001  # how often two samples of the same data may fail a kind of check
DEVIATIONS = 3.3  # the same, in standard deviations


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """Each is a share: 0.25 is a quarter."""

    max_shrink: float = 0.25
    max_growth: float = 2.0
    max_shift: float = 0.15
    max_missing: float = 0.1
    max_relabelled: float = 0.1
    max_removed: float = 1.0
    max_moved: float = 1.0

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if not 0 <= value <= (1e9 if name == "max_growth" else 1):
                allowed = "of 0 or more" if name == "max_growth" else "from 0 to 1"
                raise UsageError(
                    f"--{name.replace('_', '-')} must be a share {allowed}, such as 0.2 or 20%, not {value}"
                )


@dataclasses.dataclass(frozen=True)
class Change:
    section: str
    subject: str  # a feature, a split or a vocabulary; empty for the whole data set
    text: str
    fails: bool = False
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {"section": self.section, "subject": self.subject, "fails": self.fails, "text": self.text} | self.facts


def percent(share: float) -> str:
    return f"{share:.{1 if abs(share) >= 0.001 or not share else 3}%}".replace(".0%", "%")
