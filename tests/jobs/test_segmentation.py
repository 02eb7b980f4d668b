"""The `segmentation` job. test_masks.py covers the kinds of masks and class files."""

import csv
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from beam_jobs.jobs.segmentation.options import SegmentationOptions
from tests.support import (
    keys_by_split,
    put,
    put_images,
    put_mask,
    read_examples,
    read_json,
    read_rejects,
    run_job,
    snapshot,
)
from transforms.errors import DataError, UsageError

COLOURS = [(128, 64, 128), (0, 0, 0), (0, 128, 192)]
CLASS_FILE = "name,r,g,b\nRoad,128,64,128\nVoid,0,0,0\nBicyclist,0,128, 192\n"


def put_pairs(folder, pairs, colours=None):
    """Gives each image's ids."""
    put_images(folder, pairs)
    return {image: put_mask(folder / mask, n, colours).tolist() for n, (image, mask) in enumerate(pairs.items())}


def stored_ids(output):
    return {
        e["key"][0].decode(): tf.io.decode_png(e["mask"][0])[..., 0].numpy().tolist() for e in read_examples(output)
    }


@pytest.fixture
def streets(tmp_path):
    folder = tmp_path / "streets"
    put(folder / "class_dict.csv", CLASS_FILE)
    names = [("train", "a"), ("train", "b"), ("val", "a"), ("test", "c")]
    return folder, put_pairs(folder, {f"{s}/{n}.png": f"{s}_labels/{n}_L.png" for s, n in names}, COLOURS)


def test_split_folders_become_records_and_statistics(build, streets):
    folder, ids = streets
    output = build("segmentation", folder)
    assert stored_ids(output) == ids
    assert keys_by_split(output)["train"] == {"train/a.png", "train/b.png"}
    [example] = read_examples(output, "test")
    assert example["image"] == [(folder / "test/c.png").read_bytes()]
    assert (example["height"], example["width"]) == ([8], [12])
    assert read_json(output, "vocab/class.json") == ["Road", "Void", "Bicyclist"]
    assert read_json(output, "report.json")["inputs"]["ignored"] == 1

    stats, pixels = (
        read_json(output, "class_stats.json"),
        np.bincount(np.ravel([ids["train/a.png"], ids["train/b.png"]])),
    )
    assert stats["splits"]["train"] == {"pixels": pixels.tolist(), "masks": [2, 2, 2], "void_pixels": pixels[1]}
    median = (pixels[0] + pixels[2]) / 2
    assert stats["weights"] == pytest.approx([median / pixels[0], 0, median / pixels[2]], abs=1e-6)


def test_the_png_tree_drops_into_a_processing_step(streets, tmp_path):
    (folder, ids), output, reports = streets, tmp_path / "output", tmp_path / "report"
    options = {"input_path": folder, "output_path": output, "report_path": reports, "format": "png", "workers": 1}
    run_job("segmentation", **options, direct_runner_bundle_repeat=1)
    assert len(list(output.glob("*/*.png"))) == 8 and not list(output.glob("*tfrecord*"))
    for key, expected in ids.items():
        assert (output / key).read_bytes() == (folder / key).read_bytes()
        mask = Image.open(output / key.replace("/", "_labels/").replace(".png", "_L.png"))
        assert mask.mode == "L" and np.asarray(mask).tolist() == expected
    sizes = {"num_train_samples": 2, "num_val_samples": 1, "num_test_samples": 1}
    expected = {
        "preprocessing_report.json": {"preprocessing": {"dataset": sizes}},
        "class_dict.json": {0: ("Road", COLOURS[0]), 1: ("Void", COLOURS[1]), 2: ("Bicyclist", COLOURS[2])},
    }
    expected = {name: json.dumps(content, indent=2).encode() for name, content in expected.items()}
    assert snapshot(reports) == expected
    shutil.rmtree(reports)
    run_job("segmentation", **options)  # up to date
    assert snapshot(reports) == expected


def test_the_png_tree_takes_no_damaged_image(build, streets):
    whole = (streets[0] / "train/a.png").read_bytes()
    put(streets[0] / "train/a.png", whole[:-30])
    put(streets[0] / "train/b.png", whole[:60] + bytes([whole[60] ^ 1]) + whole[61:])
    output = build("segmentation", streets[0], format="png", max_rejects=2)
    assert [reject["reason"] for reject in read_rejects(output)] == ["truncated", "corrupt"]


def test_the_png_tree_has_sagemakers_paths_by_default():
    options = SegmentationOptions(format="png")
    paths = (*options.input, options.output, options.report_path)
    assert paths == tuple(f"/opt/ml/processing/{name}" for name in ("input", "output", "report"))
    assert SegmentationOptions(format="png", output="/data/out").report_path is None


def test_the_png_tree_loses_no_file_to_another_of_the_same_name(build, tmp_path):
    for name in ("one", "two"):
        put_pairs(tmp_path / name, {"train/a.jpg": "train_labels/a.png"})
    output = build("segmentation", [tmp_path / "one", tmp_path / "two"], format="png")
    assert {"train/input1/a.jpg", "train/input2/a.jpg", "train_labels/input2/a.png"} < set(snapshot(output))
    put_pairs(tmp_path / "three", {f"{name}/images/a.jpg": f"{name}/masks/a.png" for name in ("x", "y")})
    patterns = {"pattern": "{split}/images/{name}.jpg", "mask_pattern": "{split}/masks/{name}.png"}
    assert {"x/a.jpg", "y/a.jpg"} < set(snapshot(build("segmentation", tmp_path / "three", format="png", **patterns)))
    for old, new in (("x", "train"), ("y", "training")):
        (tmp_path / "three" / old).rename(tmp_path / "three" / new)
    (tmp_path / "three/training/masks/a.png").unlink()
    (tmp_path / "three/train/masks/a.png").rename(tmp_path / "three/train/masks/b.png")
    put_images(tmp_path / "three", ["train/images/b.jpg"])
    with pytest.raises(DataError, match="both be written to train/a"):
        build("segmentation", tmp_path / "three", format="png", empty_masks=True, **patterns)


@pytest.mark.parametrize(
    "pairs",
    [
        {
            "images/a.jpg": "masks/a.png",
            "images/eye.png": "masks/eye.png",
            "images/eye_L.png": "masks/eye_L.png",
            "images/caf\u00e9 [1].JPG": "masks/cafe\u0301 [1]_mask.png",
            "images/city/a.jpg": "masks/city/a.png",
        },
        {
            "Images/validation/a.jpg": "annotations/validation/a.png",
            "test/images/a.jpg": "test/labels/a.png",
            "train/a.png": "trainannot/a.png",
        },
        {"CXR_png/a_0.png": "Ground Truth/a_0_mask.png", "CXR_png/b_0.png": "Ground Truth/b_0_mask.png"},
        {"mixed/a.jpg": "mixed/a.png", "mixed/b.jpg": "mixed/b.png"},
        {"mixed/a.jpg": "mixed/a_mask.png", "mixed/b.png": "mixed/b_L.png"},
    ],
)
def test_masks_are_found_in_the_usual_layouts(build, tmp_path, pairs):
    ids = put_pairs(tmp_path / "in", pairs)
    assert stored_ids(build("segmentation", tmp_path / "in")) == ids


@pytest.mark.parametrize("masks", ["drawn", "photos/drawn"])
def test_masks_may_have_a_folder_and_a_suffix_of_their_own(build, tmp_path, masks):
    ids = put_pairs(tmp_path, {f"photos/{n}.jpg": f"{masks}/{n}-v2.png" for n in range(5)})
    output = build("segmentation", tmp_path / "photos", masks=tmp_path / masks, mask_suffix="-v2", split="test=2")
    assert stored_ids(output) == {key.removeprefix("photos/"): value for key, value in ids.items()}


def test_rejects_name_the_file_at_fault(build, streets):
    folder, ids = streets
    put_images(folder, ["train/lone.png", "train/small.png", "train/wrong.png", "train_labels/wrong.png", "val/a.jpg"])
    put_mask(folder / "train_labels/stray_L.png", 0, COLOURS)
    put_mask(folder / "train_labels/small.png", 0, COLOURS, size=(6, 4))
    put(folder / "train/b.png", "")
    blended = Image.open(folder / "test_labels/c_L.png")
    blended.putpixel((0, 0), (64, 32, 64))
    blended.save(folder / "test_labels/c_L.png")
    output = build("segmentation", folder, max_rejects=8)
    assert {reject["source"]: reject["reason"] for reject in read_rejects(output)} == {
        "train/b.png": "empty",
        "train_labels/small.png": "size_mismatch",
        "train_labels/wrong.png": "unknown_colours",
    } | dict.fromkeys(
        ["train/lone.png", "train_labels/stray_L.png", "val/a.jpg", "val/a.png", "val_labels/a_L.png"], "unpaired"
    )
    assert read_json(output, "unknown_pixels.json") == {"test_labels/c_L.png": 1}
    assert stored_ids(output)["test/c.png"][0] == [1, *ids["test/c.png"][0][1:]]


def test_a_changed_class_file_outdates_the_data_set(build, streets):
    output = build("segmentation", streets[0], resize="6x6")
    assert {np.shape(ids) for ids in stored_ids(output).values()} == {(6, 6)}
    put(streets[0] / "class_dict.csv", CLASS_FILE.replace("Road", "Lane"))
    with pytest.raises(UsageError, match="--overwrite"):
        build("segmentation", streets[0], resize="6x6", output=output)


def test_palettes_that_disagree_need_class_colours(build, tmp_path):
    put_images(tmp_path / "in", ["a.jpg", "b.jpg"])
    ids = np.arange(96, dtype=np.uint8).reshape(8, 12) % 3
    for name, indices, colours in [("a", ids, COLOURS), ("b", 2 - ids, COLOURS[::-1])]:
        mask = Image.fromarray(indices)
        mask.putpalette(np.array(colours, np.uint8).tobytes())
        mask.save(tmp_path / f"in/{name}.png")
    with pytest.raises(DataError, match="palettes disagree"):
        build("segmentation", tmp_path / "in")
    put(tmp_path / "in/meta/Class_Dict.csv", CLASS_FILE)
    assert stored_ids(build("segmentation", tmp_path / "in")) == {"a.jpg": ids.tolist(), "b.jpg": ids.tolist()}


def test_pascal_voc_converts_with_its_lists(build, tmp_path):
    voc = tmp_path / "VOC2012"
    ids = put_pairs(voc, {f"JPEGImages/{n}.jpg": f"SegmentationClass/{n}.png" for n in range(3)})
    put_images(voc, ["JPEGImages/9.jpg", "SegmentationObject/0.png"])
    lists = {"train": put(voc / "ImageSets/train.txt", "0\n1\n"), "val": put(voc / "ImageSets/val.txt", "2\n")}
    output = build("segmentation", voc, split_list=lists)
    assert stored_ids(output) == ids and keys_by_split(output)["val"] == {"JPEGImages/2.jpg"}
    assert read_json(output, "report.json")["inputs"]["left_out"] == 1


@pytest.mark.parametrize(
    "splits",
    [
        {"train2017": "train", "train2014": "train", "val2017": "val"},
        {"train_set": "train", "test_set": "test"},
        {"train": "train", "eval": "val"},
        {"bullet_train": "train", "project_dev": "train"},
    ],
)
def test_split_folders_are_kept_however_they_are_named(build, tmp_path, splits):
    put_pairs(tmp_path / "in", {f"{name}/images/a.jpg": f"{name}/masks/a.png" for name in splits})
    found = keys_by_split(build("segmentation", tmp_path / "in", split="train=1.0"))
    assert {key.split("/")[0]: split for split, keys in found.items() for key in keys} == splits


def test_inputs_may_be_the_splits(build, tmp_path):
    for name in ("train", "val"):
        put_pairs(tmp_path / name, {f"images/{name}.jpg": f"masks/{name}.png"})
    output = build("segmentation", [tmp_path / "train", tmp_path / "val"])
    assert keys_by_split(output) == {"train": {"images/train.jpg"}, "val": {"images/val.jpg"}}


@pytest.mark.real_data
@pytest.mark.parametrize("class_file", ["class_dict.csv", "label_colors.txt"])
def test_camvid_equals_a_comparison_for_each_class(build, real_data, class_file):
    camvid = real_data / "camvid"
    rows = list(csv.reader((camvid / "class_dict.csv").read_text().splitlines()))[1:]
    found = stored_ids(build("segmentation", camvid, class_file=camvid / class_file))
    assert len(found) == 12
    for key, ids in found.items():
        rgb = np.asarray(Image.open(camvid / key.replace("/", "_labels/").replace(".png", "_L.png")).convert("RGB"))
        expected = np.full(rgb.shape[:2], [row[0] for row in rows].index("Void"))
        for id_, (_, *colour) in enumerate(rows):
            expected[(rgb == list(map(int, colour))).all(axis=-1)] = id_
        assert np.array_equal(ids, expected), key


@pytest.mark.real_data
def test_a_real_voc_mask_keeps_its_indices(build, real_data):
    [ids] = stored_ids(build("segmentation", real_data / "voc_palette")).values()
    assert np.array_equal(ids, Image.open(real_data / "voc_palette/2007_000129.png")) and np.max(ids) == 255
