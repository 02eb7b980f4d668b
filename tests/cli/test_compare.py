"""`shardwright compare`, on data sets that are written without a pipeline, and on a few that a job wrote."""

import itertools
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_jobs.cli import compare as command
from tests.support import ROOT, put, put_images, read_examples, read_json, run_job
from transforms.core.checksums import entry_of
from transforms.core.schema import Feature, Schema
from transforms.dataset.compare.scaling import compare_scales
from transforms.dataset.manifest import new_manifest
from transforms.dataset.tfrecord import encode_records
from transforms.errors import UsageError

TOKENS = ("label", "shop")


def sales(count, seed=0, first=0):
    rng, numbers = np.random.default_rng(seed), np.arange(first, first + count)
    return {
        "id": numbers,
        "time": 1_700_000_000 + 900 * numbers,
        "price": rng.lognormal(3, 1, count).astype(np.float32),
        "refund": np.where(rng.random(count) < 0.05, rng.uniform(1, 50, count), 0).astype(np.float32),
        "weight": np.where(rng.random(count) < 0.2, np.nan, rng.normal(5, 1, count)).astype(np.float32),
        "label": rng.choice(["book", "game", "toy"], count),
        "shop": np.array([f"s{n}" for n in rng.zipf(1.5, count) % 300]),
    }


def rows_of(columns, chosen):
    return {name: values[chosen] for name, values in columns.items()}


def joined(one, other):
    return {name: np.concatenate([one[name], other[name]]) for name in one}


@pytest.fixture
def write(tmp_path):
    """Writes what release 0.2.0 would have: records, but no statistics."""
    numbers = itertools.count()

    def dataset(columns, test_every=10, **vocabularies):
        folder = tmp_path / f"set{next(numbers)}"
        vocabularies = {name: sorted(set(columns[name].tolist())) for name in TOKENS} | vocabularies
        ids = {name: np.array([vocabularies[name].index(token) for token in columns[name]]) for name in TOKENS}
        schema = Schema(
            Feature(name, "float32" if c.dtype.kind == "f" else "int64", vocabulary=name if name in TOKENS else None)
            for name, c in columns.items()
        )

        def entry(name, data):
            return entry_of(name, put(folder / name, data).read_bytes())

        is_test, splits = columns["id"] % test_every == 0, {}
        for split, chosen in (("train", ~is_test), ("test", is_test)):
            if count := int(chosen.sum()):
                shard = entry(split, bytes(encode_records(schema, rows_of(columns | ids, chosen)).data))
                splits[split] = {"examples": count, "shards": [shard | {"examples": count}]}
        files = [entry(f"vocab/{name}.json", json.dumps(tokens)) for name, tokens in vocabularies.items()]
        files.append(entry("report.json", json.dumps({"inputs": {"rejected": 0}, "splits": splits})))
        described = {"name": "sales", "settings": {}, "compression": None, "schema": schema.to_json()}
        put(folder / "manifest.json", json.dumps(new_manifest(**described, splits=splits, files=files)))
        return folder

    return dataset


@pytest.fixture
def compare(capsys):
    def run(*arguments):
        try:
            command.main([*map(str, arguments), "--json"])
            status = 0
        except SystemExit as end:
            status = end.code
        result = json.loads(capsys.readouterr().out)
        result["failures"] = {(c["section"], c["subject"]) for c in result["changes"] if c["fails"]}
        result["examples"] = {c["check"]: c for c in result["changes"] if c["section"] == "examples"}
        assert status == bool(result["failures"]) == (not result["ok"])
        return result

    return run


@pytest.mark.parametrize("count", [60, 300, 3108])
def test_random_halves_and_normal_growth_pass(write, compare, count):
    for seed in range(4):
        table = sales(count, seed)
        half = np.random.default_rng(seed).random(count) < 0.5
        assert compare(write(rows_of(table, half)), write(rows_of(table, ~half)))["failures"] == set()
        grown = joined(table, sales(count * (seed + 1) // 10, 9, first=count))
        result = compare(write(table), write(grown))
        assert result["failures"] == set()
        assert {name: c["count"] for name, c in result["examples"].items()} == {"added": len(grown["id"]) - count}


@pytest.mark.parametrize("count", [40, 3108])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("price", lambda old: old * 100),
        ("price", lambda old: old / 100),
        ("price", np.zeros_like),
        ("weight", lambda old: old * np.nan),
        ("time", lambda old: old * 1000),
    ],
)
def test_a_broken_column_fails(write, compare, count, name, change):
    table = sales(count)
    old, new = write(table), write(table | {name: change(table[name])})
    assert compare(old, new)["failures"] == {("distributions", name)}
    assert compare(old, new, "--ignore", name)["changes"] == []


def test_a_change_to_few_values_fails(write, compare):
    table, day = sales(3108), sales(200, 1, first=3108)
    old = write(table)
    assert compare(old, write(table | {"refund": table["refund"] * 100}))["failures"] == {("distributions", "refund")}
    grown = write(joined(table, day | {"price": day["price"] * 1000}))
    assert compare(old, grown)["failures"] == {("distributions", "price")}


def test_counts_and_their_thresholds(write, compare):
    old, new = write(sales(3108)), write(rows_of(sales(3108), slice(0, None, 79)))
    assert compare(old, new)["failures"] == {("counts", "")}
    assert compare(new, old)["failures"] == {("counts", "")}
    assert compare(old, new, "--max-shrink", "99%")["ok"]
    assert compare(old, new, "--allow", "counts", "--max-removed", "0.5")["failures"] == {("examples", "")}


def test_renumbered_ids(write, compare):
    table = sales(500)
    old, shops = write(table), sorted(set(table["shop"].tolist()))
    result = compare(old, write(table, label=["game", "book", "toy"]))
    assert [change["text"] for change in result["changes"]] == ["2 renumbered: book 0 -> 1, game 1 -> 0"]
    assert result["failures"] == {("ids", "label")}
    assert compare(old, write(table, label=["book", "game", "toy", "art"]))["ok"]
    assert compare(old, write(table, shop=shops[::-1]))["failures"] == {("ids", "shop")}
    with_rare_shop = write(table, shop=["a", *shops])
    assert compare(old, with_rare_shop)["ok"]
    assert compare(old, with_rare_shop, "--strict-ids")["failures"] == {("ids", "shop")}
    by_country = table | {"shop": np.char.add("in ", table["label"])}
    grown = joined(by_country, sales(1, first=501) | {"shop": np.array(["abroad"])})
    assert compare(write(by_country), write(grown))["failures"] == {("ids", "shop")}


def test_schema_and_class_balance(write, compare):
    table = sales(1000)
    other = {name: table[name] for name in table if name != "refund"} | {"price": table["price"].astype(np.int64)}
    assert compare(write(table), write(other))["failures"] == {("schema", "refund"), ("schema", "price")}
    other = sales(1000, 1)
    other["label"][:400] = "toy"
    assert compare(write(table), write(other))["failures"] == {("distributions", "label")}


def test_rows_are_followed_by_their_key(write, compare):
    table, other = sales(100), rows_of(sales(100), slice(5, None))
    other["label"][0], other["price"][1] = {"toy": "book"}.get(other["label"][0], "toy"), 1
    found = compare(write(table), write(other, test_every=20), "--key", "id")["examples"]
    assert {name: [one["key"] for one in change["examples"]] for name, change in found.items()} == {
        "removed": ["0", "1", "2", "3", "4"],
        "relabelled": ["5"],
        "changed": ["6"],
        "moved": ["10", "30", "50", "70", "90"],
    }
    assert "--read-limit 100" in compare(write(table), write(other), "--read-limit", "50")["notes"][0]


def test_every_kind_of_feature_of_format_version_1(compare):
    assert compare(*[ROOT / "tests/data/format_v1"] * 2)["changes"] == []


def test_bad_arguments_exit_with_2(write, tmp_path):
    old, precious = str(write(sales(20))), put(tmp_path / "index.html", "mine")
    for arguments, message in (
        ([str(tmp_path)], "holds no whole data set"),
        ([old, "--key", "nope"], "--key nope: expected one of"),
        ([old, "--max-shift", "20"], "--max-shift must be a share from 0 to 1"),
        ([old, "--html", str(precious)], "not replaced"),
    ):
        with pytest.raises(UsageError, match=message):
            command.main([old, *arguments])
    assert precious.read_text() == "mine"


def test_files_are_traced_and_followed(tmp_path, compare, capsys):
    data = put_images(tmp_path / "data", [f"{label}/<{n}>.png" for label in ("cat", "dog") for n in range(15)])
    old, new = tmp_path / "old", tmp_path / "new"
    run_job("images", input=data, output=old, workers=1, shards=2, split="train=0.7,test=0.3")
    listed = pq.read_table(old / "examples.parquet").to_pylist()
    stored = [
        (split, shard["path"], index)
        for split, described in read_json(old, "manifest.json")["splits"].items()
        for shard in described["shards"]
        for index in range(shard["examples"])
    ]
    assert [(row["split"], row["shard"], row["index"]) for row in listed] == stored
    names = [(example["key"][0].decode(), example["label"][0].decode()) for example in read_examples(old)]
    assert [(row["key"], row["label"]) for row in listed] == names

    (data / "cat/<0>.png").rename(data / "dog/was a cat.png")
    (data / "cat/<1>.png").unlink()
    put_images(data, ["dog/new.png"])
    run_job("images", input=data, output=new, workers=1, split="train=0.7,test=0.3")
    expected = {
        "added": [{"key": "dog/new.png"}],
        "removed": [{"key": "cat/<1>.png"}],
        "relabelled": [{"key": "cat/<0>.png", "old": "cat", "new": "dog"}],
    }
    for earlier in (old, without_statistics(old, tmp_path / "older")):
        result = compare(earlier, new, "--html", tmp_path / "page.html")
        assert {name: change["examples"] for name, change in result["examples"].items()} == expected
        assert result["ok"]
    assert "cat/&lt;1&gt;.png" in (tmp_path / "page.html").read_text()
    with pytest.raises(SystemExit):
        command.main([str(old), str(new), "--max-relabelled", "0"])
    assert "FAIL  1 relabelled (3.3%): cat/<0>.png (cat -> dog)" in capsys.readouterr().out
    assert pq.read_schema(old / "examples.parquet").field("key").type == pa.string()


def test_a_scale_that_is_fitted_anew_hides_no_change(tmp_path, compare):
    fields = [{"column": name, "type": "float", "transform": ["z_score"]} for name in ("price", "refund")]
    fields += [{"column": "weight", "type": "float", "missing": "mean"}]
    fields += [{"column": "stock", "type": "int", "missing": {"reserved": -1}}]
    config = put(
        tmp_path / "config.json", json.dumps({"main": "s", "tables": {"s": {"file": "s.csv", "fields": fields}}})
    )
    outputs = []
    for seed, factor in ((0, 1), (1, 1), (1, 100)):
        table = sales(600, seed)
        rows = zip(table["price"] * factor, table["refund"], table["weight"], [4, 6, ""] * 200, strict=True)
        lines = ["price,refund,weight,stock", *(",".join(map(str, row)) for row in rows)]
        source = put(tmp_path / f"{seed}-{factor}/s.csv", "\n".join(lines)).parent
        outputs.append(tmp_path / f"output-{seed}-{factor}")
        report = run_job("tables", input=source, config=config, output=outputs[-1], workers=1, split="train=1.0")
    assert {"count": 400, "missing": 200, "mean": 5}.items() <= report["features"]["stock"]["train"].items()
    assert compare(outputs[0], outputs[1])["failures"] == set()
    assert compare(outputs[0], outputs[2])["failures"] == {("distributions", "price")}


def test_scaling_and_filling_hide_neither_gaps_nor_another_unit(tmp_path, compare):
    scalings = {
        "z": {"missing": "nan", "transform": "z_score"},
        "range": {"missing": "nan", "transform": "min_max"},
        "buckets": {"missing": "mean", "transform": "quantiles"},
        "filled": {"missing": "mean"},
        "filled_z": {"missing": "mean", "transform": "z_score"},
    }
    fields = [{"column": "price", "name": name, "type": "float"} | more for name, more in scalings.items()]
    fields.append({"column": "id", "type": "id"})

    def built(name, prices):
        put(tmp_path / f"{name}.csv", "\n".join(["id,price", *(f"{n},{price}" for n, price in enumerate(prices))]))
        tables = {"s": {"file": f"{name}.csv", "fields": fields}}
        config = put(tmp_path / f"{name}.json", json.dumps({"main": "s", "tables": tables}))
        run_job("tables", config=config, output=tmp_path / name, workers=1)
        return tmp_path / name

    old, prices = built("old", sales(900)["price"]), sales(900, 1)["price"]
    every = {("distributions", name) for name in scalings}
    assert compare(old, built("alike", prices))["failures"] == set()
    assert compare(old, built("gaps", np.where(np.arange(900) % 2, prices, np.nan)))["failures"] == every
    assert compare(old, built("tenfold", prices * 10))["failures"] == every


def test_a_middle_boundary_may_jump_between_two_heaps():
    old, new = ({"boundaries": [-1.0, -0.5, 0.0, 0.5, middle, 99.0, 99.5, 100.0, 101.0]} for middle in (2.0, 98.0))
    assert [change.fails for change in compare_scales("x", old, new, (3000, 3000), [[], []])] == [False]


def test_a_class_that_vanishes_fails_although_no_id_moves(write, compare):
    table = sales(2000)
    table["label"] = np.where(table["id"] % 25 == 1, "zoo", table["label"])
    old = write(table)
    assert compare(old, write(rows_of(table, table["label"] != "zoo")))["failures"] == {("ids", "label")}
    with pytest.raises(UsageError, match="is a folder"):
        compare(old, old, "--html", old)


def test_rows_that_were_loaded_twice_are_no_growth(write, compare):
    table = sales(500)
    old = write(table)
    result = compare(old, write(joined(table, table)))
    assert (result["failures"], result["examples"]["repeated"]["count"]) == ({("examples", "")}, 500)
    assert compare(old, write(joined(table, sales(500, 1, 500))))["ok"]


def without_statistics(folder, copy):
    shutil.copytree(folder, copy)
    manifest, report = read_json(copy, "manifest.json"), read_json(copy, "report.json")
    del report["features"]
    manifest["files"] = [e for e in manifest["files"] if e["path"] not in ("report.json", "examples.parquet")]
    manifest["files"].append(entry_of("report.json", put(copy / "report.json", json.dumps(report)).read_bytes()))
    put(copy / "manifest.json", json.dumps(manifest))
    (copy / "examples.parquet").unlink()
    return copy
