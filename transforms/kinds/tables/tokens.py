"""Text cells to tokens, and tokens to counts or to features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import farmhash
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...dataset.example import offsets_of
from ...stages.fit.vocabulary import Vocabulary, merge_counts
from .config import Field, Tokenizer

BETWEEN_WORDS = r"[^\p{L}\p{M}\p{N}_]+"


class Tokens(NamedTuple):
    flat: pa.Array
    offsets: np.ndarray  # cell i has the tokens from offsets[i] to offsets[i + 1]


def tokenize(field: Field, cells: pa.Array) -> Tokens:
    """Tokens are trimmed, renamed, dropped if empty or ignored, and capped. `strip: false` keeps empty ones."""
    tokenizer = field.tokenizer
    cells = pc.utf8_lower(cells) if tokenizer.lower else cells
    if tokenizer.type == "char_based":
        flat, offsets = _characters(cells)
    elif tokenizer.type == "words":
        lists = pc.split_pattern(pc.replace_substring_regex(cells, BETWEEN_WORDS, " "), " ")
        flat, offsets = lists.flatten(), lists.offsets.to_numpy()
    elif tokenizer.type == "split":
        lists = pc.split_pattern(cells, tokenizer.delimiter)
        flat, offsets = lists.flatten(), lists.offsets.to_numpy()
        flat = pc.utf8_trim_whitespace(flat) if field.strip else flat
    else:
        flat, offsets = cells, np.arange(len(cells) + 1)
    if tokenizer.trim:
        flat = pc.utf8_trim(flat, tokenizer.trim)
    if tokenizer.renames:
        old, new = (pa.array(tokens) for tokens in zip(*tokenizer.renames, strict=True))
        flat = pc.coalesce(new.take(pc.index_in(flat, old)), flat)
    kept = np.diff(offsets_of(flat)) >= int(drops_empty(field))
    if tokenizer.ignore:
        kept &= ~np.asarray(pc.is_in(flat, pa.array(tokenizer.ignore)))
    if tokenizer.max_length:
        before = np.append(0, np.cumsum(kept))
        kept &= before[:-1] - np.repeat(before[offsets[:-1]], np.diff(offsets)) < tokenizer.max_length
    if kept.all():
        return Tokens(flat, offsets)
    return Tokens(flat.filter(kept), np.append(0, np.cumsum(kept))[offsets])


def identities(field: Field, values: pa.Array) -> pa.Array:
    """The values, but equal where `lower`, `trim` or `map` gives two spellings one id."""
    tokenizer = field.tokenizer
    if tokenizer.type != "whole_content" or not (tokenizer.lower or tokenizer.trim or tokenizer.renames):
        return values
    return tokenize(replace(field, strip=False, tokenizer=replace(tokenizer, ignore=())), values).flat


def drops_empty(field: Field) -> bool:
    return field.strip or field.tokenizer.type == "words"


def count_tokens(
    field: Field, cells: pa.Array, parts: Sequence[np.ndarray], places: np.ndarray | None, room: int
) -> tuple[list[pa.Table], int]:
    """Input for `merge_counts` from each part (a mask of the cells), and the most tokens that a cell has.

    `places` order the cells, and leave `room` for the tokens of each.
    """
    distinct = cells.dictionary_encode()
    indices, size = distinct.indices.to_numpy(), len(distinct.dictionary)
    flat, offsets = tokenize(field, distinct.dictionary.cast(pa.string()))
    cell = np.repeat(np.arange(size), np.diff(offsets))
    tables = []
    for chosen in parts:
        counts, firsts = np.bincount(indices[chosen], minlength=size)[cell], np.zeros(len(flat), np.int64)
        if places is not None:
            least = np.full(size, np.iinfo(np.int64).max - room)
            np.minimum.at(least, indices[chosen], places[chosen])
            firsts = least[cell] + np.minimum(np.arange(len(flat)) - offsets[cell], room - 1)
        table = pa.table({"token": flat.cast(pa.large_string()), "count": counts, "first": firsts}).filter(counts > 0)
        tables.append(table if field.tokenizer == Tokenizer() else merge_counts([table]))
    return tables, int(np.diff(offsets).max())


def to_feature(field: Field, values: pa.Array, vocabulary: Vocabulary | None) -> pa.Array:
    """Parsed values as the records hold them."""
    if field.index_of and vocabulary is not None:
        return pa.array(vocabulary.ids(values))
    if vocabulary is None and field.type != "hash":
        return values
    flat, offsets = tokenize(field, values)
    ids = _buckets(flat, field.buckets) if vocabulary is None else vocabulary.ids(flat)
    if vocabulary is not None and field.type == "one_hot_dense":
        hot = np.zeros((len(values), len(vocabulary)), np.float32)
        rows = np.repeat(np.arange(len(values)), np.diff(offsets))
        hot[rows[ids >= 0], ids[ids >= 0]] = 1
        return pa.ListArray.from_arrays(np.arange(len(values) + 1) * len(vocabulary), hot.ravel())
    if field.is_list:
        return pa.ListArray.from_arrays(offsets, ids)
    if len(flat) == len(values) and field.tokenizer.type == "whole_content":
        return pa.array(ids)
    none = -1 if vocabulary is None else vocabulary.unknown_id
    return pa.array(np.where(np.diff(offsets) > 0, np.append(ids, none)[offsets[:-1]], none))


def _characters(cells: pa.Array) -> Tokens:
    """Cuts the cells' own buffer before each byte that starts a UTF-8 character."""
    bounds, text = offsets_of(cells), cells.buffers()[2]
    text = (text or pa.py_buffer(b""))[int(bounds[0]) : int(bounds[-1])]
    starts = np.flatnonzero(np.frombuffer(text, np.uint8) & 0xC0 != 0x80)
    cuts = np.append(starts, len(text)).astype(np.int32)
    flat = pa.StringArray.from_buffers(len(starts), pa.py_buffer(cuts), text)
    return Tokens(flat, np.searchsorted(cuts, bounds - bounds[0]))


def _buckets(tokens: pa.Array, buckets: int) -> np.ndarray:
    """The same as tf.strings.to_hash_bucket_fast."""
    distinct = tokens.dictionary_encode()
    texts = np.asarray(distinct.dictionary.cast(pa.binary()))
    hashes = np.fromiter(map(farmhash.Fingerprint64, texts), np.uint64, len(texts))
    return (hashes % np.uint64(buckets)).astype(np.int64)[distinct.indices.to_numpy()]
