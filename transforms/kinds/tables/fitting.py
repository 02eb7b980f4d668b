"""What is learnt from all the rows, by combiners: vocabularies, id ranges and the longest lists."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import ID, SPLIT, numbers, one_array
from ...core import limits
from ...core.batch import Batch, Parcel, Spool
from ...core.regroup import Each, Merge
from ...errors import DataError
from ...stages.fit.vocabulary import Vocabulary, VocabularyRule, build_vocabulary, is_worth_merging, merge_counts
from .config import Field, Table
from .table_set import TableSet
from .tokens import count_tokens
from .unknown_tokens import check_tokens_are_known

_FITTED = ""  # in the place of a split's name: the rows that a vocabulary is fitted on


class Range(NamedTuple):
    """Of an id field's values, or of the number of tokens or numbers in a cell."""

    least: int
    most: int
    rows: int

    def __or__(self, other: "Range") -> "Range":
        return Range(min(self.least, other.least), max(self.most, other.most), self.rows + other.rows)


class TableCounts(NamedTuple):
    counts: dict[tuple[str, str], list[Batch]]  # of tokens, by field and split. Large ones stay in the spool.
    ranges: dict[str, Range]

    def token_counts(self, key: tuple[str, str]) -> pa.Table:
        return merge_counts(batch.table for batch in self.counts.get(key, ()))


class CountTables(beam.PTransform):
    """Batches of rows with `_split` -> one TableCounts, of the main table's `train` split and of other tables whole.

    One combiner serves all fields, so that a wide table does not make a large graph.
    """

    def __init__(self, table_set: beam.PCollection, train: str, spool: Spool) -> None:
        super().__init__()
        self._table_set, self._train, self._spool = table_set, train, spool

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        train, spool = self._train, self._spool

        def count_rows(batch: Batch, parcel: Parcel[TableSet]) -> Iterator[TableCounts]:
            for table, rows in parcel.value.by_table(batch.table):
                parts = _parts(rows, train if parcel.value.config.main else table.name)
                yield _count(table, rows, numbers(rows, ID).view(np.int64), parcel.value.token_room, parts, spool)

        def count_sides(parcel: Parcel[TableSet]) -> Iterator[TableCounts]:
            for side in parcel.value.sides:
                places, parts = np.arange(len(side.values)), {_FITTED: np.ones(len(side.values), bool)}
                yield _count(side.table, pa.table(side.values), places, parcel.value.token_room, parts, spool)

        of_rows = examples | "Rows" >> Each(count_rows, beam.pvalue.AsSingleton(self._table_set))
        of_sides = self._table_set | "Sides" >> Each(count_sides)
        return (of_rows, of_sides) | beam.Flatten() | Merge(lambda parts: merge_table_counts(parts, spool))


def merge_table_counts(parts: Sequence[TableCounts], spool: Spool) -> TableCounts:
    whole = TableCounts({}, {})
    for counted in parts:
        for key, batches in counted.counts.items():
            whole.counts.setdefault(key, []).extend(batches)
        for name, found in counted.ranges.items():
            whole.ranges[name] = found | whole.ranges[name] if name in whole.ranges else found
    due = [name for name, batches in whole.counts.items() if is_worth_merging([len(batch) for batch in batches])]
    whole.counts.update(_spooled({name: whole.token_counts(name) for name in due}, spool))
    return whole


def fit_vocabulary(
    field: Field, counted: TableCounts, earlier: Vocabulary | None, extend: bool
) -> tuple[Vocabulary, dict[str, int]]:
    """The field's vocabulary, and its entry in the report. An `earlier` one keeps all its ids."""
    counts = counted.token_counts((field.name, _FITTED))
    held_out = {key[1]: counted.token_counts(key) for key in sorted(counted.counts) if key[0] == field.name and key[1]}
    if earlier is not None and not extend:
        vocabulary = earlier
    else:
        vocabulary = build_vocabulary(counts, field.rule or VocabularyRule())
        vocabulary = vocabulary if earlier is None else earlier.extended(vocabulary)
    if field.type == "one_hot_dense" and len(vocabulary) > limits.MULTI_HOT_WIDTH:
        raise DataError(
            f"{field.given_name} has {len(vocabulary):,} tokens; the limit for one_hot_dense is "
            f"{limits.MULTI_HOT_WIDTH:,}. Set its `top_k`, or make it an embedding."
        )
    # Tokens that `min_count` or `top_k` leave out are known all the same.
    if earlier is not None and not extend:
        for split, own in ({"this input": counts} | held_out).items():
            check_tokens_are_known(field, earlier.array.drop_null(), "--vocab-from", own, split)
    elif held_out:
        known = one_array(counts["token"])
        known = known if earlier is None else earlier.extended(Vocabulary(known)).array.drop_null()
        for split, own in held_out.items():
            check_tokens_are_known(field, known, "train", own, split)
    holds_all = earlier is None and len(vocabulary) - vocabulary.array.null_count == len(counts)
    unknown = merge_counts(
        part.filter(vocabulary.ids(one_array(part["token"])) == vocabulary.unknown_id)
        for part in [*([] if holds_all else [counts]), *held_out.values()]
        if len(part)
    )
    return vocabulary, {
        "new": 0 if earlier is None else len(vocabulary) - len(earlier),
        "unknown": len(unknown),
        "unknown_occurrences": pc.sum(unknown["count"], min_count=0).as_py(),
    }


def _parts(rows: pa.Table, fitted_on: str) -> dict[str, np.ndarray]:
    split = one_array(rows[SPLIT])
    codes = split.indices.fill_null(-2).to_numpy()
    return {_FITTED if name == fitted_on else name: codes == at for at, name in enumerate(split.dictionary.to_pylist())}


def _count(
    table: Table, rows: pa.Table, places: np.ndarray, room: int, parts: Mapping[str, np.ndarray], spool: Spool
) -> TableCounts:
    counts, ranges = dict[tuple[str, str], pa.Table](), dict[str, Range]()
    for field in table.fields if len(rows) else ():
        values = one_array(rows[field.value])
        if field.type == "id":
            ranges[field.name] = Range(pc.min(values).as_py(), pc.max(values).as_py(), len(values))
        elif field.number_list:
            ranges[field.name] = Range(0, pc.max(pc.list_value_length(values)).as_py(), len(values))
        elif field.rule:
            order = places * room if field.rule.order == "first_seen" else None
            tokens, longest = count_tokens(field, values, list(parts.values()), order, room)
            counts |= {(field.name, split): part for split, part in zip(parts, tokens, strict=True) if len(part)}
            ranges[field.name] = Range(0, longest, len(values))
    return TableCounts(_spooled(counts, spool), ranges)


def _spooled(counts: dict[tuple[str, str], pa.Table], spool: Spool) -> dict[tuple[str, str], list[Batch]]:
    return {name: [batch] for name, batch in zip(counts, spool.batches(list(counts.values())), strict=True)}
