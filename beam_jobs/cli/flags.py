"""Turns command-line flags into Options, and sets Beam's own flags aside."""

import argparse
import dataclasses
import difflib
import importlib.util
import json
import pathlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from transforms.errors import UsageError

from ..framework.options import Flag, Options, flags_of

# Beam's Python side learns of these only from a running job server.
_FLINK_FLAGS = {
    "execution_mode_for_batch",
    "execution_retry_delay",
    "flink_conf_dir",
    "max_bundle_size",
    "number_of_execution_retries",
    "object_reuse",
}


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, **more: Any) -> None:
        super().__init__(f"shardwright {command}", description=description, allow_abbrev=False, **more)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse_flags(name: str, options_type: type[Options], arguments: Sequence[str]) -> tuple[Options, list[str]]:
    """The job's options, and the flags that are Beam's."""
    flags = flags_of(options_type)
    ours, beams = _sort_out(arguments, flags)
    values: dict[str, Any] = {}
    for field, texts in vars(_parser(name, options_type).parse_args(ours)).items():
        flag = flags[field]
        # Templates and schedulers pass an empty value for an option that is not set.
        texts = [item for text in texts or () for item in _items(text, flag) if item]
        if len(set(texts)) > 1 and not flag.repeated:
            raise UsageError(f"{spell(field)} is given twice, as {texts[0]} and as {texts[-1]}")
        parsed = []
        for text in texts:
            try:
                parsed.append(flag.parse(text))
            except ValueError as error:
                raise UsageError(f"{spell(field)} {text}: {error}") from None
        if parsed:
            values[field] = tuple(dict.fromkeys(parsed)) if flag.repeated else parsed[0]
    return options_type(**values), beams


def spell(field: str) -> str:
    return "--" + field.replace("_", "-")


def suggest(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), 1)
    return f" Did you mean {close[0]}?" if close else ""


def beam_flag_names() -> set[str]:
    """Read from Beam's source, since importing Beam would make a usage error wait a second."""
    package = importlib.util.find_spec("apache_beam")
    source = pathlib.Path(str(package and package.origin)).with_name("options") / "pipeline_options.py"
    names = re.findall(r"""['"]--([\w-]+)['"],""", source.read_text("utf-8"))
    return {name.replace("-", "_") for name in names} | _FLINK_FLAGS


def _sort_out(arguments: Sequence[str], flags: dict[str, Flag]) -> tuple[list[str], list[str]]:
    fields = {name: name for name in ("help", *flags)} | {a: name for name, f in flags.items() for a in f.aliases}
    ours: list[str] = []
    beams: list[str] = []
    current = ours
    for argument in arguments:
        if argument.startswith("--"):
            typed, equals, value = argument[2:].partition("=")
            name = typed.replace("-", "_")
            if name in fields:
                current, argument = ours, spell(fields[name]) + equals + value
            elif name in beam_flag_names():
                current, argument = beams, f"--{name}{equals}{value}"
            else:
                hint = suggest(f"--{typed}", [*map(spell, flags), *(f"--{known}" for known in beam_flag_names())])
                raise UsageError(f"unknown option --{typed}.{hint}")
        elif argument == "-h":
            current = ours
        current.append(argument)
    return ours, beams


def _parser(name: str, options_type: type[Options]) -> Parser:
    parser = Parser(
        name,
        options_type.__doc__,
        usage="%(prog)s --input PATH --output PATH [options] [Beam options]",
        epilog="Paths are local, gs:// or s3://. Beam's own options, such as --project, are passed on.",
    )
    own, common = (parser.add_argument_group(title) for title in ("options of this job", "options of every job"))
    shared = {field.name for field in dataclasses.fields(Options)}
    for field, flag in flags_of(options_type).items():
        (common if field in shared else own).add_argument(
            spell(field),
            *map(spell, flag.aliases),
            action="append",
            nargs="?" if flag.bare else None,
            const=flag.bare,
            metavar=flag.metavar or "true",
            help=flag.help.replace("%", "%%"),
        )
    return parser


def _items(text: str, flag: Flag) -> list[str]:
    """A repeated option may also come as one JSON list."""
    if flag.repeated and re.match(r'\[\s*["\]]', text):
        try:
            return [str(item) for item in json.loads(text)]
        except ValueError:
            raise UsageError(f"{text} is not a JSON list") from None
    return [text]
