"""What a combiner learns from all the rows: token counts, measures of numbers, id ranges and the longest lists."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns import ID, SPLIT, numbers, one_array
from ...core.batch import Batch, Parcel, Spool
from ...core.regroup import Each, Merge
from ...stages.fit.vocabulary import is_worth_merging, merge_counts
from .config import Table
from .features.scaling import Measures, is_fitted
from .features.selection import thin
from .table_set import TableSet
from .tokens import count_tokens

FITTED = ""  # in the place of a split's name: the rows that a vocabulary is fitted on


class Range(NamedTuple):
    """Of an id field's values, or of the number of tokens or numbers in a cell."""

    least: int
    most: int
    rows: int

    def __or__(self, other: "Range") -> "Range":
        return Range(min(self.least, other.least), max(self.most, other.most), self.rows + other.rows)


class TableCounts(NamedTuple):
    counts: dict[tuple[str, str], list[Batch]]  # of tokens, by vocabulary and split. Large ones stay in the spool.
    ranges: dict[str, Range]
    measures: dict[str, Measures]
    thinned: int = 0  # the rows that `sample` will leave out

    def token_counts(self, key: tuple[str, str]) -> pa.Table:
        return merge_counts(batch.table for batch in self.counts.get(key, ()))


class CountTables(beam.PTransform):
    """Batches of rows with `_split` -> one TableCounts, of the main table's `train` split and of other tables whole.

    One combiner serves all fields, so that a wide table does not make a large graph.
    """

    def __init__(self, table_set: beam.PCollection, train: str, seed: int, spool: Spool) -> None:
        super().__init__()
        self._table_set, self._train, self._seed, self._spool = table_set, train, seed, spool

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        train, seed, spool = self._train, self._seed, self._spool

        def count_rows(batch: Batch, parcel: Parcel[TableSet]) -> Iterator[TableCounts]:
            for table, rows in parcel.value.by_table(batch.table):
                parts = _parts(rows, train if parcel.value.config.main else table.name)
                counted = _count(table, rows, numbers(rows, ID).view(np.int64), parcel.value.token_room, parts, spool)
                _measure(counted, table, rows, parts.get(FITTED), parcel.value, spool)
                yield counted._replace(
                    thinned=int(thin(rows, parcel.value, train, seed)[1].sum()) if table.sample else 0
                )

        def add_sides(of_rows: TableCounts, parcel: Parcel[TableSet]) -> Iterator[TableCounts]:
            counted = [of_rows]
            for side in parcel.value.sides:
                places, parts = np.arange(len(side.values)), {FITTED: np.ones(len(side.values), bool)}
                counted.append(_count(side.table, pa.table(side.values), places, parcel.value.token_room, parts, spool))
            yield merge_table_counts(counted, spool)

        table_set = beam.pvalue.AsSingleton(self._table_set)
        return (
            examples
            | "Rows" >> Each(count_rows, table_set)
            | Merge(lambda parts: merge_table_counts(parts, spool))
            | "Sides" >> Each(add_sides, table_set)
        )


def merge_table_counts(parts: Sequence[TableCounts], spool: Spool) -> TableCounts:
    whole = TableCounts({}, {}, {}, sum(counted.thinned for counted in parts))
    for name in {name for counted in parts for name in counted.measures}:
        whole.measures[name] = Measures.merge([part.measures[name] for part in parts if name in part.measures])
    for counted in parts:
        for key, batches in counted.counts.items():
            whole.counts.setdefault(key, []).extend(batches)
        for name, found in counted.ranges.items():
            whole.ranges[name] = found | whole.ranges[name] if name in whole.ranges else found
    due = [name for name, batches in whole.counts.items() if is_worth_merging([len(batch) for batch in batches])]
    whole.counts.update(_spooled({name: whole.token_counts(name) for name in due}, spool))
    return whole


def _parts(rows: pa.Table, fitted_on: str) -> dict[str, np.ndarray]:
    split = one_array(rows[SPLIT])
    codes = split.indices.fill_null(-2).to_numpy()
    return {FITTED if name == fitted_on else name: codes == at for at, name in enumerate(split.dictionary.to_pylist())}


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
            for split, part in zip(parts, tokens, strict=True):
                if len(part):
                    key = field.vocabulary, split
                    counts[key] = merge_counts([counts[key], part]) if key in counts else part
            ranges[field.name] = Range(0, longest, len(values))
    return TableCounts(_spooled(counts, spool), ranges, {})


def _measure(
    counted: TableCounts, table: Table, rows: pa.Table, fitted_on: np.ndarray | None, table_set: TableSet, spool: Spool
) -> None:
    """Adds what is learnt from the train rows as they are joined: a side's row counts as often as it is used."""
    if fitted_on is None:
        return
    for field in (field for own in (table, *table_set.config.sides) for field in own.features if is_fitted(field)):
        counted.measures[field.name] = Measures.of(field, table_set.column(rows, field.name).filter(fitted_on))
    for one in (one for one in table.user_lists if one.by_popularity):
        items = table_set.column(rows, table_set.config.field(one.of).value).filter(fitted_on)
        popularity = merge_counts([pa.table(items.value_counts().flatten(), ["token", "count"])])
        counted.counts.update(_spooled({popularity_key(one.name): popularity}, spool))


def popularity_key(name: str) -> tuple[str, str]:
    """Where TableCounts has the train rows' values of the field that those negatives are drawn from."""
    return f"popularity for {name}", FITTED


def _spooled(counts: dict[tuple[str, str], pa.Table], spool: Spool) -> dict[tuple[str, str], list[Batch]]:
    return {name: [batch] for name, batch in zip(counts, spool.batches(list(counts.values())), strict=True)}
