"""What `load`, `Reader` and the TFDS files do beyond reading each job's default output."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import beam_jobs
from tests.support import (
    ROOT,
    cli,
    image_bytes,
    put,
    put_images,
    put_mask,
    read_examples,
    read_json,
    run_job,
    shard_paths,
)
from tests.support.cloud import object_store
from transforms import storage
from transforms.core.schema import Feature
from transforms.dataset.readers.numpy_parsing import NumpyParsing
from transforms.dataset.readers.tf_parsing import Parsing
from transforms.dataset.tfds import tfds_files
from transforms.errors import DataError, UsageError


def convert(folder, output, **options):
    run_job("images", input=folder, output=output, workers=1, **options)
    return output


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return put_images(tmp_path_factory.mktemp("images"), [f"{kind}/{n}.png" for kind in "ab" for n in range(25)])


@pytest.fixture(scope="module")
def dataset(source, tmp_path_factory):
    """One split's name starts with another's."""
    return convert(source, tmp_path_factory.mktemp("dataset"), split="train=41,val=4,val_extra=5", shards=3)


@pytest.fixture(scope="module")
def gzipped(source, tmp_path_factory):
    return convert(source, tmp_path_factory.mktemp("gzipped"), split="train=41,test=9", shards=3, compression="gzip")


def stored_keys(output, split="train"):
    return [example["key"][0] for example in read_examples(output, split)]


def loaded_keys(output, **options):
    records = beam_jobs.load(output, features=["key"], **options)
    keys = [np.atleast_1d(record["key"]).tolist() for record in records.as_numpy_iterator()]
    assert len(keys) == len(records)
    return [key for some in keys for key in some]


def test_each_epoch_has_every_record_in_a_new_order(source, dataset, tmp_path):
    for output in (dataset, convert(source, tmp_path, split="train=41,test=9", shards=1)):
        keys = loaded_keys(output, batch_size=8, shuffle=True, epochs=2, seed=1)
        assert sorted(keys[:41]) == sorted(keys[41:]) == sorted(stored_keys(output))
        assert keys[:41] != keys[41:]
        assert keys == loaded_keys(output, batch_size=8, shuffle=True, epochs=2, seed=1)
        assert keys != loaded_keys(output, batch_size=8, shuffle=True, epochs=2, seed=2)
    assert beam_jobs.load(dataset, epochs=None).cardinality() == tf.data.INFINITE_CARDINALITY


def test_tensorflows_global_seed_fixes_the_order(dataset):
    orders = []
    try:
        for seed in (0, 0, 1):
            tf.random.set_seed(seed)
            orders.append(loaded_keys(dataset, batch_size=8, shuffle=True, epochs=2))
    finally:
        tf.random.set_seed(None)
    assert orders[0] == orders[1] != orders[2]
    assert orders[0][:41] != orders[0][41:]


@pytest.mark.parametrize("hosts", [2, 5])
def test_hosts_share_a_split_evenly(dataset, hosts):
    parts = [loaded_keys(dataset, shuffle=True, host=host, hosts=hosts) for host in range(hosts)]
    assert sorted(key for part in parts for key in part) == sorted(stored_keys(dataset))
    assert max(map(len, parts)) - min(map(len, parts)) == 1


def test_hosts_get_the_same_number_of_whole_batches(dataset):
    options = {"batch_size": 7, "drop_remainder": True, "hosts": 2}
    assert [len(loaded_keys(dataset, host=host, **options)) for host in (0, 1)] == [14, 14]  # not 14 and 21
    assert beam_jobs.load(dataset, **options).element_spec["image"].shape == [7, 8, 12, 3]


def test_gzip_is_read_in_order_only(gzipped):
    reader = beam_jobs.Reader(gzipped, decode=False)
    assert [record["key"] for record in reader] == stored_keys(gzipped)
    assert sorted(loaded_keys(gzipped, batch_size=4)) == sorted(stored_keys(gzipped))
    assert not (gzipped / "dataset_info.json").exists()
    with pytest.raises(UsageError, match="without --compression"):
        reader[0]


def test_images_and_masks_of_many_sizes(build, tmp_path):
    put(tmp_path / "in/class_dict.csv", "name,r,g,b\nVoid,0,0,0\nRoad,9,9,9\nSky,200,9,9\n")
    for n, size in enumerate([(12, 8), (5, 9)]):
        put(tmp_path / f"in/train/{n}.png", image_bytes(n, size))
        put_mask(tmp_path / f"in/train_labels/{n}.png", seed=n, colours=[(0, 0, 0), (200, 9, 9)], size=size)
    output = build("segmentation", tmp_path / "in")
    records = list(beam_jobs.Reader(output))
    [ragged] = beam_jobs.load(output, batch_size=2)
    [padded] = beam_jobs.load(output, batch_size=2, pad=True).as_numpy_iterator()
    [resized] = beam_jobs.load(output, batch_size=2, image_size=(20, 30)).as_numpy_iterator()
    for row, record in enumerate(records):
        height, width = record["height"], record["width"]
        assert ragged["image"][row].to_list() == record["image"].tolist()
        assert np.array_equal(padded["mask"][row, :height, :width], record["mask"])
        assert (padded["mask"][row] == 255).sum() == 9 * 12 - height * width
    assert (resized["image"].shape, resized["image"].dtype) == ((2, 20, 30, 3), np.uint8)
    assert set(np.unique(resized["mask"])) == {0, 2}  # no blend of the two


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "tset"}, "no split 'tset'; it has train, val, val_extra"),
        ({"features": ["labels"]}, "no feature 'labels'; it has image, label"),
        ({"batch_size": 0}, "batch_size must be 1 or more"),
        ({"host": 2, "hosts": 2}, "host must be from 0 to 1"),
        ({"batch_size": 64, "drop_remainder": True}, "too few for a whole batch"),
        ({"image_size": 224}, r"image_size must be \(height, width\)"),
    ],
)
def test_wrong_options_are_named(dataset, options, message):
    with pytest.raises(UsageError, match=message):
        beam_jobs.load(dataset, **options)


def test_the_reader_is_a_sequence_that_can_be_pickled(dataset):
    reader, keys = beam_jobs.Reader(dataset), [key.decode() for key in stored_keys(dataset)]
    assert reader[-1]["key"] == keys[-1]
    copy = pickle.loads(pickle.dumps(reader))
    assert [copy[index]["key"] for index in range(len(copy))] == keys
    assert reader.vocabulary("label_id") == ["a", "b"]
    for index in (41, -42):
        with pytest.raises(IndexError):
            reader[index]


def test_the_reader_notices_damage(dataset, tmp_path):
    output = shutil.copytree(dataset, tmp_path / "copy")
    first, second, third = shard_paths(output, "train")
    whole, index = first.read_bytes(), output / f"index/{first.name}.idx"
    put(first, whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
    for read in (list, lambda reader: reader[0], lambda reader: reader.__getitems__([1, 0])):
        with pytest.raises(DataError, match=f"{first.name} is damaged: record 0 fails its CRC"):
            read(beam_jobs.Reader(output))
    put(first, whole[: int(index.read_text().split()[-2])])  # cut between two records
    with pytest.raises(DataError, match="bytes instead of"):
        list(beam_jobs.Reader(output))
    put(output / f"index/{third.name}.idx", "0 50\nnonsense")
    with pytest.raises(DataError, match="not the index of its shard"):
        beam_jobs.Reader(output)[-1]
    put(first, whole)
    second.unlink()
    with pytest.raises(DataError, match=f"{second.name} is missing"):
        beam_jobs.load(output)


@pytest.mark.parametrize("seed", range(3))
def test_both_parsers_undo_tensorflows_encoder(seed):
    random = np.random.default_rng(seed)
    shapes = [(), (3,), (2, 2), (0,), (None,), (None, 2), (None, 0)]
    features = [Feature(f"{t}{s}", t, s) for t in ("int64", "float32", "bytes") for s in shapes]

    def draw(feature):
        shape = [random.choice([0, 1, 70]) if size is None else size for size in feature.shape]
        shape = [0, 0] if feature.shape == (None, 0) else shape
        if feature.dtype == "int64":
            return np.asarray(random.integers(-(2**63), 2**63 - 1, shape) >> random.integers(0, 64, shape))
        if feature.dtype == "float32":
            return random.normal(size=shape).astype(np.float32)
        return np.array([random.bytes(random.integers(200)) for _ in np.ndindex(*shape)], object).reshape(shape)

    def serialize(record):
        example = tf.train.Example()
        for feature in features:
            values = getattr(example.features.feature[feature.name], f"{feature.dtype.removesuffix('32')}_list")
            values.value.extend(record[feature.name].reshape(-1).tolist())
        return example.SerializeToString()

    records = [{feature.name: draw(feature) for feature in features} for _ in range(10)]
    payloads = list(map(serialize, records))
    [batch] = Parsing(features, True, False, None).apply(tf.data.Dataset.from_tensors(payloads), 10, False)
    for row, parsed in enumerate(NumpyParsing(features, True, False).records(payloads)):
        for name, expected in records[row].items():
            for value in (parsed[name], batch[name][row].numpy()):
                assert np.array_equal(np.asarray(value, expected.dtype), expected), name


def test_tfds_keeps_a_split_from_one_with_a_longer_name(dataset):
    builder = tfds.builder_from_directory(dataset)
    for split in ("val", "val_extra"):
        keys = [record["key"] for record in builder.as_dataset(split=split).as_numpy_iterator()]
        assert sorted(keys) == sorted(stored_keys(dataset, split))


@pytest.mark.parametrize("template", ["{name}_{split}.tfrecords", "{split}/{shard}.TFR"])
def test_tfds_follows_a_file_template(source, tmp_path, template):
    output = convert(source, tmp_path, file_template=template)
    records = tfds.builder_from_directory(output).as_dataset(split="train").as_numpy_iterator()
    assert sorted(record["key"] for record in records) == sorted(stored_keys(output))


def test_awkward_class_names_shift_no_tfds_id(dataset, tmp_path):
    tokens = ["a", "", " a", "two\nlines", None, "<unknown>", None, "é\u2028", "last"]
    template = read_json(dataset, "manifest.json")["settings"]["file_template"]
    for name, data in tfds_files(read_json(dataset, "manifest.json"), template, {"label": tokens}).items():
        put(tmp_path / name, data)
    label = tfds.builder_from_directory(tmp_path).info.features["label_id"]
    assert (label.num_classes, label.str2int("last"), label.int2str(0)) == (9, 8, "a")


def test_grain_shuffles_and_batches_the_reader(dataset):
    import grain

    batches = list(grain.MapDataset.source(beam_jobs.Reader(dataset)).shuffle(seed=0).batch(8))
    assert batches[0]["image"].shape == (8, 8, 12, 3)
    assert sorted(key.encode() for batch in batches for key in batch["key"]) == sorted(stored_keys(dataset))


TRAINER = """
import multiprocessing, operator, sys
{first}
import beam_jobs
reader = beam_jobs.Reader(sys.argv[1])
assert reader[0]["image"].shape == (8, 12, 3)
assert not {{"apache_beam", "tensorflow"}} & set(sys.modules)
import transforms
assert transforms.OWNER == "the user"
if __name__ == "__main__":
    {last}
    assert "apache_beam" not in sys.modules
    print("trained")
"""
IN_A_NEW_PROCESS = "assert multiprocessing.get_context('spawn').Pool(1).apply(operator.getitem, (reader, 1))['key']"
WITH_LOAD = "assert len(list(beam_jobs.load(sys.argv[1], batch_size=41))) == 1"


@pytest.mark.parametrize("first", ["import transforms", ""])
@pytest.mark.parametrize("last", [IN_A_NEW_PROCESS, pytest.param(WITH_LOAD, marks=pytest.mark.slow)], ids=["np", "tf"])
def test_a_trainer_may_have_a_transforms_module_of_its_own(dataset, tmp_path, first, last):
    put(tmp_path / "transforms.py", "OWNER = 'the user'")
    script = put(tmp_path / "train.py", TRAINER.format(first=first, last=last))
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, script, dataset], capture_output=True, text=True, env=environment)
    assert result.stdout == "trained\n", result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_reading_from_an_object_store(dataset, scheme):
    keys = stored_keys(dataset)
    with object_store(scheme) as server:
        folder = server.folder()
        for path in filter(os.path.isfile, dataset.rglob("*")):
            storage.write(f"{folder}/{path.relative_to(dataset)}", path.read_bytes())
        reader = beam_jobs.Reader(folder, decode=False)
        assert [record["key"] for record in reader] == keys
        assert [record["key"] for record in (reader[7], *reader.__getitems__([40, 0]))] == [keys[7], keys[40], keys[0]]
        assert json.loads(cli("inspect", folder, "--json").stdout)["splits"]["train"]["examples"] == 41
        assert cli("verify", folder).returncode == 0
        if scheme == "s3":  # TensorFlow reads gs:// itself, and cannot be pointed at the emulator
            script = f"import beam_jobs\nfor r in beam_jobs.load({folder!r}): print(r['key'].numpy().decode())"
            assert sorted(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split()) == sorted(keys)
        storage.write(f"{folder}/old-train.tfrecord-00000-of-00001", b"")
        assert "old-train.tfrecord-00000-of-00001 is extra" in cli("verify", folder).stderr


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["formats", "pngsuite", "exif_orientation"])
def test_all_readers_decode_unusual_images_alike(build, real_data, name):
    output = build("images", real_data / name, split="train=1.0", max_rejects="100%", label_regex=".")
    expected = {record["key"].encode(): record["image"] for record in beam_jobs.Reader(output)}
    for records in (beam_jobs.load(output), tfds.builder_from_directory(output).as_dataset(split="train")):
        images = {record["key"]: record["image"] for record in records.as_numpy_iterator()}
        assert {key: image.shape for key, image in images.items()} == {key: i.shape for key, i in expected.items()}
        assert max(np.abs(images[key].astype(int) - image).mean() for key, image in expected.items()) < 2


def test_tables_that_share_a_data_set_lack_each_others_features(build, tmp_path):
    put(tmp_path / "in/shops.csv", "shop,city\nnorth,Oslo\nsouth,Rome\n")
    put(tmp_path / "in/items.csv", "price\n2.5\n")
    tables = {
        "shops": {
            "file": "shops.csv",
            "fields": [{"column": "shop", "type": "text"}, {"column": "city", "type": "one_hot_dense"}],
        },
        "items": {"file": "items.csv", "fields": [{"column": "price", "type": "float"}]},
    }
    output = build("tables", tmp_path / "in", config=put(tmp_path / "config.json", json.dumps({"tables": tables})))
    for records in (
        beam_jobs.Reader(output, "items", pad=False),
        beam_jobs.load(output, "items", pad=False).as_numpy_iterator(),
        tfds.builder_from_directory(output).as_dataset(split="items").as_numpy_iterator(),
    ):
        [record] = records
        assert sorted((value.shape, value.tolist()) for value in record.values()) == [
            ((0,), []),
            ((0, 2), []),
            ((1,), [2.5]),
        ]
