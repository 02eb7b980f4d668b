"""The way in for a pipeline of your own: tables of feature columns in, a whole data set out."""

from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..columns import CONTENT, GROUP, ID, SIZE, STRATUM, numbers, with_column
from ..core.batch import Batch, Rows, as_table
from ..core.contents import Contents
from ..core.regroup import Each, Merge, only_if
from ..core.schema import Schema
from ..core.settings import Layout
from ..core.split_spec import SplitSpec
from ..dataset.example import encode_examples, offsets_of
from ..errors import DataError
from ..hashing import combine, digest, hash_column, hash_each, mix
from .assemble import plan_write_publish
from .decide import EPOCH, Decide, Wanted
from .listing import Inventory
from .publish.reports import About
from .rejects import Ledger
from .split.assign import AssignSplits
from .workspace import Build, Workspace
from .write import RecordWriter


class WriteDataset(beam.PTransform):
    """Arrow tables with a column for each feature -> the report, once `output` holds the whole data set.

    It splits, shuffles, shards and publishes as the jobs do. `group_by` and `stratify` name columns of text or
    integers. Tables may bring their own splits, in a `_given` column. The rows themselves go through the shuffle, so
    large payloads are better served by a job. An unchanged rerun gives no element.
    """

    def __init__(
        self,
        output: str,
        schema: Schema,
        *,
        layout: Layout | None = None,
        split: str | None = None,
        seed: int = 0,
        group_by: str | None = None,
        stratify: str | None = None,
        vocabularies: Mapping[str, list[Any]] | None = None,
        overwrite: bool = False,
    ) -> None:
        super().__init__()
        spec = SplitSpec.parse(split) if split else SplitSpec(requested=False)
        settings = {"split": repr(spec), "seed": seed, "group_by": group_by, "stratify": stratify}
        self._about = About("pipeline", layout or Layout("dataset"), settings, spec)
        self._workspace, self._overwrite = Workspace.for_writing(output), overwrite
        self._split = AssignSplits(spec, seed=seed, stratify=bool(stratify), spool=self._workspace.spool)
        self._contents = Contents[None](schema, dict(vocabularies or {}))

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        about, contents, workspace = self._about, self._contents, self._workspace
        spool = workspace.spool

        def fingerprint(rows: Rows) -> Iterator[Batch]:
            if len(rows):
                yield spool.batch(_with_core_columns(as_table(rows), contents.schema, about.settings))

        def wanted(_: bytes, found: list[Inventory]) -> Iterator[Wanted]:
            if not found:
                raise DataError(f"there are no rows to write to {workspace.output}")
            outline = digest(about, contents.schema.to_json(), contents.vocabularies, found)
            yield Wanted(digest(EPOCH, outline), outline)

        def account(build: Build, found: list[Inventory]) -> list[Ledger]:
            build.delete_other_builds()
            return [Ledger.of(usable=found[0].files)]

        examples = tables | "Fingerprint" >> Each(fingerprint)
        inventory = beam.pvalue.AsList(examples | "Digest" >> Each(_inventory) | "Inventory" >> Merge(Inventory.merge))
        start = tables.pipeline | beam.Impulse() | "Wanted" >> Each(wanted, inventory)
        start |= Decide(workspace, self._overwrite)
        ledger = start | "Ledger" >> Each(account, inventory)
        examples = examples | "UnlessUpToDate" >> only_if(ledger) | self._split
        fitted = start | "Contents" >> Each(lambda _: [spool.parcel(contents)])
        writer = RecordWriter(
            lambda rows, _: dict(zip(rows.column_names, rows.columns, strict=True)), about.layout.compression
        )
        return plan_write_publish(examples, about, workspace, writer, build=start, contents=fitted, ledger=ledger)


def _with_core_columns(table: pa.Table, schema: Schema, settings: dict[str, Any]) -> pa.Table:
    records = encode_examples(schema, dict(zip(table.column_names, table.columns, strict=True)))
    content = hash_each(records.to_pylist())
    added = {ID: content, CONTENT: content, SIZE: np.diff(offsets_of(records))}
    for name, option in ((GROUP, "group_by"), (STRATUM, "stratify")):
        if settings[option]:
            added[name] = hash_column(table[settings[option]])
    for name, values in added.items():
        table = table if name in table.column_names else with_column(table, name, values)
    return table


def _inventory(batch: Batch) -> list[Inventory]:
    table = batch.table
    steering = [hash_column(table[name]) for name in sorted(table.column_names) if name.startswith("_")]
    return [Inventory(len(table), 0, int(mix(combine(numbers(table, CONTENT), *steering)).sum()))]
