"""Tells copies from events. Equal rows are copies if they hold free text, and otherwise separate events.

A column holds free text if it is made of texts, and those are their rows' own. A page title or a browser's name
in a log is made of words too, but a few such texts serve many different rows: it is a category.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import CONTENT, EVENT, FREE_TEXT, numbers, one_array, optional, run_starts
from ...core.batch import INLINE, Batch, Rows, Spool, as_table
from ...core.regroup import Each, Merge
from ...dataset.example import offsets_of
from ...hashing import hash_column

_LONG_RUN = 20
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# Two words, a few letters of a script that is written without spaces, or one long run such as a URL or a gene.
_TEXT = rf"(?s)\pL.*\s+\S|\S\s+.*\pL|{_UNSPACED}{{4}}|^[A-Za-z]{{2}}[!-~]{{{_LONG_RUN - 2}}}"
_WORD = rf"{_UNSPACED}{{2}}|\s+\S"  # matches once for each word after the first
_LEAST_WORDY = 0.25  # of the cells that are not empty
_FEW_COPIES = 5  # rows for each text, on average
_LEAST_TEXTS, _LEAST_OWN = 5, 0.8  # distinct texts: in all, and for each distinct row
_SENTENCE_WORDS, _COUNTED_BYTES = 5, 80
_LOG_SHARE_OF_NAMES, _LOG_SHARE_OF_SENTENCES = 0.1, 0.5
_SKETCH_SIZE = 4096
Candidate = tuple[str, pa.Array, bool]


class TextSample(NamedTuple):
    """The texts with the smallest hashes, so the same ones however the rows are ordered or batched.

    Of the rows that hold a text, it follows two: those with the lowest and the highest `_content`.
    """

    hashes: np.ndarray
    words: np.ndarray
    rows: np.ndarray
    lowest: np.ndarray
    lowest_rows: np.ndarray
    highest: np.ndarray
    highest_rows: np.ndarray

    @staticmethod
    def of(texts: pa.Array, codes: np.ndarray, contents: np.ndarray) -> "TextSample":
        """`texts` are distinct. Each row has an index into them in `codes`."""
        hashes = hash_column(texts)
        sampled = np.flatnonzero(hashes <= _sketch(hashes).max(initial=0))
        places = np.full(len(texts), -1)
        places[sampled] = np.arange(len(sampled))
        places = places[codes]
        places, contents = places[places >= 0], contents[places >= 0]
        starts = pc.binary_slice(texts.take(sampled).view(pa.binary()), 0, _COUNTED_BYTES).view(pa.string())
        words = 1 + np.asarray(pc.count_substring_regex(starts, _WORD))
        ones = np.ones(len(places))
        return TextSample(hashes[sampled], words, *_by_text(len(sampled), places, ones, contents, ones, contents, ones))

    def __or__(self, other: "TextSample") -> "TextSample":
        hashes, words, *tallies = map(np.concatenate, zip(self, other, strict=True))
        hashes, first, places = np.unique(hashes, return_index=True, return_inverse=True)
        columns = (hashes, words[first], *_by_text(len(hashes), places, *tallies))
        return TextSample(*(column[:_SKETCH_SIZE] for column in columns))

    @property
    def is_of_a_log(self) -> bool:
        """Whether many texts have equal rows and differing ones too, as a site has with its views and its clicks."""
        are_sentences = self.words.mean() >= _SENTENCE_WORDS
        least = _LOG_SHARE_OF_SENTENCES if are_sentences else _LOG_SHARE_OF_NAMES
        is_repeated = np.maximum(self.lowest_rows, self.highest_rows) > (_FEW_COPIES if are_sentences else 1)
        is_shared = is_repeated & (self.lowest != self.highest)
        is_common = is_shared.sum() >= max(_LEAST_TEXTS, least * is_repeated.sum())
        return bool(is_common and self.rows[is_shared].sum() >= least * self.rows.sum())

    @property
    def is_of_identifiers(self) -> bool:
        """Whether the texts are unbroken, and too often repeated for copies, as the URLs of a server's log are."""
        often = self.rows[self.rows > _FEW_COPIES].sum()
        return bool(np.median(self.words) == 1 and often >= _LOG_SHARE_OF_NAMES * self.rows.sum())


class TextCounts(NamedTuple):
    """Of one column. `contents` are the smallest distinct hashes, which tell how many there are."""

    is_prose: bool
    filled: int
    rows: int  # whose cell is a text
    texts: TextSample
    contents: np.ndarray

    @staticmethod
    def of(cells: pa.Array, contents: np.ndarray, is_prose: bool) -> "TextCounts":
        # Bytes that are no UTF-8 do no harm here, so they are not checked.
        cells = cells.cast(pa.binary()).fill_null(b"").view(pa.string())
        if not is_prose and len(cells) > 1 and _are_short_codes(cells):  # none is a text, so only their number counts
            return TextCounts.of(cells[:1], contents[:1], is_prose)._replace(filled=int(_is_filled(cells).sum()))
        coded = cells.dictionary_encode()
        codes, is_filled = coded.indices.to_numpy(), _is_filled(coded.dictionary)
        is_text = is_filled if is_prose else np.asarray(pc.match_substring_regex(coded.dictionary, _TEXT))
        chosen = is_text[codes]
        texts = TextSample.of(coded.dictionary.filter(is_text), (is_text.cumsum() - 1)[codes[chosen]], contents[chosen])
        return TextCounts(is_prose, int(is_filled[codes].sum()), int(chosen.sum()), texts, _sketch(contents[chosen]))

    def __or__(self, other: "TextCounts") -> "TextCounts":
        contents = _sketch(np.concatenate([self.contents, other.contents]))
        filled, rows = self.filled + other.filled, self.rows + other.rows
        return TextCounts(self.is_prose, filled, rows, self.texts | other.texts, contents)

    @property
    def is_free_text(self) -> bool:
        if not self.rows or self.rows < _LEAST_WORDY * self.filled:
            return False
        if self.texts.is_of_a_log or (not self.is_prose and self.texts.is_of_identifiers):
            return False
        texts = _distinct(_sketch(self.texts.hashes))
        return self.rows <= _FEW_COPIES * texts or texts >= max(_LEAST_TEXTS, _LEAST_OWN * _distinct(self.contents))


class FindFreeText(beam.PTransform):
    """Batches with `_content` -> one list of the columns that hold free text, or nothing if there are no batches.

    `columns` says of each candidate whether it is declared as prose, so that even single words count. Where only the
    tables tell, it is a function that gives a table's candidates as (name, cells, whether they are prose).
    """

    def __init__(self, columns: Mapping[str, bool] | Callable[[pa.Table], Iterable[Candidate]]) -> None:
        super().__init__()
        self._columns = columns

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        columns = self._columns

        def candidates(table: pa.Table) -> Iterable[Candidate]:
            if callable(columns):
                return columns(table)
            return [(name, one_array(table[name]), is_prose) for name, is_prose in columns.items()]

        def count(rows: Rows) -> Iterator[list[tuple[str, TextCounts]]]:
            table = as_table(rows)
            contents = numbers(table, CONTENT)
            yield [(name, TextCounts.of(cells, contents, is_prose)) for name, cells, is_prose in candidates(table)]

        def judge(counts: list[tuple[str, TextCounts]]) -> Iterator[list[str]]:
            yield sorted(name for name, found in counts if found.is_free_text)

        return examples | "Count" >> Each(count) | Merge(_merge) | "Judge" >> Each(judge)


def mark_events(rows: Rows, free_text: Sequence[str], spool: Spool = INLINE) -> Batch:
    """Adds `_free_text` and `_event`, which is false for a row with text in the columns `free_text`."""
    table, columns = as_table(rows), np.full(len(rows), -1, np.int32)
    for number, name in enumerate(free_text):
        if name in table.column_names:
            columns[_is_filled(one_array(table[name]))] = number
    is_event = (columns < 0) & np.asarray(optional(table, EVENT, pa.bool_()).fill_null(True))
    if not free_text:
        return spool.extend(rows, {EVENT: is_event})
    named = pa.DictionaryArray.from_arrays(pa.array(columns, mask=columns < 0), list(free_text))
    return spool.extend(rows, {EVENT: is_event, FREE_TEXT: named})


def free_text_columns(table: pa.Table) -> set[str]:
    """The `free_text` that the rows were marked with."""
    chunks = table[FREE_TEXT].chunks if FREE_TEXT in table.column_names else []
    return {name for chunk in chunks for name in chunk.dictionary.to_pylist()}


def _merge(parts: list[list[tuple[str, TextCounts]]]) -> list[tuple[str, TextCounts]]:
    merged: dict[str, TextCounts] = {}
    for name, counts in itertools.chain.from_iterable(parts):
        merged[name] = merged[name] | counts if name in merged else counts
    return list(merged.items())


def _by_text(count: int, places: np.ndarray, rows: np.ndarray, *ends: np.ndarray) -> Iterator[np.ndarray]:
    """Adds up the last five fields of a TextSample. `places` says to which of `count` texts each entry belongs."""
    yield np.bincount(places, rows, count)
    for extreme, start, (contents, tallies) in ((np.minimum.at, 2**64 - 1, ends[:2]), (np.maximum.at, 0, ends[2:])):
        found = np.full(count, start, np.uint64)
        extreme(found, places, contents)
        yield found
        yield np.bincount(places, tallies * (contents == found[places]), count)


def _are_short_codes(cells: pa.Array) -> bool:
    """Whether all are short ASCII without spaces, which is far quicker to tell than to match each cell."""
    bounds = offsets_of(cells)
    signed = np.frombuffer(cells.buffers()[2] or b"", np.int8)[bounds[0] : bounds[-1]]  # beyond ASCII is negative
    return bool(np.diff(bounds).max() < _LONG_RUN and (signed > ord(" ")).all())


def _is_filled(cells: pa.Array) -> np.ndarray:
    is_list = pa.types.is_nested(cells.type)
    lengths = pc.list_value_length(cells) if is_list else pc.binary_length(cells.cast(pa.binary()))
    return lengths.fill_null(0).to_numpy() > 0


def _sketch(hashes: np.ndarray) -> np.ndarray:
    hashes = np.sort(hashes)
    return hashes[run_starts(hashes)][:_SKETCH_SIZE]


def _distinct(sketch: np.ndarray) -> float:
    return len(sketch) if len(sketch) < _SKETCH_SIZE else (_SKETCH_SIZE - 1) * 2.0**64 / float(sketch[-1])
