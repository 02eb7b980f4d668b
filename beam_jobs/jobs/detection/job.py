"""The `detection` job."""

import dataclasses

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms import columns as col
from transforms.blobs import blob_column
from transforms.core.batch import Parcel
from transforms.core.contents import Contents
from transforms.core.regroup import Each, Merge
from transforms.dataset.example import Columns
from transforms.formats.images.formats import is_image
from transforms.kinds.boxes.classes import Classes
from transforms.kinds.boxes.convert import commonest_classes, original_sizes, place_boxes
from transforms.kinds.boxes.describe import BoxTotals, describe, encode
from transforms.kinds.boxes.drawn import annotated_tasks
from transforms.kinds.boxes.pairing import PairBoxes
from transforms.kinds.boxes.plan import ANNOTATION, BoxInput, is_input, plan_boxes
from transforms.kinds.images.conversions import conversion_columns
from transforms.kinds.images.convert import convert_images
from transforms.kinds.layouts.file_layout import FileLayout
from transforms.scan import Findings
from transforms.stages.rejects import Ledger

from ...framework.image_job import ImageJob
from ...framework.job import Run
from .options import DetectionOptions

_FEATURE_BYTES, _BOX_BYTES = 500, 32


class DetectionJob(ImageJob[DetectionOptions]):
    name = "detection"
    options_type = DetectionOptions

    def roots(self) -> list[str]:
        options = self.options
        return [*options.image_roots, *(path for path in options.annotations if not options.within_input(path))]

    def wants(self, path: str) -> bool:
        return path in self.options.annotations or is_input(path)

    def is_example(self, path: str) -> bool:
        return is_image(path)

    def given_layout(self) -> FileLayout:
        test_roots = len(self.options.test_input)
        return dataclasses.replace(super().given_layout(), test_roots=test_roots, annotation=ANNOTATION)

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        settings, image_roots = self.options.boxes, len(self.options.image_roots)
        return self.from_overview(files, start, lambda given, groups: plan_boxes(given, groups, settings, image_roots))

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        tasks = files | PairBoxes(run.context, run.spool)
        return self.with_groups(self.with_listed_splits(tasks, run, lambda plan: plan.layout), run)

    def scan(self, tasks: pa.Table, context: BoxInput, findings: Findings) -> pa.Table | None:
        options = self.options
        tasks, drawn = annotated_tasks(tasks, context, findings)
        usable, images = convert_images(tasks, findings, options.resizing, not options.no_verify, options.tones)
        if not images:
            return None
        contents, blobs, sizes, reasons, losses = zip(*images, strict=True)
        stored, originals = np.array(sizes, np.int64), original_sizes(usable, sizes, reasons)
        fits, own = place_boxes(usable, drawn, originals, stored, options.resizing, context, findings)
        own |= {"image": blob_column(blobs), "width": stored[:, 0], "height": stored[:, 1]}
        if options.stratify == "label":
            usable = col.with_column(usable, col.LABEL, commonest_classes(own["boxes"]))
        box_bytes = _BOX_BYTES * pc.list_value_length(own["boxes"]).to_numpy()
        record_bytes = own["image"].field("length").to_numpy() + box_bytes + _FEATURE_BYTES
        return self.examples(usable, contents, record_bytes, **own, **conversion_columns(reasons, losses)).filter(fits)

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        options = self.options

        def contents(totals: BoxTotals, plan: Parcel[BoxInput], ledger: Ledger) -> list[Contents]:
            described = describe(totals, plan.value, ledger.counts, bool(options.preview))
            return [totals.conversions.added_to(described, options.tones)]

        return (
            examples
            | "Count" >> Each(lambda batch: [BoxTotals.of(batch.table)])
            | "Total" >> Merge(BoxTotals.merge)
            | "Describe" >> Each(contents, *map(beam.pvalue.AsSingleton, (run.context, run.ledger)))
        )

    def encode(self, examples: pa.Table, contents: Contents[Classes]) -> Columns:
        return encode(examples, contents.encoder)
