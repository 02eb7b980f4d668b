"""Each page's document, and whether it comes first: by its place in a file of several pages, or by its file's name."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.escaping import name_bytes
from ..layouts.names import GROUP_NAME
from .paged_files import PAGE, page_numbers

FIRST, OTHER = LABELS = ["first", "other"]


def has_several_pages(files: pa.Table) -> set[bool]:
    """For `Collect`: not empty if a file has a second page."""
    return {True} if pc.greater(col.optional(files, PAGE, pa.int32()), 1).true_count else set()


def label_pages(files: pa.Table, page_regex: str, first_page: int, has_documents: bool = False) -> pa.Table:
    """Adds each page's label, and its document as the group unless it has one.

    `has_documents` says that some files of the input have several pages. PDFs of one page are then documents too, and
    so are TIFFs whose names give no number. Otherwise a PDF may be one page of a document that was cut up.
    """
    search = re.compile(page_regex).search
    numbers, documents = list[int | None](), list[bytes]()
    for key, source, place in zip(
        col.decoded(files["key"]), files[col.SOURCE].to_pylist(), page_numbers(files), strict=True
    ):
        folder, _, name = (key.rpartition("#")[0] if place else key).rpartition("/")
        match = None if place and has_documents else search(name)
        if not match and (place or (has_documents and name.lower().endswith((".tif", ".tiff")))):
            numbers.append(first_page + (place or 1) - 1)
            documents.append(source.rpartition(b"#")[0] if place else source)
            continue
        groups = match.groupdict() if match else {}
        page = groups.get("page") or str(first_page)  # a document of one page needs no number
        numbers.append(int(page) if match and page.isdecimal() and len(page) < 19 else None)
        # The folder is no part of a document's name, since its pages may lie in several.
        documents.append(name_bytes(unicodedata.normalize("NFC", groups.get("document") or folder)))
    pages = pa.array(numbers, pa.int64())
    files = col.skip_where(files, pages.is_null(), "no_page_number", "the name gives no page number; see --page-regex")
    files = col.skip_where(
        files,
        pc.less(pages, first_page).fill_null(False),
        "before_first_page",
        f"its number is below {first_page}; if pages are counted from 0, add --first-page 0",
    )
    files = col.with_column(files, col.LABEL, pc.if_else(pc.equal(pages, first_page), FIRST, OTHER))
    captured = col.optional(files, GROUP_NAME, pa.binary())
    return col.with_column(files, GROUP_NAME, pc.coalesce(captured, pa.array(documents, pa.binary())))
