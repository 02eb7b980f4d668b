"""The `images` job."""

import dataclasses

import apache_beam as beam
import numpy as np
import pyarrow as pa

from transforms.blobs import blob_column, read_blobs
from transforms.core.batch import Parcel
from transforms.core.contents import Contents
from transforms.core.regroup import Each, Merge
from transforms.dataset.example import Columns
from transforms.formats.images.formats import is_image
from transforms.kinds.images.conversions import conversion_columns
from transforms.kinds.images.convert import convert_images
from transforms.kinds.images.describe import ImageTotals, describe
from transforms.kinds.labels.features import LabelFeatures
from transforms.kinds.labels.labeler import COLUMN, PARSED, Labeler, plan_labels, rank_for_rows, row_columns
from transforms.kinds.labels.name_list import MatchNames
from transforms.kinds.layouts.annotations import ANNOTATION, is_annotation
from transforms.kinds.layouts.file_layout import FileLayout
from transforms.scan import Findings
from transforms.stages.split.balance import BalanceClasses

from ...framework.file_job import each_table
from ...framework.image_job import ImageJob
from ...framework.job import Run
from .options import ImagesOptions


class ImagesJob(ImageJob[ImagesOptions]):
    name = "images"
    options_type = ImagesOptions

    def roots(self) -> list[str]:
        return [*self.options.input, *self.options.test_input]

    def wants(self, path: str) -> bool:
        return is_image(path) or is_annotation(path)

    def is_example(self, path: str) -> bool:
        return is_image(path)

    def given_layout(self) -> FileLayout:
        options = self.options
        return dataclasses.replace(
            super().given_layout(),
            label_patterns=options.label_pattern,
            label_files=options.label_file,
            test_roots=len(options.test_input),
            annotation=ANNOTATION,
        )

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        return self.from_overview(files, start, lambda given, groups: plan_labels(given, groups, self.options.labels))

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        options, spool, labeler = self.options, run.spool, beam.pvalue.AsSingleton(run.context)
        files |= "ReadPaths" >> each_table(lambda table, found: found.value.read_paths(table), spool, labeler)
        files = self.with_listed_splits(files, run)
        files |= "MatchLabelFiles" >> MatchNames(
            run.context, row_columns(options.labels), pick=lambda found: found.rows, rank=rank_for_rows, spool=spool
        )
        files |= "Label" >> each_table(lambda table, found: found.value.finish(table), spool, labeler)
        files = self.with_groups(files, run)
        if options.balance:
            cap = options.balance if isinstance(options.balance, int) else None
            files |= BalanceClasses(cap, seed=options.seed, spool=spool, prepared=True)
        return files

    def scan(self, tasks: pa.Table, context: Labeler, findings: Findings) -> pa.Table | None:
        options = self.options
        usable, images = convert_images(tasks, findings, options.resizing, not options.no_verify, options.tones)
        if not images:
            return None
        contents, blobs, sizes, reasons, losses = zip(*images, strict=True)
        image, (width, height) = blob_column(blobs), np.array(sizes, np.int32).T
        own = {"image": image, "width": width, "height": height, **conversion_columns(reasons, losses)}
        own |= {name: usable[name] for name in usable.column_names if name == PARSED or name.startswith(COLUMN)}
        return self.examples(usable, contents, image.field("length"), **own)

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        options, labeler = self.options, beam.pvalue.AsSingleton(run.context)

        def contents(totals: ImageTotals, found: Parcel[Labeler]) -> list[Contents]:
            described = describe(totals, found.value, options.output, bool(options.preview))
            return [totals.conversions.added_to(described, options.tones)]

        return (
            examples
            | "Count" >> Each(lambda batch, found: [ImageTotals.of(batch.table, found.value)], labeler)
            | "Total" >> Merge(ImageTotals.merge)
            | "Describe" >> Each(contents, labeler)
        )

    def encode(self, examples: pa.Table, contents: Contents[LabelFeatures]) -> Columns:
        return {"image": read_blobs(examples["image"]), "key": examples["key"], **contents.encoder.columns(examples)}
