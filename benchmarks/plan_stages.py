"""Times split, duplicates, plan and the shuffle to the writers on made-up entries. No image is read or written.

python -m benchmarks.plan_stages --entries 10000000 [--split test=0.1] [--stratify]
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.runners.local.runner import run_locally
from transforms import AssignSplits, Contents, FindDuplicates, Layout, PlanShards, Schema, WriteShards
from transforms import columns as col
from transforms.core.batch import Batch, Spool
from transforms.core.contents import Receipt
from transforms.core.regroup import Each, Merge, Spread
from transforms.hashing import mix
from transforms.stages.plan import Shard
from transforms.stages.workspace import Build, Workspace

BATCH_ROWS, CLASSES, RECORD_BYTES = 4096, 1000, 10_000


def entries(start: int, stop: int, spool: Spool) -> Iterator[Batch]:
    """Rows like those that the `images` job's scan gives."""
    numbers = np.arange(start, min(start + BATCH_ROWS, stop))
    labels = pa.array(numbers % CLASSES).cast(pa.string())
    keys = pc.binary_join_element_wise(labels, pa.array(mix(numbers)).cast(pa.string()), "/").cast(pa.binary())
    table = {"key": keys, "path": pc.binary_join_element_wise(b"/data/images/train", keys, b"/"), col.SOURCE: keys}
    table |= {col.ID: mix(numbers), col.CONTENT: mix(mix(numbers)), col.SIZE: np.full(len(numbers), RECORD_BYTES)}
    yield spool.batch(pa.table(table | {col.LABEL: labels, col.STRATUM: mix(numbers % CLASSES)}))


def count_only(number: int, shard: Shard, rows: pa.Table, contents: Contents, build: Build) -> Receipt:
    return Receipt(number, len(rows), None, [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10_000_000)
    parser.add_argument("--split", default="test=0.1")
    parser.add_argument("--stratify", action="store_true")
    options = parser.parse_args()

    def build_graph(pipeline: beam.Pipeline) -> None:
        spool, total = workspace.spool, options.entries
        begin = pipeline | beam.Impulse()
        build = begin | "Build" >> Each(lambda _: [Build(workspace, "plan")])
        contents = begin | "Contents" >> Each(lambda _: [spool.parcel(Contents(Schema([]), has_classes=True))])
        starts = begin | "Starts" >> Each(lambda _: range(0, total, BATCH_ROWS)) | Spread()
        examples = starts | "Entries" >> Each(lambda start: entries(start, total, spool))
        examples |= AssignSplits(options.split, stratify=options.stratify, spool=spool, prepared=True)
        examples | FindDuplicates(spool)
        plan = examples | PlanShards(contents, Layout("entries"), spool=spool)
        receipts = examples | WriteShards(count_only, plan, contents, build, spool=spool)
        counts = receipts | "Counts" >> Each(lambda receipt: [np.array([receipt.examples, 1])]) | Merge(sum)
        counts | "Show" >> Each(lambda found: [print("{:,} entries in {:,} shards".format(*found), flush=True)])

    with tempfile.TemporaryDirectory() as folder:
        workspace, began = Workspace(folder), time.perf_counter()
        run_locally(build_graph, may_fork=True)
        seconds = time.perf_counter() - began
    runner, worker = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(f"{seconds:.1f} s; {runner.ru_utime + runner.ru_stime + worker.ru_utime + worker.ru_stime:.1f} CPU-seconds")
    print(f"peak memory: runner {runner.ru_maxrss / 1000:.0f} MB, largest worker {worker.ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()
