"""Measures which copies the `images` job finds, and whether it merges different pictures.

    python -m benchmarks.copies DATA [--kinds half.jpg ...]

DATA holds the third-party files. Each kind of copy is tried alone, with one copy of each photo.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import beam_jobs
from tests.support.pictures import COPIES

DISTINCT = ("photos/*/*", "captchas/*.png", "scans/*.png", "camvid/*[nlt]/*.png", "chess/*/*.jpg")


def kept(folder: Path) -> list[str]:
    """The keys that are left after --drop-copies."""
    output = folder.with_name(f"{folder.name}-out")
    beam_jobs.run("images", input=folder, output=output, drop_copies=True, pattern="{label}/*")
    return list(map(str, pq.read_table(output / "examples.parquet")["key"].to_pylist()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--kinds", nargs="*", default=list(COPIES))
    arguments = parser.parse_args()
    photos = [path.read_bytes() for path in sorted(arguments.data.glob(DISTINCT[0]))]
    with tempfile.TemporaryDirectory() as work:
        for kind in arguments.kinds:
            for number, data in enumerate(photos):
                (folder := Path(work, kind, f"c{number % 2}")).mkdir(parents=True, exist_ok=True)
                (folder / f"{number}.jpg").write_bytes(data)
                (folder / f"{number}.{kind}").write_bytes(COPIES[kind](data))
            keys = kept(Path(work, kind))
            lost = len(photos) - len({key.split(".")[0] for key in keys})
            print(f"{kind}: found {2 * len(photos) - len(keys) - lost} of {len(photos)}, merged {lost}", flush=True)
        paths = [path for pattern in DISTINCT for path in sorted(arguments.data.glob(pattern))]
        for number, path in enumerate(paths):
            (folder := Path(work, "distinct", f"c{number % 2}")).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / f"{number}{path.suffix}")
        print(f"different pictures: merged {len(paths) - len(kept(Path(work, 'distinct')))} of {len(paths)}")


if __name__ == "__main__":
    main()
