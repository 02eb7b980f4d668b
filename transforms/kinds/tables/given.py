"""The splits that a table's files are named for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...core.split_spec import TRAIN
from ..layouts.split_names import splits_named

_EXTENSIONS = re.compile(
    r"(?:\.(?:csv|tsv|tab|dat|data|txt|json|jsonl|ndjson|parquet|pq|gz|bz2|xz|snappy|zst|zstd))+$", re.IGNORECASE
)
_WORD = re.compile(r"(?i:hold[-_ ]?out)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_PART_NUMBER = re.compile(r"(?i)[-_ .]?(?:(?:part|shard|chunk)[-_ ]?\d|\d+-of-\d).*")
_FILLERS = frozenset({"set", "sets", "data", "dataset", "split", "v"})


def split_hints(path: str) -> set[str]:
    """The splits that the path has words for. One file alone cannot show whether that is meant."""
    return set(splits_named(word for word, _ in _candidates(path)).values())


def given_splits(paths: Sequence[str]) -> dict[str, str]:
    """The split of each file that is named for one, or is in such a folder. Empty unless there are two splits.

    A name with more words needs a partner of another split, with the same words or none: `train.tiny` counts beside
    `test.tiny` or `test`, and `bullet_train` does not beside `blood_test`. Folders that all share say nothing.
    """
    shared = posixpath.commonprefix(list(paths)).rfind("/") + 1
    candidates = {path: list(_candidates(path[shared:])) for path in paths}
    everything = {candidate for own in candidates.values() for candidate in own}
    named = splits_named({word for word, _ in everything})
    by_rest: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for word, rest in everything:
        by_rest[rest].add(named[word])

    splits = {}
    for path, own in candidates.items():
        for word, rest in sorted(own, key=lambda candidate: bool(candidate[1])):
            if not rest or (by_rest[rest] | by_rest[()]) - {named[word]}:
                splits[path] = named[word]
                break
    for path in paths:  # the UCI repository's adult.data and adult.test, and MovieLens' u1.base and u1.test
        test = re.sub(r"\.(?:data|base)(?=(\.\w+)?$)", ".test", path)
        if test != path and test in candidates:
            splits |= {path: TRAIN, test: "test"}
    return {path: splits[path] for path in paths if path in splits} if len(set(splits.values())) > 1 else {}


def stem(path: str) -> str:
    return _EXTENSIONS.sub("", path)


def _candidates(path: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each word for a split, outermost first, with the other words of its name. Numbers are no words."""
    for name in stem(path).split("/"):
        name = name.rpartition("=")[2]
        words = [word.lower() for word in _WORD.findall(_PART_NUMBER.sub("", name))]
        for at, word in enumerate(words):
            if splits_named([word]):
                yield word, tuple(other for other in words[:at] + words[at + 1 :] if other not in _FILLERS)
