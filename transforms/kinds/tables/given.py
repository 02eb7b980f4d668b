"""The splits that a table's files are named for."""

import posixpath
import re
from collections.abc import Sequence

from ..layouts.split_names import is_plain, splits_named

_EXTENSIONS = re.compile(r"(?:\.(?:csv|tsv|tab|dat|data|txt|parquet|pq|gz|snappy|zstd))+$", re.IGNORECASE)
_PART_NUMBER = re.compile(r"[-_ .](?:(?:part|shard|chunk)[-_ ]?)?\d.*")


def splits_of(paths: Sequence[str]) -> dict[str, str]:
    """The split of each file that is named for one, or is in such a folder. Folders that all share say nothing."""
    shared = posixpath.commonprefix(list(paths)).rfind("/") + 1
    names = {path: _names(path[shared:]) for path in paths}
    named = splits_named({name for own in names.values() for name in own})
    splits = {}
    for path, own in names.items():
        if found := [name for name in own if name in named]:
            splits[path] = named[next(filter(is_plain, found), found[0])]
    return splits


def given_splits(paths: Sequence[str]) -> dict[str, str]:
    """As `splits_of`, but empty unless the files stand for at least two splits."""
    splits = splits_of(paths)
    return splits if len(set(splits.values())) > 1 else {}


def stem(path: str) -> str:
    return _EXTENSIONS.sub("", path)


def _names(path: str) -> list[str]:
    """Outermost first. `split=train` and `train-00000-of-00002` count as `train` does."""
    parts = [part.rpartition("=")[2] for part in stem(path).split("/")]
    return [name for part in parts for name in (part, _PART_NUMBER.sub("", part))]
