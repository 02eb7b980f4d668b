"""What a regular expression finds in file names."""

import re
from collections.abc import Callable

GROUP_NAME = "group"  # a string column. Where a task has one, it is the example's group.


def searcher(pattern: str, group: str) -> Callable[[str], str | None]:
    """Finds the pattern in a name, and gives its group of that name, or else the whole match."""
    compiled = re.compile(pattern)
    wanted = group if group in compiled.groupindex else 0
    return lambda name: match[wanted] if (match := compiled.search(name)) else None
