import gzip
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import beam_jobs
from beam_jobs.cli import inspect, verify
from tests.support import cli, image_bytes, put, put_images, read_examples, read_json, run_job, shard_paths
from tests.support.cases import CASES
from transforms.dataset.readers import foreign
from transforms.dataset.readers.stored import StoredDataset
from transforms.dataset.readers.verify import find_problems
from transforms.errors import DataError, UsageError


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspected")
    put_images(folder / "pets", [f"{kind}/{n}.png" for kind in ("cat", "dog\x1b[2J") for n in range(8)])
    for compression in ("none", "gzip"):
        options = {"split": "train=12,test=4", "shards": 2, "compression": compression, "workers": 1}
        run_job("images", input=folder / "pets", output=folder / compression, **options)
    return folder


@pytest.fixture
def dataset(originals, tmp_path, request):
    return shutil.copytree(originals / getattr(request, "param", "none"), tmp_path / "dataset")


@pytest.fixture
def inspected(capsys):
    def run(*arguments):
        inspect.main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


def problems(dataset):
    return {(problem.path, problem.kind) for problem in find_problems(StoredDataset(dataset))}


def write_examples(path, examples, compression=""):
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for features in examples:
            message = tf.train.Example()
            for name, values in features.items():
                kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])]
                getattr(message.features.feature[name], kind).value.extend(values)
            writer.write(message.SerializeToString())
    return path


def test_verify_from_the_command_line(dataset):
    whole = cli("verify", dataset, "--json")
    assert (whole.returncode, json.loads(whole.stdout)["splits"]) == (0, {"train": 12, "test": 4})
    missing, damaged = shard_paths(dataset)[:2]
    missing.rename(dataset / "pets-train.tfrecord-00002-of-00003")
    put(damaged, damaged.read_bytes()[:-1])
    broken = cli("verify", dataset)
    assert broken.returncode == 1
    for line in (f"{missing.name} is missing", f"{damaged.name} is damaged", "00002-of-00003 is extra"):
        assert line in broken.stderr


@pytest.mark.parametrize("dataset", ["none", "gzip"], indirect=True)
def test_verify_finds_a_flipped_bit_anywhere(dataset):
    random = np.random.default_rng(0)
    assert problems(dataset) == set()
    for name in StoredDataset(dataset).files:
        whole = (dataset / name).read_bytes()
        for place in (0, 9, len(whole) - 1, *random.integers(len(whole), size=3)) if len(whole) > 9 else ():
            put(dataset / name, whole[:place] + bytes([whole[place] ^ 1 << random.integers(8)]) + whole[place + 1 :])
            assert problems(dataset) == {(name, "damaged")}
        put(dataset / name, whole)


def test_verify_finds_whole_records_in_the_wrong_order(dataset):
    shard = shard_paths(dataset)[0]
    cut = int((dataset / f"index/{shard.name}.idx").read_text().split()[1])
    put(shard, shard.read_bytes()[cut:] + shard.read_bytes()[:cut])
    with pytest.raises(DataError, match=f"{shard.name} is damaged: its checksum"):
        verify.main([str(dataset)])


def test_verify_checks_counts_and_passes_over_a_users_files(dataset):
    put(dataset / "notes.txt", "mine")
    put(dataset / f"._{shard_paths(dataset)[0].name}", "from a Mac")
    manifest = read_json(dataset, "manifest.json")
    shard = manifest["splits"]["test"]["shards"][0]
    shard["examples"] += 1
    put(dataset / "manifest.json", json.dumps(manifest))
    assert problems(dataset) == {(shard["path"], "damaged"), ("manifest.json", "damaged")}


def test_verify_and_inspect_take_a_tree_of_files(build, tmp_path, inspected):
    options = CASES["segmentation"](tmp_path / "in")
    output = build("segmentation", options.pop("input"), format="png", **options)
    assert problems(output) == set()
    assert inspected(output)["splits"]["val"] == {"examples": 8, "shards": 0, "bytes": 0}
    (output / "train/1.png").rename(output / "train/stray.png")
    assert problems(output) == {("train/1.png", "missing"), ("train/stray.png", "extra")}
    with pytest.raises(UsageError, match="plain files"):
        beam_jobs.Reader(output)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:100], "holds no whole data set"),
        (lambda text: text.replace('"schema"', '"scheme"'), "manifest.json is damaged"),
        (lambda text: text.replace('"int64"', '"int65"'), "manifest.json is damaged"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "needs a newer shardwright"),
        (lambda text: text.replace('"report.json"', '"../report.json"'), "outside that folder"),
    ],
)
def test_a_bad_manifest_is_a_clear_error(dataset, change, message):
    put(dataset / "manifest.json", change((dataset / "manifest.json").read_text()))
    with pytest.raises(DataError, match=message):
        verify.main([str(dataset)])


def test_inspect_shows_a_data_set(dataset):
    result = cli("inspect", dataset, "--samples=12")
    for text in ("train  12 examples in 2 shards", "bytes: image, uint8[8, 12, 3]", "PNG 12x8", "1 (dog\\x1b[2J)"):
        assert text in result.stdout
    assert "\x1b" not in result.stdout


def test_inspect_saves_images_and_replaces_none(dataset, tmp_path, inspected):
    found = inspected(dataset, "--split=test", "--save-images", tmp_path / "seen")
    examples = read_examples(dataset, "test")
    assert [sample["label_id"]["id"] for sample in found["samples"]["test"]] == [e["label_id"][0] for e in examples]
    assert [path.read_bytes() for path in sorted((tmp_path / "seen").iterdir())] == [e["image"][0] for e in examples]
    mine = put(tmp_path / "seen/test-1-image.png", "mine")
    with pytest.raises(UsageError, match="would replace"):
        inspected(dataset, "--split=test", "--save-images", tmp_path / "seen")
    assert mine.read_text() == "mine"


def test_inspect_tells_the_schema_of_files_that_others_wrote(tmp_path, inspected):
    def example(n):
        sizes = {"height": [2], "width": [3], "depth": [3], "raw": [bytes(range(n, n + 18))]}
        lists = {"box": [0.5, float("nan")], "tags": [7] * (n + 1)} | ({"rare": [1]} if n == 1 else {})
        return {"../image/encoded": [image_bytes(n, kind="JPEG")], "name": ["é".encode()]} | sizes | lists

    write_examples(tmp_path / "pretrained/train-0", map(example, range(3)))
    write_examples(tmp_path / "pretrained/train-1.gz", map(example, range(2)), "GZIP")
    write_examples(tmp_path / "pretrained/latest_validation.rec", [example(0)])
    put(tmp_path / "pretrained/train.txt", "not a record")
    found = inspected(tmp_path / "pretrained", "--samples=1", "--save-images", tmp_path / "seen")
    assert {name: split["examples"] for name, split in found["splits"].items()} == {"train": 5, "validation": 1}
    schema = {f["name"]: (f["dtype"], f["shape"], f.get("content")) for f in found["schema"]}
    assert schema == dict.fromkeys(("height", "width", "depth"), ("int64", [], None)) | {
        "../image/encoded": ("bytes", [], "image"),
        "name": ("bytes", [], "text"),
        "raw": ("bytes", [], "array"),
        "box": ("float32", [2], None),
        "tags": ("int64", [None], None),
        "rare": ("int64", [None], None),
    }
    assert found["samples"]["train"][0]["box"] == [0.5, "nan"]
    assert {path.name for path in (tmp_path / "seen").iterdir()} == {"train-0-___image_encoded.jpg", "train-0-raw.png"}
    assert Image.open(tmp_path / "seen/train-0-raw.png").tobytes() == bytes(range(18))


def test_inspect_estimates_a_large_split_unless_told_to_count(tmp_path, inspected, monkeypatch):
    monkeypatch.setattr(foreign, "_COUNTED_BYTES", 1)
    write_examples(tmp_path / "a", [{"n": [1]}] * 10)
    write_examples(tmp_path / "b", [{"n": [1] * 500}])
    assert inspected(tmp_path)["splits"]["all"]["is_estimate"]
    assert inspected(tmp_path, "--count-all")["splits"]["all"]["examples"] == 11


def test_inspect_says_what_it_cannot_read(tmp_path, inspected):
    with tf.io.TFRecordWriter(str(tmp_path / "lines")) as writer:
        writer.write(b"plain text")
    assert "not tf.train.Example" in " ".join(inspected(tmp_path / "lines")["notes"])
    whole = write_examples(tmp_path / "whole", [{"n": [n]} for n in range(99)]).read_bytes()
    for data, message in ((whole[:-3], "record 98 is cut short"), (gzip.compress(whole)[:-9], "gzip"), (b"", "start")):
        with pytest.raises(DataError, match=message):
            inspected(put(tmp_path / "part", data))


@pytest.mark.real_data
def test_inspect_reads_real_files(real_data, tmp_path, inspected):
    for name, compression in (("mnist.tfrecord", ""), ("penguin.tfrecord.gz", "GZIP")):
        records = list(tf.data.TFRecordDataset(real_data / "tfrecords" / name, compression).as_numpy_iterator())
        found = inspected(real_data / "tfrecords" / name)
        assert found["splits"]["all"]["examples"] == len(records)
        assert {f["name"] for f in found["schema"]} == set(tf.train.Example.FromString(records[0]).features.feature)
    saved = inspected(real_data / "tfrecords/mnist.tfrecord", "--save-images", tmp_path)["saved"]
    assert {Image.open(path).size for path in saved} == {(28, 28)}


def test_a_preview_shows_sample_records(originals):
    result = cli("images", "--input", originals / "pets", "--preview", 5)
    assert result.stdout.count("  image     PNG 12x8") == 3, result.stderr
    assert "rejects: none" in result.stdout
