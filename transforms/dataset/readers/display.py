"""Features and their values in a few words, for `inspect`, `--preview` and report.html."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.schema import Feature, Schema, Shape
from ...errors import Unusable
from .messages import Values
from .pixels import raw_array

Vocabularies = Mapping[str, Sequence[Any]]  # by field
_LISTED_VALUES = 64
_LINE_LETTERS = 100


def summarize(schema: Schema, record: dict[str, Values], vocabularies: Vocabularies) -> dict[str, Any]:
    """JSON values. What is too large to list becomes an object that describes it; so do ids, with their tokens."""
    return {
        feature.name: _summary(feature, record[feature.name].items, vocabularies.get(feature.vocabulary or ""))
        for feature in schema
        if feature.name in record and record[feature.name].dtype == feature.dtype
    }


def spell_value(summary: Any, brief: bool = False) -> str:
    """`brief` leaves out the ids of a list of tokens, and the first values of an array."""
    if isinstance(summary, list):
        return f"[{', '.join(map(spell_value, summary))}]"
    if not isinstance(summary, dict):
        return json.dumps(summary, ensure_ascii=False)
    if "token" in summary:
        return f"{summary['id']} ({spell_token(summary['token'])})"
    if "tokens" in summary:
        tokens = [spell_token(token) for token in summary["tokens"]]
        text = ("" if all(len(token) == 1 for token in tokens) else ", ").join(tokens)
        return text if brief else f"({text}) {summary['ids']}"
    if "shape" in summary:
        kind = summary["dtype"] + spell_shape(summary["shape"])
        return kind if brief or not summary["first"] else f"{kind}, starting {spell_value(summary['first'])}"
    picture = f"{summary['format']} {summary['width']}x{summary['height']}, " if "format" in summary else ""
    return f"{picture}{summary['bytes']:,} bytes"


def spell_token(token: Any) -> str:
    return "<unknown>" if token is None else str(token)


def spell_type(feature: Feature) -> str:
    """Such as `int64[?]` or `bytes: image, uint8[48, 48, 3]`."""
    text = feature.dtype + spell_shape(feature.shape)
    if feature.content != "plain":
        text += f": {feature.content}"
    if feature.decoded_shape:
        text += f", {feature.decoded_dtype}{spell_shape(feature.decoded_shape)}"
    if feature.pad_to is not None:
        text += f", at most {feature.pad_to:,}"
    return text + (f", by vocab/{feature.vocabulary}.json" if feature.vocabulary else "")


def spell_shape(shape: Shape) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]" if shape else ""


def spell_bytes(size: int) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} bytes"


def shorten(text: str, letters: int = _LINE_LETTERS) -> str:
    return text if len(text) <= letters else text[: letters - 3] + "..."


def aligned(pairs: Iterable[tuple[str, str]], indent: str = "  ") -> list[str]:
    rows = list(pairs)
    width = min(40, max((len(name) for name, _ in rows), default=0))
    return [f"{indent}{name:<{width}}  {text}" for name, text in rows]


def _summary(feature: Feature, items: Any, tokens: Sequence[Any] | None) -> Any:
    if feature.dtype == "bytes":
        shown = [_bytes_summary(feature, item) for item in items[:_LISTED_VALUES]]
        if len(items) > _LISTED_VALUES:
            return {"dtype": "bytes", "shape": [len(items)], "first": shown[:4]}
        return shown if feature.shape or len(shown) != 1 else shown[0]
    if tokens is not None and len(feature.shape) < 2:
        ids = (items if feature.dtype == "int64" else np.flatnonzero(items)).tolist()
        named = [tokens[number] if 0 <= number < len(tokens) else None for number in ids]
        return {"ids": ids, "tokens": named} if feature.shape or len(ids) != 1 else {"id": ids[0], "token": named[0]}
    if len(items) > _LISTED_VALUES or len(feature.shape) > 1:
        return _array_summary(items, feature.shape)
    return _numbers(items) if feature.shape or len(items) != 1 else _numbers(items)[0]


def _bytes_summary(feature: Feature, data: bytes) -> Any:
    if feature.content == "text":
        return data.decode(errors="backslashreplace")
    if feature.content == "array":
        return _array_summary(raw_array(feature, data).reshape(-1), feature.decoded_shape)
    if feature.content == "plain":
        return {"bytes": len(data)}
    from ...formats.images.formats import format_of
    from ...formats.images.prepare import open_image

    try:
        source = open_image(data)
    except Unusable:
        return {"bytes": len(data)}
    return {"format": format_of(data), "width": source.width, "height": source.height, "bytes": len(data)}


def _array_summary(flat: np.ndarray, shape: Shape) -> dict[str, Any]:
    rows = len(flat) // max(1, math.prod(size for size in shape if size is not None))
    whole = [rows if size is None else size for size in shape] if shape.count(None) < 2 and shape else [len(flat)]
    return {"dtype": flat.dtype.name, "shape": whole, "first": _numbers(flat[:4])}


def _numbers(items: np.ndarray) -> list[Any]:
    if items.dtype.kind != "f":
        return items.tolist()
    return [float(str(item)) if np.isfinite(item) else str(item) for item in items]  # JSON has no NaN
