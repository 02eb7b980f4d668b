"""What a page's file name says: its document, and whether it comes first."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.escaping import name_bytes
from ..layouts.names import GROUP_NAME

FIRST, OTHER = LABELS = ["first", "other"]


def label_pages(files: pa.Table, page_regex: str, first_page: int) -> pa.Table:
    """Adds each file's label, and its document as the group unless a pattern captured one."""
    search = re.compile(page_regex).search
    numbers, documents = [], []
    for key in col.decoded(files["key"]):
        folder, _, name = key.rpartition("/")
        match = search(name)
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
