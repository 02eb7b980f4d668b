"""Pass one of the `pages` job: makes each page a plain grey PNG of the right size."""

import itertools
import os

import pyarrow as pa

from ...blobs import Blob
from ...errors import Unusable
from ...formats.images import png
from ...formats.images.exif import UPRIGHT
from ...formats.images.pixels import to_grey
from ...formats.images.prepare import open_image, render
from ...formats.images.sizing import Resize
from ...formats.images.source import Source
from ...formats.images.tones import Losses, Tones
from ...hashing import hash_bytes
from ...scan import Findings, scan_files
from ..images.measure import Measurements, page_original
from .paged_files import is_pdf, page_numbers, read_paged_files

_PAPER = 255


def convert_pages(
    tasks: pa.Table, findings: Findings, resize: Resize, tones: Tones
) -> tuple[pa.Table, list[tuple[int, Blob, Losses]]]:
    """The usable tasks, each with its content hash, PNG and Losses. Decoding later costs less than saving pixels."""
    measurements, rows = Measurements(len(tasks)), itertools.count()

    def convert(path: bytes, data: bytes, page: int | None) -> tuple[int, Blob, Losses]:
        is_drawn = bool(page) and is_pdf(os.fsdecode(path))
        if page and is_drawn:
            from ...formats.pdf.document import draw_page  # most runs never need PDFium

            source: Source = draw_page(data, page, resize.size or (1, 1))
        else:
            source = open_image(data, page)
        placement = resize.placement(*source.upright_size)
        if placement or source.orientation != UPRIGHT or not (isinstance(source, png.Png) and source.is_plain_grey):
            stored = png.encode(to_grey(render(source, placement, _PAPER, tones)))
            content, blob = hash_bytes(stored if page else data), findings.store(stored)
        else:
            source.prove()
            blob = path, 0, len(data), (content := hash_bytes(data))
        original = page_original(source, blob, None if is_drawn else resize, tones, findings) if page else None
        measurements.add(next(rows), source.upright_size, source.miniature(), original)
        return content, blob, source.losses

    numbered = zip(page_numbers(tasks), read_paged_files(tasks), strict=True)
    files = (data if isinstance(data, Unusable) else (data, page) for page, data in numbered)
    usable, pages = scan_files(tasks, findings, lambda path, file: convert(path, *file), files)
    return measurements.added_to(usable, [page[0] for page in pages]), pages
