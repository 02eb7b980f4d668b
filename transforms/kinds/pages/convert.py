"""Pass one of the `pages` job: makes each page a plain grey PNG of the right size."""

import itertools

import pyarrow as pa

from ...blobs import Blob
from ...formats.images import png
from ...formats.images.exif import UPRIGHT
from ...formats.images.pixels import to_grey
from ...formats.images.prepare import open_image, render
from ...formats.images.sizing import Resize
from ...formats.images.tones import Losses, Tones
from ...hashing import hash_bytes
from ...scan import Findings, scan_files
from ..images.measure import Measurements

_PAPER = 255


def convert_pages(
    tasks: pa.Table, findings: Findings, resize: Resize, tones: Tones
) -> tuple[pa.Table, list[tuple[int, Blob, Losses]]]:
    """The usable tasks, each with its file's hash, PNG and Losses. Decoding later costs less than saving pixels."""
    measurements, rows = Measurements(len(tasks)), itertools.count()

    def convert(path: bytes, data: bytes) -> tuple[int, Blob, Losses]:
        source, content = open_image(data), hash_bytes(data)
        placement = resize.placement(*source.upright_size)
        if placement or source.orientation != UPRIGHT or not (isinstance(source, png.Png) and source.is_plain_grey):
            blob = findings.store(png.encode(to_grey(render(source, placement, _PAPER, tones))))
        else:
            source.prove()
            blob = path, 0, len(data), content
        measurements.add(next(rows), source.upright_size, source.miniature())
        return content, blob, source.losses

    usable, pages = scan_files(tasks, findings, convert)
    return measurements.added_to(usable, [page[0] for page in pages]), pages
