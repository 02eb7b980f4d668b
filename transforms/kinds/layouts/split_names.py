"""Which split a folder's or a file's name stands for. Every job goes by this, so that none mixes a given split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

_WORDS = (
    r"(?P<train>train(?:ing)?(?:[-_ +]?val(?:id(?:ation)?)?)?{})|(?P<val>val(?:id(?:ation)?)?|dev{})"
    r"|(?P<test>test(?:ing)?|hold[-_ ]?out{})|(?P<eval>eval(?:uation)?)"
)
_NAME = re.compile(
    rf"(?P<prefix>.+?[-_ .])??(?:{_WORDS.format('', '', '')})"
    r"(?P<suffix>[-_ .]?(?:sets?|data(?:set)?|images|imgs|dir|folder|files|split|v?\d+))?",
    re.IGNORECASE,
)
# A split's word or its short form anywhere in a name: DUTS-TR, FruitTest, train_aug, testA.
_WITHIN = re.compile(
    rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{_WORDS.format('|trn?', '|va|vd', '|te|tst?')})(?![a-z])"
    r"(?:(?<=[a-z])|(?![A-Z]))"
)


def splits_named(names: Iterable[str], loosely: bool = False) -> dict[str, str]:
    """train, val or test for each of these sibling names that looks like one, such as `seg_train` or `Val2017`.

    `eval` is whichever of val and test the others leave free. `loosely` also takes `DUTS-TR` and `PublicTest`.
    """
    found = {name: match for name in names if (match := _NAME.fullmatch(name) or (loosely and _WITHIN.search(name)))}
    splits = {name: next(s for s in ("train", "val", "test", "eval") if match[s]) for name, match in found.items()}
    free = next((split for split in ("val", "test") if split not in splits.values()), "eval")
    return {name: free if split == "eval" else split for name, split in splits.items()}


def twins(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Names that differ only in their split's word, with their splits, by the rest: `DUTS` for DUTS-TR and DUTS-TE."""
    by_rest = defaultdict(list)
    for name in names:
        if match := _WITHIN.search(name):
            by_rest[(name[: match.start()] + name[match.end() :]).strip("-_ .")].append(name)
    found = {rest: splits_named(own, loosely=True) for rest, own in by_rest.items()}
    return {rest: splits for rest, splits in found.items() if are_several(splits) and "train" in splits.values()}


def file_splits(paths: Iterable[str]) -> dict[str, str]:
    """The split of each file that has a word for one in its name, as `trainLabels.csv` and `images_val.txt` do."""
    words = {path: match[0] for path in paths if (match := _WITHIN.search(path.rpartition("/")[2]))}
    named = splits_named(words.values())
    return {path: named[word] for path, word in words.items() if word in named}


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
    beside `seg_test` or `test`, and `bullet_train` does not beside `project_dev`. One family of `twins` counts too,
    but not `tr` and `te` among other languages.
    """
    siblings = list(siblings)
    named, families = splits_named(siblings), twins(siblings)
    by_prefix: dict[str, set[str]] = defaultdict(set)
    for name, split in named.items():
        by_prefix[_prefix_of(name)].add(split)
    everything = set(named.values())

    def has_partner(name: str) -> bool:
        prefix = _prefix_of(name)
        return bool((by_prefix[prefix] | by_prefix[""] if prefix else everything) - {named[name]})

    found = {name: split for name, split in named.items() if is_plain(name) or has_partner(name)}
    for rest, splits in families.items():
        if len(families) == 1 and (rest or splits.keys() >= set(filter(None, siblings))):
            found = splits | found
    return found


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
