"""The `images` job."""

from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from transforms import columns as col
from transforms.blobs import blob_column, read_blobs
from transforms.core.batch import Batch, Parcel
from transforms.core.contents import Contents
from transforms.core.regroup import Collect, Each, Merge
from transforms.dataset.example import Columns
from transforms.formats.images.formats import is_image
from transforms.kinds.images.conversions import conversion_columns
from transforms.kinds.images.convert import convert_images
from transforms.kinds.images.describe import ImageTotals, Labeling, describe
from transforms.kinds.labels.ids import LabelIds, read_fixed_ids, reject_unknown, tokens_in
from transforms.kinds.labels.labeler import Labeler, is_test, label_file_columns, read_label_file, take_file_labels
from transforms.kinds.labels.name_list import MatchNames
from transforms.kinds.layouts.class_folders import ImageFolder, detect_layout, folders_of
from transforms.scan import Findings
from transforms.stages.fit.vocabulary import BuildVocabulary
from transforms.stages.split.balance import BalanceClasses

from ...framework.file_job import FileJob, each_table
from ...framework.job import Run
from .options import ImagesOptions


class ImagesJob(FileJob[ImagesOptions]):
    name = "images"
    options_type = ImagesOptions

    def roots(self) -> list[str]:
        return [*self.options.input, *self.options.test_input]

    def wants(self, path: str) -> bool:
        return is_image(path)

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        folders = beam.pvalue.AsList(files | Collect(folders_of))
        return start | "Detect" >> Each(lambda _, found: [self._labeling(found[0])], folders)

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        options, spool, labeling = self.options, run.spool, beam.pvalue.AsSingleton(run.context)
        files |= "Label" >> each_table(lambda table, found: found.value.labeler.label(table), spool, labeling)
        files = self.with_listed_splits(files, run)
        if options.label_file:
            rows = run.load("ReadLabelFile", lambda: read_label_file(options.labels))
            files |= "MatchLabelFile" >> MatchNames(rows, label_file_columns(options.labels), is_test, spool)
            files |= "TakeLabels" >> each_table(lambda table: take_file_labels(table, options.labels), spool)
        if options.classes or options.charset or options.vocab_from:
            files |= "Known" >> each_table(
                lambda table, found: reject_unknown(table, found.value.fixed), spool, labeling
            )
        files = self.with_groups(files, run)
        if options.balance:
            cap = options.balance if isinstance(options.balance, int) else None
            files |= BalanceClasses(cap, seed=options.seed, spool=spool)
        return files

    def scan(self, tasks: pa.Table, context: Labeling, findings: Findings) -> pa.Table | None:
        options = self.options
        usable, images = convert_images(tasks, findings, options.resizing, not options.no_verify, options.tones)
        if not images:
            return None
        contents, blobs, sizes, reasons, losses = zip(*images, strict=True)
        image, (width, height) = blob_column(blobs), np.array(sizes, np.int32).T
        own = {"image": image, "width": width, "height": height, **conversion_columns(reasons, losses)}
        return self.examples(usable, contents, image.field("length"), **own)

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        labeling = beam.pvalue.AsSingleton(run.context)

        def tokens(batch: Batch, found: Parcel[Labeling]) -> list[pa.Table]:
            seen = tokens_in(batch.table[col.LABEL], found.value.by_character)
            return [pa.table({"token": pa.array(seen, pa.string())})]

        def contents(totals: ImageTotals, vocabulary: Any, found: Parcel[Labeling]) -> list[Contents]:
            return [totals.conversions.added_to(describe(totals, vocabulary, found.value), self.options.tones)]

        vocabulary = examples | "Tokens" >> Each(tokens, labeling) | BuildVocabulary("sorted")
        return (
            examples
            | "Count" >> Each(lambda batch, found: [ImageTotals.of(batch.table, found.value.by_character)], labeling)
            | "Total" >> Merge(ImageTotals.merge)
            | "Describe" >> Each(contents, beam.pvalue.AsSingleton(vocabulary), labeling)
        )

    def encode(self, examples: pa.Table, contents: Contents[LabelIds]) -> Columns:
        labels = contents.encoder.columns(examples[col.LABEL].combine_chunks())
        return {"image": read_blobs(examples["image"]), "key": examples["key"], **labels}

    def _labeling(self, folders: set[ImageFolder]) -> Labeling:
        layout = detect_layout(folders, self.options.input, self.options.test_input)
        return Labeling(Labeler(self.options.labels, layout), read_fixed_ids(self.options.labels))
