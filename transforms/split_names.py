"""Which split a folder's or a file's name stands for. Every job goes by this, so that none mixes a given split."""

import re
from collections.abc import Iterable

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


def prefix_of(name: str) -> str:
    """What comes before the split's word, in lower case: `seg` in `Seg_train`."""
    match = _NAME.fullmatch(name)
    return (match["prefix"] or "")[:-1].lower() if match else ""
