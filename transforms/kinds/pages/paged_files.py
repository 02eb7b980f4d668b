"""Files with several pages. Each page becomes a task of its own, so that one large file keeps every worker busy."""

import dataclasses
import functools
import io
import os
from collections.abc import Callable, Iterator, Sequence

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.batch import Batch, Rows, Spool, as_table
from ...core.escaping import encodable
from ...core.regroup import Each, Spread, split_by_key
from ...errors import Unusable
from ...formats.images import tiff_pages
from ...formats.images.formats import format_of
from ...scan import TASK_BYTES, read_files

PAGE = "page"  # int32: which page of the file a task is, from 1. Null for a file that is one image.
FILE_SIZE = "file_size"  # of a page's whole file. Its `size` is its share of that.
_MAY_HAVE_PAGES = r"\.(pdf|tiff?)$"
_FILES_COUNTED_AT_ONCE = 256
_TASK_PAGES = 32

Count = int | Unusable | None  # None for a file that is one image


def is_pdf(path: str) -> bool:
    return path[-4:].lower() == ".pdf"


class SplitIntoPages(beam.PTransform):
    """Batches of files -> the same, with a row for each page of a PDF or multi-page TIFF. Its key ends in `#page=N`.

    `count(files)` gives each file's Count. It is asked only where one of the `paths` columns names such a file.
    """

    def __init__(self, count: Callable[[pa.Table], Sequence[Count]], paths: Sequence[str], spool: Spool) -> None:
        super().__init__()
        self._splitter = _Splitter(count, tuple(paths), spool)

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        return files | "Find" >> Each(self._splitter.find) | Spread() | "Count" >> Each(self._splitter.split)


def count_pages(files: pa.Table) -> list[Count]:
    def count(path: str, data: bytes | Unusable) -> Count:
        if isinstance(data, Unusable):
            return data
        try:
            if is_pdf(path):
                from ...formats.pdf import document  # most runs never need PDFium

                return document.count_pages(data)
            pages = tiff_pages.count_pages(io.BytesIO(data)) if format_of(data) == "TIFF" else 1
        except Unusable as problem:
            return problem
        return pages if pages > 1 else None

    return list(map(count, col.decoded(files["path"], os.fsdecode), read_files(files)))


def page_numbers(tasks: pa.Table) -> list[int | None]:
    return col.optional(tasks, PAGE, pa.int32()).to_pylist()


def read_paged_files(tasks: pa.Table, prefix: str = "") -> Iterator[bytes | Unusable]:
    """`read_files`, for tasks that may be pages. A file is read once for all its pages."""
    if PAGE not in tasks.column_names:
        yield from read_files(tasks, prefix)
        return
    whole = tasks.filter(tasks[PAGE].is_null())
    images = read_files(whole, prefix)
    columns = (tasks[prefix + "path"], tasks[prefix + "size" if prefix else FILE_SIZE], tasks[prefix + "stamp"])
    for page, *file in zip(page_numbers(tasks), *(column.to_pylist() for column in columns), strict=True):
        yield next(images) if page is None else _read_file(*file)


def with_page_number(names: pa.ChunkedArray, pages: pa.ChunkedArray, before_suffix: bool = False) -> pa.ChunkedArray:
    """`v.tif#page=3`; or `v.0003.tif`, for the name of a file to write."""
    numbers = pages.cast(pa.string())
    if not before_suffix:
        return pc.coalesce(pc.binary_join_element_wise(names, numbers.cast(pa.binary()), b"#page="), names)
    stems = pc.replace_substring_regex(names, r"\.[^./]*$", "")
    numbered = pc.binary_join_element_wise(stems, pc.ascii_lpad(numbers, 4, "0").cast(pa.binary()), b"tif", b".")
    return pc.coalesce(numbered, names)


@functools.lru_cache(maxsize=2)  # a stack and its masks, for this task and the next
def _read_file(path: bytes, size: int, stamp: int) -> bytes | Unusable:
    return next(read_files(pa.table({"path": [path], "size": [size], "stamp": [stamp]})))


@dataclasses.dataclass(frozen=True)
class _Splitter:
    count: Callable[[pa.Table], Sequence[Count]]
    paths: tuple[str, ...]
    spool: Spool

    def find(self, rows: Rows) -> Iterator[tuple[bool, Rows]]:
        """Sets the files that must be opened apart, a few at a time."""
        table = as_table(rows)
        chosen = np.zeros(len(table), bool)
        for name in self.paths:
            named = pc.match_substring_regex(col.optional(table, name, pa.binary()), _MAY_HAVE_PAGES, ignore_case=True)
            chosen |= np.asarray(named.fill_null(False))
        chosen &= np.asarray(col.optional(table, col.SKIP, pa.string()).is_null())
        if not chosen.any():
            yield False, rows
            return
        if not chosen.all():
            yield False, self.spool.batch(table.filter(~chosen))
        yield from ((True, batch) for batch in self._cut(table.filter(chosen), _FILES_COUNTED_AT_ONCE))

    def split(self, work: tuple[bool, Rows]) -> Iterator[Rows]:
        must_count, rows = work
        if not must_count:
            yield rows
            return
        counts = self.count(files := as_table(rows))
        is_paged = np.array([isinstance(count, int) for count in counts])
        if not is_paged.all():
            problems = [count if isinstance(count, Unusable) else None for count in counts]
            others = col.with_column(files, col.SKIP, pa.array([p and p.reason for p in problems], pa.string()))
            others = col.with_column(
                others, col.DETAIL, pa.array([p and encodable(p.detail) for p in problems], pa.string())
            )
            yield self.spool.batch(others.filter(~is_paged))
        if is_paged.any():
            lengths = np.array([count if isinstance(count, int) else 0 for count in counts])
            files_of_pages = np.repeat(np.arange(len(files)), lengths)
            pages = files.take(files_of_pages)
            numbers = np.arange(len(pages)) - (lengths.cumsum() - lengths)[files_of_pages] + 1
            pages = pages.append_column(PAGE, pa.array(numbers, pa.int32())).append_column(FILE_SIZE, pages["size"])
            pages = col.with_column(pages, "size", col.numbers(pages, "size") // lengths[files_of_pages])
            for name in ("key", col.SOURCE):
                pages = col.with_column(pages, name, with_page_number(pages[name], pages[PAGE]))
            yield from self._cut(pages, _TASK_PAGES)

    def _cut(self, table: pa.Table, most_rows: int) -> list[Batch]:
        """Neighbours stay together. Scan deals a large batch out by hashes, and each task would read every file."""
        weights = np.maximum(col.numbers(table, "size"), TASK_BYTES // most_rows)
        shares = (weights.cumsum() - weights) // TASK_BYTES
        return self.spool.batches(list(split_by_key(table, shares).values()))
