"""Builds the benchmark inputs, seeded, from the third-party files in --data or $SHARDWRIGHT_TEST_DATA.

    python benchmarks/workloads.py NAME FOLDER [--scale 1.0] [--seed 0] [--data FOLDER]

Needs numpy, pillow, pyarrow and opencv-python-headless. Full size is the size of the real data set.
"""

import argparse
import csv
import json
import os
import shutil
import string
from pathlib import Path

import cv2
import numpy as np

DATA = Path(os.environ.get("SHARDWRIGHT_TEST_DATA", ""))
CATEGORIES = ["Arts", "Business", "Computers", "Health", "Sports"]


def crop(rng, image, height, width):
    """A random part of `image`, resized to height x width."""
    h, w = image.shape[:2]
    top, left = rng.integers(h // 6 + 1), rng.integers(w // 6 + 1)
    part = image[top : h - rng.integers(h // 6 + 1), left : w - rng.integers(w // 6 + 1)]
    return cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA)


def load(pattern, flag=cv2.IMREAD_COLOR):
    images = (cv2.imread(str(p), flag) for p in sorted(DATA.glob(pattern)))
    return [image for image in images if image is not None]


def captchas(rng, out, scale):
    """300,000 JPEGs of 120x40, named LABEL_HEX.jpg."""
    grounds = [crop(rng, p, 40, 120) // 2 + 120 for p in load("photos/*/*.jpg")]
    alphabet = list(string.ascii_lowercase + string.digits)
    for i in range(int(300_000 * scale)):
        label = "".join(rng.choice(alphabet, 5))
        image = grounds[i % len(grounds)].copy()
        cv2.putText(image, label, (int(rng.integers(2, 16)), 29), 0, 0.9, (30, 20, 60), 2)
        cv2.imwrite(str(out / f"{label}_{rng.bytes(8).hex()}.jpg"), image, [1, 80])


def photos(rng, out, scale):
    """20,000 JPEGs of 500x375 in 20 class folders."""
    sources = load("photos/*/*.jpg")
    for i in range(int(20_000 * scale)):
        folder = out / f"class{i % 20:02}"
        folder.mkdir(exist_ok=True)
        image = crop(rng, sources[rng.integers(len(sources))], 375, 500)
        cv2.imwrite(str(folder / f"{i:06}.jpg"), image, [1, 92])


def coco(rng, out, scale):
    """20,000 JPEGs of 500x375 with a COCO file: 80 classes, about 7 boxes to an image, each with a polygon."""
    sources, images, boxes = load("photos/*/*.jpg"), [], []
    (out / "train2017").mkdir()
    (out / "annotations").mkdir()
    for i in range(int(20_000 * scale)):
        image = crop(rng, sources[rng.integers(len(sources))], 375, 500)
        cv2.imwrite(str(out / f"train2017/{i:012}.jpg"), image, [1, 92])
        images.append({"id": i, "file_name": f"{i:012}.jpg", "width": 500, "height": 375})
        for _ in range(rng.poisson(7.3)):
            x, y, w, h = rng.uniform([0, 0, 4, 4], [300, 200, 200, 175]).round(2).tolist()
            outline = rng.uniform([x, y], [x + w, y + h], (24, 2)).round(2).ravel().tolist()
            box = {"id": len(boxes), "image_id": i, "category_id": int(rng.integers(1, 81)), "bbox": [x, y, w, h]}
            boxes.append(box | {"area": round(w * h / 2, 2), "iscrowd": 0, "segmentation": [outline]})
    classes = [{"id": i, "name": f"class{i}"} for i in range(1, 81)]
    whole = {"images": images, "annotations": boxes, "categories": classes}
    (out / "annotations/instances_train2017.json").write_text(json.dumps(whole))


def pages(rng, out, scale):
    """12,466 documents of about 58,600 grey 280x280 pages, named DOC.NNN.png."""
    sources = [crop(rng, s, 400, 400) for s in load("scans/*.png", cv2.IMREAD_GRAYSCALE)]
    for doc in range(int(12_466 * scale)):
        folder = out / f"box{doc // 500:03}"
        folder.mkdir(exist_ok=True)
        for page in range(1, 2 + rng.poisson(3.7)):
            image = crop(rng, sources[rng.integers(len(sources))], 280, 280)
            cv2.imwrite(str(folder / f"doc{doc:05}.{page:03}.png"), image, [16, 6])


def camvid(rng, out, scale):
    """701 pairs of 960x720 image and colour mask."""
    frames = sorted(DATA.glob("camvid/train/*.png"))
    shutil.copyfile(DATA / "camvid/class_dict.csv", out / "class_dict.csv")
    for split, count in {"train": 369, "val": 100, "test": 232}.items():
        (out / split).mkdir()
        (out / f"{split}_labels").mkdir()
        for i in range(max(1, int(count * scale))):
            frame = frames[rng.integers(len(frames))]
            mask = DATA / f"camvid/train_labels/{frame.stem}_L.png"
            shift = tuple(rng.integers(1, 700, 2))
            name = f"{split}{i:04}"
            for source, target in ((frame, f"{split}/{name}.png"), (mask, f"{split}_labels/{name}_L.png")):
                cv2.imwrite(str(out / target), np.roll(cv2.imread(str(source)), shift, (0, 1)), [16, 4])


def movielens(rng, out, scale):
    """The ml-1m layout (Latin-1, '::'): 10 million ratings, real titles, made-up users."""
    ids = []
    with open(DATA / "ml-latest-small/movies.csv", encoding="utf-8", newline="") as source:
        with open(out / "movies.dat", "w", encoding="latin-1", errors="replace") as movies:
            for movie, title, genres in list(csv.reader(source))[1:]:
                if title.endswith(")") and title[-5:-1].isdigit() and title[-6] == "(":
                    movies.write(f"{movie}::{title}::{genres}\n")
                    ids.append(int(movie))
    shutil.copyfile(DATA / "meta_config.json", out / "meta_config.json")
    with open(out / "users.dat", "w") as users, open(out / "ratings.dat", "w") as ratings:
        for user in range(1, int(60_400 * scale) + 1):
            age = rng.choice([1, 18, 25, 35, 45, 50, 56])
            users.write(f"{user}::{rng.choice(['F', 'M'])}::{age}::{rng.integers(21)}::{rng.integers(99999):05}\n")
            count = min(20 + int(rng.exponential(146)), len(ids))
            rows = zip(
                rng.choice(ids, count, replace=False).tolist(),
                rng.integers(1, 6, count).tolist(),
                rng.integers(956_703_932, 1_046_454_590, count).tolist(),
            )
            ratings.write("".join(f"{user}::{m}::{r}::{t}\n" for m, r, t in rows))


def history(rng, out, scale):
    """The same ratings, and a config that keeps the 5-core of those of 4 and more, each with its last 20 movies."""
    movielens(rng, out, scale)
    fields = [
        {"name": "user", "pos": 0, "type": "id", "index": "user_index"},
        {"name": "movie", "pos": 1, "type": "id", "index": "movie_index"},
        {"name": "rating", "pos": 2, "type": "int"},
        {"name": "time", "pos": 3, "type": "timestamp", "unit": "s"},
        {"name": "history", "type": "history", "of": "movie_index", "by": "user", "length": 20},
    ]
    ratings = {"file": {"name": "ratings.dat", "delimiter": "::"}, "fields": fields}
    ratings |= {"where": "rating >= 4", "k_core": {"user": 5, "movie": 5}}
    (out / "config.json").write_text(json.dumps({"main": "ratings", "tables": {"ratings": ratings}}))


def webpages(rng, out, scale):
    """12,500 pages in 5 categories, each linking to up to 8 others."""
    shutil.copyfile(DATA / "glove.6B.50d.txt", out / "vectors.txt")
    rows = (DATA / "glove.6B.50d.txt").read_bytes().splitlines()
    words = [w.decode() for w in (row.split(b" ")[0] for row in rows) if w.isalpha()] + ["zzunknown"] * 99
    words = np.array(words)
    per_category = int(2500 * scale)
    directory = {}

    def text():
        return " ".join(words[rng.integers(len(words), size=rng.integers(60, 300))])

    def relative(i):
        known = f"{rng.choice(CATEGORIES).lower()}{rng.integers(per_category)}"
        host = known if rng.random() < 0.4 else f"other{rng.integers(10**6)}"
        return {"r_id": i, "r_url": f"http://{host}.example/", "r_html": text()}

    for category in CATEGORIES:
        urls = [f"http://{category.lower()}{i}.example/" for i in range(per_category)]
        directory[category] = [{"id": i, "url": u, "title": "", "desc": ""} for i, u in enumerate(urls)]
        folder = out / "html" / category
        folder.mkdir(parents=True)
        for start in range(0, per_category, 500):
            batch = [
                {"id": i, "url": urls[i], "html": text(), "relatives": [relative(j) for j in range(rng.integers(9))]}
                for i in range(start, min(start + 500, per_category))
            ]
            (folder / f"{start // 500}.json").write_text(json.dumps(batch))
    (out / "dmoz.json").write_text(json.dumps(directory))


def events(rng, scale):
    """3 million events with two token columns, one of them nested, a list of ids and an embedding, in parts."""
    import pyarrow as pa

    for _ in range(12):
        rows = max(10, int(250_000 * scale))
        ends = np.append(0, np.cumsum(rng.integers(0, 10, rows)))
        countries = np.array([a + b for a in string.ascii_uppercase[:10] for b in string.ascii_uppercase[:10]])
        columns = {
            "user": np.char.add("u", rng.integers(100_000, size=rows).astype(str)),
            "item_id": rng.integers(1_000_000, size=rows),
            "rating": rng.integers(1, 11, rows) / 2,
            "time": rng.integers(1_600_000_000, 1_700_000_000, rows),
            "geo": pa.StructArray.from_arrays([pa.array(rng.choice(countries, rows))], ["country"]),
            "seen": pa.ListArray.from_arrays(ends, rng.integers(1_000_000, size=ends[-1])),
            "vector": pa.ListArray.from_arrays(np.arange(rows + 1) * 8, rng.normal(size=rows * 8).round(4)),
        }
        yield pa.table(columns)


def write_events_config(out, name):
    fields = [
        {"column": "user", "type": "embedding"},
        {"column": "item_id", "type": "id"},
        {"column": "rating", "type": "float"},
        {"column": "time", "type": "timestamp"},
        {"column": "geo.country", "type": "embedding"},
        {"column": "seen", "type": "int", "list": True},
        {"column": "vector", "type": "float", "list": {"length": 8}},
    ]
    config = {"main": "events", "tables": {"events": {"file": name, "fields": fields}}}
    (out / "config.json").write_text(json.dumps(config))


def jsonl(rng, out, scale):
    with open(out / "events.jsonl", "w") as file:
        for part in events(rng, scale):
            file.writelines(json.dumps(row) + "\n" for row in part.to_pylist())
    write_events_config(out, "*.jsonl")


def parquet(rng, out, scale):
    import pyarrow as pa
    import pyarrow.parquet

    pyarrow.parquet.write_table(pa.concat_tables(events(rng, scale)), out / "events.parquet")
    write_events_config(out, "*.parquet")


if __name__ == "__main__":
    builders = {
        f.__name__: f for f in (captchas, photos, coco, pages, camvid, movielens, history, webpages, jsonl, parquet)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=builders)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, default=DATA)
    args = parser.parse_args()
    DATA = args.data
    if not (DATA / "photos").is_dir():
        parser.error("name the folder of third-party files with --data or $SHARDWRIGHT_TEST_DATA")
    args.folder.mkdir(parents=True)
    builders[args.name](np.random.default_rng(args.seed), args.folder, args.scale)
