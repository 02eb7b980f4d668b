"""What the paths of an input mean. The user types it or detection proposes it, and the job reads nothing else."""

import dataclasses
import shlex
import unicodedata
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.contents import Contents
from ...core.escaping import encodable, name_bytes, name_text
from ...errors import DataError, stop
from .matching import PATTERN, is_excluded, match_patterns
from .names import GROUP_NAME
from .patterns import parse
from .split_names import are_several, root_splits, splits_named


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileLayout:
    """The first fields are options. Detection fills in those that the user left out.

    roots       The listed folders: the inputs, then `test_roots` test inputs, then the folder of masks if `mask_root`.
    annotation  A regular expression for listed files that are no examples, such as label files.
    known_as    The name of the detected layout. None if the patterns are the user's.
    splits      The split that each text captured by `{split}` stands for.
    notes       Lines for the summary.
    """

    patterns: tuple[str, ...] = ()
    mask_patterns: tuple[str, ...] = ()
    label_patterns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    label_files: tuple[str, ...] = ()
    split_lists: tuple[tuple[str, str], ...] = ()
    class_file: str | None = None
    split_column: str | None = None

    roots: tuple[str, ...]
    test_roots: int = 0
    mask_root: bool = False
    annotation: str | None = None
    known_as: str | None = None
    splits: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.roots[: len(self.roots) - self.test_roots - self.mask_root]

    @property
    def root_splits(self) -> list[str | None]:
        """The split that each root is as a whole."""
        return [*root_splits(self.inputs), *["test"] * self.test_roots, *[None] * self.mask_root]

    @property
    def pattern_splits(self) -> list[str | None]:
        """The split that each pattern spells out: `train/{label}/*` and `test/*` keep their splits."""
        parsed = list(map(parse, self.mask_patterns + self.patterns))
        named = splits_named(name for pattern in parsed for name in pattern.folders)
        spelled = [next((named[name] for name in pattern.folders if name in named), None) for pattern in parsed]
        count = are_several({split: split for split in spelled if split}) or any("split" in p.captures for p in parsed)
        return spelled if count else [None] * len(parsed)

    @property
    def split_names(self) -> list[str]:
        """The splits that paths give."""
        return sorted(
            filter(
                None,
                {*dict(self.splits).values(), *self.root_splits, *self.pattern_splits, *["train"] * self.test_roots},
            )
        )

    def captures(self, name: str) -> bool:
        return any(name in parse(pattern).captures for pattern in self.patterns)

    def is_annotation(self, files: pa.Table) -> pa.Array:
        if not self.annotation:
            return pa.repeat(False, len(files))
        return pc.match_substring_regex(files["key"].combine_chunks(), self.annotation, ignore_case=True)

    def match(self, files: pa.Table) -> dict[str, pa.Array]:
        """See `match_patterns`. Mask patterns come first, since an image's pattern often fits its mask too."""
        allowed = []
        if self.mask_root:
            in_masks = pc.equal(files["root"].combine_chunks(), len(self.roots) - 1)
            allowed = [in_masks] * len(self.mask_patterns) + [pc.invert(in_masks)] * len(self.patterns)
        return match_patterns(self.mask_patterns + self.patterns, files, self.roots, allowed)

    def read(self, files: pa.Table, unlabeled: str = "no_label") -> pa.Table:
        """Adds `_given`, `_label` and the group, as far as paths give them, and marks the files that are no input."""
        return self.read_matches(files, self.match(files), unlabeled)

    def read_matches(self, files: pa.Table, found: dict[str, pa.Array], unlabeled: str = "no_label") -> pa.Table:
        """A file that the user's patterns pass over is left out. One that detected patterns miss is a reject."""
        ignored = pc.or_(self.is_annotation(files), is_excluded(files, self.exclude, self.roots))
        files = col.skip_where(files, ignored, col.IGNORED)
        missed = found[PATTERN].is_null()
        if not self.known_as:
            files = col.skip_where(files, missed, col.LEFT_OUT)
        elif missed.true_count:
            detail = encodable(
                f"does not fit the layout of the other files: {self._relative().options()}; move it, or --exclude it"
            )
            if self.splits or any(self.pattern_splits):
                keys = zip(col.decoded(files["key"]), missed.to_pylist(), strict=True)
                outside = [is_missed and not splits_named(key.split("/")[:-1]) for key, is_missed in keys]
                files = col.skip_where(files, outside, "outside_splits", detail)
            files = col.skip_where(files, missed, unlabeled, detail)
        if self.split_names:
            files = col.with_column(files, col.GIVEN, self._given(files, found))
        if "group" in found:
            files = col.with_column(files, GROUP_NAME, found["group"])
        return with_labels(files, found["label"]) if "label" in found else files

    def options(self) -> str:
        """As the user would type it."""
        pairs = [(flag, value) for flag, values in self._by_flag().items() for value in values]
        return " ".join(f"--{flag}{'=' if value[0] == '-' else ' '}{shlex.quote(value)}" for flag, value in pairs)

    def added_to(self, contents: Contents) -> Contents:
        """So that the summary, the report and the manifest show how the paths were read."""
        shown = self._relative()
        notes = [f"layout: {self.known_as or 'as given'}: {shown.options()}", *self.notes]
        notes += [f"given splits: {', '.join(self.split_names)}"] * bool(self.split_names)
        entry = {"detected": self.known_as} | {
            flag: list(values) for flag, values in shown._by_flag().items() if values
        }
        return dataclasses.replace(contents, notes=notes + contents.notes, report={"layout": entry} | contents.report)

    def _relative(self) -> "FileLayout":
        """With files named as reports name them, so that a data set does not depend on where its input lay."""

        def short(path: str) -> str:
            inside = (path.removeprefix(root + "/") for root in self.roots if path.startswith(root + "/"))
            return next(inside, path.rpartition("/")[2])

        return dataclasses.replace(
            self,
            label_files=tuple(map(short, self.label_files)),
            split_lists=tuple((split, short(path)) for split, path in self.split_lists),
            class_file=self.class_file and short(self.class_file),
        )

    def _by_flag(self) -> dict[str, tuple[str, ...]]:
        lists = ",".join(f"{split}={path}" for split, path in self.split_lists)
        return {
            "pattern": self.patterns,
            "mask-pattern": self.mask_patterns,
            "label-pattern": self.label_patterns,
            "exclude": self.exclude,
            "label-file": self.label_files,
            "split-column": (self.split_column,) if self.split_column else (),
            "split-list": (lists,) if lists else (),
            "class-file": (self.class_file,) if self.class_file else (),
        }

    def _given(self, files: pa.Table, found: dict[str, pa.Array]) -> pa.Array:
        by_root = pa.array(self.root_splits, pa.string()).take(files["root"].combine_chunks())
        given = pa.array(self.pattern_splits, pa.string()).take(found[PATTERN])
        if "split" in found:
            texts = pa.array([name_bytes(text) for text, _ in self.splits], pa.binary())
            captured = pa.array([split for _, split in self.splits], pa.string()).take(
                pc.index_in(found["split"], texts)
            )
            given = pc.coalesce(captured, given)
        return pc.coalesce(by_root, given, "train")


def unclear(cause: str, choices: Iterable[tuple[str, str]]) -> DataError:
    """The error for an input that could be read in several ways. Each choice has its meaning, and options to paste."""
    return stop(f"{cause}.", {options: meaning for meaning, options in choices})


def with_labels(files: pa.Table, raw: pa.Array) -> pa.Table:
    try:
        labels = raw.cast(pa.string())
        is_plain = not pc.string_is_ascii(labels).false_count
    except pa.ArrowInvalid:
        is_plain = False
    if not is_plain:
        distinct = raw.dictionary_encode()
        texts = [unicodedata.normalize("NFC", name_text(label)) for label in distinct.dictionary.to_pylist()]
        labels = pa.array([text if encodable(text) == text else None for text in texts], pa.string())
        labels = labels.take(distinct.indices)
        is_bad = pc.and_(labels.is_null(), raw.is_valid())
        files = col.skip_where(files, is_bad, "bad_label", "the label is not UTF-8 text; rename it")
    is_empty = pc.equal(labels, "").fill_null(False)
    files = col.skip_where(files, is_empty, "no_label", "the name has nothing where its label should be")
    return col.with_column(files, col.LABEL, labels)
