"""What a table job publishes beside its records."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from ... import storage
from ...columns import GROUP, ID, one_array, with_column
from ...core.batch import Batch, Spool, gather
from ...core.contents import Contents
from ...errors import DataError
from ...stages.fit.vocabulary import Vocabulary, has_vocabulary, read_vocabulary
from .config import Config, Table
from .features import scaling
from .features.spec import UserList
from .features.terms import Term
from .fitting import TableCounts, popularity_key
from .meta_bin import meta_bin
from .records import Encoder
from .serving import export_transform
from .settings import TableSettings, split_fields
from .sides import Side
from .table_set import TableSet
from .tokens import to_feature
from .vocabularies import fit_vocabulary, growth_notes, one_field_for_each

_NOTES_SHOWN = 10


def needs_all_rows(config: Config, settings: TableSettings) -> bool:
    return config.main is None and bool(_pickled_tables(config, settings))


def describe(
    settings: TableSettings, table_set: TableSet, counted: TableCounts, rows: Sequence[Batch], spool: Spool
) -> Contents[Encoder]:
    config, earlier = table_set.config, settings.vocab_from
    vocabularies, tokens, grown, group = {}, {}, list[str](), split_fields(config, settings).get(GROUP)
    # No group is in two splits, and a preview's first rows may be sorted.
    leaders = one_field_for_each(config.features, lambda field: field.value == group or bool(settings.preview))
    for name, field in leaders.items():
        kept = read_vocabulary(earlier, name) if earlier and has_vocabulary(earlier, name) else None
        vocabularies[name], tokens[name] = fit_vocabulary(field, counted, kept, settings.extend_vocab)
        sharing = [one for one in config.features if one.rule and one.vocabulary == name]
        notes = (note for one in sharing for note in growth_notes(one, len(vocabularies[name]), tokens[name]["new"]))
        grown += dict.fromkeys(notes)
    by_field = {field.name: vocabularies[field.vocabulary] for field in config.features if field.rule}

    fitted = scaling.read_fitted(earlier, config.features, settings.extend_vocab) if earlier else {}
    fitted = {
        field.name: fitted.get(field.name) or scaling.fit(field, counted.measures.get(field.name))
        for field in filter(scaling.is_fitted, config.features)
    }
    scales = scaling.scaled_terms(config.features, fitted)
    negatives = [one for one in config.written[0].user_lists if one.type == "negatives"]
    weights = {one.name: _item_weights(one, config, by_field[one.of], counted) for one in negatives}

    files = {scaling.SCALING: storage.json_bytes(fitted)} if fitted else {}
    if pickled := _pickled_tables(config, settings):
        values = {side.table: pa.table(side.values) for side in table_set.sides}
        values |= dict(table_set.by_table(gather(rows).sort_by(ID))) if rows else {}
        values = {table: _scaled(own, table, scales) for table, own in values.items()}
        files["meta.bin"] = meta_bin({table: values.get(table) for table in pickled}, by_field, counted.ranges)
    if settings.export_transform and not settings.preview:
        files |= dict(export_transform(config, vocabularies, scales))

    return Contents(
        Encoder(table_set, by_field, counted.ranges, scales, weights).schema,
        vocabularies,
        {path: spool.parcel(data) for path, data in files.items()},
        report={"tokens": tokens, "ids": {table.name: _id_ranges(table, counted) for table in config.tables}},
        notes=_notes(table_set, vocabularies, tokens) + grown,
        missing_values={
            field.name: field.missing
            for field in config.features
            if field.missing_is_reserved and isinstance(field.missing, int | float) and field.name not in scales
        },
        encoder=Encoder(table_set, by_field, counted.ranges, scales, weights),
    )


def _item_weights(negatives: UserList, config: Config, vocabulary: Vocabulary, counted: TableCounts) -> np.ndarray:
    """How likely each id is to be drawn. The unknown id never is."""
    weights = np.ones(len(vocabulary), np.int64)
    if negatives.by_popularity:
        counts = counted.token_counts(popularity_key(negatives.name))
        ids = to_feature(
            config.field(negatives.of), one_array(counts["token"]).cast(pa.string()), vocabulary
        ).to_numpy()
        weights = np.bincount(ids[ids >= 0], counts["count"].to_numpy()[ids >= 0], len(vocabulary)).astype(np.int64)
    weights[np.asarray(vocabulary.array.is_null())] = 0
    if not weights.any():
        raise DataError(f"{negatives.name}: train has no {negatives.of} to draw negatives from")
    return weights


def _scaled(rows: pa.Table, table: Table, scales: Mapping[str, Term]) -> pa.Table:
    for name in (field.name for field in table.fields if field.name in scales):
        rows = with_column(rows, name, scaling.apply(scales[name], one_array(rows[name])))
    return rows


def _pickled_tables(config: Config, settings: TableSettings) -> list[Table]:
    keyed = [table for table in config.tables if table.name != config.main and len(table.key) == 1]
    return [] if settings.no_meta_bin else keyed


def _id_ranges(table: Table, counted: TableCounts) -> dict[str, dict[str, int]]:
    fields = [field for field in table.fields if field.type == "id" and field.name in counted.ranges]
    return {f.given_name: dict(zip(("min", "max", "count"), counted.ranges[f.name], strict=True)) for f in fields}


def _given_files(table_set: TableSet) -> str:
    files: dict[str, list[str]] = {}
    for entry in table_set.entries:
        if split := table_set.given.get(entry.file.path):
            files.setdefault(split, []).append(entry.source.decode(errors="replace"))
    return "; ".join(
        f"{split}: {first}" + f" and {len(more):,} more" * bool(more) for split, (first, *more) in files.items()
    )


def _unused(side: Side) -> str:
    return f"; {side.unused:,} more are not in use" if side.unused else ""


def _notes(table_set: TableSet, vocabularies: dict[str, Vocabulary], tokens: dict[str, dict[str, int]]) -> list[str]:
    notes = [
        f"joined: {side.table.name} ({len(side.values):,} rows{_unused(side)}) by {side.table.joined_on}"
        + ", as a left join" * side.table.is_optional
        for side in table_set.sides
    ]
    if table_set.given:
        notes.append(f"splits: kept as the files are named ({_given_files(table_set)})")
    described = []
    for name in sorted(tokens, key=lambda name: not tokens[name]["unknown"]):
        new, unknown = tokens[name]["new"], tokens[name]["unknown"]
        remarks = [f"{new:,} new"] * bool(new)
        remarks += [f"{unknown:,} unknown, given id {vocabularies[name].unknown_id}"] * bool(unknown)
        described.append(f"{name} {len(vocabularies[name]):,}" + (f" ({'; '.join(remarks)})" if remarks else ""))
    if described:
        more = f" and {len(described) - _NOTES_SHOWN} more" if len(described) > _NOTES_SHOWN else ""
        notes.append(f"vocabularies: {', '.join(described[:_NOTES_SHOWN])}{more}")
    for name, vocabulary in vocabularies.items():
        if twins := vocabulary.lookalikes():
            notes.append(f"{name}: {twins[0]!a} and {twins[1]!a} differ only in Unicode form, and have two ids")
    return notes
