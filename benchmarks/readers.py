"""Times the readers against what a user would write instead, on a data set that a job has built.

    python -m benchmarks.readers load DATASET     beam_jobs.load against the best of some hand-tuned tf.data pipelines
    python -m benchmarks.readers numpy DATASET    beam_jobs.Reader against the `tfrecord` package
    python -m benchmarks.readers verify DATASET   `shardwright verify`, as a whole process

Contenders take turns on warm files, and the median of each is shown.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import beam_jobs

Contenders = dict[str, Callable[[], int]]  # each reads one epoch, and gives the number of records


def load_contenders(folder: Path, manifest: dict[str, Any], split: str, batch_size: int) -> Contenders:
    """All shuffle with the same buffer, and give the same tensors."""
    import tensorflow as tf

    shards, schema, tune = manifest["splits"][split]["shards"], manifest["schema"], tf.data.AUTOTUNE
    paths = [str(folder / shard["path"]) for shard in shards]
    buffer = min(10_000, (256 << 20) * shards[0]["examples"] // shards[0]["bytes"])
    kinds = {"bytes": tf.string, "int64": tf.int64, "float32": tf.float32}
    images = [f for f in schema if f.get("content") in ("image", "mask")]
    resize = (224, 224) if any(None in f["decoded_shape"] for f in images) else None

    def spec(f: dict[str, Any]) -> Any:
        if None not in f["shape"]:
            return tf.io.FixedLenFeature(f["shape"], kinds[f["dtype"]])
        filler = -1 if f["dtype"] == "int64" else 0.0
        return tf.io.FixedLenSequenceFeature(f["shape"][1:], kinds[f["dtype"]], True, filler)

    def parse(records: Any) -> dict[str, Any]:
        batch = records.shape.rank
        parsed = (tf.io.parse_example if batch else tf.io.parse_single_example)(
            records, {f["name"]: spec(f) for f in schema}
        )
        for f in schema:
            value = parsed[f["name"]]
            if "pad_to" in f:
                widths = [[0, f["pad_to"] - tf.shape(value)[i] if i == batch else 0] for i in range(value.shape.rank)]
                parsed[f["name"]] = tf.pad(value, widths, constant_values=spec(f).default_value)
            elif f.get("content") == "array":
                flat = tf.io.decode_raw(value, f.get("decoded_dtype", "uint8"))
                parsed[f["name"]] = tf.reshape(flat, [-1] * batch + f["decoded_shape"])
        return parsed

    def decode(parsed: dict[str, Any]) -> dict[str, Any]:
        for f in images:
            image = tf.io.decode_image(parsed[f["name"]], f["decoded_shape"][2], expand_animations=False)
            if resize:
                image = tf.cast(tf.round(tf.image.resize(image, resize, antialias=True)), tf.uint8)
            parsed = parsed | {f["name"]: image}
        return parsed

    def by_hand(records: Any, parse_batches: bool) -> Any:
        records = records.shuffle(buffer)
        if not parse_batches:
            return records.map(lambda one: decode(parse(one)), tune, False).batch(batch_size).prefetch(tune)
        batches = records.batch(batch_size).map(parse, tune, False)
        return (batches.unbatch().map(decode, tune, False).batch(batch_size) if images else batches).prefetch(tune)

    files = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths))
    sources = {
        "parallel interleave": files.interleave(tf.data.TFRecordDataset, num_parallel_calls=tune, deterministic=False),
        "one reader": tf.data.TFRecordDataset(files),
    }
    ours = beam_jobs.load(folder, split, batch_size=batch_size, shuffle=True, pad=True, image_size=resize)
    untuned = tf.data.Options()
    untuned.autotune.enabled = False  # which is quicker for these too; AUTOTUNE then means every core
    datasets = {"beam_jobs.load": ours} | {
        f"{source}, parsed {'in batches' if parse_batches else 'singly'}": by_hand(records, parse_batches).with_options(
            untuned
        )
        for source, records in sources.items()
        for parse_batches in ((True, False) if images else (True,))
    }
    name = schema[0]["name"]
    return {title: lambda d=dataset: sum(len(batch[name]) for batch in d) for title, dataset in datasets.items()}


def numpy_contenders(folder: Path, manifest: dict[str, Any], split: str, batch_size: int) -> Contenders:
    """Neither decodes images. Only ours checks CRCs."""
    from tfrecord.reader import tfrecord_loader

    kinds = {"bytes": "byte", "int64": "int", "float32": "float"}
    description = {feature["name"]: kinds[feature["dtype"]] for feature in manifest["schema"]}
    paths = [str(folder / shard["path"]) for shard in manifest["splits"][split]["shards"]]
    return {
        "beam_jobs.Reader": lambda: sum(1 for _ in beam_jobs.Reader(folder, split, decode=False, pad=False)),
        "tfrecord": lambda: sum(1 for path in paths for _ in tfrecord_loader(path, None, description)),
    }


def verify_contenders(folder: Path, manifest: dict[str, Any], split: str, batch_size: int) -> Contenders:
    command = [sys.executable, "-m", "beam_jobs", "verify", "--json", str(folder)]
    return {"shardwright verify": lambda: json.loads(subprocess.check_output(command))["examples"]}


def main() -> None:
    kinds = {"load": load_contenders, "numpy": numpy_contenders, "verify": verify_contenders}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", default="train")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    manifest = json.loads((options.dataset / "manifest.json").read_bytes())
    splits = manifest["splits"].values() if options.kind == "verify" else [manifest["splits"][options.split]]
    shards = [shard for split in splits for shard in split["shards"]]
    size = sum(len((options.dataset / shard["path"]).read_bytes()) for shard in shards)
    examples = sum(shard["examples"] for shard in shards)
    contenders = kinds[options.kind](options.dataset, manifest, options.split, options.batch_size)
    times: dict[str, list[float]] = {title: [] for title in contenders}
    for _ in range(options.runs):
        for title, read in contenders.items():
            began, count = time.perf_counter(), read()
            times[title].append(time.perf_counter() - began)
            if count != examples:
                sys.exit(f"{title} read {count:,} of {examples:,} records")
    print(f"{examples:,} records in {len(shards)} shards, {size / 1e6:,.0f} MB")
    ours = statistics.median(next(iter(times.values())))
    for title, seconds in ((title, statistics.median(some)) for title, some in times.items()):
        rates = f"{examples / seconds:>9,.0f} records/s {size / seconds / 1e6:>7,.0f} MB/s"
        print(f"{title:<40} {seconds:6.2f} s {rates} {seconds / ours:5.2f}x our time")


if __name__ == "__main__":
    main()
