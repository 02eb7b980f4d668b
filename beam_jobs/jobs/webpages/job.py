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
from transforms.core.regroup import Each, Merge
from transforms.dataset.example import Columns
from transforms.formats.word_vectors import read_words
from transforms.hashing import combine, hash_column
from transforms.kinds.layouts.file_layout import FileLayout
from transforms.kinds.layouts.overview import FileGroup
from transforms.kinds.webpages.categories import Categories
from transforms.kinds.webpages.json_files import cut_files, is_json
from transforms.kinds.webpages.records import PageTotals, Records, describe
from transforms.kinds.webpages.scanning import Context, scan_pages
from transforms.kinds.webpages.sites import locate, read_directory, site_hash
from transforms.scan import Findings
from transforms.stages.workspace import Workspace

from ...framework.file_job import FileJob, each_table
from ...framework.job import Run
from .options import WebpagesOptions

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

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        return self.from_overview(files, start, self._context, by_label=True)

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        options, spool, context = self.options, run.spool, beam.pvalue.AsSingleton(run.context)
        files |= "Label" >> each_table(lambda table, found: found.value.categories.label(table), spool, context)
        files = self.with_listed_splits(files, run)
        files = files if options.group_by in _GROUPS_BY_URL else self.with_groups(files, run)
        return files | "CutLargeFiles" >> each_table(lambda table: cut_files(table, options.encoding), spool)

    def scan(self, tasks: pa.Table, context: Context, findings: Findings) -> pa.Table | None:
        options = self.options
        if not (scanned := list(scan_pages(tasks, context, options.encoding, findings, options.salvage))):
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
        context, is_directory = beam.pvalue.AsSingleton(run.context), not self.options.directory

        def count(batch: Batch, found: Parcel[Context]) -> list[PageTotals]:
            return [PageTotals.of(batch.table, found.value.categories.names, is_directory)]

        totals = examples | "Count" >> Each(count, context) | "Total" >> Merge(PageTotals.merge)
        return totals | "Describe" >> Each(lambda whole, found: [describe(whole, found.value)], context)

    def record_sizes(self, examples: pa.Table, contents: Contents[Records]) -> np.ndarray:
        return contents.encoder.sizes(examples)

    def encode(self, examples: pa.Table, contents: Contents[Records]) -> Columns:
        return contents.encoder.columns(examples)

    def _context(self, given: FileLayout, groups: list[FileGroup]) -> Context:
        options = self.options
        categories = Categories(given, groups, options.categories, options.encoding)
        directory = read_directory(options.directory, options.encoding) if options.directory else None
        words = read_words(options.vectors, Workspace(options.output).work("spool"))
        return Context(words, directory, categories, options.html_len, options.max_relatives)
