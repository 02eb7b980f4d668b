"""Layouts that need no options, and those that stop the job with options to paste."""

import os

import pytest
import tensorflow as tf

from tests.support import keys_by_split, put, put_images, read_examples, read_json
from tests.support.advice import offered, run_flags
from tests.support.published import lines, mask_pixels, write_files
from transforms.errors import DataError, UsageError


@pytest.fixture
def flags(tmp_path):
    return "--input", tmp_path / "in", "--output", tmp_path / "out", "--overwrite"


def labels(output):
    return {os.fsdecode(e["key"][0]): e["label"][0].decode() for e in read_examples(output)}


def test_each_flat_input_is_a_class_unless_its_names_are_labels(build, tmp_path):
    pets = [put_images(tmp_path / name, [f"IMG_{name[0]}{n}.jpg" for n in range(2)]) for name in ("cats", "dogs")]
    output = build("images", pets, test_input=put_images(tmp_path / "new", ["IMG_9.jpg"]))
    assert labels(output) == {f"IMG_{c[0]}{n}.jpg": c for c in ("cats", "dogs") for n in range(2)} | {"IMG_9.jpg": ""}
    sites = [put_images(tmp_path / name, [f"{name[0]}b3x_1.png", f"{name[0]}k7_2.png"]) for name in ("mail", "shop")]
    assert sorted(labels(build("images", sites)).values()) == ["mb3x", "mk7", "sb3x", "sk7"]


@pytest.mark.parametrize(
    ("job", "names"),
    [
        ("images", ["a/{}.png", "b/{}.png"]),
        pytest.param("pages", ["{}.001.png"], marks=pytest.mark.slow),
        ("segmentation", ["images/{}.png"]),
    ],
)
def test_a_folder_beside_the_splits_stops_every_job(job, names, flags, tmp_path):
    keys = {top: {f"{top}/{name.format(top)}" for name in names} for top in ("train", "test", "extra")}
    put_images(tmp_path / "in", set.union(*keys.values()))
    if job == "segmentation":
        write_files(tmp_path / "in", {f"{top}/masks/{top}.png": [0, 1] for top in keys})
    expected = [
        {"train": keys["train"], "test": keys["test"]},
        {"train": keys["train"] | keys["extra"], "test": keys["test"]},
        keys,
    ]
    for advice, splits in zip(offered(job, *flags, match="files in extra are in none"), expected, strict=True):
        run_flags(job, *flags, *advice)
        assert keys_by_split(tmp_path / "out") == splits


def test_nested_classes_need_a_pattern_and_keep_their_splits(flags, tmp_path):
    names = "a/arch", "a/arena/hockey", "b/barn"
    put_images(tmp_path / "in", [f"{split}/{name}/1.jpg" for split in ("train", "val") for name in names])
    choices = offered("images", *flags, match="the folder a holds no files, only the folders arch, arena")
    for advice, classes in zip(choices, (["a", "b"], ["arch", "arena/hockey", "barn"], list(names)), strict=True):
        assert [split["examples"] for split in run_flags("images", *flags, *advice)["splits"].values()] == [3, 3]
        assert read_json(tmp_path / "out", "vocab/label.json") == classes


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": lines("id,label", "a1,cat", "b2,dog")},
        {"texts/a1.txt": "cat\n", "texts/b2.txt": "dog\n"},
    ],
)
def test_unread_annotations_stop_the_job(files, flags, tmp_path):
    write_files(tmp_path / "in", files | dict.fromkeys(["scans/a1.jpg", "scans/b2.jpg"]))
    run_flags("images", *flags, *offered("images", *flags, match="from the folder scans, while .* lie unread")[0])
    assert labels(tmp_path / "out") == {"scans/a1.jpg": "cat", "scans/b2.jpg": "dog"}


@pytest.mark.parametrize(
    ("files", "job"),
    [
        ({"JPEGImages/a_1.jpg": None, "Annotations/a_1.xml": "<annotation/>"}, "detection"),
        ({"a_1.jpg": None, "a_1.txt": "0 0.5 0.5 0.1 0.1\n"}, "detection"),
        ({"train/a.png": None, "train_labels/a.png": [0, 1]}, "segmentation"),
    ],
)
def test_another_job_is_named(files, job, flags, tmp_path):
    write_files(tmp_path / "in", files)
    assert len(offered("images", *flags, match=f"`shardwright {job} --input ")) == 1


def test_notes_beside_the_images_stop_nothing(build, tmp_path):
    files = {"ab3x_1.png": None, "k7_2.png": None, "notes.txt": "Scraped in May.", "README.txt": "See k7_2.png"}
    output = build("images", write_files(tmp_path / "in", files))
    assert labels(output) == {"ab3x_1.png": "ab3x", "k7_2.png": "k7"}
    shown = {"detected": "labels in file names", "pattern": ["{label}_*", "{label}.*"]}
    assert read_json(output, "manifest.json")["input_layout"] == read_json(output, "report.json")["layout"] == shown
    assert read_json(output, "report.json")["inputs"]["ignored"] == 2


def test_camera_names_are_no_labels(flags, tmp_path):
    put_images(tmp_path / "in", [f"IMG_{n}.jpg" for n in range(3)])
    run_flags("images", *flags, *offered("images", *flags, match="hold no labels, only IMG")[0])
    assert [sorted(example) for example in read_examples(tmp_path / "out")] == [["image", "key"]] * 3


def test_a_second_folder_of_masks_stops_the_job(flags, tmp_path):
    files = {}
    for split, number in (("training", 21), ("test", 1)):
        files[f"{split}/images/{number}_{split}.tif"] = None
        files[f"{split}/mask/{number}_{split}_mask.gif"] = [0, 255, 255]
        files[f"{split}/1st_manual/{number}_manual1.gif"] = [0, 0, 255]
    write_files(tmp_path / "in", files)
    for advice, ids in zip(offered("segmentation", *flags, match="not certain"), ([0, 0, 1], [0, 1, 1]), strict=True):
        assert list(run_flags("segmentation", *flags, *advice)["splits"]) == ["train", "test"]
        masks = [tf.io.decode_png(e["mask"][0])[..., 0].numpy().tolist() for e in read_examples(tmp_path / "out")]
        assert masks == [mask_pixels(ids).tolist()] * 2


def test_several_masks_or_none_must_be_asked_for(build, tmp_path):
    files = {"a/i.png": None, "b/i.png": None, "a/m1.png": [1, 0, 0], "a/m2.png": [0, 2, 0]}
    source, patterns = write_files(tmp_path / "in", files), {"pattern": "{name}/i.png", "mask_pattern": "{name}/m*"}
    with pytest.raises(DataError, match=r"(?s)--merge-masks.*--empty-masks"):
        build("segmentation", source, **patterns)
    output = build("segmentation", source, merge_masks=True, empty_masks=True, **patterns)
    masks = {e["key"][0]: tf.io.decode_png(e["mask"][0])[0, :3, 0].numpy().tolist() for e in read_examples(output)}
    assert masks == {b"a/i.png": [1, 2, 0], b"b/i.png": [0, 0, 0]}


def test_own_patterns_count_what_they_pass_over(build, tmp_path):
    names = [f"{kind}/p{person}-{n}.png" for kind in "ab" for person in range(6) for n in range(2)]
    source = put_images(tmp_path / "in", [*names, "a/cover.png", "b/p1-old.png"])
    output = build("images", source, pattern="{label}/{group}-*", exclude="*old*", split="test=8")
    train, test = ({key[2:4] for key in keys} for keys in keys_by_split(output).values())
    assert (len(train), len(test), train & test) == (4, 2, set())
    inputs = read_json(output, "report.json")["inputs"]
    assert (inputs["written"], inputs["left_out"], inputs["ignored"]) == (24, 1, 1)
    with pytest.raises(UsageError, match=r"\{label\}/\*\.gif matches no file.* such as a/"):
        build("images", source, pattern="{label}/*.gif")


def test_one_label_file_labels_val_and_folders_train_though_names_recur(build, tmp_path):
    source = put_images(tmp_path / "in", ["train/a/1.png", "train/b/2.png", "val/1.png", "val/2.png", "test/1.png"])
    output = build("images", source, label_file=put(tmp_path / "answers.csv", "1.png,b\n2.png,a\n"))
    expected = {"train/a/1.png": "a", "train/b/2.png": "b", "val/1.png": "b", "val/2.png": "a", "test/1.png": ""}
    assert labels(output) == expected


@pytest.mark.real_data
def test_real_transcripts_tags_and_boxes(build, real_data):
    found = labels(build("images", real_data / "uw3"))
    texts = {key: (real_data / "uw3" / key.replace(".bin.png", ".gt.txt")).read_text().rstrip("\n") for key in found}
    assert len(found) == 70 and found == texts
    eggs = build("images", real_data / "eggs")
    for split, counts in (("val", [53, 45, 56, 11]), ("test", [21, 23, 18, 6])):
        assert list(map(sum, zip(*(e["label_hot"] for e in read_examples(eggs, split)), strict=True))) == counts
    with pytest.raises(DataError, match="shardwright detection"):
        build("images", real_data / "bccd")
