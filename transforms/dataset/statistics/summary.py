"""The summary of one feature: how it is made from cells, merged, saved and reported."""

import base64
import dataclasses
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.schema import Feature, Schema
from ..example import offsets_of
from .cells import Cells
from .numbers import Numbers
from .pictures import Pictures
from .tokens import Texts, Tokens

_WIDEST_ROW = 256  # numbers. Of a wider feature, only each shard's first values are looked at.


@dataclasses.dataclass(frozen=True)
class Summary:
    examples: int
    missing: int  # examples without a value
    lengths: Numbers | None = None
    values: Numbers | Tokens | Texts | Pictures | None = None

    @staticmethod
    def merge(parts: "Sequence[Summary]") -> "Summary":
        def merged(some: list[Any]) -> Any:
            some = [one for one in some if one is not None]
            return type(some[0]).merge(some) if some else None

        totals = sum(part.examples for part in parts), sum(part.missing for part in parts)
        return Summary(*totals, merged([part.lengths for part in parts]), merged([part.values for part in parts]))

    def to_report(self, feature: Feature, tokens: Sequence[Any] | None) -> dict[str, Any]:
        report: dict[str, Any] = {"count": self.examples - self.missing, "missing": self.missing}
        values, is_list = self.values, self.lengths is not None
        if isinstance(values, Numbers):
            if is_list:
                report |= {"values": values.count + values.infinite, "missing_values": values.missing}
            report |= ({"sampled": True} if is_sampled(feature) else {}) | values.to_report()
        elif isinstance(values, Tokens):
            report |= ({"values": values.total} if is_list else {}) | values.to_report(tokens or ())
        elif isinstance(values, Pictures):
            report |= values.to_report(feature)
        elif values:
            report |= values.to_report()
        return report | ({"lengths": {"count": self.lengths.count} | self.lengths.to_report()} if self.lengths else {})


Summaries = dict[str, Summary]  # by feature
_KINDS = {kind.__name__: kind for kind in (Summary, Numbers, Tokens, Texts, Pictures)}


def is_sampled(feature: Feature) -> bool:
    if feature.content == "array":
        return True
    is_number = feature.dtype != "bytes" and not feature.vocabulary
    return is_number and math.prod(size or 1 for size in feature.shape) > _WIDEST_ROW


def summarize(
    feature: Feature,
    cells: Cells,
    weights: np.ndarray | None = None,
    vocabulary: tuple[int, int] | None = None,
    missing_value: float | None = None,
) -> Summary:
    """`weights` says how many examples each row stands for. `vocabulary` is its size and the id of its null."""
    values, lengths = cells
    each = weights if weights is None or lengths is None else np.repeat(weights, lengths)
    found: Numbers | Tokens | Texts | None
    if feature.dtype == "bytes":
        sizes = np.diff(offsets_of(values))
        found = Texts.of(values, sizes, each) if feature.content == "text" else None
        lengths = sizes if lengths is None else lengths
    else:
        found = Tokens.of(values, each, *vocabulary) if vocabulary else Numbers.of(values, each, missing_value)
        if lengths is None:
            return Summary(cells.rows if weights is None else int(weights.sum()), found.missing, None, found)
    return dataclasses.replace(of_lengths(lengths, weights), values=found)


def of_lengths(lengths: np.ndarray, weights: np.ndarray | None = None) -> Summary:
    """An empty list or text counts as missing."""
    found = Numbers.of(lengths.astype(np.int64), weights)
    return Summary(found.count, found.count - int(found.weights.sum()), found)


def merge_summaries(parts: Sequence[Summaries]) -> Summaries:
    """Floating-point sums depend on the order of the parts, so callers keep to that of the shards."""
    return {name: Summary.merge([part[name] for part in parts]) for name in parts[0]}


def features_report(
    schema: Iterable[Feature] | Schema,
    by_split: Mapping[str, Summaries],
    vocabularies: Mapping[str, Sequence[Any]],
    missing_values: Mapping[str, float],
) -> dict[str, dict[str, Any]]:
    """The `features` of report.json."""
    return {
        feature.name: {
            split: summaries[feature.name].to_report(feature, vocabularies.get(feature.vocabulary or ""))
            | ({"missing_value": missing_values[feature.name]} if feature.name in missing_values else {})
            for split, summaries in by_split.items()
        }
        for feature in schema
        if by_split
    }


def dump_summaries(summaries: Summaries) -> bytes:
    """One line of JSON, from which every number comes back exactly."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"": ["array", value.dtype.str, value.shape, base64.b64encode(value.tobytes()).decode()]}
        return {"": [type(value).__name__, *(getattr(value, field.name) for field in dataclasses.fields(value))]}

    return json.dumps(list(summaries.items()), default=plain).encode() + b"\n"


def load_summaries(line: bytes) -> Summaries:
    def revived(found: dict[str, Any]) -> Any:
        if "" not in found:  # the counts of texts never have the empty one
            return found
        kind, *fields = found[""]
        if kind == "array":
            return np.frombuffer(base64.b64decode(fields[2]), fields[0]).reshape(fields[1])
        return _KINDS[kind](*fields)

    return dict(json.loads(line, object_hook=revived))
