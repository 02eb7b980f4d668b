"""The work folder: the workloads at any scale, and inputs of unusual shape made from them."""

import dataclasses
import itertools
import json
import os
import shutil
import struct
import subprocess
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from .measure import ROOT, files_under

_SMALLEST_SCALES = {"photos": 0.005}  # with fewer, the test split may share no class with train


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Each method gives a folder, and builds it first if it is missing."""

    work: Path
    python: str  # one with OpenCV
    data: str | None

    def workload(self, name: str, scale: float) -> Path:
        scale = max(scale, _SMALLEST_SCALES.get(name, 0.0004))
        usual = "movielens1m" if (name, round(scale, 9)) == ("movielens", 0.1) else name if scale == 1 else None

        def build(folder: Path) -> None:
            if scale > 1:
                return _tenfold(self.workload(name, scale / 10), folder)
            folder.rmdir()
            command = [self.python, ROOT / "benchmarks/workloads.py", name, folder, f"--scale={scale}"]
            subprocess.run([*map(str, command), *([f"--data={self.data}"] if self.data else [])], check=True)

        return self._built(usual or f"{name}-x{scale:g}", build)

    def zipped(self, name: str, scale: float) -> Path:
        """NAME.zip, as `zip -r` writes it."""
        source = self.workload(name, scale)

        def build(folder: Path) -> None:
            subprocess.run(["zip", "-qr", str(folder / f"{name}.zip"), source.name], cwd=source.parent, check=True)

        return self._built(f"{source.name}-zipped", build)

    def tree(self, shape: str, count: int, scale: float) -> Path:
        """`count` captchas in 20 class folders, in ten to a class, ten folders deep, or a thousand to a folder."""
        places: dict[str, Callable[[int], str]] = {
            "plain": lambda n: f"class{n % 20}",
            "classes": lambda n: f"class{n // 10}",
            "deep": lambda n: f"class{n % 20}/" + "/".join(f"{n // 20 % 512:09b}"),
            "spread": lambda n: f"part{n // 1000}",
        }

        def build(folder: Path) -> None:
            for n, path in enumerate(sorted(files_under([self.workload("captchas", scale)]))[:count]):
                (place := folder / places[shape](n)).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, place / os.path.basename(path))

        return self._built(f"tree-{shape}-{count}", build)

    def large_photos(self, count: int) -> Path:
        """4000x3000, with enough grain to be as large as a camera's files."""

        def build(folder: Path) -> None:
            sources = sorted(files_under([self.workload("photos", 0)]))
            grain = np.random.default_rng(0).integers(0, 16, (3000, 4000, 1), np.uint8)
            for n, source in zip(range(count), itertools.cycle(sources)):
                pixels = np.minimum(np.asarray(Image.open(source).resize((4000, 3000))), 240) + np.roll(grain, n)
                Image.fromarray(pixels).save(folder / f"photo_{n}.jpg", quality=90)

        return self._built(f"large-photos-{count}", build)

    def csv(self, columns: int, rows: int, values: int = 1000) -> Path:
        """Integers, floats and categories in turn, with a config.json."""

        def build(folder: Path) -> None:
            kinds = [("int", "%d"), ("float", "%d.25"), ("embedding", "t%d")]
            types, formats = zip(*itertools.islice(itertools.cycle(kinds), columns), strict=True)
            fields = [{"column": f"c{n}", "type": kind} for n, kind in enumerate(types)]
            cells = np.random.default_rng(0).integers(values, size=(rows, columns))
            header = ",".join(field["column"] for field in fields)
            np.savetxt(folder / "table.csv", cells, ",".join(formats), header=header, comments="")
            config = {"main": "table", "tables": {"table": {"file": "table.csv", "fields": fields}}}
            (folder / "config.json").write_text(json.dumps(config))

        return self._built(f"csv-{columns}x{rows}x{values}", build)

    def many_vectors(self, words: int) -> Path:
        """vectors.txt, with made-up words after the real ones."""

        def build(folder: Path) -> None:
            rows = (self.workload("webpages", 0) / "vectors.txt").read_bytes().splitlines()
            more = (b"%d_%s" % pair for pair in enumerate(itertools.cycle(rows)))
            with (folder / "vectors.txt").open("wb") as file:
                file.writelines(row + b"\n" for row in itertools.islice(itertools.chain(rows, more), words))

        return self._built(f"vectors-{words}", build)

    def _built(self, name: str, build: Callable[[Path], None]) -> Path:
        folder, partial = self.work / name, self.work / f".{name}.partial"
        if not folder.is_dir():
            print(f"building {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            build(partial)
            partial.rename(folder)
        return folder


def _tenfold(source: Path, target: Path) -> None:
    """Ten copies of every example, no two of them with the same bytes."""
    for path in map(Path, files_under([source])):
        data, copy = path.read_bytes(), target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".jpg", ".png") or path.parent.parent.name == "html":
            for n in range(10):
                copy.with_name(f"{n}{copy.name}").write_bytes(_marked(data, path.suffix, n))
        elif path.name in ("users.dat", "ratings.dat"):  # a digit more on each user's id
            with copy.open("wb") as file:
                for n in range(10):
                    file.writelines(line.replace(b"::", b"%d::" % n, 1) for line in data.splitlines(keepends=True))
        elif path.name == "dmoz.json":
            parts = [json.loads(_marked(data, ".json", n)) for n in range(10)]
            copy.write_text(json.dumps({key: [page for part in parts for page in part[key]] for key in parts[0]}))
        else:
            copy.write_bytes(data)


def _marked(data: bytes, suffix: str, n: int) -> bytes:
    if suffix == ".jpg":  # a comment after the first segment
        end = 4 + int.from_bytes(data[4:6])
        return data[:end] + b"\xff\xfe\x00\x03%d" % n + data[end:]
    if suffix == ".png":  # a text chunk after the header
        chunk = b"tEXtcopy\0%d" % n
        return data[:33] + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]
    return data.replace(b".example/", b".example/%d" % n).replace(b'"html": "', b'"html": "%d ' % n)
