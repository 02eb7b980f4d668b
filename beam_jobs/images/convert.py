"""Pass one of the `images` job: checks each file, and converts it if need be."""

import pyarrow as pa

from transforms.blobs import Blob
from transforms.columns import SOURCE
from transforms.hashing import hash_bytes
from transforms.imaging.jpeg import Jpeg
from transforms.imaging.jpeg_stack import is_small, unusable_among
from transforms.imaging.prepare import open_image, prepare_source
from transforms.imaging.sizing import Resize, Size
from transforms.scan import Findings, scan_files

# The file's hash, the bytes to store, their size in pixels, why they were converted, and a JPEG yet to be verified.
Image = tuple[int, Blob, Size, str | None, Jpeg | None]


def convert_images(
    tasks: pa.Table, findings: Findings, resize: Resize | None, verify: bool
) -> tuple[pa.Table, list[Image]]:
    """The usable tasks and their results."""

    def convert(path: bytes, data: bytes) -> Image:
        source = open_image(data)
        later = source if verify and type(source) is Jpeg and is_small(source) else None
        stored, reason = prepare_source(source, resize, verify and not later)
        content = hash_bytes(data)  # of the file, so that resizing moves no image to another split
        if reason is None:
            return content, (path, 0, len(data), content), (source.width, source.height), None, later
        return content, findings.store(stored), open_image(stored).upright_size, reason, None

    usable, images = scan_files(tasks, findings, convert)
    waiting = {row: image[-1] for row, image in enumerate(images) if image[-1]}
    rows = list(waiting)
    problems = {rows[place]: problem for place, problem in unusable_among(list(waiting.values()))}
    if not problems:
        return usable, images
    for row, problem in problems.items():
        findings.reject(usable[SOURCE][row].as_py(), problem.reason, problem.detail)
    kept = [row for row in range(len(images)) if row not in problems]
    return usable.take(pa.array(kept, pa.int64())), [images[row] for row in kept]
