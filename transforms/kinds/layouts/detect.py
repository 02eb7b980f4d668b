"""Decides an input's layout, once: checks the user's patterns, or proposes some from the table of known layouts."""

import dataclasses
import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from ... import columns as col
from ... import storage
from ...core.split_spec import is_split_name
from ...errors import UsageError
from . import annotations
from .file_layout import FileLayout, unclear
from .known import CAMERA, CLASS_FOLDERS, CONTAINER, FILE_NAMES, IMAGE_WORDS, MASK_WORDS, LabeledLayout
from .matching import is_excluded, last_folders
from .overview import NUMBER, UNDERSCORED, FileGroup, count, example_files
from .sections import Section, by, literal, names_at, propose_by_section, some, spell
from .split_names import splits_named

_LONGEST_CODE = 10  # characters in a name that may be a label, as a captcha's is


def settle(given: FileLayout, groups: list[FileGroup], propose: Callable[[], FileLayout]) -> FileLayout:
    """`given` if it has patterns, and otherwise `propose()`; with the splits that `{split}` captures."""
    files = [group for group in groups if not group.is_annotation]
    if not files:
        raise UsageError(
            f"{', '.join(given.roots)} has no input for this job" + " but what --exclude names" * bool(given.exclude)
        )
    if given.patterns:
        layout, texts = _checked(given, files), {group.split for group in files}
    else:
        layout, examples = propose(), example_files(files)
        examples = examples.filter(pc.invert(is_excluded(examples, layout.exclude, layout.roots)))
        found = layout.match(examples)
        texts = set(col.decoded(found["split"].drop_null())) if "split" in found else set()
    named = splits_named(texts)
    splits = tuple((text, named.get(text, text)) for text in sorted(texts) if text)
    if odd := [text for text, split in splits if not is_split_name(split)]:
        raise UsageError(f"{{split}} captures {odd[0]!r}, and a split's name has only letters, digits and '_'")
    return dataclasses.replace(layout, splits=splits)


def as_given(given: FileLayout, groups: list[FileGroup]) -> FileLayout:
    """For a job that detects nothing."""
    return settle(given, groups, lambda: dataclasses.replace(given, patterns=("**",)))


def _checked(given: FileLayout, files: list[FileGroup]) -> FileLayout:
    missed = [group for group in files if group.pattern < 0]
    for number, pattern in enumerate(given.mask_patterns + given.patterns):
        if number not in {group.pattern for group in files}:
            example = (missed or files)[0].keys[0]
            raise UsageError(f"the pattern {pattern} matches no file. Patterns describe paths such as {example}")
    note = (f"left out: {count(missed):,} files that match no pattern, such as {missed[0].keys[0]}",) if missed else ()
    return dataclasses.replace(given, notes=note)


class Shape(NamedTuple):
    """How the files of a section lie."""

    section: Section
    above: str  # the pattern for the path above its split folder
    wrappers: str  # lone folders that hold nothing but more folders, as unpacking an archive leaves them
    classes: dict[str, list[FileGroup]]  # the folders below those; none if it has only a container such as `images`


@dataclasses.dataclass(frozen=True)
class Detector:
    """Proposes patterns for files that have labels.

    used            Files that the options name, so that they are not unread.
    wants_classes   Whether the user asked for classes (True) or for characters (False).
    unlabeled_test  The test split's paths give no labels.
    is_unlisted     Given the sections without class folders: whether label files leave a section to its folders.
    """

    given: FileLayout
    groups: list[FileGroup]
    known: Sequence[LabeledLayout]
    used: frozenset[str] = frozenset()
    wants_classes: bool | None = None
    unlabeled_test: bool = False
    is_unlisted: Callable[[Section, list[Section]], bool] | None = None

    def detect(self) -> FileLayout:
        files = [group for group in self.groups if not group.is_annotation]
        return settle(self.given, self.groups, lambda: propose_by_section(self.given, files, self._propose))

    @property
    def _annotations(self) -> list[FileGroup]:
        return [group for group in self.groups if group.is_annotation]

    def _propose(self, sections: list[Section]) -> FileLayout:
        shapes = [self._shape(section, sections) for section in sections]
        labeled = [shape for shape in shapes if shape.section.split != "test"] or shapes
        classes = {name for shape in labeled for name in shape.classes}
        parents = {s.section.head[:-1] for s in shapes} if any("*/" in shape.above for shape in shapes) else set()
        fits = (row for row in self.known if self._fits(row, shapes, bool(classes or parents)))
        row = next(fits, self.known[-1])
        layout = self._layout(row, shapes, classes_above=bool(parents) and not classes)
        if row.label_pattern.endswith("}.txt") and len(classes) > 1:
            choices = [("if the folders are classes", self._layout(CLASS_FOLDERS, shapes).options())]
            raise unclear(
                "each image has a text file beside it, and lies in a folder that may be its class",
                [("if the text files hold the labels", layout.options()), *choices],
            )
        if row.nested == CLASS_FOLDERS.nested:
            self._check_depth(row, shapes, bool(parents and classes))
            self._check_guess(row, layout, labeled, classes | {name for path in parents for name in path})
        return layout

    def _shape(self, section: Section, sections: list[Section]) -> Shape:
        groups, depth = section.groups, len(section.head)
        peers = {s.head[:-1] for s in sections if s.root == section.root and len(s.head) == depth and not s.is_stray}
        above = "".join(
            "*/" if len({peer[place] for peer in peers}) > 1 else literal([name])
            for place, name in enumerate(section.head[:-1])
        )
        while len(names_at(groups, depth)) == 1 and all(len(group.folder) > depth + 1 for group in groups):
            depth += 1
        classes = by((group for group in groups if len(group.folder) > depth), lambda group: group.folder[depth])
        own_name = (self.given.roots[section.root].rpartition("/")[2], *section.head)[-1]
        if len(classes) == 1 and (own_name in classes or CONTAINER.fullmatch(min(classes))):
            classes = {}
        return Shape(section, above, literal(groups[0].folder[len(section.head) : depth]), classes)

    def _fits(self, row: LabeledLayout, shapes: list[Shape], has_classes: bool) -> bool:
        if (row.needs == "classes" and not has_classes) or (row.needs == "inputs" and not self._inputs_are_classes()):
            return False
        if row.label_files:
            paths = annotations.find(row.label_files, self._annotations, self.given)
            return bool(paths) and re.match(row.first_line.encode(), annotations.start_of(paths[0])) is not None
        if row.label_pattern:
            image, text = (pattern.removeprefix("{name}") for pattern in (row.flat[0], row.label_pattern))
            images = [group for shape in shapes for group in shape.section.groups]
            texts = [group for group in self._annotations if any(name.endswith(text) for name in group.names)]
            ending = re.compile(re.escape(image).replace(r"\*", "[^.]*") + "$")
            beside = [ending.sub(text, path) for group in images[:8] for path in group.paths(self.given.roots)]
            found = [path for path in beside if path.endswith(text) and storage.stat(path)] if texts else []
            is_common = 2 * count(texts) > count(images) or 2 * len(found) > len(beside)
            return bool(found) and is_common and not all(map(annotations.holds_boxes, found))
        return True

    def _layout(self, row: LabeledLayout, shapes: list[Shape], classes_above: bool = False) -> FileLayout:
        parts: list[tuple[Section, str, list[str]]] = []
        flat = [shape.section for shape in shapes if not shape.classes]
        unlisted = [s.section for s in shapes if self.is_unlisted and self.is_unlisted(s.section, flat)]
        unlisted = unlisted if len(unlisted) < len(shapes) else []
        for shape in shapes:
            section, above = shape.section, shape.above
            nested_bodies = [shape.wrappers * ("{label}" in body) + body for body in row.nested]
            bodies = nested_bodies if shape.classes else list(row.flat)
            if shape.classes and section in unlisted:
                bodies = [shape.wrappers + body for body in CLASS_FOLDERS.nested]
            if section.split == "test" and self._is_unlabeled(row, shape, shapes):
                bodies = ["**"]
            elif classes_above and row.nested == CLASS_FOLDERS.nested:
                above, bodies = "{label}/".join(above.rsplit("*/", 1)), ["**"]
            elif row is FILE_NAMES and not shape.classes and any(g.folder != section.head for g in section.groups):
                bodies = ["**/" + body for body in bodies]
            parts.append((section, above, bodies))
        layout = spell(self.given, parts)
        label_files = annotations.find(row.label_files, self._annotations, self.given) if row.label_files else ()
        texts = [pattern.replace(row.flat[0], row.label_pattern) for pattern in layout.patterns if row.label_pattern]
        return dataclasses.replace(
            layout,
            # An input's own name is its class, whatever the other inputs are called.
            patterns=tuple(
                dict.fromkeys(
                    row.flat[0] if row.needs == "inputs" and p.endswith(row.flat[0]) else p
                    for p in sorted(layout.patterns, key=lambda p: "../{" in p)
                )
            ),
            known_as="class folders and a label file"
            if any(s.classes and s.section in unlisted for s in shapes)
            else row.name,
            label_files=self.given.label_files or label_files,
            label_patterns=tuple(texts),
        )

    def _is_unlabeled(self, row: LabeledLayout, test: Shape, shapes: list[Shape]) -> bool:
        if self.unlabeled_test or test.classes or row.label_pattern:
            return self.unlabeled_test and not row.label_pattern
        if row.needs == "inputs":
            names = [last_folders(root, 1) for root in self.given.roots]
            return names.count(names[test.section.root]) == 1
        return row is FILE_NAMES and names_differ(
            test.section.groups, [g for s in shapes if s.section.split != "test" for g in s.section.groups]
        )

    def _inputs_are_classes(self) -> bool:
        """`--input cats --input dogs`, unless the files are named like captchas."""
        given = self.given
        names = {root.rpartition("/")[2] for root in given.inputs}
        is_batches = len({re.sub(r"\d+", "", name) for name in names}) == 1 and not all(map(str.isdecimal, names))
        if len(splits_named(names)) > 1 or len(names) < 2 or self.wants_classes is False:
            return False
        if is_batches or all(map(CONTAINER.fullmatch, names)):
            return False
        stems = by((g for g in self.groups if not g.is_annotation and g.root < len(given.inputs)), lambda g: g.root)
        labels = [[_name_label(stem) for group in own for stem in group.stems] for own in stems.values()]
        if all(label.isdecimal() and len(label) <= _LONGEST_CODE for own in labels for label in own):
            if (
                self.wants_classes
                or len({own[0] for own in labels}) == 1
                or len({len(label) for own in labels for label in own}) > 1
            ):
                return True
            choices = [
                ("if each input is a class", "--label-type class"),
                ("if the names are labels", "--label-type chars"),
            ]
            raise unclear("the files of these inputs are named by numbers", choices)
        is_varied = all(len({re.sub(r"\d+", "", label) for label in own}) > 1 for own in labels)
        return not (
            is_varied and all(label.isalnum() and len(label) <= _LONGEST_CODE for own in labels for label in own)
        )

    def _check_depth(self, row: LabeledLayout, shapes: list[Shape], has_folders_above: bool) -> None:
        """Stops where the classes may be the first folders, or those that hold the files."""
        first = ("if the first folder is the class", self._layout(row, shapes, has_folders_above).options)
        if has_folders_above:
            below = ("if the folders in each split are the classes", self._layout(row, shapes).options())
            raise unclear("there are folders both above and below the split folders", [(first[0], first[1]()), below])
        for shape in shapes:
            depth = len(shape.section.head) + shape.wrappers.count("/") + 1
            for name, own in shape.classes.items():
                if len(names_at(own, depth)) > 1 and all(len(group.folder) > depth for group in own):
                    deep = self._layout(row._replace(nested=("*/{label}/*",)), shapes).options()
                    whole = self._layout(row._replace(nested=("{label}/*",)), shapes).options()
                    choices = [
                        (first[0], first[1]()),
                        ("if the folders below it are", deep),
                        ("if the whole path is", whole),
                    ]
                    raise unclear(f"{name} holds no files, only the folders {some(names_at(own, depth))}", choices)

    def _check_guess(self, row: LabeledLayout, layout: FileLayout, shapes: list[Shape], classes: set[str]) -> None:
        """Stops where labels would come from names or from a mere container, and there are signs of better ones."""
        images = [group for shape in shapes for group in shape.section.groups]
        root = shlex.quote(self.given.roots[0])
        mine = ("to keep this reading", layout.options() + " --label-type chars" * (row is FILE_NAMES))
        if all(
            any(re.fullmatch(words, name, re.IGNORECASE) for name in classes) for words in (IMAGE_WORDS, MASK_WORDS)
        ):
            other = f"For images with masks, use `shardwright segmentation --input {root}`"
            raise unclear(f"the classes would be {some(classes)}. {other}", [mine])
        is_weak = row.needs != "inputs" and (len(classes) < 2 or all(map(CONTAINER.fullmatch, classes)))
        if not is_weak or layout.label_files:
            return
        source = f"the folder {some(classes)}" if classes else "file names"
        none = ("to store the images without labels", "--label-type none")
        if found := annotations.unread(self._annotations, images, self.given, set(self.used)):
            cause = f"labels would come from {source}, while annotation files such as {found.example} lie unread"
            cause += f". They hold boxes, which `shardwright detection --input {root}` reads" * found.has_boxes
            raise unclear(cause, [*found.choices, none, mine])
        labels = {_name_label(stem) for group in images for stem in group.stems}
        if row is FILE_NAMES and count(images) > 2 and all(map(CAMERA.fullmatch, labels)):
            raise unclear(f"the file names hold no labels, only {some(labels)}; see --label-file", [none, mine])


def names_differ(test: list[FileGroup], others: list[FileGroup]) -> bool:
    """Beside cat_1.jpg or cat.1.jpg, a test folder's 1.jpg is no example of the label "1"."""
    own, theirs = ({group.form for group in groups} for groups in (test, others or test))
    return UNDERSCORED in theirs - own or (own == {NUMBER} and NUMBER not in theirs)


def _name_label(stem: str) -> str:
    return stem.rpartition("_")[0] or stem
