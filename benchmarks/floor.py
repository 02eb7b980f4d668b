"""The floor under an image workload: its codec, read and write time alone, on every core.

    python -m benchmarks.floor WORKLOAD INPUT OUTPUT

Each file is read once and goes through the product's own codecs, and the resulting bytes are written out. There are
no records, labels, splits, checksums or reports, and no Beam.
"""

import itertools
import multiprocessing
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from beam_jobs.runners.memory import keep_freed_memory
from transforms import storage
from transforms.formats.images import jpeg_stack, png
from transforms.formats.images.jpeg import Jpeg
from transforms.formats.images.prepare import prepare_source
from transforms.formats.images.sizing import Resize
from transforms.kinds.masks.align import align_masks, upright_mask
from transforms.kinds.masks.classes import read_classes
from transforms.storage.local import write_behind

from .measure import files_under

_FILES_AT_ONCE = {"captchas": 512, "pages": 24}
_LARGEST_FILE = {"captchas": 8 << 10}


def converted(workload: str, files: list[bytes]) -> Iterable[bytes | memoryview]:
    if workload == "pages":
        return [png.Png(data).samples().reshape(-1).data for data in files]
    if workload == "photos256":
        return [prepare_source(Jpeg(data), Resize((256, 256)))[0] for data in files]
    if workload.endswith("+decode") and any(
        isinstance(result, Exception) for _, result in jpeg_stack.check_alike(Jpeg(files[0]), files)
    ):
        raise SystemExit("a file does not decode")
    return [b"".join(files)]


def read(workload: str, paths: list[str]) -> Iterator[list[bytes]]:
    source = workload.removesuffix("+decode")
    size, count = _LARGEST_FILE.get(source, 256 << 10), _FILES_AT_ONCE.get(source, 32)
    for start in range(0, len(paths), count):
        opened = list(map(os.open, paths[start : start + count], itertools.repeat(os.O_RDONLY)))
        yield list(map(os.read, opened, itertools.repeat(size)))
        list(map(os.close, opened))


def write_stream(workload: str, paths: list[str], target: Path, _: str) -> None:
    with target.open("wb") as file:
        for files in read(workload, paths):
            for data in converted(workload, files):
                file.write(data)
            write_behind(file)


def write_files(workload: str, paths: list[str], target: Path, root: str) -> None:
    classes = read_classes(storage.join(root, "class_dict.csv"))
    target.mkdir()
    for path in paths:
        data = Path(path).read_bytes()
        source, result = png.Png(data), data
        if "_labels/" in path:
            result = align_masks([upright_mask(data, source, classes)], source, classes).png
        else:
            source.verify()
        (target / os.path.basename(path)).write_bytes(result)


def main(workload: str, root: str, output: str) -> None:
    keep_freed_memory()
    paths = [path for path in files_under([Path(root)]) if path.endswith((".jpg", ".png"))]
    if workload == "pages":  # as many other pages as first ones
        first = [path for path in paths if path.endswith(".001.png")]
        paths = first + [path for path in paths if not path.endswith(".001.png")][: len(first)]
    if workload == "camvid":  # so that each core gets as many masks as the others
        paths.sort(key=lambda path: "_labels/" in path)
    os.makedirs(output)
    cores, write = len(os.sched_getaffinity(0)), write_files if workload == "camvid" else write_stream
    shares = [(workload, paths[core::cores], Path(output, str(core)), root) for core in range(cores)]
    workers = [multiprocessing.get_context("fork").Process(target=write, args=share) for share in shares]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    main(*sys.argv[1:])
