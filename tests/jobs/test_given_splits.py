"""However a publisher gives the splits, they are kept, or the job stops with options that keep them."""

import os
from pathlib import Path

import pytest

from tests.support import read_examples, read_json, read_rejects
from tests.support.advice import offered, run_flags
from tests.support.published import lines, write_files
from transforms.errors import DataError
from transforms.kinds.labels.label_file import read_label_file
from transforms.kinds.labels.settings import LabelSettings

FOUR = dict.fromkeys(f"images/{name}.jpg" for name in "abcd")
SPLIT = {"train": {"a": "x", "b": "y"}, "test": {"c": "x", "d": "y"}}
PAIRS = {"train": {"a": "", "b": ""}, "test": {"c": "", "d": ""}}
LISTS = {"TrainImages.txt": lines("a.jpg", "b.jpg"), "TestImages.txt": lines("c.jpg", "d.jpg")}
VOC = {f"JPEGImages/{name}.jpg": None for name in "abcd"} | {f"SegmentationClass/{n}.png": [0, 1] for n in "ab"}
VOC |= {"ImageSets/Segmentation/train.txt": "a", "ImageSets/Segmentation/val.txt": "b"}
slow = pytest.mark.slow


def folders(image, train, test, mask=None):
    rows = [
        (split, name, label)
        for split, own in zip((train, test), SPLIT.values(), strict=True)
        for name, label in own.items()
    ]
    return {image.format(*row): None for row in rows} | {mask.format(*row): [0, 1] for row in rows if mask}


def found(output):
    def stem(example):
        return os.fsdecode(example["key"][0]).rpartition("/")[2][0]

    splits = read_json(output, "manifest.json")["splits"]
    return {s: {stem(e): e.get("label", [b""])[0].decode() for e in read_examples(output, s)} for s in splits}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(job, files, *flags, stop=None):
        write_files(tmp_path / "in", files)
        flags = ["--input", "in", "--output", "out", *flags]
        run_flags(job, *flags, *(offered(job, *flags, match=stop)[0] if stop else ()))
        return found(tmp_path / "out")

    return run


@pytest.mark.parametrize(
    ("heading", "cells", "splits"),
    [
        ("split", "train Valid TEST", "train val test"),
        ("data set", "train train test", "train train test"),
        ("Usage", "Training PublicTest PrivateTest", "train test test"),
        ("is_valid", "False False True", "train train val"),
        ("is_training_image", "1 0 1", "train test train"),
        ("dataset", "vidir rosendahl vienna", ""),
        ("language", "tr te en", ""),
    ],
)
def test_a_column_of_splits_is_found_by_its_cells(tmp_path, heading, cells, splits):
    rows = (f"{n}.jpg;x;{cell}" for n, cell in enumerate(cells.split()))
    write_files(tmp_path, {"l.csv": lines(f"file;label;{heading}", *rows)})
    assert " ".join(read_label_file(str(tmp_path / "l.csv"), LabelSettings()).splits).strip() == splits


def test_a_column_gives_the_splits(run):
    files = FOUR | {"l.csv": lines("file,split,kind", "a,train,x", "b,train,y", "c,test,x", "d,test,y")}
    assert run("images", files, "--label-file", "in/l.csv") == SPLIT
    assert read_json("out", "report.json")["layout"]["split-column"] == ["split"]


@slow
def test_a_column_with_other_names_stops_and_a_row_without_a_split_is_a_reject(run):
    files = FOUR | {"l.csv": lines("file,label,split", "a,x,train", "b,x,restval", "c,x,test", "d,y,")}
    splits = run("images", files, "--label-file", "in/l.csv", "--max-rejects", "1", stop="may give splits")
    assert splits == {"train": {"a": "x"}, "restval": {"b": "x"}, "test": {"c": "x"}}
    assert [reject["reason"] for reject in read_rejects("out")] == ["outside_splits"]


@slow
def test_a_column_divides_a_folder_and_tells_equal_names_apart(run):
    files = dict.fromkeys(["train/a.jpg", "train/b.jpg", "test/a.jpg"])
    files["l.csv"] = lines("file,label,set", "a.jpg,x,train", "b.jpg,x,val", "a.jpg,y,test")
    splits = run("images", files, "--label-file", "in/l.csv", "--disjoint-classes")
    assert splits == {"train": {"a": "x"}, "val": {"b": "x"}, "test": {"a": "y"}}


@pytest.mark.parametrize(
    ("files", "stop"),
    [
        (folders("{0}/{2}/{1}.jpg", "TR", "TE"), None),
        (folders("images/{2}/{1}.jpg", "", "") | LISTS, "list the images of each split"),
        pytest.param(
            folders("{2}/{1}.jpg", "", "") | {"s.csv": lines("file,split", "a,train", "b,train", "c,test", "d,test")},
            "has a column of splits",
            marks=slow,
        ),
        pytest.param(folders("{0}/{2}/{1}.jpg", "trainval", "test"), None, marks=slow),
        pytest.param(folders("{0}_{2}/{1}.jpg", "train", "test"), "words for splits", marks=slow),
        pytest.param(
            folders("images/{1}.jpg", "", "")
            | {
                "kindTrain.txt": "a x\nb y",
                "kindTest.txt": "c x\nd y",
                "sizeTrain.txt": "a s\nb l",
                "sizeTest.txt": "c s\nd l",
            },
            "lie unread",
            marks=slow,
        ),
        pytest.param(
            folders("{0}/{1}.jpg", "Train", "Test")
            | {
                "Train/Metadata.CSV": "File_Name;Label\na.jpg;x\nb.jpg;y",
                "Test/Metadata.CSV": "File_Name;Label\nc.jpg;x\nd.jpg;y",
            },
            None,
            marks=slow,
        ),
    ],
)
def test_labelled_images_keep_their_splits(run, files, stop):
    assert run("images", files, stop=stop) == SPLIT


@slow
def test_unread_lists_can_be_passed_over(run):
    files = folders("images/{2}/{1}.jpg", "", "") | LISTS
    write_files(Path("in"), files)
    anew = offered("images", "--input", "in", "--output", "out", match="list the images")[-1]
    assert sum(map(len, run("images", {}, *anew).values())) == 4


@slow
def test_a_test_file_may_have_only_names_and_rows_a_folder_that_the_input_lacks(run):
    files = folders("{0}/{1}.jpg", "train", "test") | {"test.csv": lines("file", "c.jpg", "d.jpg")}
    files["train.csv"] = lines("file,label", r"v1\train\a.jpg#0,x", r"v1\train\b.jpg#0,y")
    assert run("images", files, stop="lie unread") == SPLIT | {"test": {"c": "", "d": ""}}


@slow
def test_several_numbers_after_a_name_are_not_one_class(run):
    files = FOUR | {"l.txt": lines("a 1 7", "b 2 7", "c 1 8", "d 2 8")}
    splits = run("images", files, "--label-file", "in/l.txt", stop="several numbers")
    assert {k: v for own in splits.values() for k, v in own.items()} == {"a": "1", "b": "2", "c": "1", "d": "2"}


@slow
@pytest.mark.parametrize(
    "files", [FOUR | {"labels.xlsx": "PK"}, {"part1/a.jpg": None, "part2/b.jpg": None, "l.csv": "a.jpg,x"}]
)
def test_labels_are_not_guessed_beside_a_table(run, files):
    with pytest.raises(DataError, match="lie unread"):
        run("images", files)


@pytest.mark.parametrize(
    ("files", "stop"),
    [
        (folders("D-{0}/D-{0}-Image/{1}.jpg", "TR", "TE", "D-{0}/D-{0}-Mask/{1}.png"), None),
        pytest.param(folders("images{0}/{1}_0000.png", "Tr", "Ts", "labels{0}/{1}.png"), None, marks=slow),
        pytest.param(folders("{0}/images/{1}.png", "train_val", "TEST", "{0}/masks/{1}.png"), None, marks=slow),
        pytest.param(folders("images/{1}.jpg", "", "", "masks/{1}.png") | LISTS, None, marks=slow),
        pytest.param(
            folders(
                "l/leftImg8bit/{0}/u/{1}_leftImg8bit.png", "train", "test", "g/gtFine/{0}/u/{1}_gtFine_labelIds.png"
            ),
            None,
            marks=slow,
        ),
    ],
)
def test_pairs_keep_their_splits(run, files, stop):
    assert run("segmentation", files, stop=stop) == PAIRS


@pytest.mark.parametrize(
    ("more", "test"),
    [
        ({"ImageSets/Segmentation/test.txt": lines("c", "gone")}, {}),
        pytest.param(
            {"ImageSets/Segmentation/test.txt": "c", "SegmentationClass/c.png": [0, 1]}, {"test": {"c": ""}}, marks=slow
        ),
    ],
)
def test_a_test_list_counts_only_if_it_has_masks(run, more, test):
    assert run("segmentation", VOC | more) == {"train": {"a": ""}, "val": {"b": ""}} | test


@slow
def test_a_known_layout_may_lack_test_masks(run):
    files = {"imagesTr/a_0000.png": None, "labelsTr/a.png": [0, 1], "imagesTs/c_0000.png": None}
    assert run("segmentation", files) == {"train": {"a": ""}}


@slow
@pytest.mark.parametrize("job", ["images", "pages", "segmentation", "webpages"])
def test_a_listed_file_that_is_missing_is_a_reject(tmp_path, monkeypatch, job):
    monkeypatch.chdir(tmp_path)
    page = '{"id": 1, "url": "http://a.example/", "html": "<p>one two</p>"}'
    files, flags = {
        "images": ({"x/a.png": None}, []),
        "pages": ({"a.001.png": None}, []),
        "segmentation": ({"images/a.png": None, "masks/a.png": [0, 1]}, []),
        "webpages": ({"x/a.jsonl": page}, ["--vectors", "v.txt"]),
    }[job]
    write_files(tmp_path / "in", files)
    write_files(tmp_path, {"l.txt": lines(next(iter(files)), "gone.png"), "v.txt": lines("one 0.1 0.2", "two 0.3 0.4")})
    run_flags(job, "--input", "in", "--output", "out", "--split-list", "train=l.txt", "--max-rejects", "1", *flags)
    assert [reject["reason"] for reject in read_rejects("out")] == ["missing_file"]
