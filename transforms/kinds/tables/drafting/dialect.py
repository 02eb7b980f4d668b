"""The delimiter and the header of a file whose columns no config names yet."""

import itertools
import re

from ....formats.delimited.dialect import ONE_COLUMN, WHITESPACE, Dialect, detect_dialect, is_value
from ....formats.delimited.splitting import split_rows
from ..numbers import MISSING_MARKS

_ONE_VALUE = re.compile(r"-?[\d.]+(,\d+)?|[^\d,;|\t]+(, [^\d,;|\t]+)*")  # 4,5 or Smith, John
_ALIGNED_NUMBERS = re.compile(r" *[-\d.?]+ {2,}[-\d.?]+\s")  # columns lined up with spaces, even if a tab follows


def guess_dialect(head: str, quoted: bool, escaped: bool | None) -> Dialect:
    delimiter = "::" if all("::" in line for line in head.splitlines()[:5]) else None
    if delimiter and detect_dialect(head, delimiter=delimiter).width < detect_dialect(head).width:
        delimiter = None  # such as std::vector in a CSV file
    name, *below = head.splitlines()[:200] or [""]
    if re.fullmatch(r"[^\W\d]\w*", name) and below and all(map(_ONE_VALUE.fullmatch, below)):
        return detect_dialect(head, delimiter=ONE_COLUMN, header=True, quoted=quoted, escaped=False)
    if below and all(map(_ALIGNED_NUMBERS.match, [name, *filter(None, below)])) and "\t" in name:
        aligned = detect_dialect(head, delimiter=WHITESPACE, quoted=quoted, escaped=escaped)
        rows = itertools.islice(split_rows(aligned.tidied(head, quoted), aligned.delimiter, quoted), 200)
        delimiter = WHITESPACE if all(len(cells) == aligned.width for _, cells in rows if cells) else delimiter
    dialect = detect_dialect(head, delimiter=delimiter, quoted=quoted, escaped=escaped, spaces=True)
    if dialect.header is None:
        named = detect_dialect(head, delimiter=delimiter, header=True, quoted=quoted, escaped=escaped, spaces=True)
        rows = itertools.islice(split_rows(named.tidied(head, quoted), named.delimiter, quoted), 200)
        if named.header and _are_names(
            named.header, [cells for line, cells in rows if cells and line >= named.first_line]
        ):
            return named
    return dialect


def _are_names(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a first row is a header, although it holds numbers or the table has none."""
    numbers = [int(cell) for cell in first if re.fullmatch(r"[0-9]{1,4}", cell)]
    counts_up = len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    columns = [[row[at] for row in rest if at < len(row)] for at in range(len(first))]
    words = [(cell, below) for cell, below in zip(first, columns, strict=True) if not is_value(cell)]
    if any(cell in below for cell, below in words if cell):
        return False
    if len(words) == len(first):
        return all(re.match(r"[^\W\d]", cell) for cell in first[1:]) and bool(re.match(r"[^\W\d]|$", first[0]))
    if any(cell not in MISSING_MARKS and len(below) > 1 and all(map(is_value, below)) for cell, below in words):
        return True
    # Years, or the 0, 1, 2 of a pandas frame without names.
    is_default = numbers[:1] == [0] and len(numbers) == len(first) - (first[0] == "")
    recurs = all(any(cell.isdecimal() for cell in below) for below in columns)  # so the row could be data
    return (
        counts_up
        and len(numbers) + len(words) == len(first)
        and ((is_default and (len(numbers) > 2 or not recurs)) or (1900 <= numbers[0] <= 2100 and bool(words)))
    )
