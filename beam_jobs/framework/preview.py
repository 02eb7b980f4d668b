"""`--preview`: the whole job on a small sample, in a temporary folder."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from transforms import storage
from transforms.core.batch import as_table, concat
from transforms.core.regroup import Each, Merge
from transforms.core.settings import RejectLimit
from transforms.dataset.manifest import REJECTS, REPORT
from transforms.dataset.readers.inspection import inspect
from transforms.hashing import hash_column

from .graph import build_graph
from .job import Job

_SAMPLE_BYTES = 32 << 20
_RECORDS_SHOWN = 3


class Preview(NamedTuple):
    report: dict[str, Any]
    contents: list[str]  # the lines that `inspect` gives for the schema and the sample records
    rejects: list[bytes]


def preview_graph(pipeline: beam.Pipeline, job: Job, folder: str) -> None:
    count = job.options.preview or 0

    def pick(tables: list[pa.Table]) -> pa.Table:
        table = concat(tables)
        return table.take(np.argsort(hash_column(table["key"]), kind="stable")[:count])

    def within_budget(table: pa.Table) -> Iterator[pa.Table]:
        sizes = table["size"].fill_null(0).to_numpy() if "size" in table.column_names else np.zeros(len(table))
        yield table[: max(1, np.searchsorted(sizes.cumsum(), _SAMPLE_BYTES))]

    def thin_tasks(tasks: beam.PCollection) -> beam.PCollection:
        picked = tasks | "Pick" >> Each(lambda rows: [pick([as_table(rows)])]) | "Sample" >> Merge(pick)
        return picked | "Budget" >> Each(within_budget)

    sample = copy.copy(job)
    plain = {"split": None, "stratify": None, "shards": None, "shard_size": None, "compression": None}
    sample.options = dataclasses.replace(job.options, output=folder, max_rejects=RejectLimit(2**62), **plain)
    build_graph(pipeline, sample, thin_tasks, job.options.output)


def read_preview(job: Job, folder: str) -> Preview:
    return Preview(
        storage.read_json(storage.join(folder, REPORT)),
        inspect([folder], min(job.options.preview or 0, _RECORDS_SHOWN)).content_lines(),
        storage.read(storage.join(folder, REJECTS)).splitlines(),
    )
