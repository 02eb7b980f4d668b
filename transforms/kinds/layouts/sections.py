"""Finds an input's split folders, by one rule for every job."""

import collections
import dataclasses
import functools
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...core.split_spec import TRAIN
from ...errors import DataError
from .file_layout import FileLayout, unclear
from .known import IMAGE_WORDS, MASK_WORDS
from .matching import last_folders
from .overview import FileGroup, count
from .patterns import escape
from .split_names import are_several, is_plain, split_folders, splits_named

Path = tuple[str, ...]
Bare = Callable[[str], str]  # a folder's name less what the job knows of it: `train` for `train_labels`
IMAGE, MASK = "image", "mask"
_ROLE = f"(?P<image>{IMAGE_WORDS})|{MASK_WORDS}"
_WITH_ROLE = [
    re.compile(form, re.IGNORECASE)
    for form in (rf"(?P<name>.*?)[-_ ]?(?:{_ROLE})[-_ ]?", rf"(?:{_ROLE})[-_ ]?(?P<name>.*)")
]
_LOOSE_FILES = 10  # so few files beside the split folders are rejects, and more are a part of the data


class Section(NamedTuple):
    """The files in one split folder, or in a whole input that has none."""

    root: int
    head: Path  # ends with the split folder
    split: str | None
    groups: list[FileGroup]
    is_stray: bool = False  # it lies beside split folders, and is none


def propose_by_section(
    given: FileLayout, groups: list[FileGroup], propose: Callable[[list[Section]], FileLayout], bare: Bare = str
) -> FileLayout:
    """What `propose` makes of the sections. A folder beside the splits stops the job, unless lists give the splits."""
    sections = [s for root, own in by(groups, lambda g: g.root).items() for s in _sections(given, root, own, bare)]
    if any(s.split for s in sections) and not given.test_roots:
        sections = [s if s.split else s._replace(is_stray=True) for s in sections]
    strays = [s for s in sections if s.is_stray]

    def with_strays_in(split: str) -> FileLayout:
        return propose([s._replace(split=split) if s.is_stray else s for s in sections])

    if not strays or given.split_lists:
        return with_strays_in(TRAIN)
    names = sorted({"/".join(s.head) or last_folders(given.roots[s.root], 1)[0] for s in strays})
    globs = [root_prefix(given, s.root) + glob for s in strays for glob in _globs(s)]
    choices = [("to leave them out", " ".join(f"--exclude {shlex.quote(glob)}" for glob in globs))]
    for meaning, split in (("to add them to train", TRAIN), ("to make them the split `extra`", "extra")):
        try:
            choices.append((meaning, with_strays_in(split).options()))
        except DataError:  # they have a layout of their own, so only the first choice is certain
            break
    files, splits = count(g for s in strays for g in s.groups), sorted({s.split for s in sections if s.split})
    raise unclear(f"{files:,} files in {some(names)} are in none of the splits {', '.join(splits)}", choices)


def spell(given: FileLayout, parts: Sequence[tuple[Section, str, Sequence[str]]]) -> FileLayout:
    """Patterns from each section's path above its split folder, and its patterns below. As few as will do."""
    general = {tuple(above + "{split}/" * bool(s.head) + body for body in bodies) for s, above, bodies in parts}
    if len(general) == 1 and not any(s.is_stray for s, _, _ in parts):
        return dataclasses.replace(given, patterns=general.pop())
    splits = {
        ("" if body.startswith("../") else root_prefix(given, s.root)) + above + literal(s.head[-1:]) + body: s
        for s, above, bodies in sorted(parts, key=lambda part: (part[2][0].startswith("../"), -len(part[0].head)))
        for body in bodies
    }
    spelled = dataclasses.replace(given, patterns=tuple(splits)).pattern_splits
    patterns = (
        pattern if (given.root_splits[s.root] or split) == s.split or not s.split else f"{pattern}{{split={s.split}}}"
        for (pattern, s), split in zip(splits.items(), spelled, strict=True)
    )
    return dataclasses.replace(given, patterns=tuple(patterns))


@functools.lru_cache(maxsize=4096)
def folder_role(folder: str) -> tuple[str | None, str]:
    """What the name says of the files in it, and the rest of it: `train_labels` gives MASK and `train`."""
    for form in _WITH_ROLE:
        if match := form.fullmatch(folder):
            other, name = folder_role(match["name"])
            return IMAGE if match["image"] and other != MASK else MASK, name
    return None, folder


def root_prefix(given: FileLayout, root: int) -> str:
    """What limits a pattern to one of several inputs, such as `../cats/`."""
    if len(given.roots) == 1:
        return ""
    depths = range(1, min(path.count("/") for path in given.roots) + 1)
    up = next((n for n in depths if len({tuple(last_folders(path, n)) for path in given.roots}) == len(given.roots)), 1)
    return "../" * up + literal(last_folders(given.roots[root], up))


def literal(folders: Iterable[str]) -> str:
    return "".join(escape(name) + "/" for name in folders)


def names_at(groups: Iterable[FileGroup], depth: int) -> set[str]:
    return {group.folder[depth] for group in groups if len(group.folder) > depth}


def by(items: Iterable, key: Callable) -> dict:
    found = collections.defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return dict(found)


def some(names: Iterable[str]) -> str:
    names = sorted(names)
    return ", ".join(names[:4]) + ", ..." * (len(names) > 4)


def _sections(given: FileLayout, root: int, groups: list[FileGroup], bare: Bare) -> list[Section]:
    heads = {} if given.root_splits[root] else _split_folders(groups, (), bare, is_top=True)
    if not heads:
        return [Section(root, (), given.root_splits[root], groups)]
    splits = splits_named(heads.values(), loosely=True)
    above = {head[:depth] for head in heads for depth in range(len(head))}

    def head_of(group: FileGroup) -> Path:
        starts = (group.folder[:depth] for depth in range(len(group.folder) + 1))
        return next((start for start in starts if start not in above), group.folder)

    return [
        Section(root, head, splits.get(heads.get(head, "")), own, is_stray=head not in heads)
        for head, own in by(groups, head_of).items()
        if head not in above or count(own) > _LOOSE_FILES
    ]


def _split_folders(groups: list[FileGroup], path: Path, bare: Bare, is_top: bool) -> dict[Path, str]:
    """Those at or below `path`, each with its bare name. Below the top, `train` needs a partner, or it is a vehicle."""
    depth = len(path)
    inside = by((g for g in groups if len(g.folder) > depth), lambda g: g.folder[depth])
    names = {bare(name) for name in inside}
    splits = split_folders(names)
    below: dict[Path, str] = {}
    for name, own in inside.items():
        if any(len(g.folder) > depth + 1 for g in own):
            below |= _split_folders(own, (*path, name), bare, is_top and (len(inside) == 1 or not bare(name)))
    nested = {name: found for name, own in inside.items() if (found := names_at(own, depth + 1))}
    in_train = set().union(*(found for name, found in nested.items() if splits.get(bare(name)) == TRAIN))
    elsewhere = set().union(*(found for name, found in nested.items() if splits.get(bare(name)) != TRAIN))
    plain = set(filter(is_plain, splits))
    is_lone_split = (
        (plain == names - {""} and not below)
        or (bool(nested) and not below and set(map(bare, nested)) <= plain)
        or (len(names) <= 4 and len(in_train & elsewhere) > 1)  # the folders beside train repeat its classes
    )
    if (are_several(splits) and len(names) <= 2 * len(splits) + 3) or (is_top and is_lone_split):
        by_role = {head: name for head, name in below.items() if not bare(head[depth])}  # images/val beside train
        return by_role | {(*path, name): bare(name) for name in inside if bare(name) in splits}
    return below


def _globs(stray: Section) -> list[str]:
    if not stray.head and any(group.folder for group in stray.groups):
        return ["**"]
    if all(group.folder == stray.head for group in stray.groups):
        return sorted({f"{literal(stray.head) or './'}*.{group.extension or '*'}" for group in stray.groups})
    return [literal(stray.head) + "**"]
