"""Works out from folder names which folders are splits, and which are classes."""

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...core.escaping import name_text
from .split_names import are_several, is_plain, root_splits, splits_named

_DEPTH = 5
# What people call a folder that merely holds the images.
_CONTAINER = re.compile(
    r"(?:.*[-_ ])?(?:image|img|photo|pic(?:ture)?|sample|captcha|data(?:set)?|file|archive|jpe?g|png|raw|all"
    r"|unknown|unlabell?ed|test)s?(?:[-_ \d].*)?",
    re.IGNORECASE,
)
Path = tuple[str, ...]


class ImageFolder(NamedTuple):
    """One that holds images, cut off at a depth that is enough to tell the layout."""

    root: int
    path: Path
    name_kind: str  # of a file in it: "underscored", "number" or "other"


class Section(NamedTuple):
    """The part of an input folder that is one split, or all of it."""

    split: str | None
    depth: int  # of its class folders, or of its files
    has_class_folders: bool
    name_kinds: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class ClassFolders:
    sections: dict[tuple[int, Path], Section]

    def section(self, root: int, path: Path) -> Section | None:
        """None for a folder that is outside the split folders beside it."""
        found = (self.sections.get((root, path[:depth])) for depth in range(len(path) + 1))
        return next(filter(None, found), None)

    @property
    def splits(self) -> list[str]:
        return sorted({section.split for section in self.sections.values() if section.split})

    @property
    def has_class_folders(self) -> bool:
        return any(section.has_class_folders for section in self._labeled)

    def names_are_labels(self, section: Section) -> bool:
        """Beside cat_1.jpg or cat.1.jpg, a test folder's 1.jpg is no example of the label "1"."""
        others = frozenset[str]().union(*(other.name_kinds for other in self._labeled))
        lacks_underscores = "underscored" in others - set(section.name_kinds)
        is_only_numbered = section.name_kinds == ("number",) and "number" not in others
        return section.split != "test" or not (lacks_underscores or is_only_numbered)

    @property
    def _labeled(self) -> list[Section]:
        others = [section for section in self.sections.values() if section.split != "test"]
        return others or list(self.sections.values())


def folders_of(files: pa.Table) -> set[ImageFolder]:
    parts = pc.split_pattern(pc.binary_join_element_wise(b"", files["key"], b"/"), "/", max_splits=1, reverse=True)
    names = pc.list_element(parts, 1)
    kinds = pc.if_else(pc.match_substring_regex(names, r"^\d+(\.\w+)?$"), "number", "other")
    kinds = pc.if_else(pc.match_substring(names, "_"), "underscored", kinds)
    facts = pa.table({"root": files["root"], "folder": pc.list_element(parts, 0), "kind": kinds})
    return {
        ImageFolder(row["root"], tuple(name_text(row["folder"]).split("/")[1:][:_DEPTH]), row["kind"])
        for row in facts.group_by(facts.column_names, use_threads=False).aggregate([]).to_pylist()
    }


def detect_layout(folders: set[ImageFolder], inputs: Sequence[str], test_inputs: Sequence[str]) -> ClassFolders:
    names = [os.path.basename(path) for path in (*inputs, *test_inputs)]
    splits = [*root_splits(inputs), *["test"] * len(test_inputs)]
    sections: dict[tuple[int, Path], Section] = {}
    for root, (name, split) in enumerate(zip(names, splits, strict=True)):
        own = [folder for folder in folders if folder.root == root]
        found = {} if split else _split_sections(own)
        if own:
            sections |= {(root, path): part for path, part in (found or {(): _section(split, own, 0, name)}).items()}
    return ClassFolders(dict(sorted(sections.items())))


def _split_sections(folders: list[ImageFolder]) -> dict[Path, Section]:
    """For SPLIT/CLASS/x.jpg, SPLIT/x.jpg or CLASS/SPLIT/x.jpg; nothing for any other layout."""
    top = _unwrapped(folders, 0, stop_at_splits=True)
    if splits := _split_folders(folders, top):
        parts = {name: [folder for folder in folders if folder.path[top : top + 1] == (name,)] for name in splits}
        return {
            inside[0].path[: top + 1]: _section(splits[name], inside, top + 1, name) for name, inside in parts.items()
        }
    splits = splits_named(_names(folders, top + 1))
    if are_several(splits) and all(folder.path[top + 1 :] and folder.path[top + 1] in splits for folder in folders):
        return {f.path[: top + 2]: Section(splits[f.path[top + 1]], top, True, ()) for f in folders}
    return {}


def _section(split: str | None, folders: list[ImageFolder], depth: int, own_name: str) -> Section:
    depth = _unwrapped(folders, depth)
    classes = _names(folders, depth)
    if len(classes) == 1 and (own_name in classes or _CONTAINER.fullmatch(min(classes))):
        classes = set()
    return Section(split, depth, bool(classes), tuple(sorted({folder.name_kind for folder in folders})))


def _names(folders: Iterable[ImageFolder], depth: int) -> set[str]:
    return {folder.path[depth] for folder in folders if len(folder.path) > depth}


def _unwrapped(folders: list[ImageFolder], depth: int, stop_at_splits: bool = False) -> int:
    """Goes down through lone folders that hold nothing but more folders, as unpacking an archive leaves them."""
    if len(_names(folders, depth)) != 1 or any(len(folder.path) <= depth + 1 for folder in folders):
        return depth
    below = _unwrapped(folders, depth + 1, stop_at_splits)
    if stop_at_splits and _split_folders(folders, depth) and not _split_folders(folders, below):
        return depth
    # A lone class may have folders of its own, but that is the rarer case.
    return below


def _split_folders(folders: list[ImageFolder], depth: int) -> dict[str, str]:
    """The split of each folder at this depth; none if they are classes, of which "train" can be one."""
    names = _names(folders, depth)
    splits = splits_named(names)
    plain = set(filter(is_plain, splits))
    nested = [folder for folder in folders if len(folder.path) > depth + 1]
    in_train = [folder for folder in nested if splits.get(folder.path[depth]) == "train"]
    elsewhere = [folder for folder in nested if splits.get(folder.path[depth]) != "train"]
    are_splits = (
        (are_several(splits) and len(names) <= len(splits) + 3)
        or plain == names
        or (bool(nested) and _names(nested, depth) <= plain)
        # The folders beside train repeat its classes, so they are splits by some other name.
        or (len(names) <= 4 and len(_names(in_train, depth + 1) & _names(elsewhere, depth + 1)) > 1)
    )
    return splits if are_splits else {}
