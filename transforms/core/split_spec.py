"""What `--split` says."""

import dataclasses
import datetime
import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from ..errors import DataError
from . import limits

TRAIN = "train"


class Share(NamedTuple):
    name: str
    kind: Literal["fraction", "count", "since", "last"]
    amount: Fraction


@dataclasses.dataclass(frozen=True)
class SplitSpec:
    """`shares` are served in their order, and `rest` gets what is left. Without it, that is left out."""

    shares: tuple[Share, ...] = ()
    rest: str | None = TRAIN
    requested: bool = True  # by the user, as opposed to a job's default

    @classmethod
    def parse(cls, text: str, requested: bool = True) -> "SplitSpec":
        pairs = parse_pairs(text, "train=0.8,val=0.1,test=0.1")
        rests = [name for name, value in pairs.items() if value.lower() == "rest"]
        shares = [_parse_share(name, value) for name, value in pairs.items() if name not in rests]
        kinds = {share.kind for share in shares}
        fractions = sum(share.amount for share in shares if share.kind == "fraction")
        if len(rests) > 1:
            raise ValueError("only one split can take the rest")
        if len(kinds) > 1 and kinds & {"since", "last"}:
            raise ValueError("since: and last: can be combined only with themselves and with rest")
        if fractions > 1 + _SLACK:
            raise ValueError(f"the fractions add up to {float(fractions):g}, which is more than 1")
        # A fixed order keeps `test` the same, however the option is spelled and whether or not there is a `val`.
        shares.sort(key=lambda s: (-s.amount if s.kind == "since" else 0, is_train(s.name), s.name != "test", s.name))
        if fractions >= 1 - _SLACK:
            if rests or kinds != {"fraction"}:
                raise ValueError("the fractions add up to 1, which leaves nothing for the other splits")
            rests = [shares.pop().name]
        elif not rests and not any(map(is_train, pairs)):
            rests = [TRAIN]
        return cls(tuple(shares), rests[0] if rests else None, requested)

    def __repr__(self) -> str:
        parts = [f"{share.name}={_spell(share)}" for share in self.shares]
        return ",".join(([f"{self.rest}=rest"] if self.rest else []) + parts)

    @property
    def names(self) -> list[str]:
        return [share.name for share in self.shares] + ([self.rest] if self.rest else [])

    @property
    def train(self) -> str:
        """The split that vocabularies are fitted on."""
        return next((name for name in self.names if is_train(name)), self.names[-1])

    @property
    def kinds(self) -> set[str]:
        return {share.kind for share in self.shares}

    @property
    def uses_time(self) -> bool:
        return bool(self.kinds & {"since", "last"})

    def targets(self, examples: int) -> list[int]:
        """How many of the examples each count or fraction stands for."""
        counts = [
            math.floor(s.amount * (examples if s.kind == "fraction" else 1) + Fraction(1, 2)) for s in self.shares
        ]
        if "count" in self.kinds and sum(counts) > examples:
            raise DataError(f"--split {self} asks for {sum(counts):,} examples, but there are only {examples:,}")
        return counts


_SLACK = Fraction(1, 500)  # 0.333 three times means everything


def is_train(name: str) -> bool:
    return name.lower().startswith(TRAIN)


def is_split_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9_]{1,64}", name) is not None and name.lower() != "all"


def parse_pairs(text: str, example: str) -> dict[str, str]:
    """`SPLIT=VALUE,...`, with valid and distinct split names."""
    pairs: dict[str, str] = {}
    for part in text.strip(", ").split(","):
        name, _, value = (piece.strip() for piece in part.partition("="))
        if not value:
            raise ValueError(f"expected NAME=VALUE pairs, such as {example}")
        if not is_split_name(name):
            raise ValueError(f"{name!r} cannot name a split: use letters, digits and _, and not the word 'all'")
        if name.lower() in map(str.lower, pairs):
            raise ValueError(f"{name} is named twice")
        pairs[name] = value
    if len(pairs) > limits.SPLITS:
        raise ValueError(f"the limit is {limits.SPLITS} splits")
    return pairs


def _parse_share(name: str, value: str) -> Share:
    kind, _, argument = value.partition(":")
    if kind.lower() == "since":
        return Share(name, "since", _parse_time(argument.strip()))
    if kind.lower() == "last" and argument.strip().isdecimal():
        share = Share(name, "last", Fraction(argument))
    elif value.isdecimal():
        share = Share(name, "count", Fraction(value))
    elif match := re.fullmatch(r"(\d*\.?\d+)(%?)", value):
        share = Share(name, "fraction", Fraction(match[1]) / (100 if match[2] else 1))
    else:
        raise ValueError(f"{name}={value} is not a fraction (0.1), a count (1000), rest, since:DATE or last:N")
    if not share.amount:
        raise ValueError(f"{name}={value} would be empty; leave it out")
    return share


def _parse_time(text: str) -> Fraction:
    if re.fullmatch(r"\d{9,}(\.\d+)?", text):
        return Fraction(text)
    try:
        moment = datetime.datetime.fromisoformat(text).replace(microsecond=0)
    except ValueError:
        raise ValueError(f"since:{text} needs a date such as 2018-01-31, or 2018-01-31T12:00") from None
    seconds = int((moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp())
    fraction = re.search(r"\.\d+", text)  # datetime would keep only six digits
    return seconds + Fraction(fraction[0] if fraction else 0)


def _spell(share: Share) -> str:
    if share.kind == "fraction":
        return str(float(share.amount))
    amount = f"{Decimal(share.amount.numerator) / share.amount.denominator:f}"
    return amount if share.kind == "count" else f"{share.kind}:{amount}"
