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
from .catalog import Catalog
from .config import Field, Table
from .tokens import count_tokens

_HELD_OUT = " held out"  # after a field's name: its tokens outside the training split, counted only for the report


class Range(NamedTuple):
    """Of an id field's values, or of the number of tokens in a cell."""

    least: int
    most: int
    rows: int

    def __or__(self, other: "Range") -> "Range":
        return Range(min(self.least, other.least), max(self.most, other.most), self.rows + other.rows)


class Survey(NamedTuple):
    counts: dict[str, list[Batch]]  # of tokens, by field. Large ones stay in the spool, and out of the runner's way.
    ranges: dict[str, Range]

    def token_counts(self, name: str) -> pa.Table:
        return merge_counts(batch.table for batch in self.counts.get(name, ()))


class SurveyTables(beam.PTransform):
    """Batches of rows with `_split` -> one Survey, of the main table's `train` split and of other tables whole.

    One combiner serves all fields, so that a wide table does not make a large graph.
    """

    def __init__(self, catalog: beam.PCollection, train: str, spool: Spool) -> None:
        super().__init__()
        self._catalog, self._train, self._spool = catalog, train, spool

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        train, spool = self._train, self._spool

        def survey_rows(batch: Batch, parcel: Parcel[Catalog]) -> Iterator[Survey]:
            for table, rows in parcel.value.by_table(batch.table):
                parts = _parts(rows, train if parcel.value.config.main else table.name)
                yield _survey(table, rows, numbers(rows, ID).view(np.int64), parcel.value.token_room, parts, spool)

        def survey_sides(parcel: Parcel[Catalog]) -> Iterator[Survey]:
            for side in parcel.value.sides:
                places, parts = np.arange(len(side.values)), {"": np.ones(len(side.values), bool)}
                yield _survey(side.table, pa.table(side.values), places, parcel.value.token_room, parts, spool)

        of_rows = examples | "Rows" >> Each(survey_rows, beam.pvalue.AsSingleton(self._catalog))
        of_sides = self._catalog | "Sides" >> Each(survey_sides)
        return (of_rows, of_sides) | beam.Flatten() | Merge(lambda surveys: merge_surveys(surveys, spool))


def merge_surveys(surveys: Sequence[Survey], spool: Spool) -> Survey:
    whole = Survey({}, {})
    for survey in surveys:
        for name, batches in survey.counts.items():
            whole.counts.setdefault(name, []).extend(batches)
        for name, found in survey.ranges.items():
            whole.ranges[name] = found | whole.ranges[name] if name in whole.ranges else found
    due = [name for name, batches in whole.counts.items() if is_worth_merging([len(batch) for batch in batches])]
    whole.counts.update(_spooled({name: whole.token_counts(name) for name in due}, spool))
    return whole


def fit_vocabulary(
    field: Field, survey: Survey, earlier: Vocabulary | None, extend: bool
) -> tuple[Vocabulary, dict[str, int]]:
    """The field's vocabulary, and its entry in the report. An `earlier` one keeps all its ids."""
    counts, held_out = (survey.token_counts(field.name + suffix) for suffix in ("", _HELD_OUT))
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
    holds_all = earlier is None and len(vocabulary) - vocabulary.array.null_count == len(counts)
    unknown = merge_counts(
        part.filter(vocabulary.ids(one_array(part["token"])) == vocabulary.unknown_id)
        for part in ([held_out] if holds_all else [counts, held_out])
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
    is_fitted = codes == split.dictionary.index(fitted_on).as_py()
    return {"": is_fitted, _HELD_OUT: ~is_fitted & (codes >= 0)}


def _survey(
    table: Table, rows: pa.Table, places: np.ndarray, room: int, parts: Mapping[str, np.ndarray], spool: Spool
) -> Survey:
    counts, ranges = dict[str, pa.Table](), dict[str, Range]()
    for field in table.fields if len(rows) else ():
        values = one_array(rows[field.value])
        if field.type == "id":
            ranges[field.name] = Range(pc.min(values).as_py(), pc.max(values).as_py(), len(values))
        elif field.rule:
            order = places * room if field.rule.order == "first_seen" else None
            counted, longest = count_tokens(field, values, list(parts.values()), order, room)
            counts |= {field.name + suffix: part for suffix, part in zip(parts, counted, strict=True) if len(part)}
            ranges[field.name] = Range(0, longest, len(values))
    return Survey(_spooled(counts, spool), ranges)


def _spooled(counts: dict[str, pa.Table], spool: Spool) -> dict[str, list[Batch]]:
    return {name: [batch] for name, batch in zip(counts, spool.batches(list(counts.values())), strict=True)}
