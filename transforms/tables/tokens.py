"""Text cells to tokens, and tokens to counts or to features."""

from typing import NamedTuple

import farmhash
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..vocabulary import Vocabulary, merge_counts
from .config import Field


class Tokens(NamedTuple):
    flat: pa.Array
    offsets: np.ndarray  # cell i has the tokens from offsets[i] to offsets[i + 1]


def tokenize(field: Field, cells: pa.Array) -> Tokens:
    """Empty and ignored tokens are dropped. `strip: false` keeps empty ones, as it keeps spaces."""
    tokenizer = field.tokenizer
    if tokenizer.type == "char_based":
        flat, offsets = _characters(cells)
    elif tokenizer.type == "split":
        lists = pc.split_pattern(cells, tokenizer.delimiter)
        flat, offsets = lists.flatten(), lists.offsets.to_numpy()
        flat = pc.utf8_trim_whitespace(flat) if field.strip else flat
    else:
        flat, offsets = cells, np.arange(len(cells) + 1)
    dropped = pc.is_in(flat, pa.array(dropped_tokens(field), pa.string()))
    if not dropped.true_count:
        return Tokens(flat, offsets)
    kept = ~np.asarray(dropped)
    return Tokens(flat.filter(kept), np.append(0, np.cumsum(kept))[offsets])


def dropped_tokens(field: Field) -> list[str]:
    return [*field.tokenizer.ignore, *[""] * field.strip]


def count_tokens(field: Field, cells: pa.Array, places: np.ndarray | None, room: int) -> tuple[pa.Table, int]:
    """Input for the vocabulary combiner, and the most tokens in a cell.

    `places` order the cells, and leave `room` for the tokens of each.
    """
    distinct = cells.dictionary_encode()
    indices = distinct.indices.to_numpy()
    flat, offsets = tokenize(field, distinct.dictionary.cast(pa.string()))
    cell = np.repeat(np.arange(len(distinct.dictionary)), np.diff(offsets))
    columns = {"token": flat, "count": np.bincount(indices)[cell]}
    if places is not None:
        first = np.full(len(distinct.dictionary), np.iinfo(np.int64).max)
        np.minimum.at(first, indices, places)
        columns["first"] = first[cell] + np.minimum(np.arange(len(flat)) - offsets[cell], room - 1)
    counts = pa.table(columns)
    return counts if field.tokenizer.type == "whole_content" else merge_counts([counts]), int(np.diff(offsets).max())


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
    none = -1 if vocabulary is None else vocabulary.unknown_id
    return pa.array(np.where(np.diff(offsets) > 0, np.append(ids, none)[offsets[:-1]], none))


def _characters(cells: pa.Array) -> Tokens:
    """Cuts the cells' own buffer before each byte that starts a UTF-8 character."""
    _, bounds, text = cells.buffers()
    bounds = np.frombuffer(bounds, np.int32, len(cells) + 1, 4 * cells.offset) if len(cells) else np.zeros(1, np.int32)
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
