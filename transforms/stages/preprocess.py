"""Runs a tf.Transform `preprocessing_fn` between `ReadDataset` and `WriteDataset`. It needs the `tf` extra."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..columns import GIVEN
from ..core.batch import Rows, as_table
from ..core.regroup import Each
from ..core.schema import Feature, Schema
from ..errors import UsageError

_LARGE_TYPES = {"bytes": pa.large_binary(), "float32": pa.float32(), "int64": pa.int64()}


class Preprocessed(NamedTuple):
    tables: beam.PCollection  # of all splits, each with its name in `_given`
    schema: Schema
    transform_fn: Any  # for `tft_beam.WriteTransformFn`


def preprocess_splits(
    splits: Mapping[str, beam.PCollection],
    preprocessing_fn: Callable[[dict[str, Any]], dict[str, Any]],
    schema: Schema,
    temp_dir: str,
    analyze: str = "train",
) -> Preprocessed:
    """Analyzes one split's tables, and transforms those of all.

    The function gets a dense tensor for each feature of `schema`, or a SparseTensor where its length varies.
    `temp_dir` is a folder that all workers share.
    """
    import tensorflow as tf
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from tfx_bsl.tfxio import tf_example_record

    if analyze not in splits:
        raise UsageError(f"there is no split {analyze!r} to analyze, only {', '.join(splits)}")
    dtypes = {"bytes": tf.string, "float32": tf.float32, "int64": tf.int64}
    specs = {
        feature.name: tf.io.VarLenFeature(dtypes[feature.dtype])
        if feature.is_ragged
        else tf.io.FixedLenFeature(feature.shape, dtypes[feature.dtype])
        for feature in schema
    }
    layout = tf_example_record.TFExampleBeamRecord("inmem", [], tft.DatasetMetadata.from_feature_spec(specs).schema)
    config, columns = layout.TensorAdapterConfig(), layout.ArrowSchema().names
    batches = {name: tables | f"AsLists({name})" >> Each(_as_lists, schema, columns) for name, tables in splits.items()}

    outputs = []
    with tft_beam.Context(temp_dir):
        transform_fn = (batches[analyze], config) | "Analyze" >> tft_beam.AnalyzeDataset(preprocessing_fn)
        for name, given in batches.items():
            apply = tft_beam.TransformDataset(output_record_batches=True)
            transformed, metadata = ((given, config), transform_fn) | f"Transform({name})" >> apply
            result = _schema_of(metadata.schema)
            outputs.append(transformed | f"AsTables({name})" >> Each(_as_tables, result, name))
    return Preprocessed(outputs | "AllSplits" >> beam.Flatten(), result, transform_fn)


def _schema_of(proto: Any) -> Schema:
    import tensorflow as tf
    from tensorflow_transform.tf_metadata import schema_utils

    features = []
    for name, spec in sorted(schema_utils.schema_as_feature_spec(proto).feature_spec.items()):
        is_dense = isinstance(spec, tf.io.FixedLenFeature)
        if not is_dense and not isinstance(spec, tf.io.VarLenFeature):
            raise UsageError(f"the output {name} must be a dense tensor, or a SparseTensor of lists")
        dtype: Any = "bytes" if spec.dtype == tf.string else spec.dtype.name
        features.append(Feature(name, dtype, tuple(spec.shape) if is_dense else (None,)))
    return Schema(features)


def _as_lists(rows: Rows, schema: Schema, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """tf.Transform takes every feature as a list, even a single value."""
    table, lists = as_table(rows), {}
    for feature in map(schema.__getitem__, columns):
        column = table[feature.name].combine_chunks()
        column = column if feature.shape else pa.LargeListArray.from_arrays(np.arange(len(column) + 1), column)
        lists[feature.name] = column.cast(pa.large_list(_LARGE_TYPES[feature.dtype]))
    yield pa.record_batch(lists)


def _as_tables(output: tuple[pa.RecordBatch, Any], schema: Schema, split: str) -> Iterator[pa.Table]:
    batch, _ = output
    columns = {
        feature.name: batch[feature.name] if feature.shape else batch[feature.name].flatten() for feature in schema
    }
    yield pa.table(columns | {GIVEN: pa.repeat(split, len(batch))})
