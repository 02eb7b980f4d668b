"""The way in for a pipeline of your own: tables of feature columns in, a whole data set out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from .. import columns as col
from ..core.batch import Batch
from ..core.contents import Contents
from ..core.inputs import hash_values, is_kept, own_columns, require
from ..core.regroup import Each, Merge, only_if
from ..core.schema import Schema
from ..core.settings import Layout
from ..core.split_spec import SplitSpec, is_split_name
from ..dataset.example import encode_examples, offsets_of
from ..errors import DataError, UsageError
from ..hashing import combine, digest, hash_each, mix
from .assemble import plan_write_publish
from .batch_rows import BatchRows
from .decide import EPOCH, Decide, Wanted
from .listing import Inventory
from .publish.reports import About
from .rejects import Ledger
from .split.assign import AssignSplits
from .split.equal_records import SeparateEqualRecords
from .workspace import Build, Workspace
from .write import RecordWriter


class WriteDataset(beam.PTransform):
    """Tables with a column for each feature, or single rows -> the report, once `output` holds the whole data set.

    It splits, shuffles, shards and publishes as the jobs do. `group_by` and `stratify` name columns of text or
    integers. Tables may bring their own splits, in a `_split` or `_given` column; a row with a null `_split` or a
    `_skip` is left out. `free_text` names the features that make equal rows copies, and not separate events. The rows
    themselves go through the shuffle, so large payloads are better served by a job.

    An unchanged rerun gives no element.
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
        free_text: Sequence[str] | None = None,
        vocabularies: Mapping[str, list[Any]] | None = None,
        overwrite: bool = False,
    ) -> None:
        super().__init__()
        spec = SplitSpec.parse(split) if split else SplitSpec(requested=False)
        settings: dict[str, Any] = {"split": repr(spec), "seed": seed, "group_by": group_by, "stratify": stratify}
        if free_text is not None:
            settings["free_text"] = free_text = [free_text] if isinstance(free_text, str) else list(free_text)
            if wrong := [name for name in free_text if name not in schema or schema[name].dtype != "bytes"]:
                raise UsageError(f"free_text names {wrong[0]!r}, which is no feature of text")
        self._about = About("pipeline", layout or Layout("dataset"), settings, spec)
        self._workspace, self._overwrite = Workspace.for_writing(output), overwrite
        self._split = AssignSplits(spec, seed=seed, stratify=bool(stratify), spool=self._workspace.spool, prepared=True)
        self._separate = SeparateEqualRecords(free_text, self._workspace.spool)
        self._contents = Contents[None](schema, dict(vocabularies or {}))

    def default_label(self) -> str:
        return f"WriteDataset({self._workspace.output})".replace("/", "|")  # Beam nests labels at a slash

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        about, contents, workspace = self._about, self._contents, self._workspace
        spool = workspace.spool

        steering = [name for option in ("group_by", "stratify") if (name := about.settings[option])]

        def fingerprint(table: pa.Table) -> Iterator[Batch | beam.pvalue.TaggedOutput]:
            kept = is_kept(table)
            examples = table if kept.all() else table.filter(kept)
            if len(examples):
                require(examples, "WriteDataset", *(feature.name for feature in contents.schema), *steering)
                examples = _with_core_columns(examples, contents.schema, about.settings)
                yield spool.batch(examples)
            total = _digest(examples) if len(examples) else 0
            yield beam.pvalue.TaggedOutput("inventory", Inventory(len(examples), len(table) - len(examples), total))

        def wanted(_: bytes, found: list[Inventory]) -> Iterator[Wanted]:
            if not found or not found[0].files:
                raise DataError(f"there are no rows to write to {workspace.output}")
            outline = digest(about, contents.schema.to_json(), contents.vocabularies, found)
            yield Wanted(digest(EPOCH, outline), outline)

        def account(build: Build, found: list[Inventory]) -> list[Ledger]:
            build.delete_other_builds()
            return [Ledger.of(usable=found[0].files, left_out=found[0].ignored)]

        tables |= "Batch" >> beam.ParDo(BatchRows(contents.schema, steering))
        marked = tables | "Fingerprint" >> Each(fingerprint).with_outputs("inventory", main="examples")
        inventory = beam.pvalue.AsList(marked.inventory | "Inventory" >> Merge(Inventory.merge))
        start = tables.pipeline | beam.Impulse() | "Wanted" >> Each(wanted, inventory)
        start |= Decide(workspace, self._overwrite)
        ledger = start | "Ledger" >> Each(account, inventory)
        examples = marked.examples | "UnlessUpToDate" >> only_if(ledger) | self._separate | self._split
        fitted = start | "Contents" >> Each(lambda _: [spool.parcel(contents)])
        writer = RecordWriter(
            lambda rows, _: dict(zip(rows.column_names, rows.columns, strict=True)), about.layout.compression
        )
        return plan_write_publish(examples, about, workspace, writer, build=start, contents=fitted, ledger=ledger)


def _with_core_columns(table: pa.Table, schema: Schema, settings: dict[str, Any]) -> pa.Table:
    """The features, and the columns that the stages read."""
    if col.SPLIT in table.column_names:
        table = col.with_column(table, col.GIVEN, table[col.SPLIT].cast(pa.string()))
    for name in col.optional(table, col.GIVEN, pa.string()).drop_null().unique().to_pylist():
        if not is_split_name(name):
            raise UsageError(f"{name!r} cannot name a split: use letters, digits and _, and not the word 'all'")
    added = {
        name: hash_values(col.one_array(table[settings[option]]))
        for name, option in ((col.GROUP, "group_by"), (col.STRATUM, "stratify"))
        if settings[option]
    }
    # An earlier transform's ids were made from the columns of that time, and are made anew.
    stale = [col.ID, col.CONTENT, col.OCCURRENCE, col.REPEATED] if col.REPEATED in table.column_names else []
    unused = {col.SPLIT, col.SKIP, col.FREE_TEXT, *stale, *own_columns(table)}
    table = table.select([name for name in table.column_names if name in schema or name not in unused])

    records = encode_examples(schema, dict(zip(table.column_names, table.columns, strict=True)))
    content = hash_each(records.to_pylist())
    added |= {col.ID: content, col.CONTENT: content, col.SIZE: np.diff(offsets_of(records))}
    has_pixels = "free_text" not in settings and any(f.content in ("image", "mask", "array") for f in schema)
    if has_pixels or col.CONTENT in table.column_names:
        added[col.EVENT] = np.zeros(len(table), bool)
    for name, values in added.items():
        table = table if name in table.column_names else col.with_column(table, name, values)
    return table


def _digest(table: pa.Table) -> int:
    """Of the rows, whatever their order and however they are batched."""
    hashes = col.numbers(table, col.CONTENT)
    for name in sorted(name for name in table.column_names if name.startswith("_")):
        column = col.one_array(table[name])
        hashes = np.where(np.asarray(column.is_valid()), combine(hashes, hash_values(column)), hashes)
    return int(mix(hashes).sum())
