"""Every job's output, through every reader, against TensorFlow's own parser."""

import io
import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image

import beam_jobs
from tests.support import read_examples, read_json, run_job
from tests.support.cases import CASES
from transforms.dataset.readers.inspection import inspect
from transforms.dataset.readers.stored import StoredDataset
from transforms.dataset.readers.verify import find_problems


@pytest.fixture(scope="module", params=CASES)
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    output = folder / "out [1]"
    run_job(request.param, **CASES[request.param](folder / "data"), shards=2, output=output, workers=1)
    manifest = read_json(output, "manifest.json")
    return SimpleNamespace(output=output, manifest=manifest, train=expected_records(output, manifest["schema"]))


def expected_records(output, schema):
    """Decoded by TensorFlow's message class, Pillow and NumPy."""

    def decode(feature, values):
        content, shape = feature.get("content"), [size or -1 for size in feature["shape"]]
        if content in ("image", "mask"):
            return np.atleast_3d(Image.open(io.BytesIO(values[0])).convert("RGB" if content == "image" else "L"))
        if content == "array":
            return np.frombuffer(values[0], feature.get("decoded_dtype", "uint8")).reshape(feature["decoded_shape"])
        return np.array(values, feature["dtype"].replace("bytes", "object")).reshape(shape)

    return [{f["name"]: decode(f, example[f["name"]]) for f in schema} for example in read_examples(output, "train")]


def assert_same(record, expected, schema, padded=False):
    if "boxes" in record:  # it is not stored, but stacked from the four edges
        edges = [record[f"image/object/bbox/{edge}"] for edge in ("ymin", "xmin", "ymax", "xmax")]
        assert np.array_equal(np.reshape(record["boxes"], (-1, 4)), np.stack(edges, axis=-1))
    assert set(record) - {"boxes"} == set(expected)
    for feature in schema:
        value, wanted = record[feature["name"]], expected[feature["name"]]
        if feature.get("content") == "text" and feature["shape"]:
            value = [item.encode() if isinstance(item, str) else item for item in value]
        value = np.asarray(value.encode() if isinstance(value, str) else value, wanted.dtype)
        if "pad_to" in feature and (padded is True or (padded is None and len(feature["shape"]) > 1)):
            assert len(value) == feature["pad_to"]
            assert (value[len(wanted) :] == {"int64": -1, "float32": 0, "bytes": b""}[feature["dtype"]]).all()
            value = value[: len(wanted)]
        assert value.shape == wanted.shape, feature
        if feature.get("content") == "image":  # TensorFlow decodes JPEGs with a quicker, rougher DCT
            assert np.abs(value.astype(int) - wanted).max() <= 8
        else:
            assert np.array_equal(value, wanted), feature


def assert_same_set(records, built, padded):
    schema = built.manifest["schema"]
    scalars = [f["name"] for f in schema if not f["shape"] and f.get("content") in (None, "text")]

    def identity(record):
        return [np.asarray(record[name]).item() for name in scalars]

    for record, expected in zip(sorted(records, key=identity), sorted(built.train, key=identity), strict=True):
        assert_same(record, expected, schema, padded)


def rows_of(batches):
    for batch in batches:
        for row in range(next(iter(batch.values())).shape[0]):
            yield {name: value[row].numpy() for name, value in batch.items()}


@pytest.mark.parametrize("pad", [None, True, False])
def test_the_numpy_reader(built, pad):
    reader, schema = beam_jobs.Reader(built.output, "train", pad=pad), built.manifest["schema"]
    assert len(reader) == len(built.train)
    for record, expected in zip(reader, built.train, strict=True):
        assert_same(record, expected, schema, pad)
    order = np.random.default_rng(0).permutation(len(reader))
    for index, fetched in zip(order, reader.__getitems__(order), strict=True):
        assert_same(reader[index], built.train[index], schema, pad)
        assert_same(fetched, built.train[index], schema, pad)
    assert all(value.flags.writeable for value in reader[-1].values() if isinstance(value, np.ndarray))


def test_load_gives_single_records(built):
    dataset = beam_jobs.load(built.output, "train")
    assert len(dataset) == len(built.train)
    for feature in built.manifest["schema"]:
        shape = feature.get("decoded_shape", feature["shape"])
        shape = [feature["pad_to"], *shape[1:]] if "pad_to" in feature and len(shape) > 1 else shape
        assert dataset.element_spec[feature["name"]].shape.as_list() == shape
    assert_same_set(dataset.as_numpy_iterator(), built, None)


@pytest.mark.parametrize("pad", [True, False])
def test_load_gives_batches(built, pad):
    dataset = beam_jobs.load(built.output, "train", batch_size=7, shuffle=True, pad=pad)
    assert len(dataset) == math.ceil(len(built.train) / 7)
    for feature in built.manifest["schema"]:
        spec = dataset.element_spec[feature["name"]]
        assert isinstance(spec, tf.RaggedTensorSpec) == (None in feature["shape"] and not pad)
        assert not pad or spec.shape[1:].is_fully_defined()
    assert_same_set(rows_of(dataset), built, pad)


def test_tfds_opens_it_with_class_names(built):
    builder = tfds.builder_from_directory(built.output)
    counts = {name: split["examples"] for name, split in built.manifest["splits"].items()}
    assert {name: split.num_examples for name, split in builder.info.splits.items()} == counts
    assert_same_set(builder.as_dataset(split="train").as_numpy_iterator(), built, False)
    for feature in built.manifest["schema"]:
        if "vocabulary" in feature and feature["dtype"] == "int64":
            tokens = read_json(built.output, f"vocab/{feature['vocabulary']}.json")
            names = builder.info.features[feature["name"]].names
            assert names == [
                "<unknown>" if token is None else '" "' if token == " " else str(token) for token in tokens
            ]


# The package cannot share a process with TensorFlow: both declare the Example message.
THROUGH_THE_INDEX = """
import sys
from tfrecord.reader import tfrecord_iterator
from tfrecord.tools.tfrecord2idx import create_index
shard, index, own_index = sys.argv[1:]
create_index(shard, own_index)
for half in (0, 1):
    for record in tfrecord_iterator(shard, index, (half, 2)):
        print(record.hex())
"""


def test_the_tfrecord_package_agrees_with_the_index(built, tmp_path):
    path, index = (built.output / built.manifest["splits"]["train"]["shards"][1][name] for name in ("path", "index"))
    lines = subprocess.check_output([sys.executable, "-c", THROUGH_THE_INDEX, path, index, tmp_path / "index"]).split()
    assert index.read_bytes() == (tmp_path / "index").read_bytes()
    assert [line.decode() for line in lines] == [record.numpy().hex() for record in tf.data.TFRecordDataset(path)]


def test_verify_finds_nothing_wrong(built):
    assert find_problems(StoredDataset(built.output)) == []


def test_inspect_shows_every_feature(built):
    found = inspect([str(built.output)], samples=2)
    names = [feature["name"] for feature in built.manifest["schema"]]
    assert found.to_json()["schema"] == StoredDataset(built.output).schema.to_json()
    assert [list(sample) for sample in found.to_json()["samples"]["train"]] == [names, names]
    assert found.splits["train"]["examples"] == len(built.train)
    assert all(sum(line.startswith(f"  {name} ") for line in found.content_lines()) == 3 for name in names)
