"""Which split a folder's or a file's name stands for. Every job goes by this, so that none mixes a given split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

_NAME = re.compile(
    r"(?P<prefix>.+[-_ .])?"
    r"(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?|dev)|(?P<test>test(?:ing)?|hold[-_ ]?out)"
    r"|(?P<eval>eval(?:uation)?))"
    r"(?P<suffix>[-_ .]?(?:sets?|data(?:set)?|images|imgs|dir|folder|files|split|v?\d+))?",
    re.IGNORECASE,
)


def splits_named(names: Iterable[str]) -> dict[str, str]:
    """train, val or test for each of these sibling names that looks like one, such as `seg_train` or `Val2017`.

    `eval` is whichever of val and test the others leave free.
    """
    found = {name: match for name in names if (match := _NAME.fullmatch(name))}
    splits = {name: next(s for s in ("train", "val", "test", "eval") if match[s]) for name, match in found.items()}
    free = next((split for split in ("val", "test") if split not in splits.values()), "eval")
    return {name: free if split == "eval" else split for name, split in splits.items()}


def is_plain(name: str) -> bool:
    """Whether the name is a split's and nothing more, unlike `bullet_train`."""
    match = _NAME.fullmatch(name)
    return bool(match and not match["prefix"] and not match["suffix"])


def _prefix_of(name: str) -> str:
    """What comes before the split's word, in lower case: `seg` in `Seg_train`."""
    match = _NAME.fullmatch(name)
    return (match["prefix"] or "")[:-1].lower() if match else ""


def split_folders(siblings: Iterable[str]) -> dict[str, str]:
    """The split of each folder that is one.

    A plain name is enough. Any other needs a sibling of another split, with the same prefix or none: `seg_train` counts
    beside `seg_test` or `test`, and `bullet_train` does not beside `project_dev`.
    """
    named = splits_named(siblings)
    by_prefix: dict[str, set[str]] = defaultdict(set)
    for name, split in named.items():
        by_prefix[_prefix_of(name)].add(split)
    everything = set(named.values())

    def has_partner(name: str) -> bool:
        prefix = _prefix_of(name)
        return bool((by_prefix[prefix] | by_prefix[""] if prefix else everything) - {named[name]})

    return {name: split for name, split in named.items() if is_plain(name) or has_partner(name)}


def are_several(splits: dict[str, str]) -> bool:
    return len(set(splits.values())) > 1


def root_splits(roots: Sequence[str]) -> list[str | None]:
    """The split of each input, if they name at least two: by their own names, or else where their paths part."""
    paths = [root.rstrip("/").split("/") for root in roots]
    shared = next((n for n, names in enumerate(zip(*paths, strict=False)) if len(set(names)) > 1), 0)
    for names in ([path[-1] for path in paths], ["".join(path[shared : shared + 1]) for path in paths]):
        if are_several(splits := split_folders(names)):
            return [splits.get(name) for name in names]
    return [None] * len(roots)
