"""Label ids: one for each class, tag or character."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ... import storage
from ...core.schema import Schema
from ...dataset.manifest import read_manifest
from ...errors import UsageError
from ...stages.fit.vocabulary import read_vocabulary
from .label_types import TAG_MARK
from .name_list import read_names
from .settings import LabelSettings

FIELD = "label"
ID_FEATURES = {"class": "label_id", "chars": "label_ids", "tags": "label_hot"}
_LARGEST_KEPT_INTEGER = 1_000_000  # the vocabulary has a place for every id below the largest
_NUMBERED = [
    re.compile(r'(?P<id>\d{1,6})\s*[\s,;:]\s*"?(?P<name>.+?)"?'),
    re.compile(r'"?(?P<name>.+?)"?\s*[\t,;:]\s*(?P<id>\d{1,6})'),
]


class FixedIds(NamedTuple):
    kind: str
    tokens: list[str | None]
    by_number: dict[str, str]  # the class that a label such as "7" stands for, where the list has ids


def read_fixed_ids(settings: LabelSettings, seen: Collection[str] = ()) -> FixedIds | None:
    """`seen` has names that occur in the input: beside a folder `0 birch`, that line of a class list is a name."""
    if settings.vocab_from:
        schema = Schema.from_json(read_manifest(settings.vocab_from)["schema"])
        kind = next((kind for kind, feature in ID_FEATURES.items() if feature in schema), None)
        if not kind or (settings.label_type or kind) != kind:
            raise UsageError(
                f"--vocab-from {settings.vocab_from} was not built with --label-type {settings.label_type or 'class'}"
            )
        return FixedIds(kind, read_vocabulary(settings.vocab_from, FIELD).tokens, {})
    if settings.charset:
        names, flag = list(unicodedata.normalize("NFC", settings.charset)), "--charset"
    elif settings.classes:
        names, flag = read_names(settings.classes, settings.encoding), "--classes"
    else:
        return None
    if not names:
        raise UsageError(f"--classes: {settings.classes} lists no class")
    by_id = _numbered(names) if storage.is_path(settings.classes) and not any(name in seen for name in names) else {}
    names = [by_id.get(id_, f"<unused {id_}>") for id_ in range(max(by_id) + 1)] if by_id else names
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise UsageError(f"{flag} lists {repeated[0]!r} twice")
    listed = set(names)
    by_number = {str(id_): name for id_, name in by_id.items() if str(id_) not in listed}
    return FixedIds("chars" if settings.charset else "class", list(names), by_number)


def _numbered(lines: list[str]) -> dict[int, str]:
    """The classes by id, if every line has one, as in `0 ash` or `ash,0`. A first `id,name` is a header."""
    lines = (
        lines[1:]
        if re.search(r"\b(?:id|index|idx|\w+_?id)\b", lines[0], re.IGNORECASE) and not re.search(r"\d", lines[0])
        else lines
    )
    for form in _NUMBERED:
        matches = [match for line in lines if (match := form.fullmatch(line))]
        if lines and len(matches) == len(lines):
            if repeated := [id_ for id_, times in Counter(int(match["id"]) for match in matches).items() if times > 1]:
                raise UsageError(f"--classes gives the id {repeated[0]} to two classes")
            return {int(match["id"]): match["name"] for match in matches}
    return {}


def reject_unknown(files: pa.Table, labels: pa.ChunkedArray, fixed: FixedIds) -> pa.Table:
    known = set(fixed.tokens)
    distinct = labels.drop_null().unique().to_pylist()
    unknown = [label for label in distinct if not known.issuperset(tokens_of(label, fixed.kind))]
    listed = ", ".join(map(repr, fixed.tokens[:3])) + (", ..." if len(fixed.tokens) > 3 else "")
    part = {"chars": "has a character that ", "tags": "has a tag that "}.get(fixed.kind, "")
    what = f"' {part}is not among those listed: {listed}"
    details = pc.binary_join_element_wise("the label '", files[col.LABEL].combine_chunks(), what, "")
    is_unknown = pc.is_in(labels.combine_chunks(), pa.array(unknown, pa.string()))
    return col.skip_where(files, is_unknown, "unknown_label", details)


def tokens_of(label: str, kind: str) -> Collection[str]:
    return label if kind == "chars" else set(label.split(TAG_MARK)) - {""} if kind == "tags" else [label]


def class_order(classes: list[str]) -> list[str]:
    """Sorted classes as they are, but integers at their own values, with the gaps filled."""
    if not all(re.fullmatch(r"-?[0-9]{1,19}", name) for name in classes):
        return classes
    by_value = {int(name): name for name in classes}
    if len(by_value) < len(classes) or not all(0 <= value <= _LARGEST_KEPT_INTEGER for value in by_value):
        return sorted(classes, key=int)
    return [by_value.get(value, str(value)) for value in range(max(by_value, default=-1) + 1)]
