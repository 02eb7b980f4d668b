"""Label files, the types of labels, and ids."""

import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import keys_by_split, put, put_images, read_examples, read_json, read_rejects
from tests.support.advice import offered, run_flags
from tests.support.published import lines
from transforms.errors import DataError
from transforms.kinds.labels.ids import read_fixed_ids
from transforms.kinds.labels.label_file import read_label_file
from transforms.kinds.labels.label_types import label_type_of
from transforms.kinds.labels.settings import LabelSettings

TEXTS = ['"Fresh', 'bread"', '"Open"', "a, b; c", "main street 5", "10.00", "two  spaces "]


def features(output, name):
    return {example["key"][0].decode(): example[name] for example in read_examples(output)}


def rows(tmp_path, name, text, **settings):
    return read_label_file(str(put(tmp_path / name, text)), LabelSettings(**settings))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("form", ["crop/w {}.jpg\t{}", "crop/w {}.jpg {}", "w{}\t{}"])
def test_a_plain_list_keeps_its_text(tmp_path, form, end):
    found = rows(tmp_path, "gt.txt", "".join(form.format(n, text) + end for n, text in enumerate(TEXTS)))
    assert found.labels == TEXTS
    assert found.names == [form.format(n, "").strip() for n in range(len(TEXTS))]


@pytest.mark.parametrize(
    "text", ["a.jpg one\nb.jpg c.jpg two", "a.jpg\tx\nb.jpg\ty\nc.jpg\ty\tz", "a.jpg,x\nb.jpg,y\nc.jpg,y,z"]
)
def test_a_line_that_can_be_cut_in_two_ways_stops_the_job(tmp_path, text):
    with pytest.raises(DataError, match=r"line \d can be cut in two ways"):
        rows(tmp_path, "gt.txt", text)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (["lion", "sea lion", "sea otter", "lion"], "class"),
        (["white king", "white rook", "black king", "black rook"], "class"),
        (["1.0", "2.0", "NaN"], "class"),
        (["0.5", "1.5"] * 9, "class"),
        (["0.25", "-1", "3e-2"], "float"),
        (["0.25", "\u22121.5", "3", "n/a"], "float"),
    ],
)
def test_the_type_that_a_label_file_shows(tmp_path, labels, kind):
    assert (
        label_type_of([rows(tmp_path, "l.csv", lines("id,label", *(f"{n},{x}" for n, x in enumerate(labels))))]) == kind
    )


def test_transcripts_are_stored_exactly(build, tmp_path):
    source = put_images(tmp_path / "in", [f"w{n}.jpg" for n in range(len(TEXTS))])
    listed = put(tmp_path / "gt.txt", lines(*(f"w{n}.jpg {text}" for n, text in enumerate(TEXTS))))
    output = build("images", source, label_file=listed, label_type="chars")
    assert features(output, "label") == {f"w{n}.jpg": [text.encode()] for n, text in enumerate(TEXTS)}


def test_spaced_tags_stop_the_job_and_then_reach_the_readers(tmp_path):
    import tensorflow_datasets as tfds

    cells = ["scab", "rust", "scab rust", ""]
    put_images(tmp_path / "in", [f"{n}.jpg" for n in range(4)])
    table = put(tmp_path / "l.csv", lines("image,labels", *(f"{n}.jpg,{cell}" for n, cell in enumerate(cells))))
    flags = "--input", tmp_path / "in", "--output", tmp_path / "out", "--label-file", table, "--split=train=rest"
    report = run_flags("images", *flags, *offered("images", *flags, match="'scab rust'")[0])
    assert report["tags"] == {"train": {"rust": 2, "scab": 2}}
    assert "Shares of each split&#x27;s tags" in (tmp_path / "out/report.html").read_text()
    read = tfds.builder_from_directory(str(tmp_path / "out")).as_dataset(split="train").as_numpy_iterator()
    assert {e["key"]: e["label_hot"].tolist() for e in read} == {
        b"0.jpg": [0, 1],
        b"1.jpg": [1, 0],
        b"2.jpg": [1, 1],
        b"3.jpg": [0, 0],
    }


@pytest.mark.parametrize("name", ["rows.csv", "hot.csv", "l.jsonl", "l.parquet"])
def test_tags_in_other_forms(build, tmp_path, name):
    records = [{"file": "a.png", "tags": ["sea lion", "rock"]}, {"file": "b.png", "tags": ["rock"]}]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "l.parquet")
    put(tmp_path / "l.jsonl", lines(*map(json.dumps, records)))
    put(tmp_path / "rows.csv", lines("file,tag", "a.png,sea lion", "b.png,rock", "a.png,rock"))
    put(tmp_path / "hot.csv", lines("file;sea lion;rock", "a.png;1;TRUE", "b.png;0;1"))
    source = put_images(tmp_path / "in", ["a.png", "b.png"])
    output = build("images", source, label_file=tmp_path / name, label_type="tags" if name == "rows.csv" else None)
    assert read_json(output, "vocab/label.json") == ["rock", "sea lion"]
    assert features(output, "label_hot") == {"a.png": [1, 1], "b.png": [1, 0]}


def test_numbers_by_windows_paths_with_more_columns(build, tmp_path):
    source = put_images(tmp_path / "in", ["lap1/c.jpg", "lap2/c.jpg", "lap2/d.jpg"])
    table = lines(
        "image,steering,gear,speed,car",
        r"C:\sim\lap1\c.jpg,-0.250,1,,007",
        "/home/ann/lap2/c.jpg,10.00,2,1.5,12",
        r"C:\sim\lap2\d.jpg,left,2,1,12",
    )
    options = {"label_column": "steering", "label_type": "float", "columns": "gear,speed,car", "max_rejects": 1}
    output = build("images", source, label_file=put(tmp_path / "log.csv", table), **options)
    first, second = sorted(read_examples(output), key=lambda example: example["key"])
    assert [first[name] for name in ("label_value", "gear", "car")] == [[-0.25], [1], [b"007"]]
    assert math.isnan(first["speed"][0]) and (second["speed"], second["label"]) == ([1.5], [b"10.00"])
    assert [reject["reason"] for reject in read_rejects(output)] == ["bad_label"]


def test_a_class_for_every_image_stops_the_job(tmp_path):
    put_images(tmp_path / "in", [f"{n}.png" for n in range(20)])
    table = put(tmp_path / "l.csv", lines("id,label", *(f"{n},plate{n}" for n in range(20))))
    flags = "--input", tmp_path / "in", "--output", tmp_path / "out", "--label-file", table
    run_flags("images", *flags, *offered("images", *flags, match="20 images would have 20 classes")[0])
    assert all(sorted(example) == ["image", "key", "label"] for example in read_examples(tmp_path / "out"))


def test_label_files_named_for_splits_give_them(build, tmp_path):
    files = [put(tmp_path / "train.csv", "1.png,a\n2.png,b"), put(tmp_path / "test.csv", "3.png,a")]
    output = build("images", put_images(tmp_path / "in", ["1.png", "2.png", "3.png"]), label_file=files)
    assert keys_by_split(output) == {"train": {"1.png", "2.png"}, "test": {"3.png"}}


def test_given_splits_may_have_other_classes_when_asked(tmp_path):
    put_images(tmp_path / "in", ["train/2/a.png", "train/7/a.png", "test/1/a.png"])
    flags = "--input", tmp_path / "in", "--output", tmp_path / "out"
    run_flags("images", *flags, *offered("images", *flags, match="shares no class")[0])
    assert features(tmp_path / "out", "label_id")["test/1/a.png"] == [1]


@pytest.mark.parametrize(
    ("text", "seen", "tokens"),
    [
        ("1 ash\n0 silver birch", (), ["silver birch", "ash"]),
        ("id,name\n1,ash\n2,birch", (), ["<unused 0>", "ash", "birch"]),
        ("ash\t1\nbirch\t0", (), ["birch", "ash"]),
        ("10 cent\n50 cent", ("10 cent",), ["10 cent", "50 cent"]),
        ("7\n12", (), ["7", "12"]),
    ],
)
def test_class_lists_may_carry_ids(tmp_path, text, seen, tokens):
    assert read_fixed_ids(LabelSettings(classes=str(put(tmp_path / "c.txt", text))), seen).tokens == tokens


def test_a_new_class_renumbers_the_others_unless_the_vocabulary_is_extended(build, tmp_path):
    source = put_images(tmp_path / "in", ["b/1.png", "c/2.png"])
    old = build("images", source)
    put_images(source, ["a/3.png"])
    assert read_json(build("images", source, vocab_from=old, extend_vocab=True), "vocab/label.json") == ["b", "c", "a"]
    notes = read_json(build("images", source, output=old, overwrite=True), "report.json")["notes"]
    assert any("renumbered: 2 differ" in note and "'b', 0 -> 1" in note for note in notes)
