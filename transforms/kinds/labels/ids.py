"""Label ids: one for each class, or one for each character."""

import dataclasses
import functools
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.schema import Schema
from ...dataset.manifest import read_manifest
from ...errors import UsageError
from ...stages.fit.vocabulary import Vocabulary, read_vocabulary
from .name_list import read_names
from .settings import LabelSettings

FIELD = "label"
_LARGEST_KEPT_INTEGER = 1_000_000  # the vocabulary has a place for every id below the largest


class FixedIds(NamedTuple):
    by_character: bool
    tokens: list[str | None]


def read_fixed_ids(options: LabelSettings) -> FixedIds | None:
    if options.vocab_from:
        by_character = "label_ids" in Schema.from_json(read_manifest(options.vocab_from)["schema"])
        if options.label_type and by_character != (options.label_type == "chars"):
            raise UsageError(f"--vocab-from {options.vocab_from} was not built with --label-type {options.label_type}")
        return FixedIds(by_character, read_vocabulary(options.vocab_from, FIELD).tokens)
    if options.charset:
        names = list(unicodedata.normalize("NFC", options.charset))
    elif options.classes:
        names = read_names(options.classes, options.encoding)
    else:
        return None
    if not names:
        raise UsageError(f"--classes: {options.classes} lists no class")
    tokens: list[str | None] = list(names)
    if repeated := [token for token, count in Counter(tokens).items() if count > 1]:
        raise UsageError(f"{'--charset' if options.charset else '--classes'} lists {repeated[0]!r} twice")
    return FixedIds(bool(options.charset), tokens)


def reject_unknown(files: pa.Table, fixed: FixedIds) -> pa.Table:
    labels, known = col.optional(files, col.LABEL, pa.string()), set(fixed.tokens)
    distinct = labels.drop_null().unique().to_pylist()
    unknown = [label for label in distinct if not known.issuperset(label if fixed.by_character else [label])]
    listed = ", ".join(map(repr, fixed.tokens[:3])) + (", ..." if len(fixed.tokens) > 3 else "")
    what = f"{'has a character that ' if fixed.by_character else ''}is not among those listed: {listed}"
    details = pc.binary_join_element_wise("the label '", labels, f"' {what}", "")
    return col.skip_where(files, pc.is_in(labels, pa.array(unknown, pa.string())), "unknown_label", details)


def tokens_in(labels: pa.ChunkedArray, by_character: bool) -> list[str]:
    distinct = labels.drop_null().unique().to_pylist()
    return list(set("".join(distinct))) if by_character else distinct


def class_order(classes: list[str]) -> list[str]:
    """Sorted classes as they are, but integers at their own values, with the gaps filled."""
    if not all(re.fullmatch(r"-?[0-9]{1,19}", name) for name in classes):
        return classes
    by_value = {int(name): name for name in classes}
    if len(by_value) < len(classes) or not all(0 <= value <= _LARGEST_KEPT_INTEGER for value in by_value):
        return sorted(classes, key=int)
    return [by_value.get(value, str(value)) for value in range(max(by_value, default=-1) + 1)]


@dataclasses.dataclass(frozen=True)
class LabelIds:
    vocabulary: Vocabulary
    by_character: bool

    def columns(self, labels: pa.Array) -> dict[str, np.ndarray | pa.Array]:
        """An unlabeled image has an empty label, and the id -1 or no ids."""
        text = labels.fill_null("")
        if not self.by_character:
            return {"label": text, "label_id": self.vocabulary.ids(text)}
        points = np.frombuffer("".join(text.to_pylist()).encode("utf-32-le"), np.uint32)
        offsets = np.concatenate([[0], pc.utf8_length(text).to_numpy().cumsum()]).astype(np.int32)
        return {"label": text, "label_ids": pa.ListArray.from_arrays(offsets, self._by_code_point[points])}

    @functools.cached_property
    def _by_code_point(self) -> np.ndarray:
        points = [ord(token or "\0") for token in self.vocabulary.tokens]
        ids = np.zeros(max(points, default=0) + 1, np.int64)
        ids[points] = range(len(points))
        return ids
