"""Vocabularies: tokens counted by a combiner, and their ids."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import storage
from ...columns import GIVEN, SPLIT, one_array, only, optional, with_column
from ...core.batch import Rows, as_table
from ...core.inputs import is_kept, require
from ...core.key_index import KeyIndex
from ...core.regroup import Each
from ...core.split_spec import TRAIN
from ...errors import DataError, UsageError

ORDERS = ("sorted", "first_seen", "frequency")
_COUNTS = pa.schema({"token": pa.large_string(), "count": pa.int64(), "first": pa.int64()})
_CHEAP_ROWS, _BACKLOG_ROWS = 500_000, 8_000_000
_BY_FREQUENCY = [("count", "descending"), ("token", "ascending")]
_SORT_KEYS = {
    "sorted": [("token", "ascending")],
    "first_seen": [("first", "ascending"), ("token", "ascending")],
    "frequency": _BY_FREQUENCY,
}


class Vocabulary(Sequence):
    """Tokens whose positions are their ids. A token of None stands for all unknown tokens."""

    def __init__(self, tokens: Sequence[str | None] | pa.Array) -> None:
        self.array = pa.array(tokens, pa.large_string())

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self.array[index].to_pylist() if isinstance(index, slice) else self.array[index].as_py()

    def __iter__(self) -> Iterator[str | None]:
        return iter(self.array.to_pylist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.array.equals(other.array)

    def __repr__(self) -> str:
        return f"Vocabulary({self.array[:10].to_pylist()}{'...' if len(self) > 10 else ''})"

    def __reduce__(self) -> tuple[type, tuple[pa.Array]]:
        return Vocabulary, (self.array,)

    @cached_property
    def tokens(self) -> list[str | None]:
        return self.array.to_pylist()

    @cached_property
    def unknown_id(self) -> int:
        """-1 where no id is reserved."""
        return pc.index(self.array.is_null(), True).as_py()

    def ids(self, tokens: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Integers count as their decimal spelling."""
        if isinstance(tokens, pa.ChunkedArray):
            tokens = tokens.combine_chunks()
        index = self._integer_index if pa.types.is_integer(tokens.type) else self._index
        ids = index.positions(tokens).astype(np.int64)
        ids[ids < 0] = self.unknown_id
        return ids

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """With the other's new tokens at the end, so that no id moves."""
        is_new = pc.invert(pc.is_in(other.array, value_set=self.array))
        return Vocabulary(pa.concat_arrays([self.array, other.array.filter(is_new)]))

    def lookalikes(self) -> tuple[str, str] | None:
        """Two tokens that are the same once accents are composed and no-break spaces are plain, if there are any."""
        accented = self.array.filter(pc.invert(pc.string_is_ascii(self.array)))
        odd = accented.filter(pc.match_substring_regex(accented, r"[\p{Mn}\x{a0}]")).to_pylist()
        plain = [unicodedata.normalize("NFC", token).replace("\xa0", " ") for token in odd]
        pairs = {new: old for new, old in zip(plain, odd, strict=True) if new != old}
        if not pairs:
            return None
        found = self.array.filter(pc.is_in(self.array, pa.array(list(pairs), pa.large_string())))
        return next(((token, pairs[token]) for token in found[:1].to_pylist()), None)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.array)

    @cached_property
    def _integer_index(self) -> KeyIndex:
        digits = pc.if_else(pc.match_substring_regex(self.array, r"^(0|-?[1-9]\d{0,18})$"), self.array, None)
        wide = digits.cast(pa.decimal128(19))
        fits = pc.equal(wide.cast(pa.int64(), safe=False).cast(pa.decimal128(19)), wide)
        return KeyIndex(pc.if_else(fits, wide, None).cast(pa.int64()))


@dataclass(frozen=True)
class VocabularyRule:
    """Which tokens get an id, and in what order. Ties go to the token that sorts first."""

    order: str = "sorted"
    min_count: int = 1
    top_k: int | None = None  # keeps the most frequent tokens, whatever the order
    unknown: bool = False  # reserves id 0 for unknown tokens

    def __post_init__(self) -> None:
        if self.order not in ORDERS:
            raise UsageError(f"order must be one of {', '.join(ORDERS)}, not {self.order!r}")
        if self.min_count < 1:
            raise UsageError(f"min_count must be 1 or more, not {self.min_count}")
        if self.top_k is not None and self.top_k < 1:
            raise UsageError(f"top_k must be 1 or more, not {self.top_k}")


def merge_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """One row for each token, with its total `count` and least `first`."""
    whole = pa.concat_tables([_COUNTS.empty_table(), *map(_with_all_columns, tables)])
    # Not `group_by`: its result is many slices of one buffer, and each would be pickled with all of that buffer.
    coded = whole["token"].combine_chunks().dictionary_encode()
    codes, size = coded.indices.to_numpy(), len(coded.dictionary)
    counts, firsts = np.zeros(size, np.int64), np.full(size, np.iinfo(np.int64).max)
    np.add.at(counts, codes, whole["count"].to_numpy())
    np.minimum.at(firsts, codes, whole["first"].to_numpy())
    return pa.table([coded.dictionary, counts, firsts], schema=_COUNTS)


def build_vocabulary(counts: pa.Table, rule: VocabularyRule) -> Vocabulary:
    """`counts` is a result of `merge_counts`."""
    if rule.min_count > 1:
        counts = counts.filter(pc.greater_equal(counts["count"], rule.min_count))
    if rule.top_k is not None and rule.top_k < len(counts):
        counts = counts.take(pc.select_k_unstable(counts, rule.top_k, _BY_FREQUENCY))
    tokens = counts["token"].take(pc.sort_indices(counts, _SORT_KEYS[rule.order]))
    return Vocabulary(pa.concat_arrays([pa.nulls(int(rule.unknown), pa.large_string()), *tokens.chunks]))


def is_worth_merging(sizes: Sequence[int]) -> bool:
    """Whether tables of so many tokens should be merged before the end.

    Small ones always are. Large ones wait until they outgrow the largest, which keeps the total work linear.
    """
    return len(sizes) > 1 and not _CHEAP_ROWS < sum(sizes) < max(_BACKLOG_ROWS, 3 * max(sizes))


class CountTokens(beam.CombineFn):
    """Tables of tokens -> `merge_counts` of them."""

    def create_accumulator(self) -> list[pa.Table]:
        return []

    def add_input(self, tables: list[pa.Table], table: pa.Table) -> list[pa.Table]:
        tables.append(table)
        return self.compact(tables) if len(tables) % 16 == 0 else tables

    def merge_accumulators(self, accumulators: Iterable[list[pa.Table]]) -> list[pa.Table]:
        return self.compact([table for tables in accumulators for table in tables])

    def compact(self, tables: list[pa.Table]) -> list[pa.Table]:
        return [merge_counts(tables)] if is_worth_merging([len(table) for table in tables]) else tables

    def extract_output(self, tables: list[pa.Table]) -> pa.Table:
        return merge_counts(tables)


class BuildVocabulary(beam.PTransform):
    """Arrow tables of tokens -> one Vocabulary, or none if there is no table.

    A table has a string column `token`. It may have the int64 columns `count` (by default 1) and `first`, the
    place where the token was seen, which the order "first_seen" goes by. Null tokens are skipped.

    `column` names another column, of text, integers or lists of them; each of its tokens counts once. Rows that are
    left out never count. Of rows with a `_split` or `_given`, only those of `split` count, or all if it is None.
    """

    def __init__(
        self,
        order: str = "sorted",
        min_count: int = 1,
        top_k: int | None = None,
        unknown: bool = False,
        *,
        column: str = "token",
        split: str | None = TRAIN,
    ) -> None:
        super().__init__()
        self._rule = VocabularyRule(order, min_count, top_k, unknown)
        self._column, self._split = column, split

    def default_label(self) -> str:
        return f"BuildVocabulary({self._column})"

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return (
            tables
            | "Tokens" >> Each(_tokens, self._column, self._split)
            | "Count" >> beam.CombineGlobally(CountTokens()).without_defaults()
            | "Order" >> beam.Map(lambda counts, rule: build_vocabulary(counts, rule), self._rule)
        )


def _tokens(rows: Rows, column: str, split: str | None) -> Iterator[pa.Table]:
    table = as_table(rows)
    require(table, "BuildVocabulary", column)
    counted = is_kept(table)
    if split:
        names = optional(table, SPLIT if SPLIT in table.column_names else GIVEN, pa.string()).cast(pa.string())
        counted &= np.asarray(pc.equal(names, split).fill_null(True))
    table = only(table, column, *(["count", "first"] if column == "token" else []))
    table = table if counted.all() else table.filter(counted)
    tokens = one_array(table[column])
    try:
        if pa.types.is_nested(tokens.type):
            table, tokens = (
                with_column(table, column, pa.nulls(len(table))).take(pc.list_parent_indices(tokens)),
                tokens.flatten(),
            )
        yield with_column(table, "token", tokens.cast(pa.large_string()))
    except pa.ArrowException as error:
        raise UsageError(f"BuildVocabulary cannot take the column {column!r} as tokens: {error}") from None


def has_vocabulary(dataset: str, field: str) -> bool:
    return storage.stat(_path(dataset, field)) is not None


def read_vocabulary(dataset: str, field: str) -> Vocabulary:
    """The vocabulary that an earlier run wrote for a field."""
    path = _path(dataset, field)
    try:
        tokens = storage.read_json(path)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}") from error
    if tokens is None:
        raise UsageError(f"{dataset} has no vocabulary for {field!r}: {path} does not exist")
    if not isinstance(tokens, list) or not set(map(type, tokens)) <= {str, type(None)}:
        raise DataError(f"{path} must be a JSON list of strings, with null for unknown tokens")
    vocabulary = Vocabulary(tokens)
    if pc.count_distinct(vocabulary.array, mode="all").as_py() < len(vocabulary):
        raise DataError(f"{path} lists a token twice")
    return vocabulary


def _path(dataset: str, field: str) -> str:
    return storage.join(dataset, "vocab", f"{field}.json")


def _with_all_columns(table: pa.Table) -> pa.Table:
    for name, default in (("count", 1), ("first", 0)):
        if name not in table.column_names:
            table = table.append_column(name, pa.array(np.full(len(table), default, np.int64)))
    table = table if table.schema == _COUNTS else table.select(_COUNTS.names).cast(_COUNTS)
    return table.drop_null() if table["token"].null_count else table
