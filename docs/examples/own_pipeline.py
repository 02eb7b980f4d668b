"""The transforms in a pipeline of your own.

python own_pipeline.py OUTPUT
"""

import sys

import apache_beam as beam
import numpy as np
import pyarrow as pa

from transforms import Feature, Layout, Schema, WriteDataset

SCHEMA = Schema([Feature("number", "int64"), Feature("root", "float32"), Feature("parity", "bytes", content="text")])


def thousand_rows(start):
    numbers = np.arange(start, start + 1000)
    return pa.table({"number": numbers, "root": np.sqrt(numbers), "parity": np.where(numbers % 2, "odd", "even")})


if __name__ == "__main__":
    with beam.Pipeline("FnApiRunner") as pipeline:
        tables = pipeline | beam.Create(range(0, 5000, 1000)) | beam.Map(thousand_rows)
        tables | WriteDataset(sys.argv[1], SCHEMA, layout=Layout("numbers"), split="test=500", stratify="parity")
