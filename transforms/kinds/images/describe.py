"""What the `images` job learns from all its examples."""

import dataclasses
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.contents import Contents
from ...core.escaping import name_text
from ...core.schema import Feature, Schema
from ...core.split_spec import is_train
from ...errors import DataError
from ...stages.fit.vocabulary import Vocabulary
from ...stages.split.assign import in_split
from ..labels.ids import FIELD, FixedIds, LabelIds, class_order, tokens_in
from ..labels.labeler import Labeler
from .conversions import Conversions

_SAMPLES = 4


@dataclasses.dataclass(frozen=True)
class Labeling:
    """All that is decided about labels before a file is opened."""

    labeler: Labeler
    fixed: FixedIds | None

    @property
    def by_character(self) -> bool:
        if self.fixed:
            return self.fixed.by_character
        # Names are often unique, and must not turn into as many classes unless somebody asks for that.
        return (self.labeler.options.label_type or ("chars" if self.labeler.source == "file names" else "")) == "chars"


class ImageTotals(NamedTuple):
    tokens: dict[str, set[str]]  # by split
    sizes: set[tuple[int, int]]  # two are enough to know that they vary
    longest_label: int
    unlabeled: int
    conversions: Conversions
    samples: list[tuple[int, str, str]]  # id, source, label

    @property
    def trained(self) -> set[str]:
        return set().union(*(tokens for split, tokens in self.tokens.items() if is_train(split)))

    @staticmethod
    def of(table: pa.Table, by_character: bool) -> "ImageTotals":
        labeled = col.only(table, col.ID, col.SOURCE, col.LABEL, col.SPLIT).filter(table[col.LABEL].is_valid())
        names = table[col.SPLIT].combine_chunks().dictionary.to_pylist()
        first = labeled.take(pc.bottom_k_unstable(labeled[col.ID].combine_chunks(), _SAMPLES)).to_pylist()
        return ImageTotals(
            {name: set(tokens_in(in_split(labeled, name)[col.LABEL], by_character)) for name in names},
            {(pick(table["height"]).as_py(), pick(table["width"]).as_py()) for pick in (pc.min, pc.max)},
            pc.max(pc.utf8_length(labeled[col.LABEL])).as_py() or 0,
            len(table) - len(labeled),
            Conversions.of(table),
            [(row[col.ID], name_text(row[col.SOURCE]), row[col.LABEL]) for row in first],
        )

    @staticmethod
    def merge(parts: "list[ImageTotals]") -> "ImageTotals":
        tokens: dict[str, set[str]] = {}
        for part in parts:
            for split, found in part.tokens.items():
                tokens.setdefault(split, set()).update(found)
        return ImageTotals(
            tokens,
            set(sorted(set().union(*(part.sizes for part in parts)))[:2]),
            max(part.longest_label for part in parts),
            sum(part.unlabeled for part in parts),
            Conversions.merge([part.conversions for part in parts]),
            sorted(sample for part in parts for sample in part.samples)[:_SAMPLES],
        )


def describe(totals: ImageTotals, seen: Vocabulary, labeling: Labeling) -> Contents[LabelIds]:
    by_character, source = labeling.by_character, labeling.labeler.source
    _check_shared_labels(totals, labeling)
    found = [token for token in seen.tokens if token is not None]
    tokens = list(labeling.fixed.tokens if labeling.fixed else found if by_character else class_order(found))
    height, width = min(totals.sizes) if len(totals.sizes) == 1 else (None, None)
    ids = (
        Feature("label_ids", "int64", (None,), vocabulary=FIELD, pad_to=totals.longest_label)
        if by_character
        else Feature("label_id", "int64", vocabulary=FIELD)
    )
    image = Feature("image", "bytes", content="image", decoded_shape=(height, width, 3))
    schema = Schema([image, Feature("label", "bytes", content="text"), ids, Feature("key", "bytes", content="text")])

    kind = "characters (see --label-type)" if by_character else "classes"
    notes = [f"labels: from {source}; {kind}: {len(tokens):,}"]
    notes += [f"  {name} -> {label}" for _, name, label in totals.samples]
    if splits := labeling.labeler.layout.splits:
        notes.append(f"split folders: {', '.join(splits)}")
    notes += [] if by_character or labeling.labeler.options.preview else _doubts(totals, found)
    if totals.unlabeled:
        notes.append(f"unlabeled test images: {totals.unlabeled:,}")
    report = {"labels_from": source, "unlabeled": totals.unlabeled}
    return Contents(
        schema,
        {FIELD: tokens},
        report=report,
        notes=notes,
        has_classes=not by_character,
        encoder=LabelIds(Vocabulary(tokens), by_character),
    )


def _doubts(totals: ImageTotals, classes: list[str]) -> list[str]:
    """Signs of a misspelt class. They cannot be errors: `a` and `A` may well be two."""
    spellings = Counter(name.casefold() for name in classes)
    doubtful = {
        "classes that train lacks": set(classes) - totals.trained if totals.trained else set(),
        "classes that differ only in letter case": {name for name in classes if spellings[name.casefold()] > 1},
    }
    return [f"{doubt}: {_some(names)}" for doubt, names in doubtful.items() if names]


def _some(names: set[str]) -> str:
    return ", ".join(map(repr, sorted(names)[:_SAMPLES])) + (", ..." if len(names) > _SAMPLES else "")


def _check_shared_labels(totals: ImageTotals, labeling: Labeling) -> None:
    options = labeling.labeler.options
    train = totals.trained
    is_ours = not labeling.labeler.layout.splits and not options.split_list
    # Whoever groups by class asks for classes that train has not seen, and a few characters prove nothing.
    if not train or options.preview or (is_ours and (labeling.by_character or options.group_by in ("label", "folder"))):
        return
    for split, tokens in sorted(totals.tokens.items()):
        if tokens and not tokens & train:
            theirs, ours = _some(tokens), _some(train)
            raise DataError(
                f"the {split} split shares no {'character' if labeling.by_character else 'class'} with train: it has "
                f"{theirs}, where train has {ours}. Labels come from {labeling.labeler.source}; see --label-regex, "
                "--test-label-regex and --unlabeled-test."
            )
