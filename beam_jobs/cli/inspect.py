"""`shardwright inspect`."""

import json
from collections.abc import Iterable

from transforms import storage
from transforms.errors import UsageError

from .flags import Parser

_SAMPLES, _SAMPLES_TO_SAVE = 3, 16


def main(arguments: list[str]) -> None:
    parser = Parser("inspect", "Shows the splits, counts, schema and sample records of a data set or of any TFRecords.")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a folder or TFRecord files: local, gs:// or s3://")
    parser.add_argument("--split", metavar="NAME", help="the split to take samples from (default: the first)")
    parser.add_argument(
        "--samples",
        type=int,
        metavar="N",
        help=f"records to show (default: {_SAMPLES}, or {_SAMPLES_TO_SAVE} with --save-images)",
    )
    parser.add_argument("--save-images", metavar="FOLDER", help="write the samples' images and masks there")
    parser.add_argument("--count-all", action="store_true", help="without a manifest: count large splits exactly")
    parser.add_argument("--json", action="store_true", help="print the same as JSON")
    options = parser.parse_args(arguments)
    samples = options.samples if options.samples is not None else _SAMPLES_TO_SAVE if options.save_images else _SAMPLES
    if samples < 0:
        raise UsageError(f"--samples must be 0 or more, not {samples}")

    from transforms.core.escaping import printable
    from transforms.dataset.readers.inspection import inspect

    found = inspect(options.paths, samples, options.split, options.count_all)
    saved = _save(found.images(), options.save_images) if options.save_images else []
    if options.json:
        print(json.dumps(found.to_json() | ({"saved": saved} if saved else {}), indent=2))
    else:
        ending = ["", f"Saved {len(saved):,} images in {options.save_images}"] if saved else []
        print("\n".join(map(printable, found.lines() + ending)))


def _save(images: Iterable[tuple[str, bytes]], folder: str) -> list[str]:
    files = {storage.join(folder, name): data for name, data in images}
    if not files:
        raise UsageError("--save-images: the sample records hold no images")
    for path, data in files.items():
        if storage.stat(path) and storage.read(path) != data:
            raise UsageError(f"--save-images would replace {path}. Move it, or choose another folder.")
    for path, data in files.items():
        storage.write(path, data)
    return list(files)
