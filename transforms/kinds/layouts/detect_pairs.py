"""Proposes patterns for images and their masks: from the known layouts, or else by the words in their paths."""

import dataclasses
import itertools
import os
import re
from typing import NamedTuple

import pyarrow.compute as pc

from ... import columns as col
from ... import storage
from . import annotations
from .detect import settle
from .file_layout import FileLayout, unclear
from .known import IMAGE_WORDS, MASK_SUFFIX, MASK_WORDS, PAIRS, PairedLayout
from .matching import PATTERN, is_excluded
from .overview import FileGroup, count, example_files
from .patterns import escape, parse
from .sections import IMAGE, MASK, Section, by, folder_role, literal, propose_by_section, some
from .split_names import splits_named

_CHOICES = 8
_NO_TEST_MASKS = ("the test images have no masks, and were ignored",)
_PREFIX = re.compile(
    rf"(?:[a-z]+[-_])?(?:{IMAGE_WORDS}|{MASK_WORDS})[-_]?(?=\d)", re.IGNORECASE
)  # as in mask_001 and train_frame_001


def ending_regex(suffix: str | None) -> str:
    """For `group_files`: the words after a stem's last number, or else a mask's suffix."""
    known = parse(escape(suffix)).body if suffix else f"(?:{MASK_SUFFIX})"
    return rf"^.*?(?:\d(?P<form>(?:[-_.][A-Za-z]+\d?)+)|(?P<suffix>{known}+))$"


def detect_pairs(given: FileLayout, groups: list[FileGroup], suffix: str | None = None) -> FileLayout:
    """`suffix` is what a mask's name adds to its image's, if not one of the usual."""
    files = [group for group in groups if not group.is_annotation]
    suffixes = re.compile(f"(?:{re.escape(suffix) if suffix else MASK_SUFFIX})$")

    def propose() -> FileLayout:
        known = (_known(row, given, groups) for row in PAIRS if not given.mask_root and not suffix)
        return next(filter(None, known), None) or propose_by_section(
            given, files, lambda sections: _by_words(given, sections, suffixes), lambda name: folder_role(name)[1]
        )

    layout = settle(given, groups, propose)
    lists = layout.split_lists or annotations.unread_lists(layout, groups, may_take=True)
    return dataclasses.replace(layout, split_lists=lists)


def _known(row: PairedLayout, given: FileLayout, groups: list[FileGroup]) -> FileLayout | None:
    files = [group for group in groups if not group.is_annotation]
    above = literal(_shared_folders(files))
    exclude = given.exclude + tuple(above + glob for glob in row.exclude)
    layout = dataclasses.replace(given, patterns=(above + row.pattern,), mask_patterns=(above + row.mask_pattern,))
    examples = example_files(files)
    found = layout.match(examples.filter(pc.invert(is_excluded(examples, exclude, given.roots))))
    if set(found[PATTERN].to_pylist()) != {0, 1}:
        return None
    texts = [group for group in groups if group.is_annotation]
    lists = annotations.find(above + row.split_lists, texts, given) if row.split_lists else ()
    # A contest publishes its test images without masks.
    bare_lists = [path for path in lists if path.lower().endswith("/test.txt") and not _has_masks(path, layout, files)]
    lists, bare_tests = tuple(path for path in lists if path not in bare_lists), []
    if "{split}" in row.mask_pattern:
        masks, images = (set(col.decoded(found["split"].filter(pc.equal(found[PATTERN], side)))) for side in (0, 1))
        bare_tests = [text for text, split in splits_named(images - masks, loosely=True).items() if split == "test"]
        exclude += tuple(f"{above}{row.pattern.partition('{split}')[0]}{escape(text)}/**" for text in bare_tests)
    class_files = annotations.find("./" + above + row.class_file, texts, given) if row.class_file else ()
    return dataclasses.replace(
        layout,
        known_as=row.name,
        notes=_NO_TEST_MASKS if bare_tests or (bare_lists and not given.split_lists) else (),
        exclude=tuple(
            glob for glob in exclude if glob in given.exclude or is_excluded(examples, [glob], given.roots).true_count
        ),
        split_lists=given.split_lists
        or tuple((os.path.basename(path).partition(".")[0].lower(), path) for path in lists),
        class_file=given.class_file or next(iter(class_files), None),
    )


def _has_masks(split_list: str, layout: FileLayout, files: list[FileGroup]) -> bool:
    """Whether any of the first or last names in the list has a mask."""
    names = list(map(os.fsdecode, annotations.start_of(split_list).split()))
    masks = (group for group in files if layout.match(example_files([group]))[PATTERN][0].as_py() == 0)
    examples = [os.path.split(group.paths(layout.roots)[0]) for group in masks][:_CHOICES]
    return any(
        storage.stat(storage.join(folder, name + os.path.splitext(example)[1]))
        for folder, example in examples
        for name in names[:_CHOICES] + names[-_CHOICES:]
    )


def _shared_folders(groups: list[FileGroup]) -> list[str]:
    levels = zip(*(group.folder for group in groups), strict=False)
    return [names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, levels)]


class _Kind(NamedTuple):
    """Files that one pattern describes, as far as their folders go."""

    folders: str  # the pattern up to the last folder that names a split or a role
    role: str | None
    group: FileGroup
    section: Section
    extension: str = "*"

    @property
    def ending(self) -> str:
        """`21_training` and `01_test` end alike."""
        ending, word = escape(self.group.form), folder_role("".join(self.section.head[-1:]))[1]
        return re.sub(rf"(?<=[-_.]){re.escape(word)}(?![^-_.])", "*", ending) if word else ending

    def pattern(self, start: str, end: str) -> str:
        is_unsaid = self.section.head and "{split}" not in self.folders and not splits_named(self.section.head[-1:])
        tag = f"{{split={self.section.split}}}" if self.section.is_stray or is_unsaid else ""
        start = "{name}/" + start if start and len(self.group.folder) > self.folders.count("/") else start
        return f"{self.folders}{start}{{name}}{end}{tag}"


def _kinds(given: FileLayout, sections: list[Section], is_loose: bool = False, is_spelled: bool = False) -> list[_Kind]:
    """A loose reading takes roles from names such as `lung_masks` too.

    Other folders are a part of `{name}`. A spelled reading keeps them, down to the first that may stand for a role.
    """
    kinds, has_strays = [], any(section.is_stray for section in sections)
    for own in by(sections, lambda section: section.root).values():
        shared = len(_shared_folders([group for section in own for group in section.groups]))
        for section, group in ((s, g) for s in own for g in s.groups):
            parts, role, last = [], None, shared
            for depth, name in enumerate(group.folder):
                (own_role, rest), part = folder_role(name), escape(name)
                if depth == len(section.head) - 1:
                    role, last = own_role or role, max(last, depth + 1)
                    part = part if has_strays else part.replace(escape(rest), "{split}", 1)
                elif own_role and (not rest or is_loose) and depth >= shared:
                    role, last = own_role, depth + 1
                elif depth >= shared and not is_spelled:
                    part = "{name}"
                parts.append(part + "/")
            if given.mask_root:
                role = MASK if group.root == len(given.roots) - 1 else IMAGE
            kinds.append(_Kind("".join(parts[: last + (is_spelled and not role)]), role, group, section))
    return kinds


def _by_words(given: FileLayout, sections: list[Section], suffixes: re.Pattern[str]) -> FileLayout:
    """The first reading that explains every file, and under which images and masks have subfolders in common."""
    others: list[_Kind] = []
    for is_loose, is_spelled in ((False, False), (True, False), (False, True)):
        kinds = _kinds(given, sections, is_loose, is_spelled)
        images, masks, unexplained = _sorted_out(kinds, suffixes)
        others = others or unexplained
        if unexplained or not images or not masks or _has_rivals(masks, images) or _has_rivals(images, masks):
            continue
        layout = _paired(given, images, masks, suffixes)
        if set.intersection(*({name.rpartition(b"/")[0] for name in _names(layout, own)} for own in (images, masks))):
            return dataclasses.replace(layout, known_as="images and masks")
    raise _choices(given, sections, [kind.group for kind in others], suffixes)


def _sorted_out(kinds: list[_Kind], suffixes: re.Pattern[str]) -> tuple[list[_Kind], list[_Kind], list[_Kind]]:
    """The images, the masks, and the files that are neither."""
    images, masks, others = ([kind for kind in kinds if kind.role == role] for role in (IMAGE, MASK, None))
    if masks:  # train/ beside train_labels/ holds images, unless its split has a folder that says so
        named = {kind.section.split for kind in images}
        images += [kind for kind in others if kind.section.split not in named]
        return images, masks, [kind for kind in others if kind.section.split in named]
    # Side by side: x_mask.png beside x.png, or else x.png beside x.jpg.
    masks = [kind for kind in kinds if suffixes.search(kind.ending)]
    if not masks and any(kind.group.extension in ("jpg", "jpeg") for kind in kinds):
        masks = [kind._replace(extension="png") for kind in kinds if kind.group.extension == "png"]
    taken = {kind.group for kind in masks}
    return [kind for kind in kinds if kind.group not in taken], masks, []


def _has_rivals(own: list[_Kind], partners: list[_Kind]) -> bool:
    """Whether a split has two folders of these files, as `masks` and `labels`, and one of their partners."""
    folders, theirs = ({(kind.section.split, kind.folders) for kind in side} for side in (own, partners))
    splits = {split for split, _ in theirs}
    return sum(split in splits for split, _ in folders) > len(theirs)


def _names(layout: FileLayout, kinds: list[_Kind]) -> set[bytes]:
    return set(layout.match(example_files(kind.group for kind in kinds))["name"].drop_null().to_pylist())


def _paired(given: FileLayout, images: list[_Kind], masks: list[_Kind], suffixes: re.Pattern[str]) -> FileLayout:
    image_endings, mask_endings = ({kind.ending for kind in own} for own in (images, masks))
    if len(image_endings) == len(mask_endings) == 1:
        endings = [{ending: ending for ending in own} for own in (image_endings, mask_endings)]
    else:  # `eye_L.png` keeps its ending if images have it too, and the masks do not all add one
        all_add = all(map(suffixes.search, mask_endings)) and not all(map(suffixes.search, image_endings))
        found = {e: m[0] for e in mask_endings if (m := suffixes.search(e)) and (all_add or e not in image_endings)}
        endings = [{}, found]
    prefixes = [{_prefix(name) for kind in own for name in kind.group.names} for own in (images, masks)]
    has_prefixes = "" not in prefixes[1] and not prefixes[0] & prefixes[1]

    def patterns(own: list[_Kind], side: int) -> tuple[str, ...]:
        """The most exact first."""
        starts = (_prefix(kind.group.names[0]) * has_prefixes for kind in own)
        ends = (endings[side].get(kind.ending, "") + "." + kind.extension for kind in own)
        found = set(map(_Kind.pattern, own, starts, ends))
        return tuple(sorted(found, key=lambda pattern: (-len(re.sub(r"\{.*?\}", "", pattern)), pattern)))

    # A contest publishes its test images without masks.
    lacks_masks = {kind.section.split for kind in images} - {kind.section.split for kind in masks} == {"test"}
    tests = {
        literal(k.section.head) + "**" for k in images if lacks_masks and k.section.split == "test" and k.section.head
    }
    images = [kind for kind in images if literal(kind.section.head) + "**" not in tests] or images
    notes = _NO_TEST_MASKS if tests else ()
    given = dataclasses.replace(given, exclude=given.exclude + tuple(sorted(tests)), notes=notes)
    return dataclasses.replace(given, patterns=patterns(images, 0), mask_patterns=patterns(masks, 1))


def _prefix(name: str) -> str:
    return match[0] if (match := _PREFIX.match(name)) else ""


def _choices(
    given: FileLayout, sections: list[Section], unexplained: list[FileGroup], suffixes: re.Pattern[str]
) -> Exception:
    """Each kind of file that could be the masks, with the unexplained first. Images take more bytes than masks."""
    kinds = _kinds(given, sections, is_spelled=True)
    alike = list(by(kinds, lambda kind: (kind.role, kind.folders, kind.ending)).values())
    images = max(alike, key=lambda own: (own[0].role == IMAGE, sum(kind.group.size for kind in own)))
    alike.sort(key=lambda own: (own[0].group not in unexplained, sum(kind.group.size for kind in own)))
    choices = []
    for masks in alike[:_CHOICES]:
        layout = _paired(given, images, masks, suffixes)
        is_as_many = count(kind.group for kind in masks) == count(kind.group for kind in images)
        if masks is not images and (is_as_many or _names(layout, images) & _names(layout, masks)):
            choices.append((f"if the masks are like {masks[0].group.keys[0]}", layout.options()))
    example = "--pattern 'images/{name}.jpg' --mask-pattern 'drawn/{name}_v2.png'"
    found = some(own[0].group.keys[0] for own in alike)
    return unclear(
        f"it is not certain which files are the images and which their masks, among {found}",
        choices or [("with your own names", example)],
    )
