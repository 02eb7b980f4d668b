"""The language of `--pattern`, `--mask-pattern`, `--label-pattern` and `--exclude`. docs/layouts.md describes it.

Nothing heavy is imported here, so that a mistyped pattern is refused at once.
"""

import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping

from ...core.escaping import name_bytes

CAPTURES = ("split", "label", "group", "name")
_TOKEN = re.compile(r"\\[\\*{}]|\*\*/|\*\*|\.\*\Z|\*|\{[^{}]*\}|[{}/]|[^\\*{}/.]+|.", re.DOTALL)
_FOLDERS = "(?:[^/]+/)*"


class Pattern:
    """A path with wildcards and captures, such as `{split}/{label}/*.jpg`. A faulty one raises ValueError.

    up      How many folders it starts above the input: `../{label}/*` captures the input folder's own name.
    fixed   Captures that match no text and set a value, as `{split=train}` does.
    groups  The capture that each group of `regex` stands for. A capture may come more than once.
    regex   In RE2's syntax, for the bytes of a path.
    """

    def __init__(self, text: str) -> None:
        self.text, self.up = text, 0
        self.fixed: dict[str, str] = {}
        self.groups: list[str] = []
        rest = text.removeprefix("./")
        if rest.startswith("/") or "://" in rest:
            raise ValueError("a pattern is a path within the input, such as {label}/*.jpg")
        while rest.startswith("../"):
            self.up, rest = self.up + 1, rest[3:]
        self._tokens = []
        for token in _TOKEN.findall(rest + "**" if rest.endswith("/") else rest):
            name, equals, value = token[1:-1].partition("=")
            if token[0] == "{" and equals and name in CAPTURES and value:
                self.fixed[name] = value
            else:
                self._tokens.append(token)
        self.body = "".join(map(self._translate, range(len(self._tokens))))
        self.regex = f"(?s)^{self.body}$"

    @property
    def captures(self) -> set[str]:
        return {*self.groups, *self.fixed}

    @property
    def folders(self) -> list[str]:
        """Those that it spells out."""
        return [name for name in "".join(self._tokens).split("/")[:-1] if not re.search(r"[*{]", name)]

    def is_filled_by(self, other: "Pattern") -> bool:
        """Whether the other's captures make one path of this pattern."""
        open_places = [token for token in self._tokens if token[0] != "\\" and re.search(r"[*{]", token)]
        return all(token[1:-1] in other.captures for token in open_places)

    def fill(self, values: Mapping[str, str]) -> str:
        """The path that has these captures. Only for a pattern without wildcards."""
        return "".join(values[t[1:-1]] if t[0] == "{" else t[-1] if t[0] == "\\" else t for t in self._tokens)

    def _translate(self, place: int) -> str:
        tokens = self._tokens
        token, inside = tokens[place], tokens[place][1:-1]
        if wildcard := {"**/": _FOLDERS, "**": ".*", "*": "[^/]*", ".*": r"\.[^./]*"}.get(token):
            return wildcard
        is_extension = "." in tokens[:place] and tokens[place - 1] == "." and place == len(tokens) - 1
        if token[0] not in "{}":
            return _literal(token[-1] if token[0] == "\\" else token, is_extension)
        if "," in inside:
            return "(?:" + "|".join(_literal(choice, is_extension) for choice in inside.split(",")) + ")"
        if inside not in CAPTURES:
            raise ValueError(f"{token} is none of {{split}}, {{label}}, {{group}} and {{name}}; write \\{{ for a brace")
        starts_name = place == 0 or tokens[place - 1].endswith("/")
        is_folder = starts_name and tokens[place + 1 : place + 2] == ["/"]
        if inside == "label" and is_folder and not {"**", "**/"} & set(tokens):
            matched = _FOLDERS + "[^/]+"
        elif inside == "name" and starts_name:
            matched = _FOLDERS + "?[^/]+"
        else:
            matched = "[^/]*" if inside == "label" else "[^/]+"
        self.groups.append(inside)
        return f"(?P<g{len(self.groups)}>{matched})"


parse = functools.cache(Pattern)


def escape(name: str) -> str:
    """The pattern that matches only this name."""
    return re.sub(r"[\\*{}]", r"\\\g<0>", name)


def glob_regex(globs: Iterable[str]) -> str:
    """As in .gitignore: a glob without a slash matches a name at any depth, and a folder stands for all in it."""
    each = (("" if "/" in glob.rstrip("/") else _FOLDERS) + parse(glob.rstrip("/")).body for glob in globs)
    return f"(?s)^(?:{'|'.join(each)})(?:/.*)?$"


def _literal(text: str, any_case: bool) -> str:
    """macOS stores accents apart from their letters, so both spellings match."""
    forms = dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)])
    spelled = "|".join("".join(f"\\x{byte:02x}" for byte in name_bytes(form)) for form in forms)
    return f"(?{'i' * any_case}:{spelled})" if any_case or len(forms) > 1 else spelled
