"""Adds histories and negatives to the rows, after one shuffle by user."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....columns import ID, REPEATED, SPLIT_INPUTS, numbers, one_array, optional, with_column
from ....core.batch import Batch, Parcel, Spool, concat
from ....core.contents import Contents
from ....core.regroup import Each, Keyed, Merge, Regroup
from ....dataset.example import Packed, pack_numbers
from ....hashing import mix, ranks
from ..config import Config
from ..records import Encoder
from ..rows import nanos_column
from ..table_set import TableSet
from .derived import values_of
from .history import Histories, Timeline
from .keys import integer_keys
from .negatives import Unseen
from .partitions import PARTITION_ROWS, Partitions, UserSample, last_before_each
from .selection import is_in_split, row_seeds
from .spec import UserList

_BORROWED = "_borrowed"  # true: a copy of a heavy user's row from an earlier partition, for the histories here
_SPENT = tuple(name for name in SPLIT_INPUTS if name != REPEATED)
_VALUES_AT_ONCE = 8_000_000
Fitted = Parcel[Contents[Encoder]]


@dataclasses.dataclass(frozen=True)
class UserLists:
    """The lists that one shuffle serves: they go by the same user, and their histories by the same time."""

    by: str
    time: str | None
    histories: tuple[UserList, ...]
    negatives: tuple[UserList, ...]
    train: str
    seed: int
    ties_by_file: bool

    @staticmethod
    def of(config: Config, train: str, seed: int, ties_by_file: bool) -> Iterator["UserLists"]:
        groups: dict[tuple[str, str | None], list[UserList]] = {}
        for one in sorted(config.written[0].user_lists, key=lambda one: one.type):  # histories first
            key = next((key for key in groups if key[0] == one.by and one.time in (None, key[1])), (one.by, one.time))
            groups.setdefault(key, []).append(one)
        for (by, time), lists in groups.items():
            histories, negatives = (tuple(one for one in lists if bool(one.time) == timed) for timed in (True, False))
            yield UserLists(by, time, histories, negatives, train, seed, ties_by_file)

    def users(self, rows: pa.Table, table_set: TableSet) -> np.ndarray:
        return mix(integer_keys(table_set.identities(rows, self.by)))

    def times(self, rows: pa.Table, table_set: TableSet) -> np.ndarray:
        return table_set.column(rows, self.time).to_numpy() if self.time else numbers(rows, ID).view(np.int64)

    def deal(self, rows: pa.Table, table_set: TableSet, partitions: Partitions) -> Keyed:
        users = self.users(rows, table_set)
        if ID not in rows.column_names:  # they were left out, and only say what a user has seen
            is_light = ~partitions.is_heavy(users)
            return rows.filter(is_light), partitions.numbers(users[is_light], users[is_light])
        rows = rows.drop_columns([name for name in _SPENT if name in rows.column_names])
        times, pairs = self.times(rows, table_set), []
        for heavy, own in partitions.heavy_rows(users) if self.histories else ():
            own = own[np.lexsort((numbers(rows, ID)[own], self._nanos(rows, table_set)[own], times[own]))]
            is_train = is_in_split(rows, self.train)[own]
            for history in self.histories:
                counts = self._counts(history, rows, table_set)[own]
                for visible in (own[counts], own[counts & is_train]):
                    pairs.append(np.stack(last_before_each(heavy, visible, times[visible], history.length)))
        if not pairs:
            return rows, partitions.numbers(users, times)
        lent, borrowers = np.unique(np.concatenate(pairs, 1), axis=1)
        borrowed = with_column(rows.take(lent), _BORROWED, np.ones(len(lent), bool))
        return concat([rows, borrowed]), np.append(partitions.numbers(users, times), borrowers)

    def add(self, rows: pa.Table, table_set: TableSet, encoder: Encoder) -> Iterator[pa.Table]:
        """A partition's own rows, with a column of packed values for each list."""

        def items(one: UserList, own: pa.Table) -> pa.Array:
            field = table_set.config.field(one.of)
            return encoder.values(field, table_set.column(own, field.value))

        is_row = np.asarray(optional(rows, ID, pa.uint64()).is_valid())
        if not is_row.any():
            return
        all_users = table_set.identities(rows, self.by).dictionary_encode().indices.to_numpy()
        everything, rows, users = rows, rows if is_row.all() else rows.filter(is_row), all_users[is_row]
        makers: dict[UserList, Callable[[np.ndarray], Packed]] = {}
        if self.histories:
            times, nanos = self.times(rows, table_set), self._nanos(rows, table_set)
            timeline, is_train = (
                Timeline.of(users, times, nanos, numbers(rows, ID), self.ties_by_file),
                is_in_split(rows, self.train),
            )
            has_time = _is_known(str(self.time), rows, table_set)
            for one in self.histories:
                values, counts = pack_numbers(items(one, rows)), self._counts(one, rows, table_set)
                histories = Histories.of(timeline, values, one.length, counts, is_train)
                makers[one] = histories._replace(ends=np.where(has_time, histories.ends, histories.starts)).packed
        for one in self.negatives:
            unseen = Unseen(encoder.item_weights[one.name], all_users, items(one, everything).to_numpy())
            seeds = ranks(row_seeds(rows, table_set.config), self.seed, f"negatives:{one.name}")
            makers[one] = functools.partial(_drawn, unseen, users, seeds, one.length)

        own = np.flatnonzero(np.asarray(optional(rows, _BORROWED, pa.bool_()).is_null()))
        rows = rows.drop_columns([_BORROWED] if _BORROWED in rows.column_names else [])
        step = min(
            2 * PARTITION_ROWS, _VALUES_AT_ONCE // sum(one.length for one in self.histories + self.negatives) + 1
        )
        for start in range(0, len(own), step):
            chosen = own[start : start + step]
            part = rows.slice(start, step) if len(own) == len(rows) else rows.take(chosen)
            for one, make in makers.items():
                lists = make(chosen)
                lengths = lists.lengths.astype(np.min_scalar_type(one.length))
                part = with_column(with_column(part, one.name, lists.rows), one.lengths_column, lengths)
            yield part

    def _nanos(self, rows: pa.Table, table_set: TableSet) -> np.ndarray:
        if not table_set.has_column(rows, name := nanos_column(str(self.time))):
            return np.zeros(len(rows), np.int32)
        return table_set.column(rows, name).fill_null(0).to_numpy()

    def _counts(self, history: UserList, rows: pa.Table, table_set: TableSet) -> np.ndarray:
        """The rows that a history may hold. One without a user is nobody's, and one without a time may be later."""
        counts = values_of(history.where, rows, table_set) if history.where else np.ones(len(rows), bool)
        return counts & _is_known(self.by, rows, table_set) & _is_known(str(self.time), rows, table_set)


class AddUserLists(beam.PTransform):
    """Batches with `_split` -> the same rows with their lists. `seen` has batches of the rows that were left out."""

    def __init__(
        self,
        lists: UserLists,
        table_set: beam.PCollection,
        contents: beam.PCollection,
        seen: Sequence[beam.PCollection],
        spool: Spool,
    ) -> None:
        super().__init__(f"AddUserLists({lists.by}, {lists.time})")
        self._lists, self._seen, self._spool = lists, seen if lists.negatives else (), spool
        self._table_set, self._contents = beam.pvalue.AsSingleton(table_set), beam.pvalue.AsSingleton(contents)

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        lists, table_set, spool = self._lists, self._table_set, self._spool

        def sample(batch: Batch, parcel: Parcel[TableSet]) -> list[UserSample]:
            if ID not in (rows := batch.table).column_names:
                return [UserSample(len(rows), np.zeros(0, np.uint64), np.zeros(0, np.int64))]
            return [UserSample.of(lists.users(rows, parcel.value), lists.times(rows, parcel.value), numbers(rows, ID))]

        def seen_by_heavy(batch: Batch, parcel: Parcel[TableSet], partitions: Parcel[Partitions]) -> Iterator[pa.Table]:
            if partitions.value.heavy:
                rows = batch.table.select(parcel.value.config.seen_columns)
                yield _distinct([rows.filter(partitions.value.is_heavy(lists.users(rows, parcel.value)))])

        def add(
            pair: tuple[int, pa.Table],
            parcel: Parcel[TableSet],
            contents: Fitted,
            partitions: Parcel[Partitions],
            seen: list,
        ) -> Iterator[Batch]:
            number, rows = pair
            if seen and number >= partitions.value.shared:
                is_own = lists.users(seen[0].value, parcel.value) == lists.users(rows[:1], parcel.value)
                rows = concat([rows, seen[0].value.filter(is_own)])
            return map(spool.batch, lists.add(rows, parcel.value, contents.value.encoder))

        if self._seen:
            examples = [examples, *self._seen] | "WithSeen" >> beam.Flatten()
        partitions = beam.pvalue.AsSingleton(
            examples
            | "Sample" >> Each(sample, table_set)
            | Merge(UserSample.merge)
            | "Partitions" >> Each(lambda found: [spool.parcel(Partitions.of(found))])
        )
        seen: object = []
        if lists.negatives:
            pairs = examples | "SeenByHeavy" >> Each(seen_by_heavy, table_set, partitions) | "Seen" >> Merge(_distinct)
            seen = beam.pvalue.AsList(pairs | "PackSeen" >> Each(lambda table: [spool.parcel(table)]))
        by_user = Regroup(
            lambda batch, one, other: lists.deal(batch.table, one.value, other.value),
            table_set,
            partitions,
            spool=spool,
        )
        return examples | by_user | "Add" >> Each(add, table_set, self._contents, partitions, seen)


def _is_known(name: str, rows: pa.Table, table_set: TableSet) -> np.ndarray:
    values, missing = table_set.column(rows, name), table_set.config.field(name).missing
    mark = "" if missing is None and values.type == pa.string() else missing
    return np.ones(len(rows), bool) if mark is None else np.asarray(pc.not_equal(values, mark))


def _drawn(unseen: Unseen, users: np.ndarray, seeds: np.ndarray, count: int, rows: np.ndarray) -> Packed:
    lists = unseen.draw(users[rows], seeds[rows], count)
    return Packed(pack_numbers(lists), lists.value_lengths().to_numpy())


def _distinct(tables: list[pa.Table]) -> pa.Table:
    whole = concat(tables)
    distinct = whole.group_by(whole.column_names, use_threads=False).aggregate([])
    return pa.table({name: one_array(distinct[name]) for name in whole.column_names})
