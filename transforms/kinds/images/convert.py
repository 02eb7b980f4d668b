"""Pass one of the `images` job: checks each file, and converts it if need be."""

import dataclasses

import pyarrow as pa

from ...blobs import Blob
from ...columns import SOURCE
from ...formats.images.jpeg import Jpeg
from ...formats.images.jpeg_stack import unusable_among
from ...formats.images.prepare import open_image, prepare_source
from ...formats.images.sizing import Resize, Size
from ...formats.images.tones import Losses, Tones
from ...hashing import hash_bytes
from ...scan import Findings, scan_files

# The file's hash, the bytes to store, their size in pixels, why they were converted, and what that cost.
Image = tuple[int, Blob, Size, str | None, Losses | None]


@dataclasses.dataclass
class _Family:
    """JPEGs with the same header, which need no conversion and are yet to be verified."""

    model: Jpeg
    size: Size
    paths: list[bytes] = dataclasses.field(default_factory=list)
    files: list[bytes] = dataclasses.field(default_factory=list)


def convert_images(
    tasks: pa.Table, findings: Findings, resize: Resize | None, verify: bool, tones: Tones
) -> tuple[pa.Table, list[Image]]:
    """The usable tasks and their results."""
    families: dict[bytes, _Family] = {}
    family: _Family | None = None

    def convert(path: bytes, data: bytes) -> Image:
        nonlocal family
        content = hash_bytes(data)  # of the file, so that resizing moves no image to another split
        # Reading a header takes a good part of a small file's time, and it is most often the last file's.
        if not (family and data.startswith(family.model.header)):
            source = open_image(data)
            stored, reason = prepare_source(source, resize, verify and not isinstance(source, Jpeg), tones)
            if reason:
                return content, findings.store(stored), open_image(stored).upright_size, reason, source.losses
            if not isinstance(source, Jpeg):
                return content, (path, 0, len(data), content), source.upright_size, None, source.losses
            family = families.setdefault(source.header, _Family(source, source.upright_size))
        if verify:
            family.paths.append(path)
            family.files.append(data)
        return content, (path, 0, len(data), content), family.size, None, None

    usable, images = scan_files(tasks, findings, convert)
    problems = {
        alike.paths[place]: problem
        for alike in families.values()
        for place, problem in unusable_among(alike.model, alike.files)
    }
    if not problems:
        return usable, images
    kept = []
    for row, path in enumerate(usable["path"].to_pylist()):
        if problem := problems.get(path):
            findings.reject(usable[SOURCE][row].as_py(), problem.reason, problem.detail)
        else:
            kept.append(row)
    return usable.take(pa.array(kept, pa.int64())), [images[row] for row in kept]
