"""The `segmentation` job."""

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from transforms import columns as col
from transforms import storage
from transforms.blobs import read_blobs
from transforms.core.contents import Contents
from transforms.core.regroup import Each, Merge
from transforms.dataset.example import Columns
from transforms.hashing import combine
from transforms.kinds.masks.classes import Classes
from transforms.kinds.masks.convert import convert_pairs, pair_columns
from transforms.kinds.masks.describe import STEP_REPORTS, MaskTotals, describe
from transforms.kinds.masks.inputs import class_files, find_classes, is_input, pictures
from transforms.kinds.masks.pairing import PairMasks, reject_unpaired
from transforms.kinds.masks.tree import write_tree
from transforms.scan import Findings
from transforms.stages.write import ShardWriter

from ...framework.file_job import FileJob, each_table
from ...framework.job import Run
from .options import SegmentationOptions


class SegmentationJob(FileJob[SegmentationOptions]):
    name = "segmentation"
    options_type = SegmentationOptions

    def roots(self) -> list[str]:
        return [*self.options.input, *filter(None, [self.options.masks])]

    def wants(self, path: str) -> bool:
        return is_input(path, self.options.masks)

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        listed = beam.pvalue.AsList(files | "FindClassFiles" >> Each(lambda batch: [class_files(batch.table)]))
        given = self.options.class_file, self.options.mask_options, self.options.encoding
        return start | "ReadClasses" >> Each(lambda _, tables: [find_classes(tables, *given)], listed)

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        options, spool = self.options, run.spool
        pairs = (
            files
            | "Pictures" >> each_table(lambda table: pictures(table, options.masks, len(options.input)), spool)
            | PairMasks(options.input, len(options.input) if options.masks else None, options.mask_suffix, spool)
        )
        pairs = self.with_listed_splits(pairs, run) | "RejectUnpaired" >> each_table(reject_unpaired, spool)
        return (self.with_groups(pairs, run), files | "ClassFiles" >> each_table(class_files, spool)) | beam.Flatten()

    def scan(self, tasks: pa.Table, classes: Classes, findings: Findings) -> pa.Table | None:
        options = self.options
        usable, pairs = convert_pairs(
            tasks,
            classes,
            findings,
            resize=options.resizing,
            verify=not options.no_verify,
            tones=options.tones,
            drawn_on=options.masks_drawn_on,
        )
        if not pairs:
            return None
        own = pair_columns(usable, pairs, several_inputs=len(self.options.input) > 1)
        sizes = pc.add(own["image"].field("length"), own["mask"].field("length"))
        table = self.examples(usable, [pair.content for pair in pairs], sizes, **own)
        return col.with_column(table, col.ID, combine(col.numbers(table, col.ID), own["mask"].field("hash").to_numpy()))

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        options, context = self.options, beam.pvalue.AsSingleton(run.context)
        return (
            examples
            | "Count" >> Each(lambda batch: [MaskTotals.of(batch.table)])
            | "Total" >> Merge(MaskTotals.merge)
            | "Describe" >> Each(lambda totals, classes: [describe(totals, classes.value, options.tones)], context)
        )

    def encode(self, examples: pa.Table, contents: Contents) -> Columns:
        columns = {name: examples[name] for name in ("height", "width", "key")}
        return columns | {name: read_blobs(examples[name]) for name in ("image", "mask")}

    def writer(self) -> ShardWriter:
        return write_tree if self.options.format == "png" else super().writer()

    def finish(self) -> None:
        options = self.options
        if options.report_path and not options.preview:
            for name in STEP_REPORTS:
                storage.write(storage.join(options.report_path, name), storage.read(storage.join(options.output, name)))
