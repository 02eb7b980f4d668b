"""What is learned from the labels of all examples: their ids, and whether a guess about them was wrong."""

from collections import Counter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core import limits
from ...core.escaping import name_text
from ...core.split_spec import is_train
from ...errors import DataError
from ...stages.fit.vocabulary import Vocabulary, has_vocabulary, read_vocabulary
from ...stages.split.assign import in_split
from ..layouts.file_layout import unclear
from .features import LabelFeatures, cell_kinds, column_feature
from .ids import FIELD, ID_FEATURES, class_order, tokens_of
from .labeler import COLUMN, PARSED, Labeler

_SAMPLES = 4
_FEW_IMAGES = 20  # below this, a class for each image proves nothing
_NO_SPLIT = ""
_TOKEN_NAMES = {"class": "classes", "chars": "characters (see --label-type)", "tags": "tags"}


class LabelTotals(NamedTuple):
    tokens: dict[str, Counter[str]]  # by split: how many images have each class or tag; characters are only listed
    longest: int
    labeled: int
    unlabeled: int
    samples: list[tuple[int, str, str]]  # id, source, label
    cells: set[tuple[str, str]]  # each other column, with each kind of cell that it has

    @property
    def trained(self) -> set[str]:
        return set().union(*(tokens for split, tokens in self.tokens.items() if is_train(split)))

    @staticmethod
    def of(table: pa.Table, labeler: Labeler) -> "LabelTotals":
        labeled = col.only(table, col.ID, col.SOURCE, col.LABEL, col.SPLIT, PARSED).filter(table[col.LABEL].is_valid())
        parts = {name: in_split(labeled, name) for name in table[col.SPLIT].combine_chunks().dictionary.to_pylist()}
        parts[_NO_SPLIT] = labeled.filter(labeled[col.SPLIT].is_null())
        first = labeled.take(pc.bottom_k_unstable(labeled[col.ID].combine_chunks(), _SAMPLES)).to_pylist()
        return LabelTotals(
            {name: _count_tokens(part, labeler.kind) for name, part in parts.items() if len(part)},
            pc.max(pc.utf8_length(labeled[col.LABEL])).as_py() or 0,
            len(labeled),
            len(table) - len(labeled),
            [(row[col.ID], name_text(row[col.SOURCE]), row[col.LABEL]) for row in first],
            {(name, kind) for name in labeler.settings.columns for kind in cell_kinds(table[COLUMN + name])},
        )

    @staticmethod
    def merge(parts: "list[LabelTotals]") -> "LabelTotals":
        tokens: dict[str, Counter[str]] = {}
        for part in parts:
            for split, found in part.tokens.items():
                tokens.setdefault(split, Counter()).update(found)
        return LabelTotals(
            tokens,
            max(part.longest for part in parts),
            sum(part.labeled for part in parts),
            sum(part.unlabeled for part in parts),
            sorted(sample for part in parts for sample in part.samples)[:_SAMPLES],
            set().union(*(part.cells for part in parts)),
        )


class Labels(NamedTuple):
    encoder: LabelFeatures
    vocabularies: dict[str, list[str | None]]
    notes: list[str]
    report: dict[str, Any]


def describe_labels(totals: LabelTotals, labeler: Labeler, output: str, is_preview: bool) -> Labels:
    """`output` may hold the data set that this one replaces."""
    kind, settings = labeler.kind, labeler.settings
    found = sorted(set(labeler.tags if not labeler.fixed else ()).union(*totals.tokens.values()))
    tokens: list[str | None] = list(class_order(found) if kind == "class" else found)
    if labeler.fixed:
        tokens = Vocabulary(labeler.fixed.tokens).extended(Vocabulary(found)).tokens
    if kind == "tags" and not 0 < len(tokens) <= limits.MULTI_HOT_WIDTH:
        raise DataError(f"there are {len(tokens):,} tags, where label_hot holds 1 to {limits.MULTI_HOT_WIDTH:,}")
    if not is_preview:
        _check_classes(totals, labeler, found)

    counted = f"{_TOKEN_NAMES[kind]}: {len(tokens):,}" if kind in ID_FEATURES else f"type: {kind}"
    cut = f", cut at {labeler.tag_separator!r}" if labeler.tag_separator else ""
    notes = ["labels: none" if kind == "none" else f"labels: from {labeler.source}; {counted}{cut}"]
    notes += [f"  {name} -> {label[:60]}" for _, name, label in totals.samples]
    if kind in ("class", "tags") and not is_preview:
        notes += _doubts(totals, found, _TOKEN_NAMES[kind])
    notes += _renumbered(tokens, output) if kind in ID_FEATURES else []
    if totals.unlabeled and kind != "none":
        notes.append(f"unlabeled test images: {totals.unlabeled:,}")
    report = {"labels_from": labeler.source, "label_type": kind, "unlabeled": totals.unlabeled}
    if kind == "tags":
        by_split = sorted(item for item in totals.tokens.items() if item[0] != _NO_SPLIT)
        report["tags"] = {split: dict(sorted(counts.items())) for split, counts in by_split}
    others = (column_feature(name, {k for own, k in totals.cells if own == name}) for name in settings.columns)
    encoder = LabelFeatures(kind, Vocabulary(tokens), totals.longest, tuple(others))
    return Labels(encoder, {FIELD: tokens} if kind in ID_FEATURES else {}, notes, report)


def _count_tokens(table: pa.Table, kind: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    if kind == "chars":
        counts.update(set("".join(table[col.LABEL].to_pylist())))
    elif kind in ID_FEATURES:
        labels, times = table[PARSED if kind == "tags" else col.LABEL].value_counts().flatten()
        for label, number in zip(labels.to_pylist(), times.to_pylist(), strict=True):
            counts.update(dict.fromkeys(tokens_of(label, kind), number))
    return counts


def _doubts(totals: LabelTotals, found: list[str], what: str) -> list[str]:
    """Signs of a misspelt class. They cannot be errors: `a` and `A` may well be two."""
    spellings = Counter(name.casefold() for name in found)
    doubtful = {
        "that train lacks": set(found) - totals.trained if totals.trained else set(),
        "that differ only in letter case": {name for name in found if spellings[name.casefold()] > 1},
    }
    return [f"{what} {doubt}: {_some(names)}" for doubt, names in doubtful.items() if names]


def _renumbered(tokens: list[str | None], output: str) -> list[str]:
    old = read_vocabulary(output, FIELD).tokens if has_vocabulary(output, FIELD) else []
    ids = {token: id_ for id_, token in enumerate(tokens)}
    moved = [(token, id_) for id_, token in enumerate(old) if ids.get(token, id_) != id_]
    if not moved:
        return []
    token, id_ = moved[0]
    return [
        f"label ids were renumbered: {len(moved):,} differ from those of the replaced data set, such as {token!r}, "
        f"{id_} -> {ids[token]}. To keep ids, use --vocab-from with --extend-vocab."
    ]


def _some(names: set[str]) -> str:
    return ", ".join(map(repr, sorted(names)[:_SAMPLES])) + (", ..." if len(names) > _SAMPLES else "")


def _check_classes(totals: LabelTotals, labeler: Labeler, found: list[str]) -> None:
    settings, kind, train = labeler.settings, labeler.kind, totals.trained
    is_guess = kind == "class" and not (settings.label_type or labeler.fixed or labeler.layout.known_as is None)
    if is_guess and totals.labeled >= _FEW_IMAGES and len(found) > 0.9 * totals.labeled:
        meanings = {"text": "free text", "chars": "strings to spell", "float": "numbers", "class": "classes after all"}
        raise unclear(
            f"{totals.labeled:,} images would have {len(found):,} classes from {labeler.source}: {_some(set(found))}",
            [(f"if they are {meaning}", f"--label-type {name}") for name, meaning in meanings.items()],
        )
    are_ours = not (labeler.layout.split_names or labeler.layout.split_lists or labeler.layout.split_column)
    # Whoever groups by class asks for classes that train has not seen, and a few characters prove nothing.
    if (
        not train
        or settings.disjoint_classes
        or (are_ours and (kind == "chars" or settings.group_by in ("label", "folder")))
    ):
        return
    for split, tokens in sorted(totals.tokens.items()):
        is_too_small = are_ours and tokens.total() < _FEW_IMAGES
        if split != _NO_SPLIT and tokens and not is_too_small and not train.intersection(tokens):
            choices = [("if that is meant, as in re-identification", "--disjoint-classes")]
            choices += [("if test has no labels", "--unlabeled-test")] * (split == "test")
            raise unclear(
                f"the {split} split shares no {'character' if kind == 'chars' else 'class'} with train: it has "
                f"{_some(set(tokens))}, where train has {_some(train)}. Labels come from {labeler.source}; see "
                "--pattern, --label-regex and --test-label-regex",
                choices,
            )
