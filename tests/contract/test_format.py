"""A data set that a release wrote opens in every later release.

tests/data/format_v1 was written once by `WriteDataset`, from `example(0)` to `example(11)`. Never write it again:
if one of these tests fails, the readers must change.
"""

import json
import shutil

import numpy as np
import tensorflow_datasets as tfds

import beam_jobs
from tests.support import ROOT, put, read_json
from transforms.dataset.readers.inspection import inspect
from transforms.dataset.readers.stored import StoredDataset
from transforms.dataset.readers.verify import find_problems

VERSION_1 = ROOT / "tests/data/format_v1"
TRAIN = [5, 10, 4, 1, 7, 9, 3, 2]


def example(n):
    """One feature of every kind, decoded."""
    return {
        "number": n,
        "key": f"é{n}".encode(),
        "label_id": n % 2,
        "score": n / 4,
        "ids": list(range(n % 3)),
        "rows": np.full((n % 3, 2), n),
        "image": np.arange(n, n + 18).reshape(2, 3, 3),
        "mask": np.arange(n, n + 6).reshape(2, 3, 1) % 2,
        "raw": np.array([[n, 0.5]]),
    }


def test_every_reader_opens_version_1():
    reader = beam_jobs.Reader(VERSION_1, pad=False)
    assert [record["number"] for record in reader] == TRAIN
    assert reader.vocabulary("label_id") == ["even", "odd"]
    for records in (
        [reader[index] | {"key": reader[index]["key"].encode()} for index in range(len(reader))],
        list(beam_jobs.load(VERSION_1, pad=False).as_numpy_iterator()),
        list(tfds.builder_from_directory(VERSION_1).as_dataset(split="train").as_numpy_iterator()),
    ):
        assert sorted(record["number"] for record in records) == sorted(TRAIN)
        for record in records:
            np.testing.assert_equal(record, example(record["number"]))


def test_verify_and_inspect_open_version_1():
    assert find_problems(StoredDataset(VERSION_1)) == []
    found = inspect([str(VERSION_1)], samples=1).to_json()
    assert (found["format_version"], found["splits"]["test"]["examples"]) == (1, 4)
    assert found["samples"]["train"][0]["number"] == TRAIN[0]


def test_fields_that_a_later_release_adds_are_passed_over(tmp_path):
    copy, manifest = shutil.copytree(VERSION_1, tmp_path / "copy"), read_json(VERSION_1, "manifest.json")
    for entry in (manifest, manifest["schema"][0], manifest["splits"]["train"]["shards"][0]):
        entry["novelty"] = True
    put(copy / "manifest.json", json.dumps(manifest))
    assert [record["number"] for record in beam_jobs.Reader(copy)] == TRAIN
