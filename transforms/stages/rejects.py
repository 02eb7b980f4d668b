"""The account of every input, and what happens when too many are unusable."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .. import storage
from ..core.batch import Batch, gather
from ..core.escaping import name_text, printable
from ..core.settings import RejectLimit
from ..errors import DataError
from .workspace import Workspace

REJECT_COLUMNS = pa.schema({"source": pa.binary(), "line": pa.int64(), "reason": pa.string(), "detail": pa.string()})
DENIED = "permission denied"  # the detail of a reject that may be gone in the next run, though no file has changed
_SHOWN = 5


@dataclasses.dataclass
class Ledger:
    """`counts` has the inputs that are usable, rejected, left_out and ignored."""

    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    rejects: list[Batch] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @staticmethod
    def of(**counts: int) -> "Ledger":
        return Ledger(collections.Counter(counts))

    @staticmethod
    def merge(ledgers: "list[Ledger]") -> "Ledger":
        merged = Ledger()
        for ledger in ledgers:
            merged.counts.update(ledger.counts)
            merged.rejects += ledger.rejects
            merged.notes += ledger.notes
        return merged

    @property
    def found(self) -> int:
        return self.counts["usable"] + self.counts["rejected"] + self.counts["left_out"]

    def denied_sources(self) -> list[bytes]:
        rejects = self._unsorted_rejects()
        return sorted(rejects["source"].filter(pc.equal(rejects["detail"], DENIED)).to_pylist())

    def reject_table(self) -> pa.Table:
        return self._unsorted_rejects().sort_by([(name, "ascending") for name in REJECT_COLUMNS.names])

    def _unsorted_rejects(self) -> pa.Table:
        return gather(self.rejects) if self.rejects else REJECT_COLUMNS.empty_table()


def reject_rows(rejects: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in rejects.to_batches(10_000):
        for row in batch.to_pylist():
            yield row | {"source": name_text(row["source"])}


def reject_lines(rejects: pa.Table) -> Iterator[bytes]:
    return (storage.json_bytes(row, indent=None) for row in reject_rows(rejects))


def describe_reject(row: dict[str, Any]) -> str:
    line = "" if row["line"] is None else f", line {row['line']}"
    return printable(f"{row['source']}{line}: {row['reason']}: {row['detail']}")


def first_of_each_reason(rejects: pa.Table, count: int) -> list[dict[str, Any]]:
    reasons = rejects["reason"]
    places = (pc.indices_nonzero(pc.equal(reasons, reason))[:count] for reason in reasons.unique())
    return [row for some in places for row in reject_rows(rejects.take(some))]


def check_rejects(ledger: Ledger, limit: RejectLimit, workspace: Workspace) -> None:
    """Stops the job if there are too many rejects or no usable inputs. The error shows each reason."""
    rejected, usable = ledger.counts["rejected"], ledger.counts["usable"]
    if not rejected or (usable and limit.allows(rejected, ledger.found)):
        return
    rejects = ledger.reject_table()
    path = workspace.list_rejects(b"".join(reject_lines(rejects)))
    unshown = collections.Counter(
        {row["values"]: row["counts"] for row in rejects["reason"].value_counts().to_pylist()}
    )
    shown = (
        list(reject_rows(rejects))
        if rejected <= _SHOWN
        else first_of_each_reason(rejects, max(1, _SHOWN // len(unshown)))
    )
    unshown -= collections.Counter(row["reason"] for row in shown)
    lines = [f"{rejected:,} of {ledger.found:,} inputs cannot be used, so nothing was published:"]
    lines += [f"  {describe_reject(row)}" for row in shown]
    if unshown:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in unshown.most_common())
        lines.append(f"  and {unshown.total():,} more ({counts})")
    lines.append(f"All of them are in {path}.")
    if usable:
        lines.append(f"Fix them, or skip them with --max-rejects {rejected}. Finished work will be reused.")
    raise DataError("\n".join(lines))
