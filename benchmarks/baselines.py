"""What a user would run instead: the yardsticks for every speed figure.

    python benchmarks/baselines.py STYLE WORKLOAD INPUT OUTPUT

  script  one process and TensorFlow's writer: the usual conversion script
  pool    the same on every core with multiprocessing, with a lookup table for masks
  beam    the textbook pipeline: one element per record into WriteToTFRecord, on every core
  tfds    a TensorFlow Datasets builder (captchas, photos, photos256, pages)
  tft     tf.Transform vocabularies over the joined rows (movielens)
  arrow   an expert's script: Arrow columns into tfx_bsl's C++ encoder, on every core (movielens, jsonl, parquet)
  lean    every core decodes each image and writes with the tfrecord package, without TensorFlow (coco)
  unzip   `unzip`, then every core writes records with the small tfrecord package, without TensorFlow (zipped-*)
  polars  Polars filters and sorts, and tfx_bsl encodes on every core (history)

WORKLOAD is a name from workloads.py. `photos256` resizes `photos` to 256x256 JPEGs of quality 90.
`captchas+decode` and `photos+decode` also decode each file to prove that it is whole.
"""

import collections
import csv
import json
import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
from functools import cache, partial

os.environ.update(NO_GCE_CHECK="true", TF_CPP_MIN_LOG_LEVEL="3")

import cv2
import numpy as np
from PIL import Image

cv2.setNumThreads(0)
CORES = len(os.sched_getaffinity(0))


@cache
def tf():
    import tensorflow

    return tensorflow


def example(**values):
    train, features = tf().train, {}
    for name, value in values.items():
        if isinstance(value, bytes):
            features[name] = train.Feature(bytes_list=train.BytesList(value=[value]))
        elif isinstance(value, tuple):
            features[name] = train.Feature(float_list=train.FloatList(value=value[0]))
        else:
            ints = value if isinstance(value, list) else [value]
            features[name] = train.Feature(int64_list=train.Int64List(value=ints))
    return train.Example(features=train.Features(feature=features)).SerializeToString()


def files(root):
    return [os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names]


def image_fields(path, workload):
    with open(path, "rb") as file:
        data = file.read()
    if workload.endswith("+decode"):
        assert cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) is not None
    if workload == "photos256":
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        pixels = cv2.resize(pixels, (256, 256), interpolation=cv2.INTER_AREA)
        data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
    folder, name = path.split("/")[-2:]
    label = name.partition("_")[0] if workload.startswith("captchas") else folder
    return {"image": data, "label": label.encode()}


def page_fields(path):
    pixels = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    label = int(not path.endswith(".001.png"))
    return {"height": 280, "width": 280, "channels": 1, "image_raw": pixels.tobytes(), "label": label}


def balanced_pages(root):
    paths = files(root)
    first = [p for p in paths if p.endswith(".001.png")]
    return first + [p for p in paths if not p.endswith(".001.png")][: len(first)]


def rows(root, name):
    with open(f"{root}/{name}.dat", encoding="latin-1") as file:
        return [line.rstrip("\n").split("::") for line in file]


@cache
def movie_and_user_fields(root):
    letters, genres = {}, {}
    movies = [
        (
            key,
            [letters.setdefault(c, len(letters)) for c in title[:-6].strip()],
            [genres.setdefault(g, len(genres)) for g in kinds.split("|")],
        )
        for key, title, kinds in rows(root, "movies")
    ]
    users = rows(root, "users")
    ages, jobs = (sorted({u[i] for u in users}) for i in (2, 3))
    return (
        {k: {"title": t, "genres": ([float(i in g) for i in range(len(genres))],)} for k, t, g in movies},
        {u[0]: {"gender": int(u[1] == "M"), "age": ages.index(u[2]), "occupation": jobs.index(u[3])} for u in users},
    )


def rating_fields(line, root):
    movies, users = movie_and_user_fields(root)
    user, movie, rating, time = line.split("::")
    own = {"user_id": int(user), "movie_id": int(movie), "rating": ([float(rating)],), "timestamp": int(time)}
    return own | movies[movie] | users[user]


@cache
def web_tables(root):
    with open(f"{root}/vectors.txt", encoding="latin-1") as file:
        table = [line.rstrip("\n").split(" ") for line in file]
    vectors = np.array([row[1:] for row in table], np.float32)
    with open(f"{root}/dmoz.json") as file:
        known = {page["url"]: i for i, pages in enumerate(json.load(file).values()) for page in pages}
    return {row[0]: i for i, row in enumerate(table)}, np.vstack([vectors, vectors.mean(0)]), known


def web_pages(root):
    pages = []
    for label, category in enumerate(sorted(os.listdir(f"{root}/html"))):
        for path in files(f"{root}/html/{category}"):
            with open(path) as file:
                pages += [(label, page) for page in json.load(file)]
    return pages


def web_fields(item, root):
    (label, page), (ids, vectors, known) = item, web_tables(root)

    def embed(text):
        tokens = [ids.get(t, -1) for t in re.findall(r"\w+|[^\w\s]", text.lower())[:256]]
        return vectors[tokens + [-1] * (256 - len(tokens))]

    labeled = [known[r["r_url"]] for r in page["relatives"] if r["r_url"] in known]
    unlabeled = [embed(r["r_html"]) for r in page["relatives"] if r["r_url"] not in known]
    return {
        "label": label,
        "target": embed(page["html"]).tobytes(),
        "un_len": len(unlabeled),
        "unlabeled": (np.ravel(unlabeled).tolist(),),
        "la_len": len(labeled),
        "labeled": (np.eye(5)[labeled].ravel().tolist(),),
    }


def work(workload, root):
    """The items of a workload, and the function from an item to its features."""
    if workload == "pages":
        return balanced_pages(root), page_fields
    if workload == "webpages":
        return web_pages(root), partial(web_fields, root=root)
    if workload == "movielens":
        with open(f"{root}/ratings.dat") as file:
            return file.read().splitlines(), partial(rating_fields, root=root)
    return files(root), partial(image_fields, workload=workload)


def write_shard(path, items, fields):
    with tf().io.TFRecordWriter(path) as writer:
        for item in items:
            writer.write(example(**fields(item)))


@cache
def palette(root):
    with open(f"{root}/class_dict.csv") as file:
        table = list(csv.reader(file))[1:]
    colours = np.array([row[1:] for row in table], int)
    void = [row[0] for row in table].index("Void")
    lookup = np.full(1 << 24, void, np.uint8)
    lookup[colours @ [65536, 256, 1]] = range(len(colours))
    return colours.astype(np.uint8), void, lookup


def convert_frame(path, root, out, style):
    target = out + path[len(root) :]
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if "_labels/" not in path:
        shutil.copyfile(path, target)
        return
    colours, void, lookup = palette(root)
    if style == "script":
        rgb = np.array(Image.open(path))
        ids = np.full(rgb.shape[:2], void, np.uint8)
        for index, colour in enumerate(colours):
            ids[(rgb == np.broadcast_to(colour, rgb.shape).copy()).all(-1)] = index
        Image.fromarray(ids).save(target)
    else:
        bgr = cv2.imread(path).astype(np.int32)
        cv2.imwrite(target, lookup[bgr[..., 2] << 16 | bgr[..., 1] << 8 | bgr[..., 0]])


def in_processes(style, workload, root, out):
    workers = 1 if style == "script" else CORES
    if workload == "camvid":
        function = partial(convert_frame, root=root, out=out, style=style)
        with multiprocessing.Pool(workers) as pool:
            pool.map(function, [p for p in files(root) if p.endswith(".png")], 8)
        return
    items, fields = work(workload, root)
    random.Random(0).shuffle(items)
    tf()
    shards = [(f"{out}/part-{i}", items[i::workers], fields) for i in range(workers)]
    run_all([multiprocessing.Process(target=write_shard, args=shard) for shard in shards])


def run_all(jobs):
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
        assert job.exitcode == 0


def in_beam(style, workload, root, out):
    import apache_beam as beam

    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    os.environ["PYTHONPATH"] = sys.path[0]
    import baselines

    flags = ["--runner=FnApiRunner", f"--direct_num_workers={CORES}", "--direct_running_mode=multi_processing"]
    items, fields = baselines.work(workload, root)
    with beam.Pipeline(argv=flags) as pipeline:
        records = pipeline | beam.Create(items) | beam.Map(fields) | beam.Map(lambda f: baselines.example(**f))
        records | beam.io.WriteToTFRecord(f"{out}/part")


def in_tfds(style, workload, root, out):
    import tensorflow_datasets as tfds

    items, fields = work(workload, root)
    kinds = {k: np.int64 if isinstance(v, int) else np.object_ for k, v in fields(items[0]).items()}

    class Bench(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = "1.0.0"
        name = "bench"

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(kinds))

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            return ((item, fields(item)) for item in items)

    Bench(data_dir=out).download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))


def in_tft(style, workload, root, out):
    import apache_beam as beam
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam

    io = tf().io
    movies = {k: {"title": list(t[:-6].strip()), "genres": g.split("|")} for k, t, g in rows(root, "movies")}
    users = {u[0]: dict(zip(("gender", "age", "occupation"), u[1:])) for u in rows(root, "users")}
    spec = {name: io.FixedLenFeature([], "int64") for name in ("user_id", "movie_id", "timestamp")}
    spec |= {name: io.FixedLenFeature([], "string") for name in ("gender", "age", "occupation")}
    spec |= {name: io.VarLenFeature("string") for name in ("title", "genres")}
    spec["rating"] = io.FixedLenFeature([], "float32")

    def join(line):
        user, movie, rating, time = line.split("::")
        own = {"user_id": int(user), "movie_id": int(movie), "rating": float(rating), "timestamp": int(time)}
        return own | movies[movie] | users[user]

    def preprocess(row):
        return {k: tft.compute_and_apply_vocabulary(v) if v.dtype == "string" else v for k, v in row.items()}

    flags = ["--runner=FnApiRunner", f"--direct_num_workers={CORES}", "--direct_running_mode=multi_threading"]
    with beam.Pipeline(argv=flags) as pipeline, tft_beam.Context(f"{out}/tmp"):
        raw = pipeline | beam.io.ReadFromText(f"{root}/ratings.dat") | beam.Map(join)
        dataset = (raw, tft.DatasetMetadata.from_feature_spec(spec))
        encoded, _ = dataset | tft_beam.AnalyzeAndTransformDataset(preprocess, output_record_batches=True)
        encoded | tft_beam.EncodeTransformedDataset() | beam.io.WriteToTFRecord(f"{out}/part")


def in_arrow(style, workload, root, out):
    from tfx_bsl.coders import example_coder

    rows, batch_of = ratings_in_arrow(root) if workload == "movielens" else events_in_arrow(workload, root)
    order = np.random.default_rng(0).permutation(rows)

    def write(worker):
        with tf().io.TFRecordWriter(f"{out}/part-{worker}") as writer:
            for start in range(worker * 20_000, len(order), CORES * 20_000):
                for record in example_coder.RecordBatchToExamples(batch_of(order[start : start + 20_000])):
                    writer.write(record)

    tf()
    run_all([multiprocessing.Process(target=write, args=(i,)) for i in range(CORES)])


def events_in_arrow(workload, root):
    import pyarrow as pa
    import pyarrow.json
    import pyarrow.parquet

    read = pa.json.read_json if workload == "jsonl" else pa.parquet.read_table
    table = read(f"{root}/events.{workload}").flatten()
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    for name in ("user", "geo.country"):
        columns[name] = columns[name].dictionary_encode().indices.cast(pa.int64())
    columns["rating"] = columns["rating"].cast(pa.float32())
    columns["vector"] = columns["vector"].cast(pa.list_(pa.float32()))

    def batch_of(rows):
        offsets = np.arange(len(rows) + 1, dtype=np.int32)
        picked = {name: column.take(rows) for name, column in columns.items()}
        lists = {name: pa.ListArray.from_arrays(offsets, c) for name, c in picked.items() if not c.type.num_fields}
        return pa.record_batch(picked | lists)

    return len(table), batch_of


def ratings_in_arrow(root):
    import pyarrow as pa
    import pyarrow.csv

    names = ["user_id", "a", "movie_id", "b", "rating", "c", "timestamp"]
    read, parse = pa.csv.ReadOptions(column_names=names, use_threads=False), pa.csv.ParseOptions(delimiter=":")
    table = pa.csv.read_csv(f"{root}/ratings.dat", read_options=read, parse_options=parse)
    own = {name: table[name].to_numpy() for name in names[::2]}
    own["rating"] = own["rating"].astype(np.float32)
    sides = {}
    for key, side in zip(("movie_id", "user_id"), movie_and_user_fields(root)):
        position = np.zeros(max(map(int, side)) + 1, int)
        position[list(map(int, side))] = range(len(side))
        for name, first in next(iter(side.values())).items():
            floats = isinstance(first, tuple)
            values = [row[name][0] if floats else np.ravel(row[name]) for row in side.values()]
            sides[name] = key, position, pa.array(values, pa.list_(pa.float32() if floats else pa.int64()))

    def batch_of(rows):
        picked = {name: column[rows] for name, column in own.items()}
        offsets = np.arange(len(rows) + 1, dtype=np.int32)
        batch = {name: pa.ListArray.from_arrays(offsets, column) for name, column in picked.items()}
        return pa.record_batch(
            batch | {name: column.take(at[picked[key]]) for name, (key, at, column) in sides.items()}
        )

    return len(table), batch_of


def image_features(path, workload):
    return {name: (value, "byte") for name, value in image_fields(path, workload).items()}


def write_without_tensorflow(path, items, features):
    sys.modules["torch"] = None  # the package would import it
    from tfrecord import TFRecordWriter

    writer = TFRecordWriter(path)
    for item in items:
        writer.write(features(item))
    writer.close()


def after_unzip(style, workload, root, out):
    subprocess.run(["unzip", "-q", *files(root), "-d", f"{out}/unpacked"], check=True)
    items = files(f"{out}/unpacked")
    random.Random(0).shuffle(items)
    features = partial(image_features, workload=workload.removeprefix("zipped-"))
    shards = [(f"{out}/part-{i}", items[i::CORES], features) for i in range(CORES)]
    run_all([multiprocessing.Process(target=write_without_tensorflow, args=shard) for shard in shards])


def in_polars(style, workload, root, out):
    import polars as pl
    import pyarrow as pa
    from tfx_bsl.coders import example_coder

    names = ["user", "a", "movie", "b", "rating", "c", "time"]
    rows = pl.read_csv(f"{root}/ratings.dat", separator=":", has_header=False, new_columns=names)
    rows, count = rows.select(names[::2]).filter(pl.col("rating") >= 4), 0
    while count != len(rows):
        count, rows = len(rows), rows.filter(pl.len().over("user") >= 5, pl.len().over("movie") >= 5)
    rows = rows.sort("user", "time").with_columns(pl.col("user", "movie").rank("dense").cast(pl.Int64))
    lengths = rows.select(pl.int_range(pl.len()).over("user").clip(0, 20)).to_series().to_numpy()
    own = {name: rows[name].to_numpy() for name in rows.columns}
    order, back = np.random.default_rng(0).permutation(len(rows)), np.arange(20, 0, -1)

    def write(worker):
        with tf().io.TFRecordWriter(f"{out}/part-{worker}") as writer:
            for start in range(worker * 20_000, len(order), CORES * 20_000):
                picked = order[start : start + 20_000]
                single = np.arange(len(picked) + 1, dtype=np.int32)
                batch = {name: pa.ListArray.from_arrays(single, column[picked]) for name, column in own.items()}
                earlier = own["movie"][(picked[:, None] - back)[back <= lengths[picked, None]]]
                offsets = np.r_[0, lengths[picked].cumsum()].astype(np.int32)
                batch["history"] = pa.ListArray.from_arrays(offsets, earlier)
                for record in example_coder.RecordBatchToExamples(pa.record_batch(batch)):
                    writer.write(record)

    tf()
    run_all([multiprocessing.Process(target=write, args=(worker,)) for worker in range(CORES)])


def coco_items(root):
    with open(f"{root}/annotations/instances_train2017.json") as file:
        whole = json.load(file)
    names, boxes = {c["id"]: c["name"].encode() for c in whole["categories"]}, collections.defaultdict(list)
    for box in whole["annotations"]:
        boxes[box["image_id"]].append((*box["bbox"], box["category_id"], names[box["category_id"]]))
    return [(f"{root}/train2017/{i['file_name']}", i["width"], i["height"], boxes[i["id"]]) for i in whole["images"]]


def coco_features(item):
    path, width, height, boxes = item
    return {
        "image/encoded": (image_fields(path, "photos+decode")["image"], "byte"),
        "image/width": (width, "int"),
        "image/height": (height, "int"),
        "image/object/bbox/xmin": ([b[0] / width for b in boxes], "float"),
        "image/object/bbox/ymin": ([b[1] / height for b in boxes], "float"),
        "image/object/bbox/xmax": ([(b[0] + b[2]) / width for b in boxes], "float"),
        "image/object/bbox/ymax": ([(b[1] + b[3]) / height for b in boxes], "float"),
        "image/object/class/label": ([b[4] for b in boxes], "int"),
        "image/object/class/text": ([b[5] for b in boxes], "byte"),
    }


def lean_coco(style, workload, root, out):
    items = coco_items(root)
    random.Random(0).shuffle(items)
    shards = [(f"{out}/part-{i}", items[i::CORES], coco_features) for i in range(CORES)]
    run_all([multiprocessing.Process(target=write_without_tensorflow, args=shard) for shard in shards])


if __name__ == "__main__":
    style, workload, root, out = sys.argv[1:]
    os.makedirs(out)
    runs = dict(script=in_processes, pool=in_processes, beam=in_beam, tfds=in_tfds, tft=in_tft, arrow=in_arrow)
    runs |= dict(unzip=after_unzip, lean=lean_coco, polars=in_polars)
    runs[style](style, workload, root.rstrip("/"), out)
