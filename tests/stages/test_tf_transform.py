"""tf.Transform runs in processes of its own, as importing it changes which Keras the whole process gets."""

import csv
import json
import math
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.jobs.test_movielens import put_edition
from tests.support import ROOT, cli, put, read_examples, read_json
from tests.support.tables import one_table, put_config
from transforms.errors import UsageError

SERVE = """
import json, sys, tensorflow as tf, tensorflow_transform as tft
output, raw = tft.TFTransformOutput(sys.argv[1]), json.load(sys.stdin)
def tensor(values, spec):
    is_list = isinstance(spec, tf.io.VarLenFeature)
    return tf.ragged.constant(values, spec.dtype).to_sparse() if is_list else tf.constant(values, spec.dtype)
inputs = {name: tensor(raw[name], spec) for name, spec in output.raw_feature_spec().items()}
features = output.transform_features_layer()(inputs)
assert all(output.vocabulary_size_by_name(name) == size for name, size in raw["sizes"].items())
def rows(x):
    if isinstance(x, tf.SparseTensor):
        return tf.RaggedTensor.from_sparse(x).to_list()
    return x.numpy().reshape(len(x), -1).tolist()
record = next(iter(tf.data.TFRecordDataset(tf.io.gfile.glob(sys.argv[1] + "/*-train.tfrecord-*"))))
assert set(tf.io.parse_single_example(record, output.transformed_feature_spec())) == set(features)
print(json.dumps({name: rows(x) for name, x in features.items()}, default=bytes.decode))
"""


def python(*arguments, **more):
    env = {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=os.environ | env, **more
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def check_served(output, raw, key):
    """`raw` has the cells of each input, for all the rows."""
    sizes = {name: size for name, size in read_json(output, "report.json")["vocabularies"].items() if size}
    served = json.loads(python("-c", SERVE, output, input=json.dumps(raw | {"sizes": sizes})))
    rows = [dict(zip(served, values, strict=True)) for values in zip(*served.values(), strict=True)]
    written = json.loads(json.dumps(read_examples(output), default=bytes.decode))
    as_text = [[json.dumps(row, sort_keys=True) for row in sorted(own, key=key)] for own in (rows, written)]
    assert as_text[0] == as_text[1]  # as text, NaN equals NaN


@pytest.mark.slow
def test_the_export_gives_the_ids_of_the_records(tmp_path):
    cells = ["a|b", " b | c ", "", "||", "line\nbreak|a", "\xa0é٣ (1999)\u2003", "𝄞 (٢٠٠٠)", "skip|a", "x\x1f", "a|a|b"]
    cells = cells * 3 + [f"rare{n}" for n in range(30)]
    kinds = {
        "text": {"type": "text", "missing": "none"},
        "whole": {"type": "embedding"},
        "kept": {"type": "embedding", "strip": False, "dict": {"delimiter": "|", "unknown": False}},
        "parts": {"type": "embedding", "dict": {"delimiter": "|", "ignore": ["skip"], "min_count": 2}},
        "hot": {"type": "one_hot_dense", "dict": {"delimiter": "|", "top_k": 2, "unknown": False}},
        "first": {"type": "embedding", "dict": {"type": "char_based"}},
        "chars": {
            "type": {"name": "embedding", "seq_type": "sequence"},
            "dict": {"type": "char_based"},
            "regex": {"pattern": r"(?s)(?P<name>[^(]*)(\(\d{4}\))?$", "group_id": "name"},
        },
        "word": {"type": "embedding", "regex": {"pattern": r"\W*([\w|]*)"}},
        "bucket": {"type": "hash", "buckets": 97},
        "buckets": {"type": "hash", "buckets": 2**40, "dict": {"delimiter": "|"}},
        "filled": {"type": "embedding", "missing": {"reserved": "none"}},
        "tidied": {
            "type": "embedding",
            "dict": {"delimiter": "|", "trim": "^]é0", "map": {"a": "b", "b": "", "rare": "c"}},
        },
        "hashed": {"type": "hash", "buckets": 97, "missing": "none", "dict": {"trim": "123", "map": {"rare": "x"}}},
        "empty": {"type": "embedding", "dict": {"min_count": 99, "unknown": False}},
    }
    fields = [{"pos": 0, "name": "id", "type": "id", "index": "index"}, {"pos": 0, "name": "x", "type": "float"}]
    fields += [{"pos": 1, "name": name, **kind} for name, kind in kinds.items()]
    put(tmp_path / "in/rows.csv", "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells)))
    config, output = put_config(tmp_path / "in", one_table(fields)), tmp_path / "out"
    result = cli("tables", "--config", config, "--output", output, "--export-transform", "--split=test=0.3")
    assert result.returncode == 0, result.stderr[-1500:]
    numbers = list(range(len(cells)))
    check_served(output, dict.fromkeys(kinds, cells) | {"id": numbers, "x": numbers}, lambda row: row["id"])


@pytest.mark.slow
def test_the_export_fills_missing_numbers_and_follows_a_left_join(tmp_path):
    kinds = {
        "count": ({"type": "int", "missing": 0, "index": "count_index"}, [7, None, -3]),
        "marked": ({"type": "int", "missing": {"reserved": -1}}, [None, 2**40, 0]),
        "price": ({"type": "float", "missing": 0.1}, [1.5, None, math.inf]),
        "size": ({"type": "float", "missing": "nan"}, [None, 2.5, 0.0]),
        "when": ({"type": "timestamp", "missing": "1970-01-02", "unit": "s"}, [10**9, 5, None]),
        "seen": ({"type": "int", "list": True, "missing": 9}, [[], [1, None], [3]]),
        "vector": ({"type": "float", "list": {"length": 2}, "missing": 0}, [[0.5, None], None, [1.0, 2.0]]),
        "shop": ({"type": "int", "missing": {"reserved": -1}}, [1, 404, None]),
    }
    rows = [{"id": n} | {name: values[n % 3] for name, (_, values) in kinds.items()} for n in range(30)]
    fields = [{"column": "id", "type": "id"}, *({"column": name, **kind} for name, (kind, _) in kinds.items())]
    config = one_table(fields, "rows.jsonl", join={"shops": {"field": "shop", "how": "left"}})
    side = [{"column": "key", "type": "id", "index": "shop_index"}, {"column": "city", "type": "embedding"}]
    side += [{"column": "staff", "type": "int", "missing": 0}, {"column": "motto", "type": "text", "missing": "none"}]
    config["tables"]["shops"] = {"file": "shops.csv", "fields": side}
    put(tmp_path / "in/rows.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    put(tmp_path / "in/shops.csv", "key,city,staff,motto\n1,Oslo,4,Hello\n")
    result = cli(
        "tables", "--config", put_config(tmp_path / "in", config), "--output", tmp_path / "out", "--export-transform"
    )
    assert result.returncode == 0, result.stderr[-1500:]

    def served(value, gap):
        return [served(item, gap) for item in value] if isinstance(value, list) else gap if value is None else value

    raw = {
        name: served(values, math.nan if kind["type"] == "float" else -(2**63)) * 10
        for name, (kind, values) in kinds.items()
    }
    raw |= {"id": list(range(30)), "vector": [[0.5, math.nan], [math.nan] * 2, [1, 2]] * 10}
    raw |= {"city": ["Oslo", "", ""] * 10, "staff": [4, -(2**63), -(2**63)] * 10, "motto": ["Hello", "", ""] * 10}
    check_served(tmp_path / "out", raw, lambda row: row["id"])


@pytest.mark.real_data
def test_the_export_for_real_titles(real_data, tmp_path):
    with open(real_data / "ml-latest-small/movies.csv", encoding="utf-8", newline="") as file:
        ids, titles, genres = zip(*list(csv.reader(file))[1:], strict=True)
    put(tmp_path / "in/movies.csv", (real_data / "ml-latest-small/movies.csv").read_bytes())
    put(tmp_path / "in/ratings.csv", "userId,movieId,rating,timestamp\n" + "".join(f"{m},{m},4,9\n" for m in ids))
    result = cli(
        "movielens", "--input", tmp_path / "in", "--output", tmp_path / "out", "--export-transform", "--workers=1"
    )
    assert result.returncode == 0, result.stderr[-1500:]
    raw = dict.fromkeys(("user_id", "movie_id"), tuple(map(int, ids))) | {"title": titles, "genres": genres}
    check_served(
        tmp_path / "out", raw | {"rating": [4] * len(ids), "timestamp": [9] * len(ids)}, lambda row: row["movie_id"]
    )


def test_a_pattern_that_tensorflow_cannot_run_is_refused_at_once(build, tmp_path):
    config = put_config(tmp_path, one_table([{"column": "a", "type": "text", "regex": {"pattern": "(?!x)(.*)"}}]))
    with pytest.raises(UsageError, match="cannot run the pattern of 'a'"):
        build("tables", tmp_path, config=config, export_transform=True)


@pytest.mark.slow
def test_a_preprocessing_fn_between_read_and_write(build, tmp_path):
    source = build("movielens", put_edition(tmp_path / "in", "1m"), split="test=0.3", shards=2)
    python(ROOT / "docs/examples/z_scores.py", source, tmp_path / "out")
    train = np.array([row["rating"] for row in read_examples(source, "train")])
    for split in ("train", "test"):
        before, after = (
            sorted(read_examples(folder, split), key=lambda row: (row["user_index"], row["movie_index"]))
            for folder in (source, tmp_path / "out/data")
        )
        scores = [row.pop("rating_z")[0] for row in after]
        assert scores == pytest.approx([(row["rating"][0] - train.mean()) / train.std() for row in before], abs=1e-5)
        assert after == [{name: row[name] for name in after[0]} for row in before]
    assert (tmp_path / "out/transform/transform_fn/saved_model.pb").is_file()


Z_SCORES = """
import json, os, sys, tempfile, apache_beam as beam
import tensorflow as tf, tensorflow_transform as tft, tensorflow_transform.beam as tft_beam
metadata = tft.DatasetMetadata.from_feature_spec({"x": tf.io.FixedLenFeature([], tf.float32)})
with tempfile.TemporaryDirectory() as folder, tft_beam.Context(folder), beam.Pipeline("FnApiRunner") as pipeline:
    transform = tft_beam.AnalyzeAndTransformDataset(lambda inputs: {"z": tft.scale_to_z_score(inputs["x"])})
    (rows, _), _ = (pipeline | beam.Create([{"x": x} for x in json.load(sys.stdin)]), metadata) | transform
    rows | beam.combiners.ToList() | beam.Map(lambda rows: print(json.dumps(sorted(float(row["z"]) for row in rows))))
sys.stdout.flush()
os._exit(0)  # after its own analyzers, tf.Transform can crash while Python shuts down
"""


@pytest.mark.slow
def test_z_scores_agree_with_tf_transforms(build, tmp_path):
    values = np.random.default_rng(0).lognormal(3, 1, 500).astype(np.float32).tolist()
    put(tmp_path / "in/rows.csv", "x\n" + "".join(f"{value}\n" for value in values))
    config = put_config(tmp_path / "in", one_table([{"name": "x", "type": "float", "transform": "z_score"}]))
    ours = sorted(
        row["x"][0] for row in read_examples(build("tables", tmp_path / "in", config=config, split="train=1.0"))
    )
    np.testing.assert_allclose(ours, json.loads(python("-c", Z_SCORES, input=json.dumps(values))), rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_the_export_derives_scales_and_maps_histories(tmp_path):
    random, size = np.random.default_rng(0), 200
    texts = ["The CAT, the İstanbul!", "ΟΔΟΣ e\u0301 ẞ", "", "—", "a b c d e f"]
    rows = pd.DataFrame(
        {
            "row": range(size),
            "user": random.integers(0, 9, size),
            "item": random.integers(0, 40, size),
            "x": np.where(random.random(size) < 0.2, np.nan, random.integers(0, 99, size) / 10),
            "time": np.sort(random.choice(10**10, size, replace=False)) - 10**9,
            "text": random.choice(texts, size),
        }
    )
    put(tmp_path / "rows.csv", rows.to_csv(index=False))
    words = {"type": "words", "lower": True, "max_length": 3, "vocabulary": "words"}
    fields = [
        {"name": "row", "type": "int"},
        {"name": "user", "type": "id"},
        {"name": "item", "type": "id", "index": {"name": "item_index", "min_count": 4}},
        {"name": "x", "type": "float", "missing": "mean", "transform": [{"clip": [1, 9]}, "log1p", "z_score"]},
        {"name": "time", "type": "timestamp", "unit": "s"},
        {"name": "text", "type": "embedding", "dict": words},
        {"name": "hot", "column": "text", "type": "one_hot_dense", "dict": words},
        {"name": "bucket", "type": "float", "expr": "x", "missing": "nan", "transform": {"quantiles": 4}},
        {"name": "date", "type": "int", "expr": "year(time) * 10000 + month(time) * 100 + day(time)"},
        {"name": "weekday", "type": "embedding", "expr": "weekday(time)"},
        {"name": "test", "type": "int", "expr": "x <= 0.3 or user in [1, 2] and 'cat' in text or text == '—'"},
        {"name": "rest", "type": "int", "expr": "time * 100000001 % (user - 4)", "missing": -9},
        {"name": "later", "type": "int", "expr": "(time + x > time) + 2 * missing(item // user) + 4 * (x * 3 == 0.3)"},
        {"name": "sevenths", "type": "int", "expr": "floor(row / 49) + item // user", "missing": -1},
        {
            "name": "ratio",
            "type": "float",
            "expr": "max(x, 2) % user if not missing(x) else 1",
            "missing": 0,
            "transform": "min_max",
        },
        {"name": "history", "type": "history", "of": "item_index", "by": "user", "length": 4},
        {"name": "values", "type": "history", "of": "x", "by": "user", "length": 2},
        {"name": "negatives", "type": "negatives", "of": "item_index", "by": "user", "count": 2},
    ]
    config, output = put_config(tmp_path, one_table(fields, sample={"keep": 1})), tmp_path / "out"
    result = cli(
        "tables", "--config", config, "--output", output, "--split=test=since:2200-01-01", "--export-transform"
    )
    assert result.returncode == 0, result.stderr

    raw, items = rows.to_dict("list"), read_json(output, "vocab/item_index.json")
    earlier = [rows[: row.row].query(f"user == {row.user}") for row in rows.itertuples()]
    drawn = {row["row"][0]: [int(items[at]) for at in row["negatives"]] for row in read_examples(output)}
    raw |= {"history": [own.item.tolist() for own in earlier], "values": [own.x.tolist() for own in earlier]}
    check_served(
        output, raw | {"hot": raw["text"], "negatives": [drawn[row] for row in range(size)]}, lambda row: row["row"]
    )
