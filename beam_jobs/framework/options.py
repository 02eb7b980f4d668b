"""Options, each declared once for the command line, for Python and for the manifest.

Nothing heavy is imported here or in a job's options, so that `--help` and usage errors answer at once.
"""

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from transforms.core.settings import DEFAULT_TEMPLATE, Layout, RejectLimit, dataset_name, parse_bytes
from transforms.core.split_spec import SplitSpec, parse_pairs
from transforms.errors import UsageError
from transforms.kinds.layouts.patterns import parse as parse_pattern

# What an option is to the data set:
#   scan    It may change any example.
#   layout  It changes only where examples go, so a saved scan stays good.
#   file    It names files whose content counts, wherever they are. A data set's folder stands for its manifest.
#   run     It leaves no trace.
Role = Literal["scan", "layout", "file", "run"]


@dataclasses.dataclass(frozen=True)
class Flag:
    help: str
    metavar: str | None  # None for a switch
    parse: Callable[[str], Any]
    role: Role
    repeated: bool
    bare: str | None
    aliases: Sequence[str]


def option(
    default: Any,
    metavar: str | None,
    help: str,
    parse: Callable[[str], Any] = str,
    *,
    role: Role = "scan",
    repeated: bool = False,
    bare: str | None = None,
    aliases: Sequence[str] = (),
) -> Any:
    """A field of an Options class. Without a `metavar` it is a switch. `parse` raises ValueError for a bad value.

    `bare` is the value that the flag has when it is given alone.
    """
    flag = Flag(help, metavar, parse if metavar else switch, role, repeated, bare if metavar else "true", aliases)
    return dataclasses.field(default=default, metadata={"flag": flag})


def switch(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("expected true or false")
    return text.lower() == "true"


def path(text: str) -> str:
    """Workers may have another current folder."""
    if "://" not in text:
        return os.path.abspath(os.path.expanduser(text))
    if not re.match(r"(gs|s3)://[^/]", text):
        raise ValueError("a path is local, or starts with gs://BUCKET or s3://BUCKET")
    return text.rstrip("/")


def names_or_file(text: str) -> str:
    is_file = "://" in text or os.path.isfile(os.path.expanduser(text)) or text.endswith((".txt", ".csv"))
    return path(text) if is_file else text


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"\d{1,18}", text) or int(text) < least:
            raise ValueError(f"expected a whole number from {least} up")
        return int(text)

    return parse


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"expected {' or '.join(choices)}")
        return text.lower()

    return parse


def regex(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


def path_pattern(text: str) -> str:
    return parse_pattern(text).text


def _stratum(text: str) -> str | None:
    return {"true": "label", "false": None}.get(text.lower(), text)


def _compression(text: str) -> str | None:
    return "gzip" if one_of("gzip", "none")(text) == "gzip" else None


def _split_lists(text: str) -> dict[str, str]:
    return {name: path(file) for name, file in parse_pairs(text, "train=a.txt,val=b.txt").items()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The options of every job."""

    input: tuple[str, ...] = option((), "PATH", "the input folder; may be repeated", path, role="run", repeated=True)
    output: str = option("", "PATH", "the folder for the data set", path, role="run")
    split: SplitSpec | None = option(
        None,
        "NAME=SHARE,...",
        "fractions, counts or rest, as in train=0.8,val=0.1,test=0.1 or test=1000",
        SplitSpec.parse,
        role="layout",
    )
    seed: int = option(0, "N", "decides split, cap and order (default 0)", whole_number(0))
    group_by: str | None = option(None, "KEY", "keep all examples with the same KEY in one split")
    stratify: str | None = option(
        None, "KEY", "keep exact proportions for each KEY (default: each label)", _stratum, bare="label"
    )
    name: str = option("", "NAME", "the data set's name (default: the input folder's)", role="layout")
    shards: int | None = option(None, "N", "shards in each split (default: by size)", whole_number(1), role="layout")
    shard_size: int | None = option(None, "SIZE", "bytes in a shard (default: up to 128MB)", parse_bytes, role="layout")
    compression: str | None = option(None, "gzip", "compress the shards", _compression, role="layout")
    file_template: str = option(
        DEFAULT_TEMPLATE, "TEMPLATE", f"shard names (default {DEFAULT_TEMPLATE})", role="layout"
    )
    max_rejects: RejectLimit = option(
        RejectLimit(), "N|P%", "unusable inputs to skip before giving up (default 0)", RejectLimit.parse, role="run"
    )
    overwrite: bool = option(False, None, "replace a data set built from other input or settings", role="run")
    preview: int | None = option(
        None, "N", "write nothing; show what N sampled inputs would give", whole_number(1), role="run", bare="20"
    )
    workers: int | None = option(None, "N", "local cores to use (default: all)", whole_number(1), role="run")
    runner: str = option("DirectRunner", "NAME", "a Beam runner, such as FlinkRunner or DataflowRunner", role="run")
    no_wait: bool = option(False, None, "submit to a remote runner and return the job's id", role="run")

    def __post_init__(self) -> None:
        if not self.input:
            raise UsageError("--input is required")
        if not self.output and not self.preview:
            raise UsageError("--output is required")
        if self.name and not re.fullmatch(r"\w[\w.-]{0,99}", self.name):
            raise UsageError(f"--name may have letters, digits, '_', '-' and '.', not {self.name!r}")
        if self.no_wait and self.runs_locally:
            raise UsageError("--no-wait needs a remote --runner")
        self.layout  # noqa: B018  (it checks itself)

    @property
    def layout(self) -> Layout:
        name = self.name or dataset_name(os.path.basename(self.input[0]))
        return Layout(name, self.shards, self.shard_size, self.compression, self.file_template)

    @property
    def runs_locally(self) -> bool:
        return is_local_runner(self.runner)

    def values(self, *roles: Role) -> dict[str, Any]:
        return {name: getattr(self, name) for name, flag in flags_of(type(self)).items() if flag.role in roles}


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    """The options of a job that makes an example from each file."""

    group_by: str | None = option(
        None, "KEY", "keep a group in one split: 'label', 'folder', or a regular expression on the file's name", regex
    )
    pattern: tuple[str, ...] = option(
        (),
        "PATTERN",
        "the files' paths, as in {split}/{label}/*.jpg (default: detected); may be repeated",
        path_pattern,
        repeated=True,
    )
    exclude: tuple[str, ...] = option(
        (), "GLOB", "files or folders to ignore; may be repeated", path_pattern, repeated=True
    )
    split_list: dict[str, str] | None = option(
        None, "NAME=FILE,...", "take splits from lists of file names; others are left out", _split_lists, role="file"
    )
    encoding: str = option("utf-8", "NAME", "the text encoding of lists, label files and class files (default utf-8)")


def is_local_runner(name: str) -> bool:
    return name.lower() in ("directrunner", "direct")


def spell(field: str) -> str:
    return "--" + field.replace("_", "-")


def flags_of(options_type: type[Options]) -> dict[str, Flag]:
    return {field.name: field.metadata["flag"] for field in dataclasses.fields(options_type)}
