"""Proposes patterns for files that have labels, from the table of known layouts."""

import dataclasses
import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import storage
from . import annotations
from .detect import settle
from .file_layout import FileLayout, unclear
from .known import CAMERA, CLASS_FOLDERS, CONTAINER, FILE_NAMES, INPUTS, LabeledLayout
from .overview import NUMBER, UNDERSCORED, FileGroup, count
from .sections import MASK, Section, by, folder_role, literal, names_at, propose_by_section, some, spell
from .split_names import splits_named, twins

_CODE = re.compile(r"[^\W_]{1,10}")  # a name that may be a label, as a captcha's is


class _Shape(NamedTuple):
    """How the files of a section lie."""

    section: Section
    above: str  # the pattern for the path above its split folder; `*` where that varies
    wrappers: str  # lone folders that hold nothing but more folders, as unpacking an archive leaves them
    classes: dict[str, list[FileGroup]]  # the folders below those; none if it has only a container such as `images`


@dataclasses.dataclass(frozen=True)
class Detector:
    """Takes the first row of `known` that fits, or else its last.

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
        if FILE_NAMES in self.known and not self.given.patterns:
            self._refuse_masks()
        return settle(self.given, self.groups, lambda: propose_by_section(self.given, self._files, self._propose))

    @property
    def _files(self) -> list[FileGroup]:
        return [group for group in self.groups if not group.is_annotation]

    @property
    def _annotations(self) -> list[FileGroup]:
        return [group for group in self.groups if group.is_annotation]

    def _propose(self, sections: list[Section]) -> FileLayout:
        shapes = _shapes(sections, self.given.roots)
        labeled = [shape for shape in shapes if shape.section.split != "test"] or shapes
        classes = {name for shape in labeled for name in shape.classes}
        are_above = any("*/" in shape.above for shape in shapes)  # as in cat/train/1.jpg
        row = next((row for row in self.known if self._fits(row, bool(classes) or are_above)), self.known[-1])
        layout = self._layout(row, shapes, classes_above=are_above)
        if row.label_pattern == "{name}.txt" and len(classes) > 1:
            by_folder = self._layout(CLASS_FOLDERS, shapes).options()
            choices = [("the text files hold the labels", layout.options()), ("the folders are classes", by_folder)]
            raise unclear("each image has a text file beside it, and lies in a folder that may be its class", choices)
        if row.needs == "classes" and are_above and classes:
            choices = [("those above", layout.options()), ("those below", self._layout(row, shapes).options())]
            raise unclear("the classes may be the folders above the split folders, or those below them", choices)
        if row.needs == "classes":
            self._check_twins(layout, shapes)
            self._check_depth(row, shapes)
        is_weak = not are_above and (len(classes) < 2 or all(map(CONTAINER.fullmatch, classes)))
        if is_weak and row in (CLASS_FOLDERS, FILE_NAMES):
            self._check_guess(layout, [group for shape in labeled for group in shape.section.groups], classes)
        return layout

    def _fits(self, row: LabeledLayout, has_classes: bool) -> bool:
        if (row.needs == "classes" and not has_classes) or (row is INPUTS and not self._inputs_are_classes()):
            return False
        if row.label_files:
            paths = annotations.find(row.label_files, self._annotations, self.given)
            return bool(paths) and re.match(row.first_line.encode(), annotations.start_of(paths[0]), re.I) is not None
        if row.label_pattern and self._annotations:
            image, text = (pattern.removeprefix("{name}") for pattern in (row.flat[0], row.label_pattern))
            ending = re.compile(re.escape(image).replace(r"\*", "[^./]*") + "$")
            images = [path for group in self._files[:8] for path in group.paths(self.given.roots)]
            beside = (ending.sub(text, path, count=1) for path in images if ending.search(path))
            found = list(filter(storage.stat, beside))
            return 2 * len(found) >= len(images) and not all(map(annotations.holds_boxes, found))
        return not row.label_pattern

    def _layout(self, row: LabeledLayout, shapes: list[_Shape], classes_above: bool = False) -> FileLayout:
        flat = [shape.section for shape in shapes if not shape.classes]
        unlisted = [bool(self.is_unlisted and self.is_unlisted(shape.section, flat)) for shape in shapes]
        parts = []
        for shape, is_unlisted in zip(shapes, unlisted, strict=True):
            section, above, _, classes = shape
            nested = CLASS_FOLDERS.nested if is_unlisted and not all(unlisted) else row.nested
            bodies = [shape.wrappers * ("{label}" in body) + body for body in nested] if classes else list(row.flat)
            if section.split == "test" and self._is_unlabeled(row, shape, shapes):
                bodies = ["**"]
            elif classes_above and row.needs == "classes":
                above, bodies = "{label}/".join(above.rsplit("*/", 1)), ["**"]
            elif row is FILE_NAMES and not classes and any(group.folder != section.head for group in section.groups):
                bodies = ["**/" + body for body in bodies]
            parts.append((section, above, bodies))
        layout = spell(self.given, parts)
        label_files = annotations.find(row.label_files, self._annotations, self.given) if row.label_files else ()
        texts = (pattern.replace(row.flat[0], row.label_pattern) for pattern in layout.patterns if row.label_pattern)
        return dataclasses.replace(
            layout, known_as=row.name, label_files=self.given.label_files or label_files, label_patterns=tuple(texts)
        )

    def _is_unlabeled(self, row: LabeledLayout, test: _Shape, shapes: list[_Shape]) -> bool:
        if self.unlabeled_test or test.classes:
            return self.unlabeled_test and not row.label_pattern
        names = [root.rpartition("/")[2] for root in self.given.roots]
        others = [group for shape in shapes if shape.section.split != "test" for group in shape.section.groups]
        is_no_class = row is INPUTS and names.count(names[test.section.root]) == 1
        return is_no_class or (row is FILE_NAMES and names_differ(test.section.groups, others))

    def _inputs_are_classes(self) -> bool:
        """`--input cats --input dogs`, unless the inputs are named like batches or their files like captchas."""
        names = {root.rpartition("/")[2] for root in self.given.inputs}
        are_batches = len({re.sub(r"(?<=\D)\d+$", "", name) for name in names}) == 1
        if are_batches or len(splits_named(names)) > 1 or all(map(CONTAINER.fullmatch, names)):
            return False
        if self.wants_classes is not None:
            return self.wants_classes and not self._names_hold_words()
        labels = [_name_labels(own) for own in by(self._files, lambda group: group.root).values()]
        every = [label for own in labels for label in own]
        if all(map(str.isdecimal, every)) and len(set(every)) == len(every) and len(set(map(len, every))) == 1:
            choices = [("each input is a class", "--label-type class"), ("the names are labels", "--label-type chars")]
            raise unclear("the files of these inputs are named by numbers", choices)
        are_varied = all(len({re.sub(r"\d+", "", label) for label in own}) > 1 for own in labels)
        return not (are_varied and all(map(_CODE.fullmatch, every)))

    def _names_hold_words(self) -> bool:
        """As cat_1.jpg and dog_2.jpg do, in each of several inputs."""
        labels = [_name_labels(own) for own in by(self._files, lambda group: group.root).values()]
        return all(len(own) > 1 and all(map(str.isalpha, own)) for own in labels)

    def _check_twins(self, layout: FileLayout, shapes: list[_Shape]) -> None:
        """trainA, trainB, testA and testB are two classes in two splits."""
        section, _, wrappers, classes = shapes[0]
        found = {name: (rest, split) for rest, own in twins(classes).items() for name, split in own.items()}
        if not section.split and found and found.keys() == classes.keys():
            patterns = (f"{wrappers}{literal([n])}**{{split={s}}}{{label={rest}}}" for n, (rest, s) in found.items())
            both = dataclasses.replace(layout, patterns=tuple(patterns))
            choices = [("each names a split and a class", both.options()), ("each is a class", layout.options())]
            raise unclear(f"the folders {some(classes)} have words for splits in their names", choices)

    def _check_depth(self, row: LabeledLayout, shapes: list[_Shape]) -> None:
        """Stops where the classes may be the first folders, or those that hold the files."""
        readings = {"the first folder": "{label}/**", "the path below it": "*/{label}/*", "the whole path": "{label}/*"}
        for shape in shapes:
            depth = len(shape.section.head) + shape.wrappers.count("/") + 1
            for name, own in shape.classes.items():
                if len(inner := names_at(own, depth)) > 1 and all(len(group.folder) > depth for group in own):
                    if not shape.section.split and all(names_at(g, depth) == inner for g in shape.classes.values()):
                        readings["the first folder is the split, and the second"] = "{split}/{label}/**"
                    layouts = {
                        meaning: self._layout(row._replace(nested=(body,)), shapes)
                        for meaning, body in readings.items()
                    }
                    choices = [(f"{meaning} is the class", layout.options()) for meaning, layout in layouts.items()]
                    raise unclear(f"the folder {name} holds no files, only the folders {some(inner)}", choices)

    def _check_guess(self, layout: FileLayout, images: list[FileGroup], classes: set[str]) -> None:
        """Stops where labels would come from names or from a lone folder, and there are signs of better ones."""
        labels, choices = _name_labels(images), [("to store the images without labels", "--label-type none")]
        if found := annotations.unread(self._annotations, self._files, self.given, self.used):
            source = f"the folder {some(classes)}" if classes else "file names"
            cause = f"labels would come from {source}, while annotation files such as {found.example} lie unread"
            if found.has_boxes:
                cause += (
                    f". They hold boxes, which `shardwright detection --input {shlex.quote(self.given.roots[0])}` reads"
                )
            elif classes or len(labels) > 1:
                choices.append((f"only if labels do come from {source}", layout.options()))
            raise unclear(cause, found.choices + choices)
        if not classes and count(images) > 2 and all(map(CAMERA.fullmatch, labels)):
            raise unclear(f"the file names hold no labels, only {some(labels)}; see --label-file", choices)

    def _refuse_masks(self) -> None:
        """`masks` beside `images` is no class, and neither is `train_labels` beside `train`."""
        folders = {
            (g.folder[:depth], name, *folder_role(name)) for g in self._files for depth, name in enumerate(g.folder)
        }
        partners = {
            (above, rest) for above, _, role, rest in folders if role != MASK and (not rest or splits_named([rest]))
        }
        if masks := sorted({name for above, name, role, rest in folders if role == MASK and (above, rest) in partners}):
            job = f"`shardwright segmentation --input {shlex.quote(self.given.roots[0])}`"
            flags = " ".join(f"--exclude {shlex.quote(literal([name]))}" for name in masks)
            cause = (
                f"the files in {some(masks)} look like masks, which {job} reads. If they are a class, give --pattern"
            )
            raise unclear(cause, [("to leave them out", flags)])


def names_differ(test: list[FileGroup], others: list[FileGroup]) -> bool:
    """Beside cat_1.jpg or cat.1.jpg, a test folder's 1.jpg is no example of the label "1"."""
    own, theirs = ({group.form for group in groups} for groups in (test, others or test))
    return UNDERSCORED in theirs - own or (own == {NUMBER} and NUMBER not in theirs)


def _shapes(sections: list[Section], roots: Sequence[str]) -> list[_Shape]:
    shapes = []
    for peers in by(sections, lambda section: (section.root, len(section.head), section.is_stray)).values():
        levels = zip(*(section.head[:-1] for section in peers), strict=True)
        above = "".join("*/" if len(set(names)) > 1 else literal(names[:1]) for names in levels)
        for section in peers:
            groups, depth = section.groups, len(section.head)
            while len(names_at(groups, depth)) == 1 and all(len(group.folder) > depth + 1 for group in groups):
                depth += 1
            classes = by(groups, lambda group, at=depth: "".join(group.folder[at : at + 1]))
            classes.pop("", None)
            own_name = (roots[section.root].rpartition("/")[2], *section.head)[-1]
            if len(classes) == 1 and (own_name in classes or CONTAINER.fullmatch(min(classes))):
                classes = {}
            shapes.append(_Shape(section, above, literal(groups[0].folder[len(section.head) : depth]), classes))
    return shapes


def _name_labels(groups: list[FileGroup]) -> set[str]:
    return {stem.rpartition("_")[0] or stem for group in groups for stem in group.stems}
