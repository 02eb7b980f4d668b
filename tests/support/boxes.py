"""Writes the same boxes in each annotation format, and reads them back from a data set.

A scene is {image path: [(class, xmin, ymin, xmax, ymax), ...]}, in pixels of an image of SIZE.
"""

import json
import posixpath

from tests.support import image_bytes, put, read_examples, read_json

SIZE = (40, 20)
CLASSES = ["cat", "dog"]


def put_scene(folder, names):
    for name in names:
        put(folder / name, image_bytes(list(name.encode()), SIZE, "JPEG" if name.lower().endswith(".jpg") else "PNG"))


def coco_json(scene, ids=(1, 2), size=SIZE, name=posixpath.basename):
    images = [{"id": n, "file_name": name(path), "width": size[0], "height": size[1]} for n, path in enumerate(scene)]
    boxes = [
        {"image_id": n, "category_id": dict(zip(CLASSES, ids, strict=True)).get(kind, 99), "bbox": [x, y, r - x, b - y]}
        for n, own in enumerate(scene.values())
        for kind, x, y, r, b in own
    ]
    categories = [{"id": id_, "name": kind} for id_, kind in zip(ids, CLASSES, strict=True)]
    return json.dumps({"images": images, "annotations": boxes, "categories": categories})


def voc_xml(boxes, size=SIZE):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(f"<object><name>{k}</name><bndbox>{corners.format(*box)}</bndbox></object>" for k, *box in boxes)
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"


def yolo_text(boxes):
    width, height = SIZE
    return "".join(
        f"{CLASSES.index(k)} {(x + r) / 2 / width} {(y + b) / 2 / height} {(r - x) / width} {(b - y) / height}\n"
        for k, x, y, r, b in boxes
    )


def csv_rows(scene, header="filename,class,xmin,ymin,xmax,ymax"):
    rows = (",".join(map(str, (posixpath.basename(path), *box))) for path, own in scene.items() for box in own)
    return "\n".join([header, *rows])


def stored_boxes(example):
    """As in a scene, in pixels of the stored image."""
    sides = (example["image/width"][0], example["image/height"][0]) * 2
    corners = zip(*(example[f"image/object/bbox/{edge}"] for edge in ("xmin", "ymin", "xmax", "ymax")), strict=True)
    return [
        (name.decode(), *(round(value * side, 2) for value, side in zip(box, sides, strict=True)))
        for name, box in zip(example["image/object/class/text"], corners, strict=True)
    ]


def read_scene(output, split=None):
    return {example["key"][0].decode(): stored_boxes(example) for example in read_examples(output, split)}


def class_ids(output):
    return {name: id_ for id_, name in enumerate(read_json(output, "vocab/label.json")) if name[0] != "<"}
