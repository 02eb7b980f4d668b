"""The `webpages` job."""

import os

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms import columns as col
from transforms import storage
from transforms.blobs import blob_column
from transforms.core.batch import Batch, Parcel
from transforms.core.contents import Contents
from transforms.core.regroup import Collect, Each, Merge
from transforms.dataset.example import Columns
from transforms.hashing import combine, hash_column
from transforms.kinds.webpages.json_files import cut_files, is_json
from transforms.kinds.webpages.sites import locate, site_hash
from transforms.scan import Findings

from ...framework.file_job import FileJob, each_table
from ...framework.job import Run
from transforms.kinds.webpages.categories import Categories, folders_of
from .options import WebpagesOptions
from transforms.kinds.webpages.scanning import Context, scan_pages
from transforms.kinds.webpages.records import Records, Survey, describe

_GROUPS_BY_URL = {"host": 1, "site": 2}  # how many of host and first path segment count


class WebpagesJob(FileJob[WebpagesOptions]):
    name = "webpages"
    options_type = WebpagesOptions
    default_split = "train=0.8,test=0.2"
    task_bytes = 4 << 20

    def wants(self, path: str) -> bool:
        directory = self.options.directory
        if directory and os.path.basename(path) == os.path.basename(directory):
            return storage.store_for(path).canonical(path) != storage.store_for(directory).canonical(directory)
        return is_json(path)

    def load_context(self) -> Context:
        return Context.load(self.options)

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        options, spool = self.options, run.spool
        categories = run.shared["categories"] = beam.pvalue.AsSingleton(
            files
            | Collect(folders_of)
            | "Categories" >> Each(lambda folders: [spool.parcel(Categories(folders, options))])
        )
        files |= "Label" >> each_table(lambda table, found: found.value.label(table), spool, categories)
        files = self.with_listed_splits(files, run)
        files = files if options.group_by in _GROUPS_BY_URL else self.with_groups(files, run)
        return files | "CutLargeFiles" >> each_table(lambda table: cut_files(table, options.encoding), spool)

    def scan(self, tasks: pa.Table, context: Context, findings: Findings) -> pa.Table | None:
        options = self.options
        if not (scanned := list(scan_pages(tasks, context, options, findings))):
            return None
        pages, blobs, identities, tokens, unknown = zip(*scanned, strict=True)
        rows, names, urls, contents, relatives = zip(*pages, strict=True)
        files = tasks.take(list(rows))
        marks = pa.array(names, pa.binary())
        own = {column: pc.binary_join_element_wise(files[column], marks, b"#") for column in ("key", col.SOURCE)}
        own |= {col.ID: combine(hash_column(files["key"]), np.array(identities, np.uint64))}
        own |= {"url": urls, "site": np.array([site_hash(url) for url in urls], np.uint64)}
        own |= {"relatives": pa.array(relatives, pa.list_(pa.uint64())), "ids": blob_column(blobs)}
        if parts := _GROUPS_BY_URL.get(options.group_by or ""):
            own[col.GROUP] = hash_column(pa.array(["/".join((locate(url) or (url,))[:parts]) for url in urls]))
        texts = 1 + np.minimum([len(sites) for sites in relatives], options.max_relatives)
        sizes = 4 * context.words.vectors.dimension * options.html_len * texts
        return self.examples(files, contents, sizes, tokens=tokens, unknown=unknown, **own)

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        options, categories = self.options, run.shared["categories"]

        def survey(batch: Batch, found: Parcel[Categories]) -> list[Survey]:
            return [Survey.of(batch.table, found.value.names, is_directory=not options.directory)]

        def contents(whole: Survey, found: Parcel[Categories], context: Parcel[Context]) -> list[Contents]:
            return [describe(whole, found.value.names, context.value, options)]

        return (
            examples
            | "Survey" >> Each(survey, categories)
            | "WholeSurvey" >> Merge(Survey.merge)
            | "Describe" >> Each(contents, categories, beam.pvalue.AsSingleton(run.context))
        )

    def record_sizes(self, examples: pa.Table, contents: Contents[Records]) -> np.ndarray:
        return contents.encoder.sizes(examples)

    def encode(self, examples: pa.Table, contents: Contents[Records]) -> Columns:
        return contents.encoder.columns(examples)
