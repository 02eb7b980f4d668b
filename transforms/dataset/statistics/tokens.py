"""How often each id of a vocabulary occurs, and each value of a text feature that has few."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .numbers import tally

COMMONEST = 50
_KEPT_IDS = 1 << 18
_KEPT_TEXTS, _LONGEST_TEXT = 1000, 200


@dataclasses.dataclass(frozen=True)
class Tokens:
    ids: np.ndarray
    counts: np.ndarray
    total: int
    missing: int  # the id -1
    unknown: int  # every id that names no token, -1 included
    is_exact: bool  # else rare ids were dropped on the way, and the counts of the others may be too low

    @staticmethod
    def of(ids: np.ndarray, weights: np.ndarray | None, size: int, unknown_id: int) -> "Tokens":
        """`size` is that of the vocabulary, and `unknown_id` the place of its null, or -1."""
        ids, counts = tally(ids, weights)
        is_known = (ids >= 0) & (ids < size) & (ids != unknown_id)
        totals = int(counts.sum()), int(counts[ids < 0].sum()), int(counts[~is_known].sum())
        return Tokens(ids[is_known], counts[is_known], *totals, True)

    @staticmethod
    def merge(parts: "Sequence[Tokens]") -> "Tokens":
        ids, counts = tally(np.concatenate([p.ids for p in parts]), np.concatenate([p.counts for p in parts]))
        is_exact = all(part.is_exact for part in parts) and len(ids) <= _KEPT_IDS
        kept = _largest(counts, _KEPT_IDS) if len(ids) > _KEPT_IDS else slice(None)
        totals = sum(p.total for p in parts), sum(p.missing for p in parts), sum(p.unknown for p in parts)
        return Tokens(ids[kept], counts[kept], *totals, is_exact)

    def to_report(self, tokens: Sequence[Any]) -> dict[str, Any]:
        top = _largest(self.counts, COMMONEST)
        pairs = zip(self.ids[top].tolist(), self.counts[top].tolist(), strict=True)
        return {
            "distinct": len(self.ids) if self.is_exact else None,
            "unknown": self.unknown,
            "unknown_share": round(self.unknown / max(1, self.total), 9),
            "commonest": [{"token": tokens[number], "id": number, "count": count} for number, count in pairs],
        }


@dataclasses.dataclass(frozen=True)
class Texts:
    counts: dict[str, int] | None  # None: the texts are too many or too long to be categories

    @staticmethod
    def of(texts: pa.BinaryArray, sizes: np.ndarray, weights: np.ndarray | None) -> "Texts":
        if sizes.max(initial=0) > _LONGEST_TEXT or len(pc.unique(texts[: 2 * _KEPT_TEXTS])) > _KEPT_TEXTS:
            return Texts(None)
        coded = texts.dictionary_encode()
        if len(coded.dictionary) > _KEPT_TEXTS:
            return Texts(None)
        counts = np.bincount(coded.indices.to_numpy(), weights).astype(np.int64).tolist()
        pairs = zip(coded.dictionary.to_pylist(), counts, strict=True)
        return Texts({text.decode(errors="surrogateescape"): count for text, count in pairs if text})

    @staticmethod
    def merge(parts: "Sequence[Texts]") -> "Texts":
        counts = collections.Counter[str]()
        for part in parts:
            counts.update(part.counts)
            if part.counts is None or len(counts) > _KEPT_TEXTS:
                return Texts(None)
        return Texts(dict(counts))

    def to_report(self) -> dict[str, Any]:
        """Texts that never repeat are names, not categories."""
        if self.counts is None or set(self.counts.values()) == {1}:
            return {}
        top = sorted(self.counts.items(), key=lambda pair: (-pair[1], pair[0]))[:COMMONEST]
        return {"distinct": len(self.counts), "commonest": [{"token": text, "count": count} for text, count in top]}


def unknown_id_of(tokens: Sequence[Any]) -> int:
    """A Vocabulary knows it without a pass over its tokens."""
    if hasattr(tokens, "unknown_id"):
        return tokens.unknown_id
    return tokens.index(None) if None in tokens else -1


def _largest(counts: np.ndarray, limit: int) -> np.ndarray:
    return np.argsort(-counts, kind="stable")[:limit]
