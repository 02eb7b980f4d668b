"""The `segmentation` job."""

from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms import columns as col
from transforms import storage
from transforms.blobs import blob_column, read_blobs
from transforms.contents import Contents
from transforms.errors import Unusable
from transforms.example import Columns
from transforms.hashing import combine, hash_bytes
from transforms.imaging.png import Png
from transforms.imaging.prepare import open_image, prepare_source
from transforms.masks.align import align_mask
from transforms.masks.classes import Classes
from transforms.masks.pairing import MASK, NAME, PairMasks, reject_unpaired
from transforms.masks.statistics import counts_column
from transforms.masks.tree import write_tree
from transforms.regroup import Each, Merge
from transforms.scan import Findings, read_files
from transforms.write import ShardWriter

from ..file_job import FileJob, each_table
from ..job import Run
from .fit import STEP_REPORTS, Survey, describe
from .inputs import class_files, find_classes, is_input, pictures
from .options import SegmentationOptions


class SegmentationJob(FileJob[SegmentationOptions]):
    name = "segmentation"
    options_type = SegmentationOptions

    def roots(self) -> list[str]:
        return [*self.options.input, *filter(None, [self.options.masks])]

    def wants(self, path: str) -> bool:
        return is_input(path, self.options)

    def load_context(self) -> Classes:
        return find_classes(self.options, self.roots())

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        options, spool = self.options, run.spool
        pairs = (
            files
            | "Pictures" >> each_table(lambda table: pictures(table, options), spool)
            | PairMasks(len(options.input) if options.masks else None, options.mask_suffix, spool)
        )
        pairs = self.with_listed_splits(pairs, run) | "RejectUnpaired" >> each_table(reject_unpaired, spool)
        return (self.with_groups(pairs, run), files | "ClassFiles" >> each_table(class_files, spool)) | beam.Flatten()

    def scan(self, tasks: pa.Table, classes: Classes, findings: Findings) -> pa.Table | None:
        kept, results = [], []
        for row, files in enumerate(zip(read_files(tasks), read_files(tasks, MASK), strict=True)):
            if result := self._convert(tasks.slice(row, 1), *files, classes, findings):
                kept.append(row)
                results.append(result)
        if not results:
            return None
        usable, own = tasks.take(kept), {name: [result[name] for result in results] for name in results[0]}
        contents, image, mask = own.pop("content"), blob_column(own["image"]), blob_column(own["mask"])
        columns = own | {"image": image, "mask": mask, "counts": counts_column(own["counts"])}
        columns |= {"converted": pa.array(own["converted"], pa.string()), MASK + col.SOURCE: usable[MASK + col.SOURCE]}
        columns |= {name: self._output_names(usable, name) for name in (NAME, MASK + NAME)}
        table = self.examples(usable, contents, pc.add(image.field("length"), mask.field("length")), **columns)
        return col.with_column(table, col.ID, combine(col.numbers(table, col.ID), mask.field("hash").to_numpy()))

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        options, context = self.options, beam.pvalue.AsSingleton(run.context)
        return (
            examples
            | "Survey" >> Each(lambda batch: [Survey.of(batch.table)])
            | "WholeSurvey" >> Merge(Survey.merge)
            | "Describe" >> Each(lambda survey, classes: [describe(survey, classes.value, options)], context)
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

    def _convert(
        self, task: pa.Table, image: bytes | Unusable, mask: bytes | Unusable, classes: Classes, findings: Findings
    ) -> dict[str, Any] | None:
        """One example's values, or None after a reject that names the file at fault."""
        options, at_fault = self.options, col.SOURCE
        try:
            source = open_image(_or_raise(image))
            # A PNG that is only copied to the tree is no record, and has passed its checksums already.
            is_checked = options.no_verify or (options.format == "png" and isinstance(source, Png))
            stored, reason = prepare_source(source, options.resizing, verify=not is_checked)
            at_fault = MASK + col.SOURCE
            aligned = align_mask(_or_raise(mask), source, classes, options.resizing, options.masks_drawn_on)
        except Unusable as problem:
            findings.reject(task[at_fault][0].as_py(), problem.reason, problem.detail)
            return None
        content = hash_bytes(source.data)  # of the image alone, so that a corrected mask stays in its split
        blob = findings.store(stored) if reason else (task["path"][0].as_py(), 0, len(stored), content)
        facts = {name: getattr(aligned, name) for name in ("height", "width", "counts", "unknown")}
        return facts | {"content": content, "image": blob, "mask": findings.store(aligned.png), "converted": reason}

    def _output_names(self, tasks: pa.Table, column: str) -> pa.ChunkedArray:
        """Several inputs may use the same names, so each then gets a folder."""
        if len(self.options.input) == 1:
            return tasks[column]
        folders = pa.array([b"input%d" % root for root in np.asarray(tasks["root"]) + 1], pa.binary())
        return pc.binary_join_element_wise(folders, tasks[column], b"/")


def _or_raise(file: bytes | Unusable) -> bytes:
    if isinstance(file, Unusable):
        raise file
    return file
