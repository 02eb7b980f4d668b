"""What is learnt from all the rows, by combiners: vocabularies, id ranges and the longest lists."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from ..batch import Batch, Parcel
from ..columns import ID, SPLIT, numbers
from ..delimited_blocks import one_array
from ..errors import DataError
from ..regroup import Each
from ..vocabulary import CountTokens, Vocabulary, VocabularyRule, build_vocabulary, merge_counts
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
    counts: dict[str, pa.Table]  # by field
    ranges: dict[str, Range]


class SurveyTables(beam.PTransform):
    """Batches of rows with `_split` -> one Survey, of the main table's `train` split and of other tables whole."""

    def __init__(self, catalog: beam.PCollection, train: str) -> None:
        super().__init__()
        self._catalog, self._train = catalog, train

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        train, catalog = self._train, beam.pvalue.AsSingleton(self._catalog)

        def survey_rows(batch: Batch, parcel: Parcel[Catalog]) -> Iterator[Survey]:
            for table, rows in parcel.value.by_table(batch.table):
                fitted_on = train if table.name == parcel.value.config.main else table.name
                yield _survey_rows(table, rows, fitted_on, parcel.value.token_room)

        def survey_sides(parcel: Parcel[Catalog]) -> Iterator[Survey]:
            for side in parcel.value.sides:
                rows = pa.table(side.values)
                yield _survey(side.table, rows, np.arange(len(rows)), parcel.value.token_room)

        parts = (
            examples | "Rows" >> Each(survey_rows, catalog),
            self._catalog | "Sides" >> Each(survey_sides),
        ) | beam.Flatten()
        return (
            parts
            | "Key" >> Each(lambda survey: [(0, survey)]).with_output_types(tuple[int, Any])
            | "Combine" >> beam.CombinePerKey(_MergeSurveys())
            | "Unkey" >> Each(lambda pair: [pair[1]])
        )


class _MergeSurveys(beam.CombineFn):
    _tokens = CountTokens()

    def create_accumulator(self) -> tuple[Any, dict[str, Range]]:
        return self._tokens.create_accumulator(), {}

    def add_input(self, merged: tuple[Any, dict[str, Range]], survey: Survey) -> tuple[Any, dict[str, Range]]:
        return self._tokens.add_input(merged[0], survey.counts), _merge_ranges([merged[1], survey.ranges])

    def merge_accumulators(self, accumulators: Any) -> tuple[Any, dict[str, Range]]:
        tokens, ranges = zip(*accumulators, strict=True)
        return self._tokens.merge_accumulators(tokens), _merge_ranges(ranges)

    def compact(self, merged: tuple[Any, dict[str, Range]]) -> tuple[Any, dict[str, Range]]:
        return self._tokens.compact(merged[0]), merged[1]

    def extract_output(self, merged: tuple[Any, dict[str, Range]]) -> Survey:
        return Survey(self._tokens.extract_output(merged[0]), merged[1])


def fit_vocabulary(
    field: Field, survey: Survey, earlier: Vocabulary | None, extend: bool
) -> tuple[Vocabulary, dict[str, int]]:
    """The field's vocabulary, and its entry in the report. An `earlier` one keeps all its ids."""
    counts, held_out = (survey.counts.get(field.name + suffix, merge_counts([])) for suffix in ("", _HELD_OUT))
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


def _survey_rows(table: Table, rows: pa.Table, fitted_on: str, room: int) -> Survey:
    if not any(field.rule for field in table.fields):
        return _survey(table, rows, numbers(rows, ID), room)
    split = rows[SPLIT].combine_chunks()
    codes = split.indices.fill_null(-2).to_numpy()
    is_fitted = codes == split.dictionary.index(fitted_on).as_py()
    parts = {"": is_fitted, _HELD_OUT: ~is_fitted & (codes >= 0)}
    return _survey(table, rows, numbers(rows, ID).view(np.int64), room, parts)


def _survey(
    table: Table, rows: pa.Table, places: np.ndarray, room: int, parts: Mapping[str, np.ndarray] | None = None
) -> Survey:
    survey = Survey({}, {})
    for field in table.fields if len(rows) else ():
        values = one_array(rows[field.value])
        if field.type == "id":
            survey.ranges[field.name] = Range(pc.min(values).as_py(), pc.max(values).as_py(), len(values))
        if field.rule is None:
            continue
        for suffix, chosen in (parts or {"": np.ones(len(rows), bool)}).items():
            if chosen.any():
                order = places[chosen] * room if field.rule.order == "first_seen" and not suffix else None
                survey.counts[field.name + suffix], longest = count_tokens(field, values.filter(chosen), order, room)
                survey.ranges[field.name] = Range(0, longest, 0) | survey.ranges.get(field.name, Range(0, 0, 0))
    return survey


def _merge_ranges(parts: Sequence[dict[str, Range]]) -> dict[str, Range]:
    merged: dict[str, Range] = {}
    for part in parts:
        merged |= {name: merged[name] | found if name in merged else found for name, found in part.items()}
    return merged
