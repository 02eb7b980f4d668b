"""What a table job publishes beside its records."""

from collections.abc import Sequence

import pyarrow as pa

from transforms.columns import ID
from transforms.core.batch import Batch, Spool, gather
from transforms.core.contents import Contents
from transforms.kinds.tables.catalog import Catalog
from transforms.kinds.tables.config import Config, Table
from transforms.kinds.tables.fitting import Survey, fit_vocabulary
from transforms.kinds.tables.meta_bin import meta_bin
from transforms.kinds.tables.records import Encoder
from transforms.kinds.tables.serving import export_transform
from transforms.stages.fit.vocabulary import Vocabulary, has_vocabulary, read_vocabulary

from .options import RowOptions

_NOTES_SHOWN = 10


def needs_all_rows(config: Config, options: RowOptions) -> bool:
    return config.main is None and bool(_pickled_tables(config, options))


def describe(
    options: RowOptions, catalog: Catalog, survey: Survey, rows: Sequence[Batch], spool: Spool
) -> Contents[Encoder]:
    config, earlier = catalog.config, options.vocab_from
    vocabularies, tokens = {}, {}
    for field in config.features:
        if field.rule:
            kept = read_vocabulary(earlier, field.name) if earlier and has_vocabulary(earlier, field.name) else None
            vocabularies[field.name], tokens[field.name] = fit_vocabulary(field, survey, kept, options.extend_vocab)

    files = {}
    if pickled := _pickled_tables(config, options):
        values = {side.table: pa.table(side.values) for side in catalog.sides}
        values |= dict(catalog.by_table(gather(rows).sort_by(ID))) if rows else {}
        files["meta.bin"] = meta_bin({table: values.get(table) for table in pickled}, vocabularies, survey.ranges)
    if options.export_transform and not options.preview:
        files |= dict(export_transform(config, vocabularies))

    return Contents(
        Encoder(catalog, vocabularies, survey.ranges).schema,
        vocabularies,
        {path: spool.parcel(data) for path, data in files.items()},
        report={"tokens": tokens, "ids": {table.name: _id_ranges(table, survey) for table in config.tables}},
        notes=_notes(catalog, vocabularies, tokens),
        encoder=Encoder(catalog, vocabularies, survey.ranges),
    )


def _pickled_tables(config: Config, options: RowOptions) -> list[Table]:
    keyed = [table for table in config.tables if table.name != config.main and len(table.key) == 1]
    return [] if options.no_meta_bin else keyed


def _id_ranges(table: Table, survey: Survey) -> dict[str, dict[str, int]]:
    fields = [field for field in table.fields if field.type == "id" and field.name in survey.ranges]
    return {f.given_name: dict(zip(("min", "max", "count"), survey.ranges[f.name], strict=True)) for f in fields}


def _given_files(catalog: Catalog) -> str:
    files: dict[str, list[str]] = {}
    for entry in catalog.entries:
        if split := catalog.given.get(entry.file.path):
            files.setdefault(split, []).append(entry.source.decode(errors="replace"))
    return "; ".join(
        f"{split}: {first}" + f" and {len(more):,} more" * bool(more) for split, (first, *more) in files.items()
    )


def _notes(catalog: Catalog, vocabularies: dict[str, Vocabulary], tokens: dict[str, dict[str, int]]) -> list[str]:
    notes = [
        f"joined: {side.table.name} ({len(side.values):,} rows) by {side.table.joined_on}" for side in catalog.sides
    ]
    if catalog.given:
        notes.append(f"splits: kept as the files are named ({_given_files(catalog)})")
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
