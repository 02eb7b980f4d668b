"""Small settings that check themselves. Nothing heavy is imported here, so that usage errors come at once."""

import dataclasses
import re
import string
import unicodedata
from fractions import Fraction

from ..errors import UsageError
from . import limits

DEFAULT_TEMPLATE = "{name}-{split}.tfrecord-{shard}-of-{shards}"
_OWN_NAMES = frozenset(
    {"_work", "index", "vocab", "manifest.json", "run.json", "report.json", "report.html", "rejects.jsonl"}
    | {"dataset_info.json", "features.json"}
)


@dataclasses.dataclass(frozen=True)
class RejectLimit:
    count: int = 0
    percent: Fraction = Fraction(0)

    @classmethod
    def parse(cls, text: str) -> "RejectLimit":
        if re.fullmatch(r"\d+", text):
            return cls(count=int(text))
        if re.fullmatch(r"(\d+|\d*\.\d+)%", text) and Fraction(text[:-1]) <= 100:
            return cls(percent=Fraction(text[:-1]))
        raise ValueError("expected a count such as 10, or a share such as 0.5%")

    def allows(self, rejected: int, found: int) -> bool:
        return rejected <= self.count or 100 * rejected <= self.percent * found


@dataclasses.dataclass(frozen=True)
class Layout:
    """How records are laid out in files."""

    name: str
    shards: int | None = None  # in each split
    shard_bytes: int | None = None
    compression: str | None = None
    template: str = DEFAULT_TEMPLATE

    def __post_init__(self) -> None:
        if self.shards is not None and not 1 <= self.shards <= limits.SHARDS:
            raise UsageError(f"--shards must be from 1 to {limits.SHARDS:,}, not {self.shards}")
        if self.shards and self.shard_bytes:
            raise UsageError("give --shards or --shard-size, not both")
        if self.compression not in (None, "gzip"):
            raise UsageError(f"--compression must be gzip or none, not {self.compression}")
        try:
            fields = self._fields()
            if not fields <= {"name", "split", "shard", "shards"} or re.search(r":[^}]*(\d{3}|\{)", self.template):
                raise ValueError("its fields are {name}, {split}, {shard} and {shards}")
            self.file_name("train", 0, 1)
        except ValueError as error:
            raise UsageError(f"--file-template {self.template}: {error}") from None
        if "shard" not in fields and ((self.shards or 1) > 1 or self.shard_bytes):
            raise UsageError(f"--file-template {self.template} needs {{shard}} to name more than one shard")

    def shard_count(self, examples: int, size: int) -> int:
        if "shard" not in self._fields():
            return 1
        count = self.shards or -(-size // (self.shard_bytes or 128_000_000))
        if not self.shards and not self.shard_bytes:
            # A round number divides evenly among the workers that write it, and the hosts that read it.
            count = 1 << (count - 1).bit_length() if count <= 64 else -(-count // 64) * 64
        return max(1, min(count, examples, limits.SHARDS))

    def file_name(self, split: str, shard: int, shards: int) -> str:
        name = self.template.format(name=self.name, split=split, shard=_Padded(shard), shards=_Padded(shards))
        if not is_inside(name):
            raise UsageError(f"--file-template must give a plain path inside the output folder, not {name}")
        if name.split("/")[0].lower() in _OWN_NAMES:
            raise UsageError(f"--file-template gives {name}, but the data set needs that name for itself")
        return name

    def _fields(self) -> set[str]:
        return {field for _, field, _, _ in string.Formatter().parse(self.template) if field is not None}


class _Padded(int):
    def __format__(self, spec: str) -> str:
        return format(int(self), spec or "05")


def is_inside(relative_path: str) -> bool:
    """Whether the path stays inside the folder that it is joined to."""
    return "\0" not in relative_path and not {"", ".", ".."} & set(relative_path.split("/"))


def dataset_name(text: str) -> str:
    """A name that TFDS accepts: lower-case ASCII letters, digits and underscores, starting with a letter."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = re.sub(r"[^a-z0-9]+", "_", plain.lower()).strip("_")[:100]
    return name if name[:1].isalpha() else f"data_{name}".rstrip("_")


def parse_bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+|\d*\.\d+) ?([kmgt]?)(i?)b?", text.lower())
    size = match and int(Fraction(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))
    if not size or (size < 1000 and text.isdecimal()):  # 128 alone means megabytes to most people
        raise ValueError("expected a size such as 128MB or 1GiB")
    return size
