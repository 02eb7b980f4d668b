"""Works out from folder names which folders are splits, and which are classes."""

import dataclasses
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

_DEPTH = 5
_SPLIT_FOLDER = re.compile(
    r"(?P<prefix>.+[-_ ])?(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?))"
    r"(?P<suffix>[-_ ]?(?:set|data|images|imgs|\d+))?",
    re.IGNORECASE,
)
_NO_CLASS = frozenset({"test", "unknown", "unlabeled", "unlabelled", "images", "imgs"})
Path = tuple[str, ...]


class Folder(NamedTuple):
    """One that holds images, cut off at a depth that is enough to tell the layout."""

    root: int
    path: Path
    has_underscore: bool  # in a file's name


class Section(NamedTuple):
    """The part of an input folder that is one split, or all of it."""

    split: str | None
    depth: int  # of its class folders, or of its files
    has_class_folders: bool
    has_underscores: bool


@dataclasses.dataclass(frozen=True)
class Layout:
    sections: dict[tuple[int, Path], Section]

    def section(self, root: int, path: Path) -> Section | None:
        """None for a folder that is outside the split folders beside it."""
        found = (self.sections.get((root, path[:depth])) for depth in range(len(path) + 1))
        return next(filter(None, found), None)

    @property
    def has_splits(self) -> bool:
        return any(section.split for section in self.sections.values())

    @property
    def has_class_folders(self) -> bool:
        return any(section.has_class_folders for section in self._labeled)

    def names_are_labels(self, section: Section) -> bool:
        """Beside cat_1.jpg, a test folder's 1.jpg is no example of the label "1"."""
        return section.split != "test" or section.has_underscores or not any(s.has_underscores for s in self._labeled)

    @property
    def _labeled(self) -> list[Section]:
        others = [section for section in self.sections.values() if section.split != "test"]
        return others or list(self.sections.values())


def folders_of(files: pa.Table) -> set[Folder]:
    parts = pc.split_pattern(pc.binary_join_element_wise(b"", files["key"], b"/"), "/", max_splits=1, reverse=True)
    facts = {
        "root": files["root"],
        "folder": pc.list_element(parts, 0),
        "underscore": pc.match_substring(pc.list_element(parts, 1), "_"),
    }
    distinct = pa.table(facts).group_by(list(facts), use_threads=False).aggregate([]).to_pylist()
    return {
        Folder(row["root"], tuple(os.fsdecode(row["folder"]).split("/")[1:][:_DEPTH]), row["underscore"])
        for row in distinct
    }


def detect_layout(folders: set[Folder], test_roots: range) -> Layout:
    sections = {}
    for root in {folder.root for folder in folders}:
        own = [folder for folder in folders if folder.root == root]
        top = _unwrapped(own, 0, stop_at_splits=root not in test_roots)
        splits = {} if root in test_roots else _split_folders(own, top)
        for name, split in splits.items():
            inside = [folder for folder in own if folder.path[top : top + 1] == (name,)]
            sections[root, inside[0].path[: top + 1]] = _section(split, inside, top + 1)
        if not splits:
            sections[root, ()] = _section("test" if root in test_roots else None, own, 0)
    return Layout(sections)


def _section(split: str | None, folders: list[Folder], depth: int) -> Section:
    depth = _unwrapped(folders, depth)
    classes = _names(folders, depth)
    if split == "test" and len(classes) == 1 and min(classes).lower() in _NO_CLASS:
        classes = set()  # loaders that insist on class folders have made this a habit
    return Section(split, depth, bool(classes), any(folder.has_underscore for folder in folders))


def _names(folders: Iterable[Folder], depth: int) -> set[str]:
    return {folder.path[depth] for folder in folders if len(folder.path) > depth}


def _unwrapped(folders: list[Folder], depth: int, stop_at_splits: bool = False) -> int:
    """Goes down through lone folders that hold nothing but more folders, as unpacking an archive leaves them."""
    if len(_names(folders, depth)) > 1 or any(len(folder.path) <= depth + 1 for folder in folders):
        return depth
    below = _unwrapped(folders, depth + 1, stop_at_splits)
    if stop_at_splits and _split_folders(folders, depth) and not _split_folders(folders, below):
        return depth
    # A lone class may have folders of its own, but that is the rarer case.
    return below


def _split_folders(folders: list[Folder], depth: int) -> dict[str, str]:
    """The split of each folder at this depth; none if they are classes, of which "train" can be one."""
    names = _names(folders, depth)
    matches = {name: match for name in names if (match := _SPLIT_FOLDER.fullmatch(name))}
    splits = {name: next(s for s in ("train", "val", "test") if match[s]) for name, match in matches.items()}
    plain = {name for name, match in matches.items() if not match["prefix"] and not match["suffix"]}
    nested = _names((folder for folder in folders if len(folder.path) > depth + 1), depth)
    are_splits = (
        (len(set(splits.values())) > 1 and len(names) <= len(splits) + 3)
        or plain == names
        or (bool(nested) and nested <= plain)
    )
    return splits if are_splits else {}
