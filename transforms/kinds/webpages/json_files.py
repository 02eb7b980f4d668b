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
from ...columns import DETAIL, SKIP, optional, with_column
from ...core.batch import concat
from ...errors import DataError, Unusable
from ...formats.delimited.dialect import undecodable
from ...formats.json_records import Place, Uncounted, has_keys, read_records
from ...scan import read_files

PART_BYTES = 8 << 20
PAGE_KEYS = ("url", "html")
_MISPLACED = ("no_category", "outside_splits", "no_label", "bad_label", "unknown_label")
_GZIP_ERRORS = (zlib.error, gzip.BadGzipFile)
_SUFFIXES = (".json", ".jsonl", ".ndjson")
_PART = pa.struct({"offset": pa.int64(), "line": pa.int64(), "in_array": pa.bool_(), "is_last": pa.bool_()})


def is_json(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith(_SUFFIXES)


def cut_files(files: pa.Table, encoding: str) -> pa.Table:
    """The listed files, with a row for each part of a large one. Only plain UTF-8 can be read from its middle."""
    files = _reopen_misplaced(files)
    large = pc.and_(pc.greater(files["size"], 2 * PART_BYTES), optional(files, SKIP, pa.string()).is_null())
    tables = [with_column(files, "part", pa.nulls(len(files), _PART)).filter(pc.invert(large))]
    files = files.filter(large)
    paths = optional(files, "path", pa.binary()).to_pylist()  # a batch of missing files has none
    for row, (path, size) in enumerate(zip(paths, files["size"].to_pylist(), strict=True)):
        can_cut = codecs.lookup(encoding).name == "utf-8" and not _is_gzip(path)
        starts = _part_starts(os.fsdecode(path)) if can_cut else [Place()]
        ends = [start.offset for start in starts[1:]] + [size]
        parts = pa.array([(*start, end == size) for start, end in zip(starts, ends, strict=True)], _PART)
        sizes = [end - start.offset for start, end in zip(starts, ends, strict=True)]
        tables.append(with_column(with_column(files.take([row] * len(starts)), "size", sizes), "part", parts))
    return concat(tables)


def _reopen_misplaced(files: pa.Table) -> pa.Table:
    """A file outside the categories is read after all, so that each of its pages is a reject."""
    reasons = optional(files, SKIP, pa.string())
    is_misplaced = pc.is_in(reasons, pa.array(_MISPLACED))
    files = with_column(files, "reason", pc.if_else(is_misplaced, reasons, None))
    files = with_column(files, "detail", optional(files, DETAIL, pa.string()))
    return with_column(files, SKIP, pc.if_else(is_misplaced, None, reasons))


def read_tasks(tasks: pa.Table, encoding: str, salvage: bool = False) -> Iterator[tuple[int, int | None, Any]]:
    """The task's row, the line and the value of each record. An Unusable stands for one bad record.

    A loss that cannot be counted stops the job. With `salvage` it is one more Unusable.
    """
    whole = read_files(tasks.filter(tasks["part"].is_null()))
    for row, task in enumerate(tasks.select(["path", "size", "stamp", "part", "reason", "detail"]).to_pylist()):
        path, part = os.fsdecode(task["path"]), task["part"]
        misplaced = task["reason"] and Unusable(task["reason"], task["detail"])
        for line, value in _read_file(path, task, None if part else next(whole), encoding, salvage):
            if isinstance(value, Uncounted):
                value = _uncounted(path, line, value, salvage)
            if (pages := _pages_within(value)) > 1:
                value = Unusable("nested_pages", f"one of {pages:,} pages in one record; save them as a plain array")
            yield from [(row, line, misplaced or value)] * max(1, pages)
        if part and (now := storage.stat(path)) and now.stamp != task["stamp"]:
            raise changed(path)


def _read_file(
    path: str, task: dict[str, Any], data: bytes | Unusable | None, encoding: str, salvage: bool
) -> Iterator[tuple[int | None, Any]]:
    """`data` is None for a part of a large file."""
    part = task["part"]
    start = Place(part["offset"], part["line"], part["in_array"]) if part else Place()
    if data == b"":
        yield None, Unusable("empty", "the file is empty")
        return
    try:
        if isinstance(data, Unusable):
            raise data
        with _open_part(path, task) if data is None else io.BytesIO(data) as stream:
            unpacked = _unpacked(stream, salvage) if _is_gzip(task["path"]) else stream
            text = io.TextIOWrapper(unpacked, encoding, newline="")
            for place, value in read_records(text, start, PAGE_KEYS, not part or part["is_last"]):
                yield place.line, value
                if isinstance(value, Uncounted):
                    return
            if getattr(unpacked, "is_cut", False):
                yield None, Uncounted("bad_gzip", "the gzip file is cut short")
    except UnicodeError as error:
        if getattr(error, "reason", "") == "unexpected end of data":
            yield None, Uncounted("truncated", "the file ends in the middle of a character")
        elif _is_gzip(task["path"]) and (damage := _gzip_damage(path)):
            yield None, damage
        else:
            raise undecodable(path, encoding) from None
    except _GZIP_ERRORS as error:
        yield None, _damaged(error)
    except Unusable as problem:
        yield None, Uncounted(problem.reason, problem.detail)


def _uncounted(path: str, line: int | None, loss: Uncounted, salvage: bool) -> Unusable:
    if salvage:
        return Unusable(loss.reason, f"{loss.detail}; an unknown number of pages is lost")
    raise DataError(
        f"{path}{f', line {line:,}' if line else ''}: {loss.detail}. The pages that are lost cannot be counted, so "
        "--max-rejects cannot judge them. Repair the file or take it out of the input. Or add --salvage, which keeps "
        "the sound pages before the damage and counts all the rest as one reject."
    )


def _pages_within(value: Any, depth: int = 3) -> int:
    """How many pages a record stands for: {"pages": [...]} holds many, and so do pandas' columns."""
    if has_keys(value, PAGE_KEYS):
        columns = [item for key, item in value.items() if key.strip().lower() in PAGE_KEYS]
        return min(len(item) if isinstance(item, dict | list) else 1 for item in columns)
    if not depth or not isinstance(value, dict | list):
        return 0
    return sum(_pages_within(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value))


class _GzipUpToCut(gzip.GzipFile):
    """Gives all that comes before a cut, where GzipFile's error would discard the last pages."""

    is_cut = False

    def read1(self, size: int = -1) -> bytes:
        try:
            return b"" if self.is_cut else super().read1(size)
        except EOFError:
            self.is_cut = True
            return b""


def _unpacked(stream: BinaryIO, check_first: bool) -> Any:
    """The checksum comes last, so pages may be kept from a damaged file only if it was checked first."""
    if check_first:
        _read_through(stream)
        stream.seek(0)
    return _GzipUpToCut(fileobj=stream)


def _read_through(stream: BinaryIO) -> None:
    file = _GzipUpToCut(fileobj=stream)
    while file.read1(1 << 20):
        pass


def _gzip_damage(path: str) -> Uncounted | None:
    try:
        with storage.store_for(path).open(path) as stream:
            _read_through(stream)
    except _GZIP_ERRORS as error:
        return _damaged(error)
    return None


def _damaged(error: Exception) -> Uncounted:
    return Uncounted("bad_gzip", f"the gzip file is damaged ({error})")


def _part_starts(path: str) -> list[Place]:
    starts = [Place()]
    try:
        with storage.store_for(path).open(path) as file:
            # As Latin-1 the structure is the same, and characters count bytes.
            marked = file.read(3) == codecs.BOM_UTF8
            file.seek(3 * marked)
            for place, value in read_records(
                io.TextIOWrapper(file, "latin-1", newline=""), Place(3 * marked), PAGE_KEYS
            ):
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


def _is_gzip(path: bytes) -> bool:
    return path.lower().endswith(b".gz")
