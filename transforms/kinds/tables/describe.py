"""What a table job publishes beside its records."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa

from ...columns import GROUP, ID
from ...core.batch import Batch, Spool, gather
from ...core.contents import Contents
from ...stages.fit.vocabulary import Vocabulary, has_vocabulary, read_vocabulary
from .config import Config, Table
from .fitting import TableCounts, fit_vocabulary
from .meta_bin import meta_bin
from .records import Encoder
from .serving import export_transform
from .settings import TableSettings, split_fields
from .table_set import TableSet

_NOTES_SHOWN = 10


def needs_all_rows(config: Config, settings: TableSettings) -> bool:
    return config.main is None and bool(_pickled_tables(config, settings))


def describe(
    settings: TableSettings, table_set: TableSet, counted: TableCounts, rows: Sequence[Batch], spool: Spool
) -> Contents[Encoder]:
    config, earlier = table_set.config, settings.vocab_from
    vocabularies, tokens, group = {}, {}, split_fields(config, settings).get(GROUP)
    for field in config.features:
        if field.rule:
            if field.value == group or settings.preview:  # no group is in two splits, and first rows may be sorted
                field = dataclasses.replace(field, allows_unknown=True)
            kept = read_vocabulary(earlier, field.name) if earlier and has_vocabulary(earlier, field.name) else None
            vocabularies[field.name], tokens[field.name] = fit_vocabulary(field, counted, kept, settings.extend_vocab)

    files = {}
    if pickled := _pickled_tables(config, settings):
        values = {side.table: pa.table(side.values) for side in table_set.sides}
        values |= dict(table_set.by_table(gather(rows).sort_by(ID))) if rows else {}
        files["meta.bin"] = meta_bin({table: values.get(table) for table in pickled}, vocabularies, counted.ranges)
    if settings.export_transform and not settings.preview:
        files |= dict(export_transform(config, vocabularies))

    return Contents(
        Encoder(table_set, vocabularies, counted.ranges).schema,
        vocabularies,
        {path: spool.parcel(data) for path, data in files.items()},
        report={"tokens": tokens, "ids": {table.name: _id_ranges(table, counted) for table in config.tables}},
        notes=_notes(table_set, vocabularies, tokens),
        encoder=Encoder(table_set, vocabularies, counted.ranges),
    )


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


def _notes(table_set: TableSet, vocabularies: dict[str, Vocabulary], tokens: dict[str, dict[str, int]]) -> list[str]:
    notes = [
        f"joined: {side.table.name} ({len(side.values):,} rows) by {side.table.joined_on}"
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
