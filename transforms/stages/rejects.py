"""The account of every input, and what happens when too many are unusable."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .. import storage
from ..core.batch import Batch, gather
from ..core.escaping import name_text, printable
from ..core.settings import RejectLimit
from ..errors import DataError

REJECT_COLUMNS = pa.schema({"source": pa.binary(), "line": pa.int64(), "reason": pa.string(), "detail": pa.string()})
_SHOWN = 5


@dataclasses.dataclass
class Ledger:
    """`counts` has the inputs that are usable, rejected, left_out and ignored."""

    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    rejects: list[Batch] = dataclasses.field(default_factory=list)

    @staticmethod
    def of(**counts: int) -> "Ledger":
        return Ledger(collections.Counter(counts))

    @staticmethod
    def merge(ledgers: "list[Ledger]") -> "Ledger":
        merged = Ledger()
        for ledger in ledgers:
            merged.counts.update(ledger.counts)
            merged.rejects += ledger.rejects
        return merged

    @property
    def found(self) -> int:
        return self.counts["usable"] + self.counts["rejected"] + self.counts["left_out"]

    def reject_table(self) -> pa.Table:
        table = gather(self.rejects) if self.rejects else REJECT_COLUMNS.empty_table()
        return table.sort_by([(name, "ascending") for name in REJECT_COLUMNS.names])


def reject_rows(rejects: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in rejects.to_batches(10_000):
        for row in batch.to_pylist():
            yield row | {"source": name_text(row["source"])}


def reject_lines(rejects: pa.Table) -> Iterator[bytes]:
    return (storage.json_bytes(row, indent=None) for row in reject_rows(rejects))


def describe_reject(row: dict[str, Any]) -> str:
    line = "" if row["line"] is None else f", line {row['line']}"
    return printable(f"{row['source']}{line}: {row['reason']}: {row['detail']}")


def check_rejects(ledger: Ledger, limit: RejectLimit, path: str) -> None:
    """Stops the job if there are too many rejects or no usable inputs. `path` then lists the rejects."""
    rejected, usable = ledger.counts["rejected"], ledger.counts["usable"]
    if not rejected or (usable and limit.allows(rejected, ledger.found)):
        return
    rejects = ledger.reject_table()
    with storage.store_for(path).create(path) as file:
        for line in reject_lines(rejects):
            file.write(line)
    lines = [f"{rejected:,} of {ledger.found:,} inputs cannot be used, so nothing was published:"]
    lines += [f"  {describe_reject(row)}" for row in reject_rows(rejects.slice(0, _SHOWN))]
    if rejected > _SHOWN:
        lines.append(f"  and {rejected - _SHOWN:,} more")
    lines.append(f"All of them are in {path}.")
    if usable:
        lines.append(f"Fix them, or skip them with --max-rejects {rejected}. Finished work will be reused.")
    raise DataError("\n".join(lines))
