"""Annotations, pairing and geometry, through the `detection` job's plain functions."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageOps

from beam_jobs.cli.flags import parse_flags
from beam_jobs.jobs.detection.job import DetectionJob
from beam_jobs.jobs.detection.options import DetectionOptions
from tests.support import put
from tests.support.boxes import coco_json, csv_rows, put_scene, voc_xml, yolo_text
from transforms import columns as col
from transforms import storage
from transforms.blobs import Pack, read_blobs
from transforms.errors import DataError, Unusable, UsageError
from transforms.kinds.boxes.classes import label_map, listed_classes, with_found
from transforms.kinds.boxes.pairing import images_and_entries, pair
from transforms.kinds.boxes.plan import plan_boxes
from transforms.kinds.boxes.settings import BoxSettings
from transforms.kinds.boxes.sidecars import read_voc
from transforms.kinds.layouts.overview import group_files
from transforms.scan import Findings

CAT, DOG = ("cat", 4, 2, 20, 10), ("dog", 10, 5, 40, 20)
SCENE = {"a.jpg": [CAT, DOG], "b.png": [DOG]}


def scan(folder, *flags):
    """What the job finds before it splits and writes, without Beam."""
    options, _ = parse_flags("detection", DetectionOptions, [f"--input={folder}", "--output=x", *flags], print)
    job, rows = DetectionJob(options), []
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and job.wants(str(path))):
        key, stat = bytes(path.relative_to(folder)), storage.stat(str(path))
        rows.append({"key": key, col.SOURCE: key, "path": bytes(path), **stat._asdict()})
    files = pa.Table.from_pylist(rows).append_column("root", pa.array([0] * len(rows), pa.int16()))
    plan = plan_boxes(job.given_layout(), group_files(files, job.given_layout()), options.boxes, 1)
    tasks = pair(images_and_entries(files, plan), plan)
    with Pack(str(folder.with_name("blobs"))) as pack:
        findings = Findings(pack)
        table = job.scan(tasks.filter(tasks[col.SKIP].is_null()), plan, findings)
    examples = {row["key"].decode(): row for row in table.to_pylist()} if table else {}

    def in_pixels(row):
        sides = {"xmin": row["width"], "ymin": row["height"], "xmax": row["width"], "ymax": row["height"]}
        return [(box["name"], *(round(box[edge] * side, 2) for edge, side in sides.items())) for box in row["boxes"]]

    return SimpleNamespace(
        plan=plan,
        table=table,
        examples=examples,
        scene={key: in_pixels(row) for key, row in examples.items()},
        splits={key: row.get(col.GIVEN) for key, row in examples.items()},
        rejects={source.decode(): reason for source, _, reason, _ in findings.rejects},
        counts=findings.counts,
    )


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def fill(folder, images, texts):
    put_scene(folder, images)
    for name, text in texts.items():
        put(folder / name, text)
    return folder


def sidecars(suffix, write):
    return {name.partition(".")[0] + suffix: write(boxes) for name, boxes in SCENE.items()}


XYWH = "a.jpg,cat,4,2,16,8\na.jpg,dog,10,5,30,15\nb.png,dog,10,5,30,15"
SAME_BOXES = {
    "coco": {"x.json": coco_json(SCENE)},
    "coco with a BOM": {"x.json": "\ufeff" + coco_json(SCENE, name=lambda path: f"C:\\photos\\{path}")},
    "coco with text ids": {"x.json": coco_json(SCENE).replace('"image_id": 1', '"image_id": "1"')},
    "coco beside captions": {"instances_x.json": coco_json(SCENE), "keypoints_x.json": coco_json(SCENE)},
    "voc": sidecars(".xml", voc_xml),
    "voc without sizes": sidecars(".XML", lambda boxes: "\r\n" + voc_xml(boxes, (0, 0))),
    "yolo": sidecars(".txt", yolo_text) | {"data.yaml": "names: [cat, dog]"},
    "labelImg's yolo": sidecars(".txt", lambda b: yolo_text(b).replace("\n", "\r\n\r\n")) | {"classes.txt": "cat\ndog"},
    "yolo polygons": sidecars(".txt", yolo_text) | {"b.txt": "1 .25 .25 1 .5 .5 1", "obj.names": "cat\ndog"},
    "csv": {"x.csv": csv_rows(SCENE)},
    "csv from a spreadsheet": {
        "x.csv": "My boxes\n\n" + csv_rows(SCENE, "File Name,Label,X1,Y1,X2,Y2").replace(",", ";")
    },
    "csv with sizes of boxes": {"x.csv": "image,label,left,top,width,height\n" + XYWH},
    "csv of centres": {
        "x.csv": "file,class,cx,cy,w,h\na.jpg,cat,12,6,16,8\na.jpg,dog,25,12.5,30,15\nb.png,dog,25,12.5,30,15"
    },
    "Open Images": {
        "x.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,.1,.5,.1,.5\nb,dog,.25,1,.25,1\na,dog,.25,1,.25,1"
    },
    "decimal commas": {
        "x.csv": "file;class;xmin;ymin;xmax;ymax\na;cat;0,1;0,1;0,5;0,5\na;dog;0,25;0,25;1;1\nb;dog;0,25;0,25;1;1"
    },
}


@pytest.mark.parametrize("name", SAME_BOXES)
def test_every_format_gives_the_same_boxes(data, name):
    found = scan(fill(data, SCENE, SAME_BOXES[name]))
    assert (found.scene, found.rejects) == (SCENE, {})


@pytest.mark.parametrize(
    "text",
    [
        "image,label,x,y,w,h\n" + XYWH,
        XYWH,
        'image_id,label,bbox\na,cat,"[4, 2, 16, 8]"\na,dog,"[10.0, 5, 30, 15]"\nb,dog,10 5 30 15',
    ],
)
def test_a_table_that_does_not_name_its_convention_stops(data, text):
    with pytest.raises(DataError, match="--box-format xywh"):
        scan(fill(data, SCENE, {"x.csv": text}))
    assert scan(data, "--box-format=xywh").scene == SCENE


def test_columns_can_be_named(data):
    fill(data, SCENE, {"x.csv": csv_rows(SCENE, "photo,animal,a,b,c,d")})
    with pytest.raises(UsageError, match="It has the columns photo, animal"):
        scan(data, f"--annotations={data}/x.csv")
    assert scan(data, "--box-columns=a,b,c,d", "--label-column=animal", "--box-format=xyxy").scene == SCENE


def test_an_unknown_column_of_text_is_not_passed_over(data):
    with pytest.raises(DataError, match="--label-column animal"):
        scan(fill(data, SCENE, {"x.csv": csv_rows(SCENE, "file,animal,xmin,ymin,xmax,ymax")}))


def test_two_formats_stop(data):
    with pytest.raises(DataError, match="--annotation-format voc"):
        scan(fill(data, SCENE, SAME_BOXES["voc"] | SAME_BOXES["csv"]))
    assert scan(data, "--annotation-format=voc").scene == scan(data, f"--annotations={data}/x.csv").scene == SCENE


@pytest.mark.parametrize(
    ("images", "texts"),
    [
        (["train/1.jpg", "valid/1.jpg"], ["train/_annotations.coco.json", "valid/_annotations.coco.json"]),
        (["train2017/1.jpg", "val2017/1.jpg"], [f"annotations/instances_{s}2017.json" for s in ("train", "val")]),
        (["images/1.jpg", "images/2.jpg"], ["train.json", "val.json"]),
        (["train_images/1.jpg", "val_images/1.jpg"], ["train_labels.csv", "val_labels.csv"]),
        (["images/train/1.jpg", "images/val/1.jpg"], ["labels/train/1.txt", "labels/val/1.txt"]),
        (["set/train/images/1.jpg", "set/valid/images/1.jpg"], ["set/train/labels/1.txt", "set/valid/labels/1.txt"]),
        (["train_images/1.jpg", "val_images/1.jpg"], ["train_annotations/1.xml", "val_annotations/1.xml"]),
        (["train/1.jpg", "val/2.jpg"], ["xmls/1.xml", "xmls/2.xml"]),
        (["images/1.jpg", "images/2.jpg"], ["labels/train/1.txt", "labels/val/2.txt"]),
    ],
)
def test_splits_are_kept_and_equal_names_stay_apart(data, images, texts):
    scene = dict(zip(images, [[CAT], [DOG]], strict=True))
    for (image, boxes), name in zip(scene.items(), texts, strict=True):
        whole = {image: boxes}
        kinds = {"json": coco_json(whole), "csv": csv_rows(whole), "txt": yolo_text(boxes), "xml": voc_xml(boxes)}
        put(data / name, kinds[name.rpartition(".")[2]])
    found = scan(fill(data, images, {}), "--classes=cat,dog")
    assert (found.scene, found.splits) == (scene, dict(zip(images, ["train", "val"], strict=True)))


def test_a_yolo_config_names_the_split_folders(data):
    config = "train: ../images/day\nval: /mnt/old/images/night\nnames: {0: no, 1: 7}"
    texts = {"labels/day/1.txt": yolo_text([CAT]), "labels/night/1.txt": yolo_text([DOG]), "data.yaml": config}
    found = scan(fill(data, ["images/day/1.jpg", "images/night/1.jpg"], texts))
    assert found.splits == {"images/day/1.jpg": "train", "images/night/1.jpg": "val"}
    assert found.plan.classes == {1: "no", 2: "7"}


def test_a_label_never_goes_to_another_folders_image(data):
    texts = {"labels/a/1.txt": yolo_text([CAT]), "labels/b/2.txt": ""}
    found = scan(fill(data, ["images/a/2.jpg", "images/b/1.jpg"], texts))
    assert found.rejects == dict.fromkeys(texts, "missing_image")
    assert found.scene == {"images/a/2.jpg": [], "images/b/1.jpg": []}


def test_a_name_that_fits_two_images_is_rejected(data):
    found = scan(fill(data, ["x/a.jpg", "y/a.jpg", "x/b.png"], SAME_BOXES["coco"]))
    assert found.rejects == dict.fromkeys(["x/a.jpg", "y/a.jpg"], "ambiguous_name")


def test_an_image_in_two_splits_is_rejected(data):
    found = scan(fill(data, SCENE, {"train.json": coco_json(SCENE), "val.json": coco_json({"a.jpg": [CAT]})}))
    assert (found.rejects["a.jpg"], list(found.scene)) == ("conflicting_annotations", ["b.png"])


@pytest.mark.parametrize(
    ("name", "fate"), [("coco", "left out"), ("voc", "rejected"), ("yolo", "kept"), ("csv", "kept")]
)
def test_an_image_without_an_annotation(data, name, fate):
    found = scan(fill(data, [*SCENE, "c.jpg"], SAME_BOXES[name]))
    fates = {"kept": "c.jpg" in found.scene, "rejected": "c.jpg" in found.rejects, "left out": found.counts["left_out"]}
    assert [name for name, is_so in fates.items() if is_so] == [fate]
    assert scan(data, "--unannotated=keep").scene == SCENE | {"c.jpg": []}
    assert scan(data, "--unannotated=skip").scene == SCENE


def test_boxes_are_clipped_dropped_or_rejected(data):
    scene = {
        "over.jpg": [("cat", -1, 2, 41, 10), ("cat", 5, 5, 5, 9)],
        "outside.jpg": [CAT, ("cat", 40, 2, 50, 10)],
        "far.jpg": [("cat", 30, 2, 90, 10)],
        "backwards.jpg": [("cat", 20, 2, 4, 10)],
        "bird.jpg": [("bird", 4, 2, 20, 10)],
    }
    found = scan(fill(data, scene, {"x.json": coco_json(scene | {"gone.jpg": [CAT]})}))
    assert found.scene == {"over.jpg": [("cat", 0, 2, 40, 10)]}
    assert (found.examples["over.jpg"]["clipped"], found.examples["over.jpg"]["no_area"]) == (1, 1)
    reasons = ["box_outside", "box_outside", "bad_box", "unknown_class", "missing_image"]
    assert found.rejects == dict(zip([*list(scene)[1:], "x.json"], reasons, strict=True))
    assert found.counts["boxes_read"] == 8
    assert scan(data, "--clip-boxes").scene["far.jpg"] == [("cat", 30, 2, 40, 10)]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("b.txt", "5 .5 .5 .1 .1", "unknown_class"),
        ("b.txt", "0 .5 .5 .1", "bad_box"),
        ("b.txt", "0 .5 .5 .1 .1 .93", "bad_box"),
        ("b.txt", "0 .5 nan inf .1", "bad_box"),
        ("b.txt", "0 25 12 30 15", "box_outside"),
        ("b.xml", voc_xml([DOG])[:-20], "bad_annotation"),
        ("b.xml", voc_xml([("dog", "", 1, 2, 3)]), "bad_box"),
        ("x.csv", csv_rows(SCENE | {"b.png": [("dog", 1, "two", 3, 4)]}), "bad_box"),
        ("x.json", coco_json(SCENE).replace("[10, 5, 30, 15]}]", "[1]}]"), "bad_box"),
    ],
)
def test_a_faulty_annotation_rejects_only_its_image(data, name, text, reason):
    kind = {"txt": "yolo", "xml": "voc", "csv": "csv", "json": "coco"}[name.partition(".")[2]]
    found = scan(fill(data, SCENE, SAME_BOXES[kind] | {name: text}))
    assert (found.rejects, list(found.scene)) == ({"b.png": reason}, ["a.jpg"])


def test_a_cut_coco_file_is_named(data):
    with pytest.raises(DataError, match=r"x\.json cannot be read as a COCO file"):
        scan(fill(data, SCENE, {"x.json": coco_json(SCENE)[:-30]}))


def test_another_stated_size_is_never_scaled_by_guess(data):
    fill(data, ["a.jpg"], {"a.xml": voc_xml([CAT], (80, 40))})
    assert scan(data).rejects == {"a.jpg": "size_mismatch"}
    assert scan(data, "--stated-size=scale").scene == {"a.jpg": [("cat", 2, 1, 10, 5)]}
    assert scan(data, "--stated-size=ignore").scene == {"a.jpg": [CAT]}
    assert scan(data, "--stated-size=ignore", "--pixel-origin=1").scene == {"a.jpg": [("cat", 3, 1, 20, 10)]}


def bright_box(pixels):
    rows, columns = (np.flatnonzero((pixels[..., 0] > 127).any(axis=axis)) for axis in (1, 0))
    return columns[0], rows[0], columns[-1] + 1, rows[-1] + 1


@pytest.mark.parametrize(
    "resize", ["", "--max-side=60", *(f"--resize=50x70 --resize-mode={m}" for m in ("stretch", "crop", "pad"))]
)
@pytest.mark.parametrize("drawn_on", ["stored", "upright"])
def test_boxes_stay_on_their_objects(data, resize, drawn_on):
    pixels = np.zeros((80, 120, 3), np.uint8)
    pixels[10:45, 20:70] = 255
    for orientation in range(1, 9):
        exif, file = Image.Exif(), io.BytesIO()
        exif[0x0112] = orientation
        Image.fromarray(pixels).save(file, "JPEG", exif=exif, quality=95)
        seen = pixels if drawn_on == "stored" else np.asarray(ImageOps.exif_transpose(Image.open(file)))
        put(data / f"{orientation}.jpg", file.getvalue())
        put(data / f"{orientation}.xml", voc_xml([("cat", *bright_box(seen))], seen.shape[1::-1]))
    found = scan(data, *resize.split(), f"--boxes-drawn-on={drawn_on}")
    assert len(found.scene) == 8
    for [(_, *box)], image in zip(found.scene.values(), read_blobs(found.table["image"]), strict=True):
        np.testing.assert_allclose(box, bright_box(np.asarray(Image.open(io.BytesIO(image)))), atol=0.75)
    if not resize:  # the stated size tells a quarter turn, but no half turn or mirror
        assert scan(data).rejects == dict.fromkeys(["2.jpg", "3.jpg", "4.jpg"], "ambiguous_orientation")


def test_a_crop_cuts_and_drops_boxes_and_scales_areas(data):
    whole = json.loads(coco_json({"a.jpg": [("cat", 0, 0, 8, 8), ("dog", 20, 0, 40, 20)]}))
    whole["annotations"][1] |= {"area": 100, "iscrowd": 1}
    found = scan(fill(data, ["a.jpg"], {"x.json": json.dumps(whole)}), "--resize=10x10", "--resize-mode=crop")
    example = found.examples["a.jpg"]
    assert found.scene == {"a.jpg": [("dog", 5, 0, 10, 10)]}
    assert (example["cropped_out"], example["cut_by_crop"], example["no_area"]) == (1, 1, 0)
    assert (example["boxes"][0]["area"], example["boxes"][0]["is_crowd"]) == (12.5, 1)


@pytest.mark.parametrize(("ids", "stored"), [((3, 90), (3, 90)), ((0, 5), (1, 6))])
def test_coco_ids_are_kept_or_shifted(data, ids, stored):
    found = scan(fill(data, SCENE, {"x.json": coco_json(SCENE, ids)}))
    assert found.plan.classes == dict(zip(stored, ["cat", "dog"], strict=True))


def test_files_that_disagree_on_ids_stop(data):
    texts = {"train.json": coco_json({"a.jpg": [CAT, DOG]}), "val.json": coco_json({"b.png": [DOG]}, (2, 1))}
    with pytest.raises(DataError, match="--classes cat,dog"):
        scan(fill(data, SCENE, texts))
    assert scan(data, "--classes=cat,dog").scene == SCENE


def test_classes_that_only_boxes_name():
    assert with_found(None, {"b", "a"}, False) == {1: "a", 2: "b"}
    assert with_found(None, {"10", "2"}, False) == {2: "2", 10: "10"}
    assert with_found(None, {"10", "2"}, True) == {3: "2", 11: "10"}
    assert with_found({4: "z"}, {"z", "a"}, False) == {4: "z", 5: "a"}


def test_a_label_map_holds_any_name(tmp_path):
    from google.protobuf import text_encoding

    classes = {1: 'a "b" \\ #c }', 7: "caf\u00e9\n\u732b"}
    text = label_map(classes)
    quoted = [line.partition('"')[2][:-1] for line in text.decode().split("\n") if "name:" in line]
    assert [text_encoding.CUnescape(name).decode() for name in quoted] == list(classes.values())
    assert listed_classes(BoxSettings(classes=str(put(tmp_path / "map.pbtxt", text)))) == classes


def test_voc_in_an_encoding_that_the_parser_lacks_points_to_the_option():
    text = '<?xml version="1.0" encoding="GB2312"?><annotation><object><name>猫</name></object></annotation>'
    with pytest.raises(Unusable, match="see --encoding"):
        read_voc(text.encode("gb2312"), "utf-8")
    assert read_voc(text.encode("gb2312"), "gb2312").names == ["猫"]
