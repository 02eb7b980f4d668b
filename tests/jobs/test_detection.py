"""The `detection` job as a whole. tests/kinds/test_boxes.py has the formats and the geometry."""

import io
import re

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import beam_jobs
from tests.support import put, read_examples, read_json, read_rejects, run_job
from tests.support.advice import offered, run_flags
from tests.support.archives import pack
from tests.support.boxes import (
    class_ids,
    coco_json,
    csv_rows,
    put_scene,
    read_scene,
    stored_boxes,
    voc_xml,
    yolo_text,
)
from transforms.dataset.readers.drawing import colour_of
from transforms.dataset.readers.inspection import inspect

CAT, DOG = ("cat", 4, 2, 20, 10), ("dog", 10, 5, 40, 20)
SCENE = {"a.jpg": [CAT, DOG], "b.png": [DOG], "c.jpg": []}


@pytest.fixture(scope="module")
def voc(tmp_path_factory):
    """Pascal VOC's layout, with every fate that a box can have."""
    folder = tmp_path_factory.mktemp("voc")
    scene = SCENE | {"d.jpg": [("cat", -1, 2, 20, 10), ("dog", 3, 3, 3, 9)], "e.jpg": [CAT, ("dog", 50, 2, 60, 9)]}
    for name, boxes in (scene | {"unlisted.jpg": [CAT]}).items():
        put_scene(folder / "in/JPEGImages", [name])
        put(
            folder / f"in/Annotations/{name[:-4]}.xml",
            voc_xml(boxes).replace("<name>dog", "<difficult>1</difficult><name>dog"),
        )
    put_scene(folder / "in", ["SegmentationClass/a.png"])
    for name, text in {"train": "a\nb\nc", "val": "d\ne", "trainval": "a\nb\nc\nd\ne", "cat_train": "a 1"}.items():
        put(folder / f"in/ImageSets/Main/{name}.txt", text)
    run_job("detection", input=folder / "in", output=folder / "out", workers=1, max_rejects=1)
    return folder / "out"


def test_every_box_is_accounted_for(voc):
    assert read_scene(voc, "train") == {f"JPEGImages/{name}": boxes for name, boxes in SCENE.items()}
    assert read_scene(voc, "val") == {"JPEGImages/d.jpg": [("cat", 0, 2, 20, 10)]}
    boxes = read_json(voc, "report.json")["boxes"]
    counts = [boxes[name] for name in ("found", "written", "rejected", "clipped", "images_without_boxes")]
    assert (counts, boxes["dropped"]) == ([7, 4, 2, 1, 1], {"no_area": 1, "cropped_out": 0})
    assert boxes["classes"] == {"train": {"cat": 1, "dog": 2}, "val": {"cat": 1}}
    assert boxes["sizes"]["dog"] == {"small": 2, "medium": 0, "large": 0}
    [reject] = read_rejects(voc)
    assert (reject["source"], reject["reason"]) == ("JPEGImages/e.jpg", "box_outside")
    assert "Annotations/e.xml" in reject["detail"]


def test_the_features_are_those_that_detectors_parse(voc):
    assert (
        voc / "label_map.pbtxt"
    ).read_text().split() == 'item { id: 1 name: "cat" } item { id: 2 name: "dog" }'.split()  # noqa: SIM905
    a, b, _ = examples = sorted(read_examples(voc, "train"), key=lambda example: example["key"])
    assert (a["image/format"], b["image/format"], a["image/filename"]) == ([b"jpeg"], [b"png"], [b"JPEGImages/a.jpg"])
    of_boxes = [a[f"image/object/{name}"] for name in ("class/label", "is_crowd", "difficult", "area")]
    assert of_boxes == [[1, 2], [0, 0], [0, 1], [128, 450]]
    # The Model Garden turns the source id into an int64.
    assert len({int(tf.strings.to_number(example["image/source_id"][0], tf.int64)) for example in examples}) == 3


def test_readers_give_boxes_in_tensorflows_order(voc):
    cat, dog = [0.1, 0.1, 0.5, 0.5], [0.25, 0.25, 1, 1]
    features = ["boxes", "key"]
    records = {r["key"][-5]: r["boxes"] for r in beam_jobs.Reader(voc, features=features)}
    np.testing.assert_allclose(records["a"], [cat, dog])
    assert (records["c"].shape, records["c"].dtype) == ((0, 4), np.float32)
    [ragged] = beam_jobs.load(voc, batch_size=3, features=features)
    [padded] = beam_jobs.load(voc, batch_size=3, features=features, pad=True)
    assert ragged["boxes"].shape.as_list() == [3, None, 4]
    np.testing.assert_array_equal(ragged["boxes"].to_tensor(), padded["boxes"])
    np.testing.assert_allclose(padded["boxes"][list(records).index("b")], [dog, [0, 0, 0, 0]])


def test_boxes_are_drawn(voc):
    [(name, data)] = [pair for pair in inspect([str(voc)], 1, "val").images() if "boxes" in pair[0]]
    pixels = np.asarray(Image.open(io.BytesIO(data)))
    assert name == "val-0-boxes.png"
    assert tuple(pixels[9, 19]) == colour_of(1) != tuple(pixels[15, 30])
    page = (voc / "report.html").read_text()
    assert "<h2>Boxes</h2>" in page
    assert re.search('class="legend">.*cat.*dog', page)


def test_annotations_outside_the_input_and_a_change_of_them(tmp_path):
    put_scene(tmp_path / "photos", SCENE)
    flags = ["--input", tmp_path / "photos", "--output", tmp_path / "out", "--overwrite", "--annotations"]
    run_flags("detection", *flags, put(tmp_path / "notes/boxes.json", coco_json(SCENE, ids=(3, 7))))
    assert (read_scene(tmp_path / "out"), class_ids(tmp_path / "out")) == (SCENE, {"cat": 3, "dog": 7})
    assert sorted(example["image/source_id"] for example in read_examples(tmp_path / "out")) == [[b"0"], [b"1"], [b"2"]]

    for name, boxes in SCENE.items():
        put(tmp_path / f"labels/{name[:-4]}.txt", yolo_text(boxes[-1:]))
    put(tmp_path / "labels/classes.txt", "cat\ndog")
    flags[3] = tmp_path / "new"
    run_flags("detection", *flags, tmp_path / "labels", "--vocab-from", tmp_path / "out", "--stratify")
    assert read_scene(tmp_path / "new") == {name: boxes[-1:] for name, boxes in SCENE.items()}
    assert class_ids(tmp_path / "new") == {"cat": 3, "dog": 7}


@pytest.mark.slow
def test_choosing_other_annotations_in_the_input_outdates_the_data_set(tmp_path):
    put_scene(tmp_path / "in", SCENE)
    versions = {"old.json": SCENE, "new.json": SCENE | {"c.jpg": [CAT]}}
    paths = [put(tmp_path / "in" / name, coco_json(scene)) for name, scene in versions.items()]
    for path, scene in zip(paths, versions.values(), strict=True):
        run_job(
            "detection", input=tmp_path / "in", output=tmp_path / "out", annotations=path, overwrite=True, workers=1
        )
        assert read_scene(tmp_path / "out") == scene


@pytest.mark.slow
def test_images_and_annotations_in_archives_of_their_own(tmp_path):
    put_scene(tmp_path / "photos", SCENE)
    put(tmp_path / "annotations/boxes.json", coco_json(SCENE))
    zips = {
        flag: pack(tmp_path / name, tmp_path / f"{name}.zip", name)
        for flag, name in (("input", "photos"), ("annotations", "annotations"))
    }
    run_job("detection", **zips, output=tmp_path / "out", workers=1)
    assert read_scene(tmp_path / "out") == SCENE


def test_a_split_without_annotations_is_no_split_of_backgrounds(tmp_path):
    scene = {f"train/{name}": boxes for name, boxes in SCENE.items()}
    put_scene(tmp_path / "in", [*scene, "test/x.jpg"])
    put(tmp_path / "in/boxes.csv", csv_rows(scene) + "\nc.jpg,,,,,")
    flags = ["--input", tmp_path / "in", "--output", tmp_path / "out"]
    skip, _ = offered("detection", *flags, match="no image of the split test has an annotation")
    report = run_flags("detection", *flags, *skip)
    assert (read_scene(tmp_path / "out", "train"), report["inputs"]["left_out"]) == (scene, 1)


@pytest.mark.real_data
def test_chess_agrees_with_pycocotools(real_data, build):
    from pycocotools.coco import COCO

    output = build("detection", real_data / "chess")
    for split, folder, boxes in (("val", "valid", 386), ("test", "test", 376)):
        coco, examples = COCO(real_data / "chess" / folder / "_annotations.coco.json"), read_examples(output, split)
        assert (len(examples), sum(len(stored_boxes(example)) for example in examples)) == (len(coco.imgs), boxes)
        for example in examples:
            image = coco.imgs[int(example["image/source_id"][0])]
            own = coco.imgToAnns[image["id"]]
            assert example["key"] == [f"{folder}/{image['file_name']}".encode()]
            assert example["image/object/class/label"] == [one["category_id"] + 1 for one in own]
            assert example["image/object/area"] == [one["area"] for one in own]
            corners = [(x, y, x + w, y + h) for x, y, w, h in (one["bbox"] for one in own)]
            wanted = np.minimum(np.reshape(corners, (-1, 4)), [image["width"], image["height"]] * 2)
            np.testing.assert_allclose(np.reshape([box[1:] for box in stored_boxes(example)], (-1, 4)), wanted)


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "counts"), [("bccd", (364, 4886)), ("coco128", (40, 231)), ("chess", (87, 762))])
def test_real_boxes_agree_with_globox(real_data, build, name, counts):
    import yaml
    from globox import AnnotationSet

    folder, names = real_data / name, {}
    if name == "bccd":
        sets = [AnnotationSet.from_pascal_voc(folder / "Annotations")]
    elif name == "chess":
        sets = map(AnnotationSet.from_coco, folder.glob("*/*.json"))
    else:
        names = {str(id_): kind for id_, kind in yaml.safe_load((folder / "config.yaml").read_text())["names"].items()}
        sets = [
            AnnotationSet.from_yolo_v5(own, image_folder=folder / "images" / own.name)
            for own in folder.glob("labels/*")
        ]
    wanted = {one.image_id: [box for box in one.boxes if box.area] for own in sets for one in own}
    scene = read_scene(build("detection", folder))
    assert (len(scene), sum(map(len, scene.values()))) == counts
    for key, boxes in scene.items():
        theirs = wanted[key.rpartition("/")[2]]
        assert [box[0] for box in boxes] == [names.get(box.label, box.label) for box in theirs]
        np.testing.assert_allclose([box[1:] for box in boxes], [box.ltrb for box in theirs], atol=0.01)
