"""Streams the values of a JSON array or of JSON Lines, each with its line, in bounded memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from ..core import limits
from ..errors import Unusable

_READ_CHARS = 1 << 18
_SPACE = re.compile(r"[\s,\ufeff]*")
_NEXT_LINE = re.compile(r"[\r\n]")
_NEXT_OBJECT = re.compile(r"[\r\n](?=\{)")
_LONGEST_LITERAL = 16  # an error this near the end of the buffer may only mean that the value goes on
_HOPELESS = 100
_decode = json.JSONDecoder(strict=False).raw_decode


class Place(NamedTuple):
    """Where reading can start."""

    offset: int = 0  # in characters
    line: int = 1
    in_array: bool = False


def read_records(stream: TextIO, start: Place, to_the_end: bool = True) -> Iterator[tuple[Place, Any]]:
    """Each value, or an Unusable in its stead. After a bad line of JSON Lines reading goes on; an array ends there.

    `stream` is at `start`. Unless it goes `to_the_end` of the file, an array may stay open.
    """
    text, in_array, bad_in_a_row = _Buffer(stream, start), start.in_array, 0
    while sign := text.next_sign():
        if sign == ("]" if in_array else "["):
            in_array = not in_array
            text.advance(text.position + 1)
            continue
        place = Place(text.offset + text.position, text.line, in_array)
        try:
            value = text.value()
        except Unusable as problem:
            if in_array:
                yield place, Unusable(problem.reason, f"{problem.detail}; the rest of the array is lost with it")
                return
            value = problem
            text.skip_to_next_record()
        bad_in_a_row = 0 if isinstance(value, dict) else bad_in_a_row + 1
        if bad_in_a_row == _HOPELESS:
            yield place, Unusable("bad_json", f"{_HOPELESS} records in a row are no JSON objects; the rest is not read")
            return
        yield place, value
    if in_array and to_the_end:
        place = Place(text.offset + text.position, text.line, in_array)
        yield place, Unusable("truncated", "the file ends before its array does")


class _Buffer:
    def __init__(self, stream: TextIO, start: Place) -> None:
        self.offset, self.position, self.line = start.offset, 0, start.line
        self._stream, self._text, self._ahead = stream, "", _READ_CHARS // 4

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
        while True:
            try:
                value, end = _decode(self._text, self.position)
                break
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_LITERAL
                if is_cut and len(self._text) - self.position > limits.JSON_RECORD_CHARS:
                    problem = f"the record is longer than the limit of {limits.JSON_RECORD_CHARS:,} characters"
                    raise Unusable("too_large", problem) from None
                if not (is_cut and self._read_more()):
                    near = self._text[max(self.position, error.pos - 20) : error.pos + 20]
                    raise Unusable("bad_json", f"not JSON: {error.msg.removesuffix(' at')}, near {near!r}") from None
            except (RecursionError, ValueError):
                raise Unusable("bad_json", "the record is nested too deeply, or has an endless number") from None
        self._ahead = max(self._ahead, end - self.position)  # so that few values are parsed twice
        self.advance(end)
        return value

    def skip_to_next_record(self) -> None:
        """The next line, unless the bad record is an indented object."""
        is_indented = self._text.startswith(("{\n", "{\r"), self.position)
        while not (found := (_NEXT_OBJECT if is_indented else _NEXT_LINE).search(self._text, self.position)):
            self.advance(max(self.position, len(self._text) - 1))
            if not self._read_more():
                return self.advance(len(self._text))
        return self.advance(found.end())

    def _read_more(self) -> bool:
        left = len(self._text) - self.position
        more = self._stream.read(max(_READ_CHARS, self._ahead, left))
        if more:
            self._text, self.offset, self.position = self._text[self.position :] + more, self.offset + self.position, 0
        return bool(more)
