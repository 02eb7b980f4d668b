"""The `pages` job."""

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms import columns as col
from transforms.blobs import blob_column, read_blobs
from transforms.core.batch import Parcel
from transforms.core.contents import Contents
from transforms.core.regroup import Collect, Each, Merge, PartitionBy
from transforms.core.schema import Feature, Schema
from transforms.dataset.example import Columns, Encoded, encode_features
from transforms.formats.images import png
from transforms.formats.images.formats import is_image
from transforms.formats.images.sizing import Resize
from transforms.kinds.images.conversions import Conversions, conversion_columns
from transforms.kinds.layouts.detect_labels import Detector
from transforms.kinds.layouts.file_layout import FileLayout
from transforms.kinds.layouts.known import LABELS_ELSEWHERE
from transforms.kinds.pages.convert import convert_pages
from transforms.kinds.pages.documents import check_whole_documents, if_given
from transforms.kinds.pages.numbers import FIRST, LABELS, has_several_pages, label_pages
from transforms.kinds.pages.paged_files import SplitIntoPages, count_pages, is_pdf
from transforms.scan import Findings
from transforms.stages.split.balance import BalanceClasses

from ...framework.file_job import each_table
from ...framework.image_job import ImageJob
from ...framework.job import Run
from .options import PagesOptions


class PagesJob(ImageJob[PagesOptions]):
    name = "pages"
    options_type = PagesOptions
    default_split = "train=1.0"

    def wants(self, path: str) -> bool:
        return is_image(path) or is_pdf(path)

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        return self.from_overview(
            files, start, lambda given, groups: Detector(given, groups, LABELS_ELSEWHERE).detect()
        )

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        options, cap, layout = self.options, self.options.max_other_pages, beam.pvalue.AsSingleton(run.context)
        files |= "ReadPaths" >> each_table(lambda table, found: found.value.read(table), run.spool, layout)
        files = self.with_listed_splits(files, run)
        files = self.with_groups(files, run) | SplitIntoPages(count_pages, ["path"], run.spool)
        files |= "Label" >> each_table(
            lambda table, several: label_pages(table, options.page_regex, options.first_page, any(several)),
            run.spool,
            beam.pvalue.AsList(files | Collect(has_several_pages)),
        )
        if cap == "off":
            return files
        count = cap if isinstance(cap, int) else None
        return files | BalanceClasses(count, reference=FIRST, seed=options.seed, spool=run.spool, prepared=True)

    def scan(self, tasks: pa.Table, context: FileLayout, findings: Findings) -> pa.Table | None:
        width, height = self.options.resize
        resize = Resize((width, height), self.options.resize_mode)
        usable, results = convert_pages(tasks, findings, resize, self.options.tones)
        if not results:
            return None
        contents, blobs, losses = zip(*results, strict=True)
        own = conversion_columns([None] * len(losses), losses)
        return self.examples(usable, contents, width * height, image=blob_column(blobs), **own)

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        documents = examples | "IfGiven" >> Each(if_given) | PartitionBy(col.GROUP, spool=run.spool)
        checked = documents | "Check" >> Each(check_whole_documents, bool(self.options.split_list))

        def contents(conversions: Conversions, layout: Parcel[FileLayout], _: list[bool]) -> list[Contents[Encoded]]:
            conversions.refuse_further_pages()
            return [conversions.added_to(self.describe(layout.value), self.options.tones, can_keep_bits=False)]

        return (
            examples
            | "Count" >> Each(lambda batch: [Conversions.of(batch.table)])
            | "Total" >> Merge(Conversions.merge)
            | "Describe" >> Each(contents, beam.pvalue.AsSingleton(run.context), beam.pvalue.AsList(checked))
        )

    def describe(self, context: FileLayout) -> Contents[Encoded]:
        width, height = self.options.resize
        fixed = [Feature(name, "int64") for name in ("height", "width", "channels")]
        fixed.append(Feature("label", "int64", vocabulary="label"))
        by_label = {"height": [height] * 2, "width": [width] * 2, "channels": [1, 1], "label": [0, 1]}
        image = Feature("image_raw", "bytes", content="array", decoded_shape=(height, width, 1))
        schema = Schema([*fixed, image, Feature("key", "bytes", content="text")])
        encoder = encode_features(fixed, by_label)
        return context.added_to(Contents(schema, {"label": LABELS}, has_classes=True, encoder=encoder))

    def encode(self, examples: pa.Table, contents: Contents[Encoded]) -> Columns:
        pixels = np.stack([png.Png(data).samples() for data in read_blobs(examples["image"])])
        offsets = np.arange(len(pixels) + 1, dtype=np.int32) * pixels[0].size
        raw = pa.Array.from_buffers(pa.binary(), len(pixels), [None, pa.py_buffer(offsets), pa.py_buffer(pixels)])
        labels = pc.index_in(examples[col.LABEL].combine_chunks(), pa.array(LABELS))
        return {"fixed": contents.encoder.take(labels), "image_raw": raw, "key": examples["key"]}
