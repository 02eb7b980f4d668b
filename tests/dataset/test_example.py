"""Our Example encoding and TFRecord framing, against TensorFlow's."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from transforms.core.schema import Feature, Schema
from transforms.dataset.example import encode_examples, encode_features
from transforms.dataset.tfrecord import encode_records
from transforms.errors import DataError

EDGES = [0, 1, 127, 128, 16383, 16384, 2**31, 2**56, 2**63 - 1, -1, -(2**63)]
KINDS = {"bytes": "bytes_list", "int64": "int64_list", "float32": "float_list"}


def random_value(rng, dtype):
    if dtype == "bytes":
        return rng.bytes(rng.choice([0, 1, 100, 127, 128, 20_000]))
    if dtype == "float32":
        return float(np.float32(rng.choice([0, -1.5, np.inf, rng.normal()])))
    return EDGES[rng.integers(len(EDGES))] if rng.random() < 0.5 else int(rng.integers(300))


def random_case(seed):
    rng = np.random.default_rng(seed)
    rows, features, columns = int(rng.integers(1, 20)), [], {}
    for number in range(rng.integers(1, 7)):
        dtype, shape = str(rng.choice(list(KINDS))), [(), (None,), (3,), (None, 2), (2, 2)][rng.integers(5)]
        features.append(Feature(f"é{number}" * int(rng.choice([1, 60])), dtype, shape))
        sizes = [np.prod([rng.choice([0, 1, 40]) if s is None else s for s in shape], dtype=int) for _ in range(rows)]
        values = [[random_value(rng, dtype) for _ in range(size)] for size in sizes]
        columns[features[-1].name] = values if shape else [value for [value] in values]
    return Schema(features), columns, rows


def expected(schema, columns, row):
    example = tf.train.Example()
    for feature in schema:
        value = columns[feature.name][row]
        values = getattr(example.features.feature[feature.name], KINDS[feature.dtype])
        values.SetInParent()
        values.value.extend(value if feature.shape else [value])
    return example


@pytest.mark.parametrize("seed", range(60))
def test_tensorflow_reads_back_what_was_encoded(seed, tmp_path):
    schema, columns, rows = random_case(seed)
    data, offsets = encode_records(schema, columns)
    (tmp_path / "file").write_bytes(data)
    records = list(tf.compat.v1.io.tf_record_iterator(str(tmp_path / "file")))  # checks both checksums
    assert [tf.train.Example.FromString(record) for record in records] == [
        expected(schema, columns, row) for row in range(rows)
    ]
    assert [len(record) for record in records] == [expected(schema, columns, row).ByteSize() for row in range(rows)]
    assert records == encode_examples(schema, columns).to_pylist()
    assert np.diff(offsets).tolist() == [len(record) + 16 for record in records]

    # The fast parser in C++ is another implementation than the message classes.
    dtypes = {"bytes": tf.string, "int64": tf.int64, "float32": tf.float32}
    parsed = tf.io.parse_example(records, {f.name: tf.io.VarLenFeature(dtypes[f.dtype]) for f in schema})
    for f in schema:
        flat = [value for row in columns[f.name] for value in row] if f.shape else columns[f.name]
        assert parsed[f.name].values.numpy().tolist() == flat


def test_sliced_columns_and_features_encoded_earlier():
    schema = Schema([Feature("side", "int64", (None,)), Feature("own", "bytes"), Feature("grid", "float32", (2,))])
    side = encode_features([schema["side"]], {"side": pa.array([[9], [1, 300], []])[1:]})
    columns = {"_": side.take([1, 0]), "own": pa.array(["x", "y", "zz"])[1:], "grid": np.eye(2)}
    plain = {"side": [[], [1, 300]], "own": [b"y", b"zz"], "grid": [[1, 0], [0, 1]]}
    found = [tf.train.Example.FromString(record) for record in encode_examples(schema, columns).to_pylist()]
    assert found == [expected(schema, plain, row) for row in range(2)]


@pytest.mark.parametrize(
    ("feature", "column", "message"),
    [
        (Feature("a", "int64"), pa.array([1, None]), "missing value"),
        (Feature("a", "int64"), pa.array([1.5]), "is int64"),
        (Feature("a", "int64", (2,)), pa.array([[1, 2], [3]]), "a row has 1 values"),
        (Feature("a", "int64", (None,)), pa.array([1]), "is int64"),
        (Feature("b", "int64"), pa.array([1]), "no column for the feature b"),
    ],
)
def test_columns_that_do_not_fit_the_schema(feature, column, message):
    with pytest.raises(DataError, match=message):
        encode_examples(Schema([feature]), {"a": column})
