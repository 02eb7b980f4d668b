"""The `pages` job."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.support import keys_by_split, put_images, read_examples, read_json, read_rejects, shard_paths
from transforms.errors import DataError, UsageError


def labels(output):
    return {example["key"][0].decode(): example["label"][0] for example in read_examples(output)}


def documents(folder, count=6, pages=4):
    """Each document's pages lie in two folders."""
    return put_images(folder, [f"box{p % 2}/d{n}.{p:03}.png" for n in range(count) for p in range(1, pages + 1)])


def test_records_hold_grey_pixels_that_an_existing_reader_parses(build, tmp_path):
    grey = np.random.default_rng(0).integers(256, size=(280, 280), dtype=np.uint8)
    (source := tmp_path / "scans").mkdir()
    Image.fromarray(grey).save(source / "a.001.png")
    Image.new("RGB", (280, 280), (200, 100, 50)).save(source / "a.002.png")
    Image.new("RGBA", (280, 280), (0, 0, 0, 0)).save(source / "b.001.png")
    Image.new("1", (700, 1000), 1).save(source / "b.002.tif", compression="group4")
    output = build("pages", source)

    spec = {name: tf.io.FixedLenFeature([], tf.int64) for name in ("height", "width", "channels", "label")}
    spec |= {name: tf.io.FixedLenFeature([], tf.string) for name in ("image_raw", "key")}
    expected = {b"a.001.png": (0, grey), b"a.002.png": (1, 124), b"b.001.png": (0, 255), b"b.002.tif": (1, 255)}
    for record in tf.data.TFRecordDataset(list(map(str, shard_paths(output, "train")))):
        page = tf.io.parse_single_example(record, spec)
        label, pixels = expected.pop(page["key"].numpy())
        assert [int(page[name]) for name in ("height", "width", "channels", "label")] == [280, 280, 1, label]
        assert np.all(tf.io.decode_raw(page["image_raw"], tf.uint8).numpy().reshape(280, 280) == pixels)
    assert not expected


def test_the_name_alone_gives_the_label(build, tmp_path):
    names = {"x.001.d/a.002.png": 1, "v.001.b.1.PNG": 0, "v.001.b.010.png": 1, "c.1001.png": 1}
    source = put_images(tmp_path / "in", [*names, "cover.png", "z.000.png"])
    output = build("pages", source, resize="4x4", max_other_pages="off", max_rejects=2)
    assert labels(output) == names
    assert [reject["reason"] for reject in read_rejects(output)] == ["no_page_number", "before_first_page"]


def test_another_pattern_may_count_from_zero_with_a_folder_for_each_document(build, tmp_path):
    source = put_images(tmp_path / "in", [f"d{n}/p{page}.png" for n in range(8) for page in (0, 1)])
    output = build("pages", source, resize="4x4", page_regex=r"p(?P<page>\d+)", first_page=0, split="test=6")
    assert labels(output) == {f"d{n}/p{page}.png": page for n in range(8) for page in (0, 1)}
    assert len({key.split("/")[0] for key in keys_by_split(output)["test"]}) == 3
    with pytest.raises(UsageError, match="group named page"):
        build("pages", source, page_regex=r"\d+")


def test_other_pages_are_a_seeded_sample(build, tmp_path):
    source = documents(tmp_path / "in")
    first, second, few = (
        labels(build("pages", source, resize="4x4", **more)) for more in ({}, {"seed": 1}, {"max_other_pages": 2})
    )
    assert sorted(first.values()) == sorted(second.values()) == [0] * 6 + [1] * 6
    assert first != second
    assert sorted(few.values()) == [0] * 6 + [1] * 2


def test_a_document_stays_in_one_split(build, tmp_path):
    output = build("pages", documents(tmp_path / "in", 20), resize="4x4", split="train=0.5,test=0.5")
    train, test = ({key[5:].split(".")[0] for key in keys} for keys in keys_by_split(output).values())
    assert len(train) + len(test) == len(train | test) == 20
    assert read_json(output, "report.json")["inputs"]["left_out"] == 40


def test_lists_may_not_divide_a_document(build, tmp_path):
    source, lists = documents(tmp_path / "in", 2, 2), {"train": tmp_path / "a.txt", "test": tmp_path / "b.txt"}
    lists["train"].write_text("d0.001.png\nd0.002.png\n")
    lists["test"].write_text("d1.001.png\nd1.002.png\n")
    assert len(labels(build("pages", source, resize="4x4", split_list=lists))) == 4
    lists["train"].write_text("d0.001.png\nd1.002.png\n")
    lists["test"].write_text("d1.001.png\n")
    with pytest.raises(DataError, match="divides a document"):
        build("pages", source, resize="4x4", split_list=lists)


def test_the_inputs_own_splits_are_kept_and_may_not_divide_a_document(build, tmp_path):
    expected = {"train": {"train/a.001.png", "train/a.002.png"}, "test": {"test/b.001.png", "test/b.002.png"}}
    source = put_images(tmp_path / "in", sorted(set.union(*expected.values())))
    assert keys_by_split(build("pages", source, resize="4x4", group_by="document")) == expected
    output = build("pages", [source / "train", source / "test"], resize="4x4")
    assert keys_by_split(output)["test"] == {"b.001.png", "b.002.png"}
    put_images(source, ["test/a.003.png"])
    with pytest.raises(DataError, match="folders divide a document"):
        build("pages", source, resize="4x4")


def test_one_folder_is_no_split(build, tmp_path):
    source = put_images(tmp_path / "in", ["test/a.001.png", "letters/b.001.png"])
    assert keys_by_split(build("pages", source, resize="4x4")) == {"train": {"test/a.001.png", "letters/b.001.png"}}


@pytest.mark.real_data
def test_real_scans_agree_with_pillow(build, real_data):
    examples = read_examples(build("pages", real_data / "scans", page_regex=r"(?P<document>.+)\.png"))
    assert len(examples) == 50
    for example in examples:
        scan = Image.open(real_data / "scans" / example["key"][0].decode()).convert("L")
        expected = np.asarray(scan.resize((280, 280), Image.Resampling.BILINEAR), int)
        assert np.abs(np.frombuffer(example["image_raw"][0], np.uint8) - expected.ravel()).max() <= 2
