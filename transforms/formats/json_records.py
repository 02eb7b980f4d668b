"""Streams the values of a JSON array or of JSON Lines, each with its line, in bounded memory."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TextIO

from ..core import limits
from ..errors import Unusable

_READ_CHARS = 1 << 18
_SPACE = re.compile(r"[\s,\ufeff]*")
_OBJECT = r'\{(?=\s{0,40}")'
_IN_ARRAY = re.compile(_OBJECT)
_IN_LINES = re.compile(rf"{_OBJECT}|[\r\n]")
_IN_INDENTED = re.compile(rf"{_OBJECT}|[\r\n](?=\{{)")
_LONGEST_MATCH = 64  # of those patterns, and of a key with its colon
_LONGEST_LITERAL = 16  # an error this near the end of the buffer may only mean that the value goes on
_LONGEST_SCRAP = 200  # bad text of an array that shows no key is one record only if it is this short
_HOPELESS = 10_000
_WIPED = "\0" * 64  # what a failed disk or download leaves
_decode = json.JSONDecoder(strict=False).raw_decode


class Place(NamedTuple):
    """Where reading can start."""

    offset: int = 0  # in characters
    line: int = 1
    in_array: bool = False


class Uncounted(Unusable):
    """A part of a file that cannot be read, and that holds an unknown number of records."""


class _Unfinished(Unusable):
    """The text ends inside a value."""


def read_records(
    stream: TextIO, start: Place, keys: Sequence[str], to_the_end: bool = True
) -> Iterator[tuple[Place, Any]]:
    """Each value, or an Unusable for each bad one. An Uncounted is the last thing given.

    `keys` are those that every record has, in lower case. After a syntax error they show where the next record starts,
    and how many lie in between. `stream` is at `start`. Unless it goes `to_the_end`, an array may stay open.
    """
    text, in_array, bad_in_a_row = _Buffer(stream, start, keys), start.in_array, 0
    while sign := text.next_sign():
        if sign == ("]" if in_array else "["):
            in_array = not in_array
            text.advance(text.position + 1)
            continue
        place, shown = Place(text.offset + text.position, text.line, in_array), 0
        try:
            value = text.value()
        except Unusable as problem:
            value, (shown, tail) = problem, text.skip_bad_text(in_array)
            if in_array and to_the_end and tail is not None:
                if isinstance(problem, _Unfinished) or not tail.endswith("]"):
                    break
                in_array = False
            if place.in_array and not shown and text.offset + text.position - place.offset > _LONGEST_SCRAP:
                yield place, Uncounted(problem.reason, problem.detail)
                return
        bad_in_a_row = 0 if shown or isinstance(value, dict) else bad_in_a_row + 1
        if bad_in_a_row == _HOPELESS:
            yield place, Uncounted("bad_json", f"{_HOPELESS:,} records in a row are no JSON objects")
            return
        yield from [(place, value)] * max(1, shown)
    place = Place(text.offset + text.position, text.line, in_array)
    if text.is_wiped:
        yield place, Uncounted("bad_json", "a stretch of the file is overwritten with zero bytes")
    elif in_array and to_the_end:
        yield place, Uncounted("truncated", "the file ends before its array does")


def has_keys(value: Any, keys: Sequence[str]) -> bool:
    return isinstance(value, dict) and {key.strip().lower() for key in value} >= set(keys)


class _Buffer:
    def __init__(self, stream: TextIO, start: Place, keys: Sequence[str]) -> None:
        self.offset, self.position, self.line, self.is_wiped = start.offset, 0, start.line, False
        self._stream, self._text, self._ahead, self._keys = stream, "", _READ_CHARS // 4, keys
        # Within a string a double quote is escaped, so this finds no text of a value. Python writes single quotes.
        self._key = re.compile(rf"""(?i)(["'])({"|".join(map(re.escape, keys))})\1\s{{0,8}}:""")

    def advance(self, position: int) -> None:
        self.line += self._text.count("\n", self.position, position)
        self.position = position

    def next_sign(self) -> str:
        """Moves to the next character that is no separator. Empty at the end."""
        while True:
            if space := _SPACE.match(self._text, self.position):
                self.advance(space.end())
            if len(self._text) - self.position >= self._ahead or not self._read_more():
                return self._text[self.position : self.position + 1]

    def value(self) -> Any:
        value, end = self._peek()
        self._ahead = max(self._ahead, end - self.position)  # so that few values are parsed twice
        self.advance(end)
        return value

    def skip_bad_text(self, in_array: bool) -> tuple[int, str | None]:
        """Moves to the next sound record or, in JSON Lines, to the next line if that comes first.

        Gives how many records the keys in between show and, if the text ended first, its last characters.
        """
        is_indented = self._text.startswith(("{\n", "{\r"), self.position)
        pattern = _IN_ARRAY if in_array else _IN_INDENTED if is_indented else _IN_LINES
        seen, tail, is_last = Counter[tuple[str, str]](), "", False

        def skip_to(end: int) -> None:
            nonlocal tail
            keys = self._key.finditer(self._text, self.position, end + _LONGEST_MATCH)
            seen.update((key[1], key[2].lower()) for key in keys if key.start() < end)
            tail = self._text[self.position : end].rstrip()[-1:] or tail
            self.advance(end)

        def shown() -> int:
            return max([count for (quote, _), count in seen.items() if quote == '"'] or [0, *seen.values()])

        skip_to(self.position + 1)
        while True:
            found = pattern.search(self._text, self.position)
            if not found and is_last:
                skip_to(len(self._text))
                return shown(), tail
            skip_to(found.start() if found else max(self.position, len(self._text) - _LONGEST_MATCH))
            if not found:
                is_last = not self._read_more()
            elif found[0] != "{":
                return shown(), None
            else:
                try:
                    value, end = self._peek()
                except Unusable:
                    value, end = None, self.position + 1
                if has_keys(value, self._keys):
                    return shown(), None
                skip_to(end)

    def _peek(self) -> tuple[Any, int]:
        """The value that starts here, and where it ends."""
        while True:
            try:
                return _decode(self._text, self.position)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_LITERAL
                if is_cut and len(self._text) - self.position > limits.JSON_RECORD_CHARS:
                    problem = f"the record is longer than the limit of {limits.JSON_RECORD_CHARS:,} characters"
                    raise Unusable("too_large", problem) from None
                if not (is_cut and self._read_more()):
                    near = self._text[max(self.position, error.pos - 20) : error.pos + 20]
                    is_open = error.msg.startswith("Unterminated") or "]" not in self._text[error.pos :]
                    kind = _Unfinished if is_cut and is_open else Unusable
                    raise kind("bad_json", f"not JSON: {error.msg.removesuffix(' at')}, near {near!r}") from None
            except (RecursionError, ValueError):
                raise Unusable("bad_json", "the record is nested too deeply, or has an endless number") from None

    def _read_more(self) -> bool:
        left = len(self._text) - self.position
        more = "" if self.is_wiped else self._stream.read(max(_READ_CHARS, self._ahead, left))
        if not self.offset and not self._text and more[:2].count("\0") == 1:
            raise UnicodeError("UTF-16 without a byte-order mark")
        if "\0" in more and _WIPED in more:  # the zeros could join two records' strings into sound JSON
            more, self.is_wiped = more[: more.index(_WIPED)], True
        if more:
            self._text, self.offset, self.position = self._text[self.position :] + more, self.offset + self.position, 0
        return bool(more)
