"""Miniatures of well-known data sets, by their headings in docs/recipes.md.

Each gives its files, and what the records must say for each key: its split (None for any) and label, mask or boxes.
A file is None for a photo, text, or the values that a mask has.
"""

import io
import json

import numpy as np
from PIL import Image

from . import put, put_images
from .boxes import coco_json, voc_xml

PUBLISHED = {}


def published(heading):
    return lambda function: PUBLISHED.setdefault(heading, function)


def mask_pixels(values):
    return np.resize(np.array(values, np.uint8), (8, 12))


def write_files(folder, files):
    for name, content in files.items():
        if content is None:
            put_images(folder, [name])
        elif isinstance(content, str):
            put(folder / name, content)
        else:
            buffer = io.BytesIO()
            Image.fromarray(mask_pixels(content)).save(buffer, "GIF" if name.endswith(".gif") else "PNG")
            put(folder / name, buffer.getvalue())
    return folder


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def under(folder, expected, more=()):
    return {f"{folder}/{name}": content for name, content in (dict.fromkeys(expected) | dict(more)).items()}, expected


def pairs(folder, rows, more=()):
    """From each image's name, its mask's name and values, its split, and the ids if they are not those values."""
    expected = {image: (split, ids[0] if ids else values) for image, _, values, split, *ids in rows}
    return under(folder, expected, {mask: values for _, mask, values, *_ in rows if mask} | dict(more))


@published("Tiny ImageNet")
def _():
    expected = {f"train/n0{c}/images/n0{c}_{i}.JPEG": ("train", f"n0{c}") for c in range(2) for i in range(2)}
    expected |= {f"val/images/val_{i}.JPEG": ("val", f"n0{1 - i}") for i in range(2)}
    more = {"val/val_annotations.txt": lines("val_0.JPEG\tn01\t0\t3\t9\t9", "val_1.JPEG\tn00\t0\t3\t9\t9")}
    more |= {"train/n00/n00_boxes.txt": lines("n00_0.JPEG\t0\t1\t9\t9"), "wnids.txt": lines("n00", "n01")}
    return under("tiny-imagenet-200", expected | {"test/images/test_0.JPEG": ("test", "")}, more)


@published("GTSRB")
def _():
    expected = {f"Final_Training/Images/0000{c}/00000_00000.ppm": ("train", f"0000{c}") for c in range(2)}
    head = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId"
    more = {"GT-final_test.csv": lines(head, "00000.ppm;53;54;6;5;48;49;1")}
    more["Final_Training/Images/00000/GT-00000.csv"] = lines(head, "00000_00000.ppm;53;54;6;5;48;49;0")
    return under("GTSRB", expected | {"Final_Test/Images/00000.ppm": ("test", "00001")}, more)


@published("Food-101")
def _():
    expected = {f"images/{c}/{n}.jpg": (s, c) for c in ("pho", "ramen") for n, s in ((17, "train"), (23, "test"))}
    more = {"meta/train.txt": lines("pho/17", "ramen/17"), "meta/test.txt": lines("pho/23", "ramen/23")}
    return under("food-101", expected, more | {"meta/classes.txt": lines("pho", "ramen")})


@published("CUB-200-2011")
def _():
    names = [f"{c}/{c[4:]}_000{i}.jpg" for c in ("001.Albatross", "002.Auklet") for i in range(2)]
    files = {f"images/{name}": None for name in names} | {
        "images.txt": lines(*(f"{n} {name}" for n, name in enumerate(names, 1))),
        "train_test_split.txt": lines("1 1", "2 0", "3 1", "4 0"),
        "classes.txt": lines("1 001.Albatross", "2 002.Auklet"),
    }
    expected = {name: (("train", "test")[n % 2], name.partition("/")[0]) for n, name in enumerate(names)}
    return under("CUB_200_2011", {}, files)[0], expected


@published("Places365")
def _():
    return under("data_256", {f"{c[0]}/{c}/00000001.jpg": (None, c) for c in ("attic", "arena/hockey", "barn")})


@published("Omniglot")
def _():
    parts = ("background", "train", "Greek/character01"), ("evaluation", "test", "Tibetan/character01")
    return under("omniglot", {f"images_{part}/{c}/0394_01.png": (split, c) for part, split, c in parts})


def _pets():
    names = {f"{breed}_{n}": (s, breed) for breed in ("Bengal", "shiba_inu") for n, s in ((1, "train"), (20, "test"))}
    more = {f"annotations/trimaps/{name}.png": [1, 2, 3] for name in names}
    for file, wanted in (("trainval", "train"), ("test", "test")):
        more[f"annotations/{file}.txt"] = lines(*(f"{name} 1 1 1" for name, (s, _) in names.items() if s == wanted))
    return names, more | {"images/Bengal_1.mat": "MATLAB"}


@published("Oxford-IIIT Pet, breeds")
def _():
    names, more = _pets()
    return under("oxford-iiit-pet", {f"images/{name}.jpg": value for name, value in names.items()}, more)


@published("Oxford-IIIT Pet, trimaps")
def _():
    names, more = _pets()
    return under(
        "oxford-iiit-pet", {f"images/{name}.jpg": (split, [1, 2, 3]) for name, (split, _) in names.items()}, more
    )


@published("Dogs vs. Cats")
def _():
    expected = {f"train/{c}.0.jpg": ("train", c) for c in ("cat", "dog")} | {"test1/1.jpg": ("test", "")}
    return under("dogs-vs-cats", expected, {"sampleSubmission.csv": lines("id,label", "1,0")})


@published("Intel scenes")
def _():
    expected = {f"seg_{s}/seg_{s}/{c}/1.jpg": (s, c) for s in ("train", "test") for c in ("sea", "forest")}
    return under("intel", expected, {"seg_pred/seg_pred/3.jpg": None})


@published("Market-1501")
def _():
    expected = {
        f"bounding_box_{s}/{who}_c1s1_000451_03.jpg": (s, who) for s, who in (("train", "0002"), ("test", "0001"))
    }
    return under(
        "Market-1501", expected, dict.fromkeys(["query/0001_c1s1_1_0.jpg", "bounding_box_test/-1_c1s1_1_0.jpg"])
    )


@published("HAM10000")
def _():
    expected = {f"HAM10000_images_part_{n}/ISIC_002{n}.jpg": (None, c) for n, c in ((1, "bkl"), (2, "nv"))}
    rows = (
        "lesion_id,image_id,dx,dx_type,age,sex",
        "HAM_1,ISIC_0021,bkl,histo,80.0,male",
        "HAM_2,ISIC_0022,nv,histo,,female",
    )
    return under("ham10000", expected, {"HAM10000_metadata.csv": lines(*rows)})


@published("A Hugging Face image folder")
def _():
    labels = {"train": ("cat", "dog"), "test": ("dog", "cat")}
    more = {
        f"{split}/metadata.jsonl": lines(
            *(json.dumps({"file_name": f"{n}.png", "label": c}) for n, c in enumerate(own))
        )
        for split, own in labels.items()
    }
    return under("imagefolder", {f"{s}/{n}.png": (s, c) for s, own in labels.items() for n, c in enumerate(own)}, more)


@published("A Roboflow multi-label export")
def _():
    expected = {"train/a_jpg.rf.1.jpg": ("train", "dry, wet leaf"), "valid/b_jpg.rf.2.jpg": ("val", "wet leaf")}
    head = "filename, dry, wet leaf"
    more = {
        "train/_classes.csv": lines(head, "a_jpg.rf.1.jpg, 1, 1"),
        "valid/_classes.csv": lines(head, "b_jpg.rf.2.jpg, 0, 1"),
    }
    return under("roboflow", expected, more | {"README.roboflow.txt": "Exported."})


@published("CelebA")
def _():
    expected = {"000001.jpg": (None, "Young"), "000002.jpg": (None, "Bald, Young")}
    table = lines("image_id,Bald,Young", "000001.jpg,-1,1", "000002.jpg,1,1")
    return under("celeba/img_align_celeba", expected)[0] | {"celeba/list_attr_celeba.csv": table}, expected


@published("NIH ChestX-ray14")
def _():
    expected = {
        "images_001/images/01_000.png": ("train", "Hernia|Mass"),
        "images_002/images/02_000.png": ("test", "Mass"),
    }
    rows = "Image Index,Finding Labels,Follow-up #,Patient ID,", "01_000.png,Hernia|Mass,0,1,", "02_000.png,Mass,0,2,"
    more = {"Data_Entry_2017.csv": lines(*rows), "train_val_list.txt": "01_000.png", "test_list.txt": "02_000.png"}
    return under("nih", expected, more)


@published("UTKFace")
def _():
    return under("UTKFace", {f"{age}_0_0_20170112.jpg.chip.jpg": (None, age) for age in ("1", "104")})


@published("Flickr8k")
def _():
    expected = {"Images/10_a.jpg": (None, "A dog runs .\nA dog , wet ."), "Images/11_b.jpg": (None, "Two girls .")}
    rows = "image,caption", "10_a.jpg,A dog runs .", '10_a.jpg,"A dog , wet ."', "11_b.jpg,Two girls ."
    return under("flickr8k", expected, {"captions.txt": lines(*rows)})


@published("ICDAR 2015 words")
def _():
    expected = {"word_1.png": (None, "Genaxis Theatre"), "word_2.png": (None, "10.00"), "word_3.png": (None, "a, b")}
    rows = (f'{name}, "{text}"\r' for name, (_, text) in expected.items())
    return under("icdar", expected, {"gt.txt": "\ufeff" + lines(*rows)})


@published("UW3 text lines")
def _():
    expected = {"train/010001.bin.png": ("train", 'He said, "10.00"'), "test/010001.bin.png": ("test", "as we said")}
    return under(
        "uw3", expected, {name.replace("bin.png", "gt.txt"): text + "\n" for name, (_, text) in expected.items()}
    )


@published("Cityscapes")
def _():
    stems = {"train/aachen/aachen_000000_000019": "train", "val/lindau/lindau_000000_000019": "val"}
    rows = [
        (f"leftImg8bit/{s}_leftImg8bit.png", f"gtFine/{s}_gtFine_labelIds.png", [7, 8, 11], split)
        for s, split in stems.items()
    ]
    more = {f"gtFine/{stem}_gtFine_{kind}.png": [1, 2] for stem in stems for kind in ("color", "instanceIds")}
    return pairs("cityscapes", rows, more | {f"gtFine/{stem}_gtFine_polygons.json": "{}" for stem in stems})


@published("ADE20K, the scene parsing set")
def _():
    parts = ("training", "train"), ("validation", "val")
    rows = [
        (f"images/{f}/ADE_{s}_00000001.jpg", f"annotations/{f}/ADE_{s}_00000001.png", [0, 1, 2], s, [255, 0, 1])
        for f, s in parts
    ]
    table = lines("Idx\tRatio\tTrain\tVal\tName", "1\t0.15\t11\t4\twall", "2\t0.1\t6\t3\tbuilding, edifice")
    return pairs("ADEChallengeData2016", rows, {"objectInfo150.txt": table})


@published("Pascal VOC")
def _():
    parts = ("2007_1", "train"), ("2007_2", "val")
    rows = [(f"VOC2012/JPEGImages/{n}.jpg", f"VOC2012/SegmentationClass/{n}.png", [0, 1, 2, 255], s) for n, s in parts]
    more = {f"VOC2012/ImageSets/Segmentation/{split}.txt": lines(name) for name, split in parts}
    more |= {
        "VOC2012/ImageSets/Segmentation/trainval.txt": lines("2007_1", "2007_2"),
        "VOC2012/JPEGImages/2008_3.jpg": None,
    }
    return pairs("VOCdevkit", rows, more | {"VOC2012/SegmentationObject/2007_1.png": [0, 3]})


@published("labelme's VOC export")
def _():
    more = {"SegmentationClassVisualization/a.jpg": None, "SegmentationClass/a.npy": "NUMPY"}
    more["class_names.txt"] = lines("_background_", "cat", "dog")
    return pairs("data_dataset_voc", [("JPEGImages/a.jpg", "SegmentationClassPNG/a.png", [0, 2], None)], more)


@published("Carvana")
def _():
    rows = [
        (f"train/{car}_01.jpg", f"train_masks/{car}_01_mask.gif", [0, 255], None, [0, 1])
        for car in ("00087a", "0de66b")
    ]
    return pairs("carvana", rows, {"test/0004d4_01.jpg": None, "train_masks.csv": "img,rle_mask"})


@published("Folders of frames and masks")
def _():
    names = "{0}_frames/{0}/{0}_frame_001.png", "{0}_masks/{0}/{0}_mask_001.png"
    return pairs("frames", [(*(n.format(s) for n in names), ids, s) for s, ids in (("train", [0, 1]), ("val", [1, 2]))])


@published("DRIVE")
def _():
    parts = ("training", "train", 21), ("test", "test", "01")
    rows = [
        (f"{f}/images/{n}_{f}.tif", f"{f}/1st_manual/{n}_manual1.gif", [0, 0, 255], s, [0, 0, 1]) for f, s, n in parts
    ]
    return pairs("DRIVE", rows, {f"{f}/mask/{n}_{f}_mask.gif": [0, 255, 255] for f, _, n in parts})


@published("MVTec AD")
def _():
    rows = [(f"{split}/good/000.png", None, [0], split) for split in ("train", "test")]
    return pairs("bottle", [*rows, ("test/crack/000.png", "ground_truth/crack/000_mask.png", [0, 255], "test", [0, 1])])


@published("Data Science Bowl 2018")
def _():
    rows = [("0a7d/images/0a7d.png", "0a7d/masks/1b.png", [255, 0, 0], None, [1, 0, 1])]
    rows += [("ff3e/images/ff3e.png", "ff3e/masks/9c.png", [0, 255], None, [0, 1])]
    return pairs("stage1_train", rows, {"0a7d/masks/e2.png": [0, 0, 255]})


@published("DeepGlobe roads")
def _():
    return pairs("deepglobe/train", [(f"{n}_sat.jpg", f"{n}_mask.png", [0, 255], None, [0, 1]) for n in (104, 100034)])


@published("ISIC 2018, task 1")
def _():
    names = "ISIC2018_Task1-2_{0}_Input/ISIC_{1}.jpg", "ISIC2018_Task1_{0}_GroundTruth/ISIC_{1}_segmentation.png"
    parts = ("Training", "0000000", "train"), ("Validation", "0012255", "val")
    return pairs("isic", [(*(name.format(f, n) for name in names), [0, 255], s, [0, 1]) for f, n, s in parts])


@published("DAVIS")
def _():
    videos = "bear", "boat", "camel", "dog", "drift", "goat"
    rows = [
        (f"JPEGImages/480p/{v}/00000.jpg", f"Annotations/480p/{v}/00000.png", [0, 1, n], None)
        for n, v in enumerate(videos)
    ]
    return pairs("DAVIS", rows)


@published("COCO 2017")
def _():
    boxes = {"train": [("cat", 1, 2, 6, 8)], "val": [("dog", 0, 0, 3, 4)]}
    more = {"test2017/3.jpg": None, "annotations/image_info_test2017.json": coco_json({"3.jpg": []})}
    for split, own in boxes.items():
        more[f"annotations/instances_{split}2017.json"] = coco_json({"1.jpg": own}, (17, 18), (12, 8))
        more[f"annotations/person_keypoints_{split}2017.json"] = coco_json({"1.jpg": []})
    return under("coco", {f"{split}2017/1.jpg": (split, own) for split, own in boxes.items()}, more)


@published("Pascal VOC boxes")
def _():
    names = {"train": "2008_000008", "val": "2008_000002"}
    more = {f"Annotations/{name}.xml": voc_xml([("cat", 1, 2, 12, 8)], (12, 8)) for name in names.values()}
    more |= {f"ImageSets/{task}/{split}.txt": lines(names[split]) for split in names for task in ("Main", "Action")}
    more |= {"SegmentationObject/2008_000008.png": [0, 1], "JPEGImages/2012_000003.jpg": None}
    expected = {f"JPEGImages/{name}.jpg": (split, [("cat", 0, 1, 12, 8)]) for split, name in names.items()}
    return under("VOCdevkit/VOC2012", expected, more)


@published("A YOLO export")
def _():
    folders = {"train": "train", "valid": "val", "test": "test"}
    more = {f"{folder}/labels/a_jpg.rf.0f.txt": "1 0.5 0.5 0.5 0.5" for folder in folders}
    more["data.yaml"] = lines(*(f"{split}: ../{folder}/images" for folder, split in folders.items()), "names: [a, b]")
    expected = {f"{folder}/images/a_jpg.rf.0f.jpg": (split, [("b", 3, 2, 9, 6)]) for folder, split in folders.items()}
    return under("export", expected, more | {"README.roboflow.txt": "Exported"})


@published("Global Wheat")
def _():
    more = {"train.csv": lines("image_id,width,height,bbox,source", 'b6ab,12,8,"[2.0, 1.0, 5.0, 4.0]",usask_1')}
    more |= {"test/2fd8.jpg": None, "sample_submission.csv": lines("image_id,PredictionString", "2fd8,1.0 0 0 5 5")}
    expected = {"train/b6ab.jpg": ("train", [("object", 2, 1, 7, 5)]), "train/00b5.jpg": ("train", [])}
    return under("global-wheat-detection", expected, more)
