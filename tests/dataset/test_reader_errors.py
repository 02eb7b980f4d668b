"""Every reader raises DataError for a data set that is not whole."""

import pickle
import shutil
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import beam_jobs
from beam_jobs import DataError, Reader
from transforms import ReadDataset
from transforms.dataset.readers.inspection import inspect
from transforms.dataset.readers.stored import StoredDataset
from transforms.dataset.readers.verify import find_problems

WHOLE = Path(__file__).parents[1] / "data/format_v1"
SHARD = "tiny-train.tfrecord-00000-of-00002"


def change_a_byte(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


FAULTS = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "folder": lambda path: (path.unlink(), path.mkdir()),
}


def read_with_beam(folder):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        pipeline | ReadDataset(str(folder))


USES = {
    "iterate": lambda folder: list(Reader(folder)),
    "item": lambda folder: Reader(folder)[0],
    "batch": lambda folder: Reader(folder).__getitems__([0, 1]),
    "vocabulary": lambda folder: Reader(folder).vocabulary("label_id"),
    "load": beam_jobs.load,
    "inspect": lambda folder: inspect([str(folder)], 3),
    "beam": read_with_beam,
}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(WHOLE, tmp_path / "data")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("name", "uses"),
    [
        (SHARD, ["iterate", "item", "batch", "load", "inspect", "beam"]),
        (f"index/{SHARD}.idx", ["item", "batch"]),
        ("vocab/parity.json", ["vocabulary", "inspect"]),
    ],
)
def test_a_bad_file_is_named(folder, name, uses, fault):
    FAULTS[fault](folder / name)
    for use in uses:
        with pytest.raises(DataError, match=name):
            USES[use](folder)
    assert [problem.path for problem in find_problems(StoredDataset(folder))] == [name]


@pytest.mark.parametrize("use", USES)
def test_a_cut_manifest(folder, use):
    FAULTS["cut"](folder / "manifest.json")
    with pytest.raises(DataError, match=r"manifest\.json"):
        USES[use](folder)


def test_a_vocabulary_with_another_token(folder):
    path = folder / "vocab/parity.json"
    change_a_byte(path, path.read_bytes().index(b'"') + 1)
    with pytest.raises(DataError, match="checksum"):
        USES["vocabulary"](folder)


def test_a_shard_that_goes_while_it_is_read(folder):
    reader = Reader(folder)
    reader[0]
    (folder / SHARD).unlink()
    for read in (lambda: reader[0], lambda: reader.__getitems__([0])):
        with pytest.raises(DataError, match="is missing"):
            read()


def test_damage_that_only_tensorflow_meets(folder):
    import tensorflow as tf

    change_a_byte(folder / SHARD, -9)
    with pytest.raises(tf.errors.DataLossError):
        list(beam_jobs.load(folder))
    for use in ("iterate", "beam"):
        with pytest.raises(DataError, match="CRC"):
            USES[use](folder)


class Labels(Reader):
    def __getitem__(self, index):
        return 10 + super().__getitem__(index)["label_id"]


class Mixin:
    def __getitem__(self, index):
        return 10 + super().__getitem__(index)["label_id"]


class Mixed(Mixin, Reader):
    pass


class Thorough(Reader):
    def __getitem__(self, index):
        return 10 + super().__getitem__(index)["label_id"]

    def __getitems__(self, indices):
        return [10 + record["label_id"] for record in super().__getitems__(indices)]

    def __iter__(self):
        return (10 + record["label_id"] for record in super().__iter__())


@pytest.mark.parametrize("subclass", [Labels, Mixed, Thorough])
def test_a_subclass_sees_every_record_once(subclass):
    reader, expected = pickle.loads(pickle.dumps(subclass(WHOLE))), [10 + row["label_id"] for row in Reader(WHOLE)]
    assert list(reader) == expected
    assert reader.__getitems__([2, 0]) == [expected[2], expected[0]]
