"""What a folder's name says about the files in it: their split, and whether they are images or masks."""

import collections
import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..layouts.split_names import is_plain, split_folders, splits_named

_ROLE = (
    "(?P<image>(?:jpeg|png)?images?|imgs?|img_dir)"
    "|labels?|masks?|annot(?:ations?)?|ann_dir|gt|ground_?truth|trimaps|segmentations?|segmentationclass"
)
_WITH_ROLE = [
    re.compile(form, re.IGNORECASE)
    for form in (rf"(?P<name>.*?)[-_ ]?(?:{_ROLE})[-_ ]?", rf"(?:{_ROLE})[-_ ]?(?P<name>.*)")
]
Place = tuple[str, str]  # the path above a folder, and its name, both without the words for roles


class Folder(NamedTuple):
    split: str | None
    role: str | None
    rest: str  # empty, or ending in a slash


def likely_splits(paths: Iterable[str]) -> set[Place]:
    return {(above, name) for path in set(paths) for _, _, above, name in _parts(path) if splits_named([name])}


class Folders:
    """Reads paths, given the `likely_splits` of the whole input."""

    def __init__(self, likely: set[Place]) -> None:
        siblings = collections.defaultdict(list)
        for above, name in likely:
            siblings[above].append(name)
        self._splits: dict[Place, tuple[str, str]] = {}  # the split, and what stays of the name
        for above, names in siblings.items():
            splits = split_folders(names)
            sharing = collections.Counter(split for _, split in {(n.lower(), s) for n, s in splits.items()})
            for name, split in splits.items():
                # train2014 and train2017 may use the same file names.
                self._splits[above, name] = split, "" if is_plain(name) or sharing[split] == 1 else name + "/"

    def read(self, path: str) -> Folder:
        split, role, rest = None, None, ""
        for part, own_role, above, name in _parts(path):
            if not name:
                role = own_role
            elif not split and (above, name) in self._splits:  # below a split's folder, "train" is a vehicle
                split, kept = self._splits[above, name]
                role, rest = own_role or role, rest + kept
            else:
                rest += part + "/"
        return Folder(split, role, rest)


def _parts(path: str) -> Iterator[tuple[str, str | None, str, str]]:
    """Each folder on the path, with its role and its Place."""
    above = ""
    for part in filter(None, path.split("/")):
        role, name = _without_role(part)
        yield part, role, above, name
        above += name and name.lower() + "/"


@functools.lru_cache(maxsize=4096)
def _without_role(part: str) -> tuple[str | None, str]:
    for form in _WITH_ROLE:
        if match := form.fullmatch(part):
            other, name = _without_role(match["name"])
            return "image" if match["image"] and other != "mask" else "mask", name
    return None, part
