"""The `images` job: layouts, labels and ids."""

import os
import unicodedata

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from tests.support import (
    cli,
    image_bytes,
    keys_by_split,
    put,
    put_images,
    read_examples,
    read_json,
    read_rejects,
    snapshot,
)
from transforms.errors import DataError, UsageError
from transforms.kinds.labels.name_list import read_names

ALL = {"split": "train=rest"}


def labels(output, feature="label"):
    found = {os.fsdecode(example["key"][0]): example[feature] for example in read_examples(output)}
    return {key: value[0].decode() for key, value in found.items()} if feature == "label" else found


def reasons(output):
    return {(reject["source"], reject["line"]): reject["reason"] for reject in read_rejects(output)}


def test_class_folders(build, tmp_path):
    source = put_images(tmp_path / "My Pets", ["dog/1.jpg", "cat/2.png", "cat/kittens/3.JPG", "train/4.png"])
    output = build("images", source, **ALL)
    assert labels(output) == {
        "dog/1.jpg": "dog",
        "cat/2.png": "cat",
        "cat/kittens/3.JPG": "cat",
        "train/4.png": "train",
    }
    assert read_json(output, "vocab/label.json") == ["cat", "dog", "train"]
    assert labels(output, "label_id")["dog/1.jpg"] == [1]
    assert read_json(output, "report.json")["splits"]["train"]["classes"] == {"cat": 2, "dog": 1, "train": 1}
    assert all(e["image"] == [(source / e["key"][0].decode()).read_bytes()] for e in read_examples(output))
    assert (output / "my_pets-train.tfrecord-00000-of-00001").exists()


def test_flat_names_give_characters(build, tmp_path):
    output = build("images", put_images(tmp_path / "in", ["ab3x_9f2c.jpg", "00417.png", "a_b_c.png"]), **ALL)
    assert labels(output) == {"ab3x_9f2c.jpg": "ab3x", "00417.png": "00417", "a_b_c.png": "a_b"}
    vocabulary = read_json(output, "vocab/label.json")
    assert vocabulary == sorted("01347_abx")
    assert {k: "".join(vocabulary[i] for i in ids) for k, ids in labels(output, "label_ids").items()} == labels(output)


def test_label_regex(build, tmp_path):
    source = put_images(tmp_path / "in", ["x/cat.1.jpg", "x/dog.2.jpg", "x/3.jpg"])
    for pattern in (r"^[a-z]+", r"(?P<label>[a-z]+)\.\d"):
        output = build("images", source, label_regex=pattern, label_type="class", max_rejects=1, **ALL)
        assert labels(output, "label_id") == {"x/cat.1.jpg": [0], "x/dog.2.jpg": [1]}
        assert reasons(output) == {("x/3.jpg", None): "no_label"}


@pytest.mark.parametrize(
    ("names", "vocabulary"),
    [
        (["10", "2", "0"], list(map(str, range(11)))),
        (["01", "03"], ["0", "01", "2", "03"]),
        (["10", "2", "x"], ["10", "2", "x"]),
    ],
)
def test_integer_classes_keep_their_values(build, tmp_path, names, vocabulary):
    output = build("images", put_images(tmp_path / "in", [f"{name}/a.png" for name in names]), **ALL)
    assert read_json(output, "vocab/label.json") == vocabulary
    assert labels(output, "label_id") == {f"{name}/a.png": [vocabulary.index(name)] for name in names}


def test_fixed_ids(build, tmp_path):
    source = put_images(tmp_path / "in", ["a/1.png", "b/2.png", "c/3.png"])
    first = build("images", source, classes=["c", "z", "a"], max_rejects=1, **ALL)
    assert labels(first, "label_id") == {"a/1.png": [2], "c/3.png": [0]}
    assert reasons(first) == {("b/2.png", None): "unknown_label"}
    for same in ({"vocab_from": first}, {"classes": put(tmp_path / "classes.txt", "\ufeffc\r\n z\r\n\r\na")}):
        assert labels(build("images", source, max_rejects=1, **same, **ALL), "label_id") == labels(first, "label_id")
    assert labels(build("images", source, charset="cba", **ALL), "label_ids")["a/1.png"] == [2]


@pytest.mark.parametrize("wrapper", ["", "archive/"])
@pytest.mark.parametrize("test_folder", ["test/", "Test/unknown/", "test1/"])
def test_split_folders_with_an_unlabeled_test(build, tmp_path, wrapper, test_folder):
    names = [wrapper + n for n in ["train/cat/1.png", "train/dog/2.png", "valid/dog/3.png", f"{test_folder}4.png"]]
    output = build("images", put_images(tmp_path / "in", names))
    assert keys_by_split(output) == {"train": set(names[:2]), "val": {names[2]}, "test": {names[3]}}
    assert [labels(output, "label_id")[name] for name in names] == [[0], [1], [1], [-1]]
    assert read_json(output, "vocab/label.json") == ["cat", "dog"]


def test_flat_test_names_are_not_labels(build, tmp_path):
    source = put_images(tmp_path / "in", ["train/cat_1.png", "train/dog_2.png", "test/1.png"])
    assert labels(build("images", source, label_type="class"), "label_id")["test/1.png"] == [-1]


def test_a_split_that_shares_no_class(build, tmp_path):
    source = put_images(tmp_path / "in", ["train/cat/1.png", "train/dog/2.png", "test/Cats/3.png", "test/Dogs/4.png"])
    with pytest.raises(DataError, match="test split shares no class with train: it has 'Cats', 'Dogs'"):
        build("images", source)
    assert labels(build("images", source, unlabeled_test=True))["test/Cats/3.png"] == ""


def test_strays_are_rejects_not_classes(build, tmp_path):
    source = put_images(tmp_path / "in", ["train/a/1.png", "train/b/2.png", "train/3.png", "test/a/4.png", "5.png"])
    found = reasons(build("images", source, max_rejects="50%"))
    assert found == {("train/3.png", None): "no_label", ("5.png", None): "outside_splits"}


def test_several_inputs_and_a_test_input(build, tmp_path):
    first, second = (put_images(tmp_path / name, ["ab_1.png", f"{name}_2.png"]) for name in "ab")
    put(second / "ab_1.png", image_bytes(5))
    test = put_images(tmp_path / "held", ["9-ba.png"])
    output = build("images", [first, second], test_input=test, test_label_regex=r"[a-z]+")
    assert sorted(e["label"][0] for e in read_examples(output, "train")) == [b"a", b"ab", b"ab", b"b"]
    assert [e["label"] for e in read_examples(output, "test")] == [[b"ba"]]


def test_the_files_of_an_existing_captcha_trainer(build, tmp_path):
    source = put_images(tmp_path / "in", [f"a{n}_x.png" for n in range(30)])
    options = {"split": "trains=rest,test=10", "shards": 1, "file_template": "{name}_{split}.tfrecords"}
    output = build("images", source, name="MyModel", **options)
    spec = dict.fromkeys(("image", "label"), tf.io.FixedLenFeature([], tf.string))
    counts = {}
    for path in output.glob("*.tfrecord*"):
        counts[path.name] = len(tf.io.parse_example(list(tf.data.TFRecordDataset(str(path))), spec)["label"])
    assert counts == {"MyModel_trains.tfrecords": 20, "MyModel_test.tfrecords": 10}


@pytest.mark.parametrize(
    "text",
    [
        'id,breed\n1,007\n2.png,NA\nsub/3.png,"a, b"\n',
        "\ufeffMy labels\r\n\r\nLABEL ; File Name\r\n007;1.PNG\r\n NA ;in/2\r\n;\r\na, b;.\\sub\\3.png",
        ',image_id,label\n0,1,007\n1,2,NA\n2,3,"a, b"\n3,3,"a, b"\n',
        "1.png\t007\n2.png\tNA\n3.png\ta, b\n",
    ],
)
def test_label_files_as_people_save_them(build, tmp_path, text):
    source = put_images(tmp_path / "in", ["1.png", "2.png", "sub/3.png"])
    output = build("images", source, label_file=put(tmp_path / "labels.csv", text), **ALL)
    assert labels(output) == {"1.png": "007", "2.png": "NA", "sub/3.png": "a, b"}


def test_label_file_faults(build, tmp_path):
    source = put_images(tmp_path / "in", ["good.png", "torn.png", "a/twin.png", "b/twin.png", "unlisted.png"])
    table = put(tmp_path / "l.csv", "pic,kind,note\ngood,x,\ntorn,x,\ntorn,y,\ntwin,x,\ngone,x,\n")
    with pytest.raises(UsageError, match=r"which of its columns .* --label-column"):
        build("images", source, label_file=table)
    output = build("images", source, label_file=table, file_column="PIC", label_column=1, max_rejects=5, **ALL)
    assert labels(output) == {"good.png": "x"}
    assert reasons(output) == {
        ("torn.png", None): "conflicting_rows",
        ("a/twin.png", None): "ambiguous_name",
        ("b/twin.png", None): "ambiguous_name",
        ("unlisted.png", None): "no_label",
        ("l.csv", 6): "missing_file",
    }


def test_a_label_file_for_train_alone(build, tmp_path):
    source = put_images(tmp_path / "in", ["train/0.png", "train/1.png", "test/2.png"])
    output = build("images", source, label_file=put(source / "train.csv", "id,label\n0,5\n1,3\n"))
    assert labels(output, "label_id") == {"train/0.png": [5], "train/1.png": [3], "test/2.png": [-1]}


@pytest.mark.parametrize(
    ("name", "text"),
    [("c.txt", "é,b,a\n"), ("c.txt", "e\u0301; b; a"), ("c.csv", "Class Name\né\nb\na"), ("c.csv", "é\nb\na")],
)
def test_class_lists_as_people_save_them(build, tmp_path, name, text):
    source = put_images(tmp_path / "in", ["a/1.png", "b/2.png", "é/3.png"])
    output = build("images", source, classes=put(tmp_path / name, text), **ALL)
    assert read_json(output, "vocab/label.json") == ["é", "b", "a"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", "a/1 x.png 0\nb/2.png 1"),
        ("t.txt", "a/1 x.png masks/1.png\nb/2.png\tmasks/2.png"),
        ("t.csv", "filename,label\na/1 x.png,cat\nb/2.png,dog"),
        ("t.tsv", "filename\tlabel\n1 x.png\tcat\n2.png"),
        ("t.csv", '"filename","label"\n"a/1 x.png","cat"\n"b/2.png","dog"'),
        ("t.csv", "Image ID\n1 x\n2"),
    ],
)
def test_split_lists_with_more_columns_or_a_header(build, tmp_path, name, text):
    source = put_images(tmp_path / "in", ["a/1 x.png", "b/2.png", "b/3.png"])
    output = build("images", source, split_list={"train": put(tmp_path / name, text)})
    assert keys_by_split(output) == {"train": {"a/1 x.png", "b/2.png"}}


def test_a_whole_line_of_a_split_list_comes_before_its_start(build, tmp_path):
    source = put_images(tmp_path / "in", ["a/x.jpg", "a/x.jpg copy.jpg"])
    output = build("images", source, split_list={"train": put(tmp_path / "t.txt", "x.jpg copy.jpg")})
    assert keys_by_split(output) == {"train": {"a/x.jpg copy.jpg"}}


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("c.csv", "class\nArts, crafts", ["Arts, crafts"]),
        ("c.csv", '"a, b",c', ["a, b", "c"]),
        ("c.txt", "label\ndate", ["label", "date"]),
        ("c.txt", "sea lion", ["sea lion"]),
    ],
)
def test_class_names_stay_whole(tmp_path, name, text, names):
    assert read_names(str(put(tmp_path / name, text))) == names


def test_the_locale_changes_no_label_and_no_match(build, tmp_path):
    source = put_images(tmp_path / "in", ["café/é1.png", "thé/é2.png", "thé/3.png"])
    listed = put(tmp_path / "t.txt", "é1.png\nthé/é2.png")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = [f"--input={source}", f"--output={tmp_path / 'out'}", f"--split-list=train={listed}", "--workers=2"]
    assert cli("images", *flags, env=ascii_only).returncode == 0
    assert labels(tmp_path / "out") == {"café/é1.png": "café", "thé/é2.png": "thé"}
    assert snapshot(tmp_path / "out") == snapshot(build("images", source, split_list={"train": listed}))


def test_split_lists(build, tmp_path):
    source = put_images(tmp_path / "in", ["a/1.png", "a/2.png", "b/3.png", "b/4.png"])
    put(source / "b/5.png", "never opened")
    lists = {"train": put(tmp_path / "t.txt", "a/1.png\r\n3\r\n"), "val": put(tmp_path / "v.txt", "\n2.png\ngone.png")}
    output = build("images", source, split_list=lists, max_rejects=1)
    assert keys_by_split(output) == {"train": {"a/1.png", "b/3.png"}, "val": {"a/2.png"}}
    assert reasons(output) == {("v.txt", 3): "missing_file"}
    assert read_json(output, "report.json")["inputs"] == {
        "found": 6,
        "written": 3,
        "rejected": 1,
        "left_out": 2,
        "ignored": 0,
    }


@pytest.mark.parametrize("by_column", [False, True])
def test_groups_stay_together(build, tmp_path, by_column):
    names = [f"{kind}/p{person}_{n}.png" for kind in "ab" for person in range(8) for n in range(2)]
    table = put(tmp_path / "l.csv", "path,label,Patient\n" + "".join(f"{n},{n[0]},{n[2:4]}\n" for n in names))
    options = {"label_file": table, "group_by": "patient"} if by_column else {"group_by": r"^p\d+"}
    output = build("images", put_images(tmp_path / "in", names), split="test=10", **options)
    train, test = ({key[2:4] for key in keys} for keys in keys_by_split(output).values())
    assert (len(train), len(test), train & test) == (5, 3, set())
    assert read_json(output, "report.json")["splits"]["test"]["excess"] == 2


def test_stratify_and_balance(build, tmp_path):
    source = put_images(tmp_path / "in", [f"a/{n}.png" for n in range(30)] + [f"b/{n}.png" for n in range(10)])
    report = read_json(build("images", source, split="test=0.2", stratify=True), "report.json")
    assert report["splits"]["test"]["classes"] == {"a": 6, "b": 2}
    report = read_json(build("images", source, balance="smallest", **ALL), "report.json")
    assert (report["splits"]["train"]["classes"], report["inputs"]["left_out"]) == ({"a": 10, "b": 10}, 20)


def test_copies_share_a_split_and_are_reported(build, tmp_path):
    for n in range(40):
        put(tmp_path / f"in/{'ab'[n % 3 == 0]}/{n}.png", image_bytes(n % 10))
    output = build("images", tmp_path / "in", split="test=0.5")
    train, test = ({e["image"][0] for e in read_examples(output, name)} for name in ("train", "test"))
    assert not train & test
    duplicates = read_json(output, "report.json")["duplicates"]
    assert [duplicates[name] for name in ("extra_copies", "across_splits", "label_conflicts")] == [30, 0, 10]


@pytest.mark.parametrize(("options", "shape"), [({"resize": "5x7"}, [7, 5, 3]), ({"max_side": 6}, [4, 6, 3])])
def test_resizing_moves_no_image(build, tmp_path, options, shape):
    source = put_images(tmp_path / "in", [f"a/{n}.{suffix}" for n in range(8) for suffix in ("jpg", "png")])
    output = build("images", source, split="test=0.5", **options)
    assert all(tf.io.decode_image(e["image"][0]).shape == shape for e in read_examples(output))
    assert read_json(output, "manifest.json")["schema"][0]["decoded_shape"] == shape
    assert keys_by_split(output) == keys_by_split(build("images", source, split="test=0.5"))


def test_unusable_files(build, tmp_path):
    source, jpeg = put_images(tmp_path / "in", ["a/good.png"]), image_bytes(0, (64, 64), "JPEG")
    bad = {
        "cut.jpg": jpeg[:-300],
        "empty.png": b"",
        "page.jpg": b"<html>404</html>",
        "phone.heic": b"\0\0\0\x18ftypheic" + bytes(40),
    }
    for name, data in bad.items():
        put(source / "a" / name, data)
    put(source / "a/no suffix", jpeg)
    output = build("images", source, max_rejects=4, **ALL)
    assert {name for name, _ in reasons(output)} == {f"a/{name}" for name in bad}
    assert set(labels(output)) == {"a/good.png", "a/no suffix"}
    assert "a/cut.jpg" in labels(build("images", source, max_rejects=3, no_verify=True, **ALL))


def test_odd_names_and_links(build, tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    names = [
        "a b/x [1].png",
        "a b/x 1.png",
        "a b/*.png",
        "a b/100%.PNG",
        "a b/new\nline.png",
        os.fsdecode(b"a b/\xff.png"),
    ]
    names += [f"{composed}/1.png", f"{decomposed}/2.png"]
    source = put_images(tmp_path / "in [2]*", names)
    clutter = [
        "a b/._x.png",
        ".DS_Store",
        "a b/.ipynb_checkpoints/x.png",
        "__MACOSX/a b/x.png",
        "a b/Thumbs.db",
        "README",
    ]
    for name in clutter:
        put(source / name, "not an image")
    elsewhere = put_images(tmp_path / "elsewhere", ["1.png"])
    links = {"linked": elsewhere, "a b/link.png": elsewhere / "1.png", "a b/loop": source, "a b/up": tmp_path}
    for name, target in (links | {"a b/broken.png": "nowhere", "a b/self.png": "self.png"}).items():
        (source / name).symlink_to(target)
    os.mkfifo(source / "a b/pipe.png")
    output = build("images", source, max_rejects=3, **ALL)
    assert set(labels(output)) == {*names, "linked/1.png", "a b/link.png"}
    assert read_json(output, "vocab/label.json") == ["a b", composed, "linked"]
    assert reasons(output) == {(f"a b/{name}.png", None): "unreadable" for name in ("broken", "self", "pipe")}
    assert read_json(output, "report.json")["inputs"]["ignored"] == len(clutter)


def test_a_label_that_is_not_text(build, tmp_path):
    source = put_images(tmp_path / "in", ["a/1.png", os.fsdecode(b"caf\xe9/2.png")])
    assert reasons(build("images", source, max_rejects=1, **ALL)) == {
        (os.fsdecode(b"caf\xe9/2.png"), None): "bad_label"
    }


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("folder", "count"),
    [("captchas", 1200), ("photos", 160), ("pngsuite", 161), ("exif_orientation", 18), ("formats", 12)],
)
def test_real_files_decode_to_the_right_pixels(build, real_data, folder, count):
    examples = read_examples(build("images", real_data / folder))
    assert len(examples) == count
    for example in examples:
        with Image.open(real_data / folder / example["key"][0].decode()) as image:
            upright = ImageOps.exif_transpose(image)
        found = tf.io.decode_image(example["image"][0], 3, expand_animations=False).numpy()
        assert found.shape == (upright.height, upright.width, 3)
        # Pillow cannot lay 16-bit images over white; tests/formats/test_imaging.py has a reference for those.
        if "16" not in example["key"][0].decode().rpartition("/")[2][:8] or folder in ("captchas", "photos"):
            white = Image.new("RGBA", upright.size, "white")
            wanted = np.asarray(Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB"), int)
            assert np.abs(found - wanted).mean() < 2.5, example["key"]


@pytest.mark.parametrize(
    ("pattern", "folders"),
    [
        ("{split}/{label}/1.png", {"train": "train", "val": "eval"}),
        ("{split}/{label}/1.png", {"train": "train_dir", "val": "dev", "test": "evaluation"}),
        ("{split}/{split}/{label}/1.png", {"train": "seg_train", "test": "seg_test"}),
        ("{label}/{split}/1.png", {"train": "Train", "test": "holdout"}),
        ("{split}/images/{label}_1.png", {"train": "train", "test": "test"}),
    ],
)
def test_given_splits_by_other_names(build, tmp_path, pattern, folders):
    names = {
        split: {pattern.format(split=folder, label=label): label for label in "ab"} for split, folder in folders.items()
    }
    output = build("images", put_images(tmp_path / "in", [name for some in names.values() for name in some]))
    assert keys_by_split(output) == {split: set(some) for split, some in names.items()}
    assert labels(output) == {name: label for some in names.values() for name, label in some.items()}


def test_inputs_that_are_splits_or_lie_in_each_other(build, tmp_path):
    source = put_images(tmp_path / "in", ["train/a/1.png", "train/b/2.png", "other/a/3.png", "other/b/4.png"])
    with pytest.raises(DataError, match="2 files in other are in none of the splits"):
        build("images", source)
    expected = {"a/3.png", "b/4.png"}
    assert keys_by_split(build("images", source, test_input=source / "other"))["test"] == expected
    (source / "other").rename(source / "test")
    assert keys_by_split(build("images", [source / "train", source / "test"]))["test"] == expected


@pytest.mark.parametrize("options", [{"label_regex": "^[a-z]+"}, {"label_file": "id,label\n1,cat\n2,dog\n"}])
def test_numbered_test_images_are_unlabeled(build, tmp_path, options):
    train = ["train/1.png", "train/2.png"] if "label_file" in options else ["train/cat.1.png", "train/dog.2.png"]
    options = {name: put(tmp_path / "l.csv", text) if "file" in name else text for name, text in options.items()}
    output = build("images", put_images(tmp_path / "in", [*train, "test/1.png"]), label_type="class", **options)
    assert labels(output, "label_id") == {train[0]: [0], train[1]: [1], "test/1.png": [-1]}


@pytest.mark.parametrize(
    "text", ["id,label\n1,10.0\n2,2.0\n3,NaN\n", "1.png 10\n2.png 2\n", "kind,photo\n10,1.png\n2,2.png\n"]
)
def test_numeric_labels_keep_their_values(build, tmp_path, text):
    source = put_images(tmp_path / "in", ["1.png", "2.png", "3.png"])
    output = build("images", source, label_file=put(tmp_path / "l.csv", text), max_rejects=1, **ALL)
    assert labels(output, "label_id") == {"1.png": [10], "2.png": [2]}
