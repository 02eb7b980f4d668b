"""Pass one: turns tasks into checked examples and rejects, and saves both so that a rerun can skip the work."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from . import __version__, storage
from .blobs import Blob, Pack, changed
from .columns import DETAIL, IGNORED, LEFT_OUT, LINE, SKIP, SOURCE, SPLIT, decoded, numbers, optional, skip_where
from .core import limits, progress
from .core.batch import Batch, Parcel, Rows, Spool, as_table, serialize, serialized_pieces, travels_inline
from .core.checksums import damaged_files, seal, unseal
from .core.escaping import encodable, name_bytes
from .core.inputs import require
from .core.regroup import Each, Merge, Spread, split_by_key
from .errors import Unusable
from .hashing import digest
from .stages.listing import UNREADABLE, hash_buckets
from .stages.rejects import DENIED, REJECT_COLUMNS, Ledger
from .storage import Span
from .storage.base import DamagedFile

TASK_BYTES = 16 << 20
_TASK_FILES = 6000  # a little more than a batch of the listing has, so that one of small files stays whole


class Findings:
    """What a scan has to say beside its examples."""

    def __init__(self, pack: Pack) -> None:
        self.counts: collections.Counter[str] = collections.Counter()  # LEFT_OUT and IGNORED inputs
        self.rejects: list[tuple[bytes, int | None, str, str]] = []
        self._pack = pack

    def reject(self, source: bytes | str, reason: str, detail: str, line: int | None = None) -> None:
        name = source if isinstance(source, bytes) else name_bytes(source)
        self.rejects.append((name, line, reason, encodable(detail)))

    def store(self, data: bytes | memoryview) -> Blob:
        """Keeps a costly result, such as a resized image, for `encode`."""
        return self._pack.add(data)


def read_files(task: pa.Table, prefix: str = "") -> Iterator[bytes | Unusable]:
    """The bytes of each file, as it was listed. `prefix` picks another set of the columns path, size and stamp."""
    paths = decoded(task[prefix + "path"], os.fsdecode)
    sizes, stamps = numbers(task, prefix + "size"), numbers(task, prefix + "stamp")
    usable = (stamps != UNREADABLE.stamp) & (sizes <= limits.FILE_BYTES)
    wanted = paths if usable.all() else [path for path, use in zip(paths, usable, strict=True) if use]
    contents = storage.read_many(wanted, [0] * len(wanted), (sizes[usable] + 1).tolist(), stamps[usable].tolist())
    for path, size, use in zip(paths, sizes.tolist(), usable.tolist(), strict=True):
        if not use:
            too_large = Unusable("too_large", f"has {size:,} bytes; the limit is {limits.FILE_BYTES:,}")
            yield too_large if size else Unusable("unreadable", "is a broken link, or no regular file that we may read")
        elif isinstance(data := next(contents), bytes) and len(data) == size:
            yield data
        elif isinstance(data, PermissionError):
            yield Unusable("unreadable", DENIED)
        elif isinstance(data, DamagedFile):
            yield Unusable("corrupt", str(data.strerror))
        else:
            raise changed(path)


def scan_files(
    task: pa.Table, findings: Findings, convert: Callable[[bytes, Any], Any], contents: Iterable[Any] | None = None
) -> tuple[pa.Table, list[Any]]:
    """The task's usable rows, and `convert(path, data)` for each. A file for which it raises Unusable is a reject.

    `contents` takes the place of `read_files(task)`.
    """
    kept, results = [], []
    for row, (path, data) in enumerate(zip(task["path"].to_pylist(), contents or read_files(task), strict=True)):
        try:
            if isinstance(data, Unusable):
                raise data
            results.append(convert(path, data))
            kept.append(row)
        except Unusable as problem:
            findings.reject(task[SOURCE][row].as_py(), problem.reason, problem.detail)
    return (task if len(kept) == len(task) else task.take(pa.array(kept, pa.int64()))), results


class Scanned(NamedTuple):
    examples: beam.PCollection  # batches
    ledger: beam.PCollection  # one Ledger, or none if there were no tasks


class Scan(beam.PTransform):
    """Batches of tasks -> Scanned. A task is a row with `key`, `_source` and `size`: a file, or a part of one.

    `scan(tasks, context, findings)` gives a table of examples, or None. Its results are saved in `folder`, under a
    digest of the tasks, the context and `settings`, so it must depend on nothing else.
    """

    def __init__(
        self,
        scan: Callable[[pa.Table, Any, Findings], pa.Table | None],
        context: beam.PCollection,
        *,
        folder: str,
        settings: str,
        spool: Spool,
        task_bytes: int = TASK_BYTES,
    ) -> None:
        super().__init__()
        self._scanner = _Scanner(scan, folder, settings, spool, task_bytes)
        self._context = beam.pvalue.AsSingleton(context)

    def expand(self, tasks: beam.PCollection) -> Scanned:
        scanner = self._scanner
        results = (
            tasks
            | "Cut" >> Each(scanner.cut)
            | Spread()
            | "Read" >> Each(scanner.run, self._context).with_outputs("ledger", main="examples")
        )
        return Scanned(results.examples, results.ledger | "Ledger" >> Merge(Ledger.merge))


@dataclasses.dataclass(frozen=True)
class _Scanner:
    scan: Callable[[pa.Table, Any, Findings], pa.Table | None]
    folder: str
    settings: str
    spool: Spool
    task_bytes: int

    def cut(self, rows: Rows) -> Iterator[Batch | Ledger]:
        table = as_table(rows)
        require(table, "Scan", "key", SOURCE, "size")
        if SPLIT in table.column_names:  # tasks that were split before they are scanned
            rows = table = skip_where(table, table[SPLIT].is_null().to_numpy(), LEFT_OUT)
        skipped = optional(table, SKIP, pa.string()).is_valid()
        if skipped.true_count:
            yield self._account_for_skipped(table.filter(skipped))
            table = table.filter(pc.invert(skipped))
        if not len(table):
            return
        size = int(numbers(table, "size").sum())
        progress.expect(progress.SCAN, size)
        count = max(-(-size // self.task_bytes), -(-len(table) // _TASK_FILES))
        marks = [name for name in (SKIP, DETAIL, LINE) if name in table.column_names]
        is_sorted = not pc.less(table["key"][1:], table["key"][:-1]).combine_chunks().true_count
        if count == 1 and is_sorted and not marks and isinstance(rows, Batch):
            yield rows
            return
        table = table.drop_columns(marks)
        table = table if is_sorted else table.take(pc.sort_indices(table["key"]))
        if 8 * count >= len(table):  # too few rows for hashes to come out even
            shares = np.arange(len(table)) % count
        else:  # a byte is added, or these would be the very hashes that made the batch
            shares = hash_buckets(pc.binary_join_element_wise(table["key"], b"", b"/").to_pylist(), count)
        yield from self.spool.batches(list(split_by_key(table, shares).values()))

    def run(self, work: Batch | Ledger, context: Parcel) -> Iterator[Batch | beam.pvalue.TaggedOutput]:
        if isinstance(work, Ledger):
            ledger = work
        else:
            task = work.table
            name = digest(__version__, self.folder, self.settings, context.digest, serialize(task))
            path = storage.join(self.folder, name)
            examples, ledger = self._saved(path) or self._scan_and_save(path, task, context)
            progress.advance(progress.SCAN, int(numbers(task, "size").sum()))
            if len(examples):
                yield examples
        for name, amount in ledger.counts.items():
            progress.count(name, amount)
        yield beam.pvalue.TaggedOutput("ledger", ledger)

    def _scan_and_save(self, path: str, task: pa.Table, context: Parcel) -> tuple[Batch, Ledger]:
        with Pack(path + ".blobs") as pack:
            findings = Findings(pack)
            examples = self.scan(task, context.value, findings)
        examples = pa.table({}) if examples is None else examples
        counts = findings.counts + collections.Counter(usable=len(examples), rejected=len(findings.rejects))
        rejects = pa.Table.from_struct_array(pa.array(findings.rejects, pa.struct(REJECT_COLUMNS)))
        parts = [serialized_pieces(examples), serialized_pieces(rejects)]
        header: dict[str, Any] = {
            "counts": counts,
            "sizes": [sum(map(len, pieces)) for pieces in parts],
            "checksum": _checksum([*parts[0], *parts[1]]),
            "blobs": pack.entries,
        }
        # Access may be granted without any change to the file, so that verdict holds for this run alone.
        header["is_final"] = all(detail != DENIED for *_, detail in findings.rejects)
        with storage.store_for(path).create(path) as file:
            for data in (seal(header).ljust(_HEADER_BYTES), *parts[0], *parts[1]):
                file.write(data)
        return _results(path, header, parts[0])

    def _saved(self, path: str) -> tuple[Batch, Ledger] | None:
        """An earlier run's result, if every byte of it and of its blobs is as it was written."""
        try:
            data = storage.read(path)
        except FileNotFoundError:
            return None
        header, body = unseal(data[:_HEADER_BYTES].rstrip()), pa.py_buffer(data)[_HEADER_BYTES:]
        if not header or not header["is_final"]:
            return None
        is_sound = _checksum([body]) == header["checksum"] and not damaged_files(self.folder, header["blobs"])
        return _results(path, header, [body[: header["sizes"][0]]]) if is_sound else None

    def _account_for_skipped(self, table: pa.Table) -> Ledger:
        counts = collections.Counter({fate: pc.equal(table[SKIP], fate).combine_chunks().true_count for fate in _FATES})
        table = table.filter(pc.invert(pc.is_in(table[SKIP], pa.array(_FATES))))
        counts["rejected"] = len(table)
        columns = [table[SOURCE], optional(table, LINE, pa.int64()), table[SKIP], optional(table, DETAIL, pa.string())]
        return Ledger(counts, [self.spool.batch(pa.table(columns, schema=REJECT_COLUMNS))] if len(table) else [])


_FATES = [LEFT_OUT, IGNORED]
_HEADER_BYTES = 1024


def _checksum(pieces: list[bytes | pa.Buffer]) -> str:
    state = xxhash.xxh3_128()
    for piece in pieces:
        state.update(piece)
    return state.hexdigest()


def _results(path: str, header: dict[str, Any], pieces: list[bytes | pa.Buffer]) -> tuple[Batch, Ledger]:
    counts, sizes = collections.Counter(header["counts"]), header["sizes"]
    examples: bytes | Span = Span(path, _HEADER_BYTES, sizes[0])
    if travels_inline(path, sizes[:1]):
        examples = b"".join(pieces)
    rejects = Batch(counts["rejected"], (Span(path, _HEADER_BYTES + sizes[0], sizes[1]),))
    return Batch(counts["usable"], (examples,)), Ledger(counts, [rejects] if len(rejects) else [])
