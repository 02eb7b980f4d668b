"""The `segmentation` job."""

import dataclasses
import operator
from typing import cast

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from transforms import columns as col
from transforms.blobs import read_blobs
from transforms.core.batch import Parcel
from transforms.core.contents import Contents
from transforms.core.regroup import Each, Merge
from transforms.dataset.example import Columns
from transforms.formats.images.formats import is_image
from transforms.hashing import combine
from transforms.kinds.layouts.annotations import ANNOTATION
from transforms.kinds.layouts.detect_pairs import ending_regex
from transforms.kinds.layouts.file_layout import FileLayout
from transforms.kinds.masks.convert import convert_pairs, pair_columns
from transforms.kinds.masks.describe import STEP_REPORTS, MaskTotals, describe
from transforms.kinds.masks.inputs import MaskInput, is_input, plan_masks
from transforms.kinds.masks.pairing import MASK, PairMasks, reject_unpaired
from transforms.kinds.masks.stacks import count_slices
from transforms.kinds.masks.tree import write_tree
from transforms.kinds.pages.paged_files import SplitIntoPages
from transforms.scan import Findings
from transforms.stages.publish.side_copies import make_room_for_copies, write_copies
from transforms.stages.workspace import Build
from transforms.stages.write import ShardWriter

from ...framework.file_job import each_table
from ...framework.image_job import ImageJob
from ...framework.job import Run
from .options import SegmentationOptions


class SegmentationJob(ImageJob[SegmentationOptions]):
    name = "segmentation"
    options_type = SegmentationOptions

    def roots(self) -> list[str]:
        return [*self.options.input, *filter(None, [self.options.masks])]

    def wants(self, path: str) -> bool:
        return is_input(path)

    def is_example(self, path: str) -> bool:
        return is_image(path)

    def given_layout(self) -> FileLayout:
        options = self.options
        return dataclasses.replace(
            super().given_layout(),
            mask_patterns=options.mask_pattern,
            class_file=options.class_file,
            mask_root=bool(options.masks),
            annotation=ANNOTATION,
        )

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        options = self.options
        return self.from_overview(
            files,
            start,
            lambda given, groups: plan_masks(
                given, groups, options.mask_suffix, options.mask_options, options.encoding
            ),
            ending=ending_regex(options.mask_suffix),
        )

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        options, spool, layout_of = self.options, run.spool, operator.attrgetter("layout")
        pairs = files | PairMasks(
            run.context, layout_of, merge=options.merge_masks, allow_none=options.empty_masks, spool=spool
        )
        pairs = self.with_listed_splits(pairs, run, layout_of) | "RejectUnpaired" >> each_table(reject_unpaired, spool)
        return self.with_groups(pairs, run) | "Slices" >> SplitIntoPages(count_slices, ["path", MASK + "path"], spool)

    def scan(self, tasks: pa.Table, context: MaskInput, findings: Findings) -> pa.Table | None:
        options = self.options
        usable, pairs = convert_pairs(
            tasks,
            context.classes,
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
        options = self.options

        def contents(totals: MaskTotals, found: Parcel[MaskInput], build: Build) -> list[Contents]:
            described = found.value.layout.added_to(describe(totals, found.value.classes, options.tones))
            if options.report_path and not options.preview:
                reports = {name: cast(bytes, described.files[name]) for name in STEP_REPORTS}
                make_room_for_copies(build, reports, options.report_path, "--report-path")
            return [described]

        totals = (
            examples | "Count" >> Each(lambda batch: [MaskTotals.of(batch.table)]) | "Total" >> Merge(MaskTotals.merge)
        )
        return totals | "Describe" >> Each(contents, *map(beam.pvalue.AsSingleton, (run.context, run.start)))

    def encode(self, examples: pa.Table, contents: Contents) -> Columns:
        columns = {name: examples[name] for name in ("height", "width", "key")}
        return columns | {name: read_blobs(examples[name]) for name in ("image", "mask")}

    def writer(self) -> ShardWriter:
        return write_tree if self.options.format == "png" else super().writer()

    def finish(self) -> None:
        options = self.options
        if options.report_path and not options.preview:
            write_copies(options.output, STEP_REPORTS, options.report_path, "--report-path")
