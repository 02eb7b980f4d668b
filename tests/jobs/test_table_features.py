"""Whole jobs with filters, fitted numbers and users' lists, held against pandas."""

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT, cli, put, read_examples, read_json, read_rejects, run_job, shard_bytes
from tests.support.tables import decoded, k_core, one_table, put_config, vocabulary
from transforms.errors import UsageError
from transforms.formats.delimited import blocks
from transforms.kinds.tables import scanning
from transforms.kinds.tables.features import partitions

PER_USER = {"of": "item_index", "by": "user"}
CLICKS = {
    "file": "clicks.csv",
    "join": {"items": "item"},
    "where": "stars >= 2 and price < 90",
    "k_core": {"user": 4, "item": 3},
    "fields": [
        {"name": "row", "type": "int"},
        {"name": "user", "type": "embedding"},
        {"name": "item", "type": "id"},
        {"name": "stars", "type": "float", "transform": "min_max"},
        {"name": "time", "type": "timestamp", "unit": "ms"},
        {"name": "liked", "type": "int", "expr": "stars >= 4"},
        {"name": "history", "type": "history", **PER_USER, "length": 5},
        {"name": "good", "type": "history", "of": "stars", "by": "user", "length": 2, "where": "liked == 1"},
        {"name": "raters", "type": "history", "of": "user", "by": "item", "length": 2},
        {"name": "negatives", "type": "negatives", **PER_USER, "count": 3},
        {"name": "popular", "type": "negatives", **PER_USER, "count": 2, "sampling": "popularity"},
    ],
}
ITEMS = {
    "file": "items.csv",
    "only_used": True,
    "fields": [
        {"name": "item", "type": "id", "index": "item_index"},
        {"name": "price", "type": "float", "transform": "z_score"},
    ],
}


def put_shop(folder, seed, **more):
    """One user has a third of the clicks, and many share a time."""
    random, size = np.random.default_rng(seed), 900
    users = np.where(random.random(size) < 0.3, 0, random.integers(1, 110, size))
    clicks = pd.DataFrame(
        {
            "row": range(size),
            "user": [f"u{user}" for user in users],
            "item": np.where(users, random.integers(0, 100, size), random.integers(0, 70, size)),
            "stars": random.integers(1, 6, size),
            "time": 1_600_000_000_000 + 250 * random.integers(0, 200, size),
        }
    )
    items = pd.DataFrame({"item": range(110), "price": random.integers(1, 100, 110)})
    put(folder / "clicks.csv", clicks.to_csv(index=False))
    put(folder / "items.csv", items.to_csv(index=False))
    config = put_config(folder, {"main": "clicks", "tables": {"clicks": CLICKS | more, "items": ITEMS}})
    return config, clicks.merge(items)


def records(output):
    splits = read_json(output, "manifest.json")["splits"]
    rows = [row | {"split": [split]} for split in splits for row in read_examples(output, split)]
    frame = pd.DataFrame(rows)
    single = [f["name"] for f in read_json(output, "manifest.json")["schema"] if not f["shape"]] + ["split"]
    return frame.assign(**{name: frame[name].str[0] for name in single}).sort_values("row").set_index("row")


def in_small_parts(patch):
    patch.setattr(blocks, "BLOCK_BYTES", 5000)
    patch.setattr(blocks, "_BLOCK_BYTES_PER_COLUMN", 0)
    patch.setattr(scanning, "BLOCK_BYTES", 5000)
    patch.setattr(partitions, "PARTITION_ROWS", 30)


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, {"split": "val=0.2,test=0.2"}),
        pytest.param(1, {"split": "test=last:1", "stratify": "user", "ties": "file"}, marks=pytest.mark.slow),
        pytest.param(2, {"split": "train=300,test=50"}, marks=pytest.mark.slow),
        pytest.param(3, {"group_by": "user", "ties": "file"}, marks=pytest.mark.slow),
        pytest.param(4, {"stratify": "liked"}, marks=pytest.mark.slow),
    ],
)
def test_every_feature_equals_pandas(tmp_path, monkeypatch, seed, options):
    config, everything = put_shop(tmp_path / "shop", seed)
    run_job("tables", config=config, output=tmp_path / "whole", workers=1, **options)
    in_small_parts(monkeypatch)
    run_job("tables", config=config, output=(output := tmp_path / "parts"), workers=2, **options)
    assert shard_bytes(output) == shard_bytes(tmp_path / "whole")
    assert read_json(output, "scaling.json") == read_json(tmp_path / "whole", "scaling.json")

    passing = everything.query("stars >= 2 and price < 90")
    wanted, found = k_core(passing, user=4, item=3).set_index("row"), records(output)
    left_out = {"where": len(everything) - len(passing), "k_core": len(passing) - len(wanted)}
    assert read_json(output, "report.json")["left_out"] == left_out
    assert len(found) == (350 if seed == 2 else len(wanted))
    lengths = read_json(output, "report.json")["features"]["history"]["train"]["lengths"]
    assert lengths["mean"] == pytest.approx(found.history[found.split == "train"].str.len().mean())
    items, users = vocabulary(output, "item_index"), vocabulary(output, "user")
    assert items == [None, *sorted(set(map(str, wanted.item)))]

    wanted["split"] = found.split
    train = wanted[wanted.split == "train"]
    wanted["scaled"] = np.float32((wanted.stars - train.stars.min()) / (train.stars.max() - train.stars.min()))
    wanted["item_index"] = [items.index(str(item)) for item in wanted.item]
    wanted["user_index"] = [users.index(user) if user in users else 0 for user in wanted.user]
    wanted = wanted.rename_axis("row").reset_index().sort_values(["time", "row"])
    for row in wanted.dropna()[:: 1 if seed else 4].itertuples():
        record = found.loc[row.row]
        assert (record.stars, record.liked, record.item_index) == (row.scaled, row.stars >= 4, row.item_index)
        assert record.price == pytest.approx((row.price - train.price.mean()) / train.price.std(ddof=0), abs=1e-6)
        is_earlier = (wanted.time < row.time) | (
            (wanted.time == row.time) & (wanted.row < row.row) & ("ties" in options)
        )
        earlier = wanted[is_earlier & ((wanted.split == "train") | (row.split != "train"))]
        own = earlier[earlier.user == row.user]
        assert record.history == own.item_index.tail(5).tolist()
        assert record.good == own.scaled[own.stars >= 4].tail(2).tolist()
        assert record.raters == earlier.user_index[earlier.item == row.item].tail(2).tolist()
    seen = everything.groupby("user").item.agg(set)
    for user, record in zip(wanted.set_index("row").user[found.index], found.itertuples(), strict=True):
        assert len({int(items[at]) for at in record.negatives} - seen[user]) == 3
        assert len({int(items[at]) for at in record.popular} & set(train.item) - seen[user]) == 2


@pytest.mark.parametrize("mark", [0, pytest.param("2100-01-01", marks=pytest.mark.slow)])
def test_lists_know_a_user_by_the_token_and_skip_rows_without_a_time(build, tmp_path, mark):
    put(tmp_path / "in/rows.csv", "row,user,item,time\n1,Bob,a,10\n2,bob,b,20\n3,BOB,c,\n4,Eve,d,30\n5,eve,a,40\n")
    fields = [
        {"name": "row", "type": "int"},
        {"name": "user", "type": "embedding", "dict": {"lower": True}},
        {"name": "item", "type": "embedding"},
        {"name": "time", "type": "timestamp", "unit": "s", "missing": mark},
        {"name": "history", "type": "history", "of": "row", "by": "user", "length": 5},
        {"name": "negatives", "type": "negatives", "of": "item", "by": "user", "count": 4},
    ]
    config = put_config(tmp_path / "in", one_table(fields, k_core={"user": 2}))
    found = records(build("tables", tmp_path / "in", config=config, split="train=1.0"))
    assert found.history.tolist() == [[], [1], [], [], [4]]
    assert found.negatives.map(sorted).tolist() == [[4], [4], [4], [2, 3], [2, 3]]


def test_a_group_is_all_the_spellings_of_its_token(build, tmp_path):
    lines = (f"{row},{'uU'[row % 2]}{row // 2}\n" for row in range(60))
    put(tmp_path / "in/rows.csv", "row,user\n" + "".join(lines))
    fields = [{"name": "row", "type": "int"}, {"name": "user", "type": "embedding", "dict": {"lower": True}}]
    config = put_config(tmp_path / "in", one_table(fields))
    splits = records(build("tables", tmp_path / "in", config=config, split="test=0.5", group_by="user")).split
    assert splits[::2].tolist() == splits[1::2].tolist()


def test_sample_thins_train_alone_and_changes_no_other_value(build, tmp_path):
    fields = [
        {"name": "row", "type": "int", "expr": "click * 0"},
        {"name": "click", "type": "int"},
        {"name": "x", "type": "float", "transform": "z_score"},
    ]
    put(tmp_path / "log/rows.csv", "click,x\n" + "0,1\n" * 5000 + "1,5\n" * 300)
    whole = records(build("tables", tmp_path / "log", config=put_config(tmp_path / "log", one_table(fields))))
    config = put_config(tmp_path / "log", one_table(fields, sample={"where": "click == 0", "keep": 0.1}))
    output = build("tables", tmp_path / "log", config=config)
    found, report = records(output), read_json(output, "report.json")

    before, after = whole.value_counts(["split", "click", "x"]), found.value_counts(["split", "click", "x"])
    assert set(before.index) == set(after.index)
    for (split, click, x), count in before.items():
        share = pytest.approx(count / 10, rel=0.15) if (split, click) == ("train", 0) else count
        assert after[split, click, x] == share
    assert (found.weight == np.where((found.split == "train") & (found.click == 0), 10, 1)).all()
    assert report["left_out"] == {"sample": len(whole) - len(found)} == {"sample": report["inputs"]["left_out"]}


@pytest.mark.slow
def test_a_preview_shows_every_feature(tmp_path):
    config, _ = put_shop(tmp_path / "shop", 0, sample={"keep": 0.9})
    result = cli("tables", "--config", config, "--output", tmp_path / "out", "--preview", 40)
    assert result.returncode == 0, result.stderr
    assert all(name in result.stdout for name in ("history", "negatives", "weight"))


def test_rows_without_a_value_are_rejects_unless_left_out(build, tmp_path):
    put(tmp_path / "in/rows.csv", "a,b\n6,3\n1,0\n2,0\n3,2\n-4,1\n")
    fields = [
        {"name": "a", "type": "int", "transform": "log1p"},
        {"name": "b", "type": "int"},
        {"name": "ratio", "type": "int", "expr": "a / b"},
    ]
    config = put_config(tmp_path / "in", one_table(fields, where="a != 2"))
    output = build("tables", tmp_path / "in", config=config, max_rejects=3)
    assert decoded(output) == [{"a": np.float32(np.log(7)), "b": 3, "ratio": 2}]
    reasons = [(reject["line"], reject["reason"]) for reject in read_rejects(output)]
    assert reasons == [(3, "missing_value"), (5, "not_a_number"), (6, "out_of_range")]


def test_a_later_run_keeps_the_scaling_and_bounds_the_vocabularies(build, tmp_path):
    def day(name, lines, transform="z_score", **options):
        fields = [
            {"name": "x", "type": "float", "missing": "mean", "transform": transform},
            {"name": "source", "type": "embedding", "dict": {"vocabulary": "places", "max_size": 5}},
            {"name": "target", "type": "embedding", "dict": {"vocabulary": "places"}},
            {"name": "hot", "column": "source", "type": "one_hot_dense", "dict": {"vocabulary": "hot"}},
            {"name": "also", "column": "source", "type": "one_hot_dense", "dict": {"vocabulary": "hot"}},
        ]
        put(tmp_path / name / "rows.csv", "x,source,target\n" + lines)
        config = put_config(tmp_path / name, one_table(fields))
        return build("tables", tmp_path / name, config=config, split="train=1.0", **options)

    first = day("first", "1,b,c\n3,c,a\n")
    assert vocabulary(first, "places") == [None, "a", "b", "c"]
    assert sorted((row["source"], row["target"]) for row in read_examples(first)) == [([2], [3]), ([3], [1])]
    second = day("second", "12,d,e\n,b,e\n", vocab_from=first, extend_vocab=True)
    assert vocabulary(second, "places") == [None, "a", "b", "c", "e"]
    assert sorted(row["x"] for row in read_examples(second)) == [[0], [10]]
    notes = "\n".join(read_json(second, "report.json")["notes"])
    assert all(f"{name}: the one-hot width grew from 3 to 4" in notes for name in ("hot", "also"))
    with pytest.raises(UsageError, match="fitted for another `transform`"):
        day("third", "1,b,c\n", "min_max", vocab_from=second)


@pytest.mark.real_data
def test_the_presets_on_real_ratings(build, real_data):
    core = read_examples(build("movielens", real_data / "ml-latest-small", k_core=5, history=2, negatives=1))
    distinct = [len({row[name][0] for row in core}) for name in ("user_id", "movie_index")]
    assert (len(core), *distinct) == (90_274, 610, 3_650)
    report = read_json(build("movielens", real_data / "ml-latest-small", min_rating=4), "report.json")
    assert (report["inputs"]["written"], report["left_out"]) == (48_580, {"where": 52_256})


@pytest.mark.real_data
def test_the_census_recipe(build, real_data):
    output = build("tables", real_data / "adult", config=ROOT / "docs/examples/census.yaml")
    assert round(read_json(output, "scaling.json")["age"]["mean"], 4) == 38.5816
    ages = np.array([row["age"] for row in read_examples(output, "train")])
    assert (len(ages), ages.mean(), ages.std()) == pytest.approx((32_561, 0, 1), abs=1e-6)
    assert vocabulary(output, "income") == ["<=50K", ">50K"]


@pytest.mark.slow
def test_the_criteo_recipe(build, tmp_path):
    random = np.random.default_rng(0)
    counts = pd.DataFrame(random.integers(-3, 900, (2000, 13))).astype("Int64").mask(random.random((2000, 13)) < 0.2)
    tokens = pd.DataFrame(random.choice(["", "68fd1e64", "80e26c9b"], (2000, 26)))
    log = pd.concat([pd.Series(random.integers(0, 2, 2000)), counts, tokens], axis=1)
    put(tmp_path / "log/day_0", log.to_csv(sep="\t", header=False, index=False))
    output = build("tables", tmp_path / "log", config=ROOT / "docs/examples/criteo.yaml", split="train=1.0")
    third = counts[2].astype(float)
    assert read_json(output, "scaling.json")["I3"]["mean"] == pytest.approx(
        np.log1p(third.fillna(third.mean()).clip(0)).mean()
    )
    assert sum(row["weight"][0] for row in read_examples(output)) == pytest.approx(2000, rel=0.15)
