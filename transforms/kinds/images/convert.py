"""Pass one of the `images` job: checks each file, and converts it if need be."""

import dataclasses
import itertools

import pyarrow as pa

from ...blobs import Blob
from ...columns import SOURCE
from ...errors import Unusable
from ...formats.images.jpeg import Jpeg
from ...formats.images.jpeg_stack import check_alike
from ...formats.images.miniature import Miniature, cell_side
from ...formats.images.prepare import open_image, prepare_source
from ...formats.images.sizing import Resize, Size
from ...formats.images.tones import Losses, Tones
from ...hashing import hash_bytes
from ...scan import Findings, scan_files
from .measure import Measurements

# The file's hash, the bytes to store, their size in pixels, why they were converted, and what that cost.
Image = tuple[int, Blob, Size, str | None, Losses | None]


@dataclasses.dataclass
class _Family:
    """JPEGs with the same header, which need no conversion and are yet to be verified."""

    model: Jpeg
    size: Size
    rows: list[int] = dataclasses.field(default_factory=list)  # among the results
    files: list[bytes] = dataclasses.field(default_factory=list)


def convert_images(
    tasks: pa.Table, findings: Findings, resize: Resize | None, verify: bool, tones: Tones
) -> tuple[pa.Table, list[Image]]:
    """The usable tasks, with their `PICTURE_COLUMNS`, and their results."""
    families: dict[bytes, _Family] = {}
    family: _Family | None = None
    measurements, rows = Measurements(len(tasks)), itertools.count()

    def convert(path: bytes, data: bytes) -> Image:
        nonlocal family
        content = hash_bytes(data)  # of the file, so that resizing moves no image to another split
        # Reading a header takes a good part of a small file's time, and it is most often the last file's.
        if not (family and data.startswith(family.model.header)):
            source = open_image(data)
            stored, reason = prepare_source(source, resize, verify and not isinstance(source, Jpeg), tones)
            if reason or not isinstance(source, Jpeg):
                size = open_image(stored).upright_size if reason else source.upright_size
                blob = findings.store(stored) if reason else (path, 0, len(data), content)
                measurements.add(next(rows), source.upright_size, source.miniature() if verify else None)
                return content, blob, size, reason, source.losses
            family = families.setdefault(source.header, _Family(source, source.upright_size))
        family.rows.append(next(rows))
        if verify:
            family.files.append(data)
        return content, (path, 0, len(data), content), family.size, None, None

    usable, images = scan_files(tasks, findings, convert)
    problems: dict[int, Unusable] = {}
    for alike in families.values():
        measurements.add_sizes(alike.rows, alike.size)
        for run, result in check_alike(alike.model, alike.files):
            if isinstance(result, Unusable):
                problems[alike.rows[run.start]] = result
            else:
                measurements.add_stack(alike.rows[run], alike.size, Miniature(result, cell_side(alike.size), True))
    usable = measurements.added_to(usable, [image[0] for image in images])
    if not problems:
        return usable, images
    for row, problem in sorted(problems.items()):
        findings.reject(usable[SOURCE][row].as_py(), problem.reason, problem.detail)
    kept = [row for row in range(len(images)) if row not in problems]
    return usable.take(pa.array(kept, pa.int64())), [images[row] for row in kept]
