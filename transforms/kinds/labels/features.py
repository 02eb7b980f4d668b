"""The features that hold an image's label, and the other columns of its label file."""

import dataclasses
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.schema import Feature
from ...stages.fit.vocabulary import Vocabulary
from .ids import FIELD
from .label_types import NUMBER, TAG_MARK
from .labeler import COLUMN, PARSED

# What a column's cells may be. The last that a column has decides its type.
_CELL_KINDS = {"gap": "^$", "small": r"^-?(?:0|[1-9][0-9]{0,6})$", "large": r"^-?[1-9][0-9]{7,17}$"}
_CODE = r"^[-+]?[0-9]+$|^0[0-9]|^[0-9]+[eE][0-9]+$"  # 007, 31E01 or twenty digits: as a number it would not be exact


def cell_kinds(cells: pa.ChunkedArray) -> set[str]:
    distinct, kinds = cells.fill_null("").unique(), set()
    for kind, regex in (*_CELL_KINDS.items(), ("text", _CODE), ("decimal", f"^{NUMBER}$"), ("text", "")):
        matches = pc.match_substring_regex(distinct, regex)
        kinds |= {kind} if matches.true_count else set()
        distinct = distinct.filter(pc.invert(matches))
    return kinds


def column_feature(name: str, kinds: set[str]) -> Feature:
    """Whole numbers are int64; with gaps or decimals, float32 with NaN; and text where that would change a value."""
    if kinds <= {"small", "large"}:
        return Feature(name, "int64")
    is_float = kinds <= {"gap", "small", "decimal"} or (
        kinds <= {"gap", "small", "large", "decimal"} and "decimal" in kinds
    )
    return Feature(name, "float32") if is_float and kinds != {"gap"} else Feature(name, "bytes", content="text")


@dataclasses.dataclass(frozen=True)
class LabelFeatures:
    kind: str
    vocabulary: Vocabulary
    longest_label: int
    others: tuple[Feature, ...]

    @property
    def features(self) -> list[Feature]:
        by_kind = {
            "class": [Feature("label_id", "int64", vocabulary=FIELD)],
            "chars": [Feature("label_ids", "int64", (None,), vocabulary=FIELD, pad_to=self.longest_label)],
            "tags": [Feature("label_hot", "float32", (len(self.vocabulary),), vocabulary=FIELD)],
            "float": [Feature("label_value", "float32")],
        }
        text = [Feature("label", "bytes", content="text")] * (self.kind != "none")
        return [*text, *by_kind.get(self.kind, []), *self.others]

    def columns(self, examples: pa.Table) -> dict[str, np.ndarray | pa.Array]:
        """An unlabeled image has an empty label; and the id -1, no ids, no tags or NaN."""
        text = examples[col.LABEL].combine_chunks().fill_null("")
        columns = {f.name: _typed(examples[COLUMN + f.name].combine_chunks(), f.dtype) for f in self.others}
        if self.kind == "class":
            columns["label_id"] = self.vocabulary.ids(text)
        elif self.kind == "chars":
            points = np.frombuffer("".join(text.to_pylist()).encode("utf-32-le"), np.uint32)
            offsets = np.concatenate([[0], pc.utf8_length(text).to_numpy().cumsum()]).astype(np.int32)
            columns["label_ids"] = pa.ListArray.from_arrays(offsets, self._by_code_point[points])
        elif self.kind == "tags":
            tags = pc.split_pattern(examples[PARSED].combine_chunks().fill_null(""), TAG_MARK)
            rows, ids = pc.list_parent_indices(tags).to_numpy(), self.vocabulary.ids(tags.flatten())
            columns["label_hot"] = hot = np.zeros((len(text), len(self.vocabulary)), np.float32)
            hot[rows[ids >= 0], ids[ids >= 0]] = 1
        elif self.kind == "float":
            columns["label_value"] = _typed(examples[PARSED].combine_chunks(), "float32")
        return columns | {"label": text}

    @functools.cached_property
    def _by_code_point(self) -> np.ndarray:
        points = [ord(token or "\0") for token in self.vocabulary.tokens]
        ids = np.zeros(max(points, default=0) + 1, np.int64)
        ids[points] = range(len(points))
        return ids


def _typed(cells: pa.Array, dtype: str) -> pa.Array:
    cells = cells.fill_null("")
    if dtype == "float32":
        return pc.if_else(pc.equal(cells, ""), "nan", pc.utf8_ltrim(cells, "+")).cast(pa.float32())
    return cells.cast(pa.int64()) if dtype == "int64" else cells
