"""JSON files as tasks: large ones are cut between records, so that one file can keep every worker busy."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ... import storage
from ...blobs import changed
from ...columns import SKIP, optional, with_column
from ...core.batch import concat
from ...errors import Unusable
from ...formats.delimited.dialect import undecodable
from ...formats.json_records import Place, read_records
from ...scan import read_files

PART_BYTES = 8 << 20
_SUFFIXES = (".json", ".jsonl", ".ndjson")
_PART = pa.struct({"offset": pa.int64(), "line": pa.int64(), "in_array": pa.bool_(), "is_last": pa.bool_()})


def is_json(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith(_SUFFIXES)


def cut_files(files: pa.Table, encoding: str) -> pa.Table:
    """The listed files, with a row for each part of a large one. Only plain UTF-8 can be read from its middle."""
    large = pc.and_(pc.greater(files["size"], 2 * PART_BYTES), optional(files, SKIP, pa.string()).is_null())
    tables = [with_column(files, "part", pa.nulls(len(files), _PART)).filter(pc.invert(large))]
    files = files.filter(large)
    for row, (path, size) in enumerate(zip(files["path"].to_pylist(), files["size"].to_pylist(), strict=True)):
        can_cut = codecs.lookup(encoding).name == "utf-8" and not _is_gzip(path)
        starts = _part_starts(os.fsdecode(path)) if can_cut else [Place()]
        ends = [start.offset for start in starts[1:]] + [size]
        parts = pa.array([(*start, end == size) for start, end in zip(starts, ends, strict=True)], _PART)
        sizes = [end - start.offset for start, end in zip(starts, ends, strict=True)]
        tables.append(with_column(with_column(files.take([row] * len(starts)), "size", sizes), "part", parts))
    return concat(tables)


def read_tasks(tasks: pa.Table, encoding: str) -> Iterator[tuple[int, int | None, Any]]:
    """The task's row, the line and the value of each record. An Unusable stands for a bad record or file."""
    whole = read_files(tasks.filter(tasks["part"].is_null()))
    for row, task in enumerate(tasks.select(["path", "size", "stamp", "part"]).to_pylist()):
        path, part = os.fsdecode(task["path"]), task["part"]
        start = Place(part["offset"], part["line"], part["in_array"]) if part else Place()
        try:
            with _open_part(path, task) if part else _as_stream(next(whole)) as stream:
                data = gzip.GzipFile(fileobj=stream) if _is_gzip(task["path"]) else stream
                text = io.TextIOWrapper(data, encoding, newline="")
                for place, value in read_records(text, start, not part or part["is_last"]):
                    if isinstance(value, Unusable) and place.offset < 2 and "\\x00" in value.detail:
                        raise undecodable(path, encoding)  # UTF-16 without a byte-order mark
                    yield row, place.line, value
        except UnicodeError:
            raise undecodable(path, encoding) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            yield row, None, Unusable("bad_gzip", f"the file is damaged: {error}")
        except Unusable as problem:
            yield row, None, problem
        if part and (now := storage.stat(path)) and now.stamp != task["stamp"]:
            raise changed(path)


def _part_starts(path: str) -> list[Place]:
    starts = [Place()]
    try:
        with storage.store_for(path).open(path) as file:
            # As Latin-1 the structure is the same, and characters count bytes.
            marked = file.read(3) == codecs.BOM_UTF8
            file.seek(3 * marked)
            for place, value in read_records(io.TextIOWrapper(file, "latin-1", newline=""), Place(3 * marked)):
                if place.offset - starts[-1].offset >= PART_BYTES and not isinstance(value, Unusable):
                    starts.append(place)
    except (PermissionError, FileNotFoundError):  # reading it will say so
        pass
    return starts


def _open_part(path: str, task: dict[str, Any]) -> BinaryIO:
    try:
        if not task["part"]["is_last"]:
            return io.BytesIO(storage.read(path, task["part"]["offset"], task["size"]))
        file = storage.store_for(path).open(path)
    except PermissionError:
        raise Unusable("unreadable", "permission denied") from None
    except FileNotFoundError:
        raise changed(path) from None
    file.seek(task["part"]["offset"])
    return file


def _as_stream(data: bytes | Unusable) -> BinaryIO:
    if isinstance(data, Unusable):
        raise data
    if not data:
        raise Unusable("empty", "the file is empty")
    return io.BytesIO(data)


def _is_gzip(path: bytes) -> bool:
    return path.lower().endswith(b".gz")
