"""Turns command-line flags into Options, and sets Beam's own flags aside."""

import argparse
import dataclasses
import difflib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from transforms.errors import UsageError

from ..framework.options import Flag, Options, flags_of, spell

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


def parse_flags(
    name: str,
    options_type: type[Options],
    arguments: Sequence[str],
    import_beam: Callable[[bool], object] = lambda runs_locally: None,
) -> tuple[Options, list[str]]:
    """The job's options, and the flags that are Beam's. Only a flag that is not ours makes this import Beam."""
    flags = flags_of(options_type)
    ours, others = _separate(arguments, flags)
    try:
        options = _parse_ours(name, options_type, ours)
    except UsageError:
        if others:  # a misspelt flag is the likelier cause
            import_beam(True)
            _as_beam_flags(others, flags)
        raise
    if others:
        import_beam(options.runs_locally)
        others = _as_beam_flags(others, flags)
    return options, others


def _parse_ours(name: str, options_type: type[Options], ours: list[str]) -> Options:
    flags = flags_of(options_type)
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
    return options_type(**values)


def suggest(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), 1)
    return f" Did you mean {close[0]}?" if close else ""


def beam_flag_names() -> set[str]:
    from apache_beam.options.pipeline_options import PipelineOptions

    names = set(_FLINK_FLAGS)

    class Recorder(argparse.ArgumentParser):
        def add_argument(self, *spellings: str, **_: Any) -> Any:
            names.update(spelling.lstrip("-").replace("-", "_") for spelling in spellings)

        add_value_provider_argument = add_argument

    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(Recorder(add_help=False))  # Beam's documented way to declare options
    return names


def _separate(arguments: Sequence[str], flags: dict[str, Flag]) -> tuple[list[str], list[str]]:
    """Our flags and all others, each with the values that follow it."""
    fields = {name: name for name in ("help", *flags)} | {a: name for name, f in flags.items() for a in f.aliases}
    ours: list[str] = []
    others: list[str] = []
    current = ours
    for argument in arguments:
        if argument.startswith("--"):
            typed, equals, value = argument[2:].partition("=")
            field = fields.get(typed.replace("-", "_"))
            current, argument = (ours, spell(field) + equals + value) if field else (others, argument)
        elif argument == "-h":
            current = ours
        current.append(argument)
    return ours, others


def _as_beam_flags(arguments: list[str], flags: dict[str, Flag]) -> list[str]:
    known = beam_flag_names()

    def respell(argument: str) -> str:
        typed, equals, value = argument[2:].partition("=")
        if (name := typed.replace("-", "_")) not in known:
            hint = suggest(f"--{typed}", [*map(spell, flags), *(f"--{name}" for name in known)])
            raise UsageError(f"unknown option --{typed}.{hint}") from None
        return f"--{name}{equals}{value}"

    return [respell(argument) if argument.startswith("--") else argument for argument in arguments]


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
