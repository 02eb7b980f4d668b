"""What leaves out rows beyond the scan: `k_core`, `sample`, and side tables that are cut to the rows in use."""

import dataclasses
from collections.abc import Iterator, Mapping

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....columns import CONTENT, ID, LEFT_OUT, SPLIT, numbers, one_array
from ....core import progress
from ....core.batch import Batch, Parcel, Spool
from ....core.contents import Contents
from ....core.regroup import Each, Merge
from ....hashing import ranks
from ....scan import Scanned
from ....stages.k_core import Core, KeepKCore
from ....stages.rejects import Ledger
from ..config import Config
from ..scanning import SET_ASIDE, WHERE
from ..table_set import TableSet
from .derived import values_of
from .keys import integer_keys

_K_CORE = "left_out_by_k_core"


def set_aside(scanned: Scanned, config: Config, spool: Spool) -> tuple[Scanned, beam.PCollection]:
    """Takes out the rows that `where` dropped, which the scan passes on for the sake of negatives."""

    def divide(batch: Batch) -> Iterator[Batch | beam.pvalue.TaggedOutput]:
        if SET_ASIDE not in (rows := batch.table).column_names:
            yield batch
            return
        yield beam.pvalue.TaggedOutput("aside", spool.batch(rows.select(config.seen_columns).filter(rows[SET_ASIDE])))
        if rows[SET_ASIDE].null_count:
            yield spool.batch(rows.drop_columns(SET_ASIDE).filter(rows[SET_ASIDE].is_null()))

    divided = scanned.examples | "SetAside" >> Each(divide).with_outputs("aside", main="kept")
    ledger = scanned.ledger | "CountAside" >> Each(lambda one: [_moved(one, one.counts[SET_ASIDE])])
    return Scanned(divided.kept, ledger), divided.aside


def keep_k_core(
    scanned: Scanned, config: Config, table_set: beam.PCollection, spool: Spool
) -> tuple[Scanned, beam.PCollection]:
    """Also gives what negatives need to know of the rows that it leaves out."""
    names, least = zip(*config.written[0].k_core, strict=True)

    def keys(rows: pa.Table, parcel: Parcel[TableSet]) -> list[np.ndarray]:
        return [integer_keys(parcel.value.identities(rows, name)) for name in names]

    def account(core: Parcel[Core], ledgers: list[Ledger]) -> list[Ledger]:
        fallen = core.value.found - core.value.rows
        return [_moved(Ledger.merge([*ledgers, Ledger.of(**{_K_CORE: fallen})]), fallen)]

    seen = (lambda rows: rows.select(config.seen_columns)) if config.seen_columns else None
    kept, others, core = scanned.examples | KeepKCore(keys, least, table_set, spool, seen)
    ledger = table_set | "CountKCore" >> Each(
        lambda _, cores, ledgers: account(cores[0], ledgers) if cores else ledgers,
        beam.pvalue.AsList(core),
        beam.pvalue.AsList(scanned.ledger),
    )
    return Scanned(kept, ledger), others


def with_left_out(contents: Contents, config: Config, ledger: Ledger, thinned: int) -> Contents:
    """Says in the report and the summary how many rows each of the config's keys has left out."""
    main = config.written[0]
    causes = {
        "where": (any(table.where for table in config.written), ledger.counts[WHERE]),
        "k_core": (main.k_core, ledger.counts[_K_CORE]),
        "sample": (main.sample, thinned),
    }
    if not (counts := {cause: count for cause, (is_set, count) in causes.items() if is_set}):
        return contents
    note = "left out: " + ", ".join(f"{count:,} by {cause}" for cause, count in counts.items())
    return dataclasses.replace(contents, report=contents.report | {"left_out": counts}, notes=[note, *contents.notes])


class CutSides(beam.PTransform):
    """Batches -> one Parcel of the TableSet, in which a table with `only_used` has only the rows that they join."""

    def __init__(self, table_set: beam.PCollection, spool: Spool) -> None:
        super().__init__()
        self._table_set, self._spool = beam.pvalue.AsSingleton(table_set), spool

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        spool = self._spool

        def mark(batch: Batch, parcel: Parcel[TableSet]) -> list[dict[str, np.ndarray]]:
            rows, sides = batch.table, [side for side in parcel.value.sides if side.table.only_used]
            counts = {side.table.name: np.bincount(side.positions(rows), None, len(side.joinable)) for side in sides}
            return [{name: np.packbits(own > 0) for name, own in counts.items()}]

        def cut(used: Mapping[str, np.ndarray], parcel: Parcel[TableSet]) -> list[Parcel[TableSet]]:
            sides = [
                side.only(np.unpackbits(used[side.table.name]).view(bool)) if side.table.only_used else side
                for side in parcel.value.sides
            ]
            return [spool.parcel(dataclasses.replace(parcel.value, sides=sides))]

        return (
            examples
            | "Mark" >> Each(mark, self._table_set)
            | Merge(lambda parts: {name: np.bitwise_or.reduce([part[name] for part in parts]) for name in parts[0]})
            | "Cut" >> Each(cut, self._table_set)
        )


def thin(rows: pa.Table, table_set: TableSet, train: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that `sample` draws from, and those of them that it leaves out."""
    sample = table_set.config.written[0].sample
    assert sample
    drawn_from = is_in_split(rows, train) & (values_of(sample.where, rows, table_set) if sample.where else True)
    places = ranks(row_seeds(rows, table_set.config), seed, "sample")
    return drawn_from, drawn_from & (places > int(sample.keep * 2**63) - 1)


def with_sample(batch: Batch, table_set: TableSet, train: str, seed: int, spool: Spool) -> Batch:
    """A row that is left out has no split. The others get their weight."""
    rows, sample = batch.table, table_set.config.written[0].sample
    assert sample
    drawn_from, left_out = thin(rows, table_set, train, seed)
    split = one_array(rows[SPLIT])
    split = pa.DictionaryArray.from_arrays(pc.if_else(left_out, None, split.indices), split.dictionary)
    return spool.extend(
        batch, {SPLIT: split, sample.weight: np.where(drawn_from, 1 / sample.keep, 1).astype(np.float32)}
    )


def row_seeds(rows: pa.Table, config: Config) -> np.ndarray:
    """A row's key if it has one, or else its place, since equal rows must draw independently."""
    return numbers(rows, CONTENT if config.written[0].key else ID)


def is_in_split(rows: pa.Table, name: str) -> np.ndarray:
    split = one_array(rows[SPLIT])
    return split.indices.fill_null(-2).to_numpy() == split.dictionary.index(name).as_py()


def _moved(ledger: Ledger, rows: int) -> Ledger:
    """With so many rows moved from usable to left out."""
    change = Ledger.of(usable=-rows, **{LEFT_OUT: rows})
    for name, amount in change.counts.items():
        progress.count(name, amount)
    return Ledger.merge([ledger, change])
