"""Shuffles of whole batches, and the small steps that every stage is built from."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from .. import storage
from ..columns import numbers, run_starts
from .batch import INLINE, Batch, Rows, Spool, as_table, concat, gather

_BUFFER_BYTES = 16 << 20
_PARTITION_ROWS = 250_000
Keyed = tuple[pa.Table, np.ndarray]


def split_by_key(table: pa.Table, keys: np.ndarray) -> dict[int, pa.Table]:
    if len(keys) == 0:
        return {}
    narrow = keys.astype(np.min_scalar_type(keys.max()))  # NumPy sorts 8 and 16 bits by radix
    order = np.argsort(narrow, kind="stable")
    narrow, table = narrow[order], table.take(order)
    starts = np.flatnonzero(run_starts(narrow)).tolist()
    return {int(narrow[a]): table.slice(a, b - a) for a, b in zip(starts, [*starts[1:], len(keys)], strict=True)}


class GroupBatches(beam.PTransform):
    """Elements -> (key, batches of all the rows with that key), in no set order.

    `keyed(element, *sides)` gives the rows to send on, and a non-negative integer key for each.
    """

    def __init__(self, keyed: Callable[..., Keyed], *sides: Any, spool: Spool = INLINE) -> None:
        super().__init__()
        self._keyed, self._sides, self._spool = keyed, sides, spool

    def default_label(self) -> str:
        return "Regroup"

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return (
            elements
            | "Deal" >> beam.ParDo(_Deal(self._keyed, self._spool), *self._sides).with_output_types(tuple[int, Any])
            | beam.GroupByKey()
        )


class Regroup(GroupBatches):
    """As GroupBatches, with one table for each key.

    To estimate sizes, Beam pickles a step's first outputs. For very large groups, gather them in the next step instead.
    """

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return super().expand(elements) | "Gather" >> Each(_gather)


class PartitionBy(beam.PTransform):
    """Batches -> tables of bounded size, such that rows with the same hash in `column` share a table.

    `prepare` may first drop or add rows and columns.
    """

    def __init__(self, column: str, prepare: Callable[[Rows], pa.Table] = as_table, spool: Spool = INLINE) -> None:
        super().__init__()
        self._column, self._prepare, self._spool = column, prepare, spool

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        column, prepare = self._column, self._prepare

        def keyed(rows: Rows, total: int) -> Keyed:
            table = prepare(rows)
            return table, numbers(table, column) % np.uint64(total // _PARTITION_ROWS + 1)

        total = batches | "Rows" >> Each(lambda rows: [len(rows)]) | "Count" >> Merge(sum)
        grouped = batches | GroupBatches(keyed, beam.pvalue.AsSingleton(total), spool=self._spool)
        return grouped | "Tables" >> Each(lambda pair: [gather(pair[1])])


def Each(function: Callable[..., Iterable[Any]], *sides: Any) -> beam.ParDo:
    """`beam.FlatMap` without its type inference, which takes longer than a small job's work."""
    return beam.ParDo(_Call(function), *sides)


class Merge(beam.PTransform):
    """Elements -> `merge(a list of them)`, or nothing if there are none. Results are merged again, in any order."""

    def __init__(self, merge: Callable[[list[Any]], Any]) -> None:
        super().__init__()
        self._merge = merge

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return (
            elements
            | "Key" >> Each(lambda element: [(0, element)]).with_output_types(tuple[int, Any])
            | "Combine" >> beam.CombinePerKey(_MergeFn(self._merge))
            | "Unkey" >> Each(lambda pair: [pair[1]])
        )


class Collect(beam.PTransform):
    """Batches -> the union of the small sets that `find(table)` gives, such as the folders of a listing."""

    def __init__(self, find: Callable[[pa.Table], set[Any]]) -> None:
        super().__init__()
        self._find = find

    def default_label(self) -> str:
        return "Collect"

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        find = self._find
        return batches | "Find" >> Each(lambda rows: [find(as_table(rows))]) | Merge(lambda sets: set().union(*sets))


class Spread(beam.PTransform):
    """Hands the elements out among the workers. A lighter `beam.Reshuffle`, for the global window."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return (
            elements
            | "Key" >> Each(lambda element: [(secrets.randbits(62), element)]).with_output_types(tuple[int, Any])
            | beam.GroupByKey()
            | "Unkey" >> Each(lambda pair: pair[1])
        )


def only_if(signal: beam.PCollection) -> beam.ParDo:
    """Lets elements through once `signal` is complete, and only if it has an element."""
    return Each(lambda element, signals: [element] if signals else [], beam.pvalue.AsList(signal))


class _LightDoFn(beam.DoFn):
    def __dir__(self) -> list[str]:
        """Beam looks for state and timers in the signature of every method listed here, several times for each step."""
        return ["process"]


class _Call(_LightDoFn):
    def __init__(self, function: Callable[..., Iterable[Any]]) -> None:
        self._function = function
        self._archives = storage.mounted()  # a worker mounts them as it unpickles this

    def process(self, element: Any, *sides: Any) -> Iterator[Any]:
        yield from self._function(element, *sides)

    def infer_output_type(self, input_type: Any) -> Any:
        return Any


class _MergeFn(beam.CombineFn):
    _PENDING = 32

    def __init__(self, merge: Callable[[list[Any]], Any]) -> None:
        self._merge = merge

    def create_accumulator(self) -> list[Any]:
        return []

    def add_input(self, pending: list[Any], element: Any) -> list[Any]:
        pending.append(element)
        return self.compact(pending) if len(pending) > self._PENDING else pending

    def merge_accumulators(self, accumulators: Iterable[list[Any]]) -> list[Any]:
        merged: list[Any] = []
        for pending in accumulators:
            for element in pending:
                merged = self.add_input(merged, element)
        return merged

    def compact(self, pending: list[Any]) -> list[Any]:
        return [self._merge(pending)] if len(pending) > 1 else pending

    def extract_output(self, pending: list[Any]) -> Any:
        return self._merge(pending)


class _Deal(_LightDoFn):
    """Collects rows before it deals them out, so that many keys do not mean tiny pieces."""

    def __init__(self, keyed: Callable[..., Keyed], spool: Spool) -> None:
        self._keyed, self._spool = keyed, spool

    def start_bundle(self) -> None:
        self._pending: list[Keyed] = []
        self._bytes = 0

    def process(self, element: Any, *sides: Any) -> Iterator[tuple[int, Batch]]:
        table, keys = self._keyed(element, *sides)
        # A large table goes in slices: they shuffle faster, and their copies reuse the memory of the last.
        size = table.nbytes
        step = max(1, -(-len(table) // max(1, size // _BUFFER_BYTES)))
        for start in range(0, len(table), step):
            self._pending.append((table.slice(start, step), keys[start : start + step]))
            self._bytes += size * min(step, len(table) - start) // len(table)
            if self._bytes >= _BUFFER_BYTES:
                yield from self._deal()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._deal())

    def _deal(self) -> list[tuple[int, Batch]]:
        if not self._pending:
            return []
        table, keys = concat([table for table, _ in self._pending]), np.concatenate([keys for _, keys in self._pending])
        self.start_bundle()
        pieces = split_by_key(table, keys)
        del table  # or three copies would be in memory at once
        return list(zip(pieces, self._spool.batches(list(pieces.values())), strict=True))


def _gather(pair: tuple[int, Iterable[Batch]]) -> list[tuple[int, pa.Table]]:
    return [(pair[0], gather(pair[1]))]
