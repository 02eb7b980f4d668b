"""Checks each page, and turns it and its relatives into token ids."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ... import columns as col
from ...blobs import Blob
from ...core import limits
from ...core.escaping import encodable
from ...errors import Unusable, UsageError
from ...formats.word_vectors import Words
from ...hashing import hash_bytes
from ...scan import Findings
from .categories import Categories
from .json_files import read_tasks
from .sites import UNLABELED, Directory, folded, site_hash
from .words import leading_text, token_ids

_BATCH_TOKENS = 1 << 18  # few enough to stay in the processor's cache
_CONTENT_WORDS = 256  # fixed, so that --html-len moves no page to another split


@dataclasses.dataclass(frozen=True)
class Context:
    words: Words
    directory: Directory | None
    categories: Categories
    html_len: int
    max_relatives: int

    def __post_init__(self) -> None:
        size = 4 * self.words.vectors.dimension * self.html_len * (1 + self.max_relatives)
        if size > limits.RECORD_BYTES:
            raise UsageError(
                f"a record could take {size:,} bytes, and the limit is {limits.RECORD_BYTES:,}: lower --html-len or "
                "--max-relatives"
            )


class Page(NamedTuple):
    row: int  # of its task
    name: str
    url: str
    content: int  # a hash of its first words, since copies of a page often differ in their scripts
    relatives: list[int]  # their sites


class Scanned(NamedTuple):
    page: Page
    ids: Blob  # [1 + relatives, html_len], but without the relatives that come too late to be kept as text
    identity: int  # a hash of all that its record is made from, but for its file's name
    tokens: int  # of the page itself
    unknown: int


def scan_pages(
    tasks: pa.Table, context: Context, encoding: str, findings: Findings, salvage: bool = False
) -> Iterator[Scanned]:
    pending: list[tuple[Page, int, int]] = []
    texts: list[str] = []

    def finish() -> Iterator[Scanned]:
        ids, counts = token_ids(texts, context.words, context.html_len)
        unknown = (counts - (ids != context.words.vectors.unknown_id).sum(1)).tolist()
        for page, start, end in pending:
            blob = findings.store(ids[start:end].tobytes())
            identity = hash_bytes(ascii((page.name, page.url, page.relatives, blob[-1])).encode())
            yield Scanned(page, blob, identity, int(counts[start]), unknown[start])
        pending.clear()
        texts.clear()

    for row, line, value in read_tasks(tasks, encoding, salvage):
        try:
            page, text, markup = _page(row, value, context.html_len)
            wanted = markup[: _texts_needed(page, context.directory, context.max_relatives)]
            start = len(texts)
            texts += [text, *(leading_text(html, context.html_len) for html in wanted)]
            pending.append((page, start, len(texts)))
        except Unusable as problem:
            known_as = f" (id {str(value['id'])[:50]})" if isinstance(value, dict) and "id" in value else ""
            findings.reject(tasks[col.SOURCE][row].as_py(), problem.reason, problem.detail + known_as, line)
        if len(texts) * context.html_len >= _BATCH_TOKENS:
            yield from finish()
    if pending:
        yield from finish()


def _page(row: int, value: Any, html_len: int) -> tuple[Page, str, list[str]]:
    """The page, its text, and the markup of each relative."""
    if isinstance(value, Unusable):
        raise value
    fields = _fields(value, "the page")
    url, markup = _text(fields, "url", "the page"), [_text(fields, "html", "the page")]
    listed = fields.get("relatives")
    if not isinstance(listed, list) and not _is_missing(listed):
        raise Unusable("bad_field", "the page's relatives are not a list")
    sites = []
    for number, relative in enumerate(listed if isinstance(listed, list) else (), 1):
        what = f"relative {number}"
        relative = _fields(relative, what)
        sites.append(site_hash(_text(relative, "r_url", what), url))
        # Null is how a crawler notes a dead link, which the directory may know all the same.
        markup.append("" if _is_missing(relative.get("r_html", "")) else _text(relative, "r_html", what))

    name = fields.get("id")
    name = int(name) if isinstance(name, float) and name.is_integer() else url if _is_missing(name) else name
    own = leading_text(markup[0], max(html_len, _CONTENT_WORDS))
    words = " ".join(own.split(None, _CONTENT_WORDS)[:_CONTENT_WORDS])
    content = hash_bytes(folded(words or markup[0]).encode(errors="replace"))
    return Page(row, encodable(str(name).strip()), encodable(url.strip()), content, sites), own, markup[1:]


def _texts_needed(page: Page, directory: Directory | None, most: int) -> int:
    """Which relatives are unlabeled is known only after the split, but those that no directory lists surely are."""
    if not most or len(page.relatives) <= most or not directory:
        return len(page.relatives) if most else 0
    unlisted = np.flatnonzero(directory.sites.look_up(np.array(page.relatives, np.uint64)) == UNLABELED)
    return int(unlisted[most - 1]) + 1 if len(unlisted) >= most else len(page.relatives)


def _fields(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Unusable("not_an_object", f"{what} is {str(value)[:30]!r}, where a JSON object is expected")
    return {key.strip().lower(): item for key, item in value.items()}


def _text(fields: dict[str, Any], name: str, what: str) -> str:
    if isinstance(text := fields.get(name), str):
        return text
    if _is_missing(text):
        raise Unusable("missing_field", f"{what} has no {name}; its keys are {[key[:30] for key in fields][:8]}")
    raise Unusable("bad_field", f"the {name} of {what} is not text")


def _is_missing(value: Any) -> bool:
    return value is None or value != value  # pandas writes NaN
