"""A tiny input for every job, for the tests that hold all jobs to the same contract.

A case fills a folder, and gives the job's options. Its input has at least 20 examples, two splits, and exactly one
unusable input, so its options allow one reject.
"""

import json
import shutil

from PIL import Image

from tests.support import put, put_images, put_mask
from tests.support.archives import pack
from tests.support.boxes import coco_json, put_scene
from tests.support.documents import HEIC, pdf, tiff


def images(folder):
    put_images(folder, [f"{kind}/{n}.{'jpg' if n % 2 else 'png'}" for kind in ("ant", "bee") for n in range(15)])
    put(folder / "ant/broken.jpg", "<html>Not found</html>")
    put(folder / "README.md", "Insects")
    return {"input": folder, "split": "train=0.7,test=0.3", "max_rejects": 1}


def tables(folder):
    put(folder / "shops.csv", "shop,city\nnorth,Oslo\nsouth,Rome\n")
    rows = [f"{n},{['north', 'south'][n % 2]},{n / 4},tag{n % 3}|tag{n % 5}" for n in range(40)]
    put(folder / "sales.csv", "\n".join(["id,shop,price,tags", *rows, rows[3]]))
    config = """
        main: sales
        tables:
          sales:
            file: sales.csv
            key: id
            join: {shops: shop}
            fields:
              - {column: id, type: id}
              - {column: shop, type: embedding}
              - {column: price, type: float}
              - {column: tags, type: embedding, dict: {delimiter: "|"}}
          shops:
            file: shops.csv
            key: shop
            fields: [{column: shop, type: text}, {column: city, type: one_hot_dense}]
    """
    options = {"config": put(folder / "config.yaml", config), "split": "train=0.7,test=0.3", "max_rejects": 1}
    return {"input": folder, **options}


def movielens(folder):
    put(folder / "movies.dat", "1::Café (1999)::Drama|War\n5::Up (2009)::Comedy\n".encode("latin-1"))
    put(folder / "users.dat", "".join(f"{user}::{'FM'[user % 2]}::25::{user % 3}::01234\n" for user in range(20)))
    ratings = [f"{user}::{movie}::{user % 5 + 1}::{978300000 + user}\n" for user in range(20) for movie in (1, 5)]
    put(folder / "ratings.dat", "".join(ratings) + "1::404::3::978300000\n")
    return {"input": folder, "split": "train=0.7,test=0.3", "max_rejects": 1}


def segmentation(folder):
    put(folder / "class_dict.csv", "name,r,g,b\nRoad,128,64,128\nVoid,0,0,0\n")
    for n in range(24):
        split = "train" if n % 3 else "val"
        put_images(folder, [f"{split}/{n}.png"])
        put_mask(folder / f"{split}_labels/{n}_L.png", seed=n, colours=[(128, 64, 128), (0, 0, 0)])
    put(folder / "train/stack.tif", tiff([60, 180]))
    put(folder / "train_labels/stack_L.tif", tiff([Image.new("RGB", (12, 8), (128, 64, 128))] * 2))
    put_images(folder, ["train/orphan.png"])
    return {"input": folder, "max_rejects": 1}


def detection(folder):
    for split, count in (("train", 18), ("valid", 6)):
        boxes = [("cat", 4, 2, 20, 10), ("dog", 10, 5, 41, 20)]
        scene = {f"{split}/{n}.{'jpg' if n % 2 else 'png'}": boxes[: n % 3] for n in range(count)}
        put_scene(folder, scene)
        missing = {"valid/gone.jpg": boxes} if split == "valid" else {}
        put(folder / split / "_annotations.coco.json", coco_json(scene | missing, ids=(1, 3)))
    return {"input": folder, "max_rejects": 1}


def pages(folder):
    put_images(folder, [f"box{n % 2}/letter{n}.{page:03}.png" for n in range(12) for page in (1, 2, 3)])
    put(folder / "box0/empty.001.png", "")
    put(folder / "box0/report.pdf", pdf([b"BT /F 200 Tf 20 50 Td (A) Tj ET", 40, 80]))
    put(folder / "box1/fax.tif", tiff([120, 160]))
    put(folder / "box1/phone.001.heic", HEIC)
    return {"input": folder, "resize": "10x14", "split": "train=0.6,test=0.4", "max_rejects": 1}


def webpages(folder):
    for kind, other in (("Arts", "Sports"), ("Sports", "Arts")):
        pages = []
        for n in range(15):
            links = [{"r_id": i, "r_url": f"http://{other}{i}.example/", "r_html": "a b"} for i in range(n % 5)]
            pages.append({"id": n, "url": f"http://{kind}{n}.example", "html": f"<p>a {kind} {n}", "relatives": links})
        put(folder / kind / "0.json", json.dumps(pages))
    put(folder / "Arts/more.jsonl", '{"id": 99, "url": "http://cut.example/", "html": "<p>a\n')
    for kind, suffix in (("Arts", ".tar.gz"), ("Sports", ".zip")):  # so that every runner and store meets archives
        pack(folder / kind, folder / f"{kind}{suffix}", top="")
        shutil.rmtree(folder / kind)
    vectors = put(folder / "vectors.txt", "a 1 2 3\nb 4 5 6\narts 7 8 9\n")
    return {"input": folder, "vectors": vectors, "html_len": 4, "max_relatives": 3, "max_rejects": 1}


CASES = {
    "images": images,
    "webpages": webpages,
    "tables": tables,
    "movielens": movielens,
    "segmentation": segmentation,
    "pages": pages,
    "detection": detection,
}


def as_flags(options):
    return [f"--{name}={value}" for name, value in options.items()]
