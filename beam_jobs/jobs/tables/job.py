"""The `tables` job."""

import abc
import dataclasses
import posixpath
from collections.abc import Sequence
from typing import Any, TypeVar

import apache_beam as beam
import numpy as np
import pyarrow as pa

from transforms import storage
from transforms.core.batch import Batch, Parcel, gather
from transforms.core.contents import Contents
from transforms.core.regroup import Collect, Each, Spread
from transforms.dataset.example import Columns
from transforms.kinds.tables.config import Config
from transforms.kinds.tables.config_node import read_document
from transforms.kinds.tables.config_parser import parse_config
from transforms.kinds.tables.describe import describe, needs_all_rows
from transforms.kinds.tables.equal_rows import SeparateEvents, explain_copies, text_candidates
from transforms.kinds.tables.features.selection import CutSides, keep_k_core, set_aside, with_left_out, with_sample
from transforms.kinds.tables.features.user_lists import AddUserLists, UserLists
from transforms.kinds.tables.fitting import CountTables, TableCounts
from transforms.kinds.tables.records import Encoder
from transforms.kinds.tables.repeats import RejectRepeatedKeys
from transforms.kinds.tables.scanning import cut_tasks, group_files, scan_tasks
from transforms.kinds.tables.settings import check_given_splits, check_settings, free_text_fields, split_fields
from transforms.kinds.tables.table_set import TableSet, load_table_set, matches
from transforms.scan import Findings, Scanned
from transforms.stages.rejects import Ledger
from transforms.stages.split.free_text import free_text_columns

from ...framework.job import Job, Run
from .options import RowOptions, TablesOptions

RowOptionsT = TypeVar("RowOptionsT", bound=RowOptions)


class RowJob(Job[RowOptionsT]):
    """A job that a table config describes."""

    def __init__(self, options: RowOptionsT) -> None:
        super().__init__(options)
        self.config = self.read_config()
        self._settings = settings = options.table_settings()
        self._split_by = split_fields(self.config, settings)
        self._free_text = free_text_fields(self.config, settings)
        check_settings(self.config, settings)

    @abc.abstractmethod
    def read_config(self) -> Config: ...

    @property
    def _splits_by_values(self) -> bool:
        """Whether a row's split rests on a hash of its values, which equal rows share."""
        has_own_unit = self.config.written[0].key or self.options.group_by
        return bool(self.config.main and self.split.kinds - {"since"} and not has_own_unit)

    def worker_extras(self) -> list[str]:
        return ["tf"] if self.options.export_transform else []

    def wants(self, path: str) -> bool:
        keys = [path.removeprefix(root + "/") if path != root else posixpath.basename(path) for root in self.roots()]
        return any(matches(name, key) for table in self.config.tables for name in table.files.names for key in keys)

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        def load(_: object, listing: list[Batch]) -> list[TableSet]:
            table_set = load_table_set(self.config, gather(listing), self.options.encoding)
            check_given_splits(table_set, self._settings)
            return [table_set]

        return start | "LoadTableSet" >> Each(load, beam.pvalue.AsList(files))

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        spool, table_set = run.spool, beam.pvalue.AsSingleton(run.context)
        pieces = 1 if self.options.preview else None
        return (
            files
            | "GroupFiles" >> Each(lambda batch, parcel: group_files(batch.table, parcel.value), table_set)
            | "SpreadFiles" >> Spread()
            | "CutFiles"
            >> Each(lambda group, parcel: map(spool.batch, cut_tasks(group, parcel.value, pieces)), table_set)
        )

    def scan(self, tasks: pa.Table, context: TableSet, findings: Findings) -> pa.Table | None:
        return scan_tasks(tasks, context, findings, self._split_by, self.options.preview)

    def screen(self, scanned: Scanned, run: Run) -> Scanned:
        config, main, seen = self.config, self.config.written[0], []
        if main.where and config.seen_columns:
            scanned, aside = set_aside(scanned, config, run.spool)
            seen.append(aside)
        if any(table.key for table in config.written):
            examples, ledger = scanned.examples | RejectRepeatedKeys(run.context, run.spool)
            scanned = Scanned(examples, (scanned.ledger, ledger) | "BothLedgers" >> beam.Flatten())
        if main.k_core and not self.options.preview:  # a few first rows have no core
            scanned, others = keep_k_core(scanned, config, run.context, run.spool)
            seen.append(others)
        run.kept["seen"] = seen
        if self._splits_by_values:
            events = SeparateEvents(main, self._free_text, self.split, run.spool)
            return Scanned(scanned.examples | events, scanned.ledger)
        return scanned

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        config, spool, table_set = self.config, run.spool, run.context

        def contents(
            counted: TableCounts,
            tables: Parcel[TableSet],
            free_text: Sequence[set[str]],
            ledgers: list[Ledger],
            rows: Sequence[Batch] = (),
        ) -> list[Contents]:
            described = describe(self._settings, tables.value, counted, rows, spool)
            described = with_left_out(described, config, Ledger.merge(ledgers), counted.thinned)
            return [dataclasses.replace(described, notes=described.notes + explain_copies(set().union(*free_text)))]

        if any(side.only_used for side in config.sides):
            table_set = examples | CutSides(table_set, spool)
        sides: list[Any] = [beam.pvalue.AsSingleton(table_set), (), []]
        if self._splits_by_values and text_candidates(config.written[0]):
            sides[1] = beam.pvalue.AsList(examples | Collect(free_text_columns))
        if any(table.where or table.k_core for table in config.written):
            sides[2] = beam.pvalue.AsList(run.ledger)
        if needs_all_rows(config, self._settings):
            sides.append(beam.pvalue.AsList(examples))
        counted = examples | CountTables(table_set, self.split.train, self.options.seed, spool)
        return counted | "Describe" >> Each(contents, *sides)

    def complete(self, examples: beam.PCollection, contents: beam.PCollection, run: Run) -> beam.PCollection:
        train, seed, spool = self.split.train, self.options.seed, run.spool
        for lists in UserLists.of(self.config, train, seed, self.options.ties == "file"):
            examples |= AddUserLists(lists, run.context, contents, run.kept["seen"], spool)
        if self.config.written[0].sample:
            examples |= "ThinTrain" >> Each(
                lambda batch, tables: [with_sample(batch, tables.value, train, seed, spool)],
                beam.pvalue.AsSingleton(run.context),
            )
        return examples

    def record_sizes(self, examples: pa.Table, contents: Contents[Encoder]) -> np.ndarray:
        return contents.encoder.sizes(examples)

    def encode(self, examples: pa.Table, contents: Contents[Encoder]) -> Columns:
        return contents.encoder.encode(examples)


class TablesJob(RowJob[TablesOptions]):
    name = "tables"
    options_type = TablesOptions

    def explain_no_input(self, ignored: int) -> str:
        table = self.config.written[0]
        return (
            f"{', '.join(self.roots())} has no file {table.files.names[0]!r}, which the table {table.name!r} is read "
            "from. Give its folder as --input; the default is the config's own folder."
        )

    def read_config(self) -> Config:
        config = parse_config(read_document(self.options.config), self.options.config)
        [table, *others] = config.tables
        if others or not all(map(storage.stat, self.options.input)):
            return config
        # Files that are given one by one can only be the lone table's, whatever the config calls them.
        splits = None if table.files.splits else table.files.splits
        files = dataclasses.replace(table.files, names=("*",), splits=splits)
        return dataclasses.replace(config, tables=(dataclasses.replace(table, files=files),))
