"""`draft-config` and `tables` on data as teams keep it: lakes, JSON Lines, joins with gaps, and given splits."""

import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import yaml

import beam_jobs
from beam_jobs.cli import draft_config
from tests.jobs.test_movielens import put_edition
from tests.support import put, read_rejects
from tests.support.tables import by, decoded, one_table, put_config, vocabulary
from transforms.errors import DataError
from transforms.kinds.tables.config import Field
from transforms.kinds.tables.unknown_tokens import check_tokens_are_known


@pytest.fixture
def drafted(build, tmp_path):
    """`drafted(**options)` drafts a config for the folder `in`, and runs it."""

    def run(edit=lambda config: None, **options):
        path = tmp_path / "config.yaml"
        path.unlink(missing_ok=True)
        draft_config.main(["--input", str(tmp_path / "in"), "--output", str(path)])
        edit(config := yaml.safe_load(path.read_text()))
        return build("tables", tmp_path / "in", config=put_config(tmp_path, config), **options)

    return run


def test_a_lake(drafted, tmp_path):
    rows = [{"n": n, "seen": [n] * (n % 3), "vector": [n / 4, 0.5], "geo": {"zone": n % 3}} for n in range(100)]
    for year in (2023, 2024):
        folder = put(tmp_path / f"in/events/year={year}/_SUCCESS", "").parent
        pyarrow.parquet.write_table(table := pa.Table.from_pylist(rows), folder / "part-0.parquet")
        pyarrow.parquet.write_table(table[:0], folder / "part-1.parquet")
        put(folder / "part-2.parquet", "")
    output = drafted()
    flat = [{"geo_zone": row.pop("geo")["zone"], **row} for row in rows]
    assert by("n", by("year", decoded(output))) == [row | {"year": year} for row in flat for year in (2023, 2024)]
    batch = next(iter(beam_jobs.load(output, "train", batch_size=4)))
    assert (batch["vector"].shape, batch["seen"].shape[0]) == ((4, 2), 4)


def test_json_lines(drafted, tmp_path):
    rows = [
        {"user": f"u{n % 9}", "stars": n, "review": f"fits, size {n}", "tags": ["a,b"] * (n % 2)} for n in range(100)
    ]
    put(tmp_path / "in/reviews.json", "".join(f"{json.dumps(row)}\n" for row in rows))
    assert by("stars", decoded(drafted())) == rows


def test_a_spreadsheet_with_a_total(drafted, tmp_path):
    rows = "".join(f'{n},"{1500 + n:,}{".5" * (n % 2)}",${n}.25,{1 + n % 28} Jan 2024\n' for n in range(60))
    put(tmp_path / "in/t.csv", f'row,amount,price,day\n{rows}Total,"91,785",$1785.00,\n')
    output = drafted(max_rejects=1)
    day = datetime(2024, 1, 2, tzinfo=UTC).timestamp()
    assert by("row", decoded(output))[1] == {"row": 1, "amount": 1501.5, "price": 1.25, "day": day}
    assert [row["line"] for row in read_rejects(output)] == [62]


def test_a_left_join(drafted, tmp_path):
    put(tmp_path / "in/sales.csv", "n,shop_id\n" + "".join(f"{n},{(1, 2, 3, '', 4)[n % 5]}\n" for n in range(40)))
    put(tmp_path / "in/shops.csv", "shop_id,size,city\n1,5,Oslo\n2,6,Rome\n4,7\n")

    def with_index(config):
        config["tables"]["shops"]["fields"][0]["index"] = "shop"

    output = drafted(with_index, max_rejects=9)
    expected = [(1, "1", 5, "Oslo"), (2, "2", 6, "Rome"), (3, None, -1, -1), (-1, None, -1, -1)]
    assert [(row["shop_id"], row["shop"], row["size"], row["city"]) for row in by("n", decoded(output))] == expected * 8
    first = read_rejects(output)[0]
    assert (first["line"], first["reason"]) == (6, "rejected_side_row")
    assert "shops.csv, line 4: the row has 2 of 3 cells" in first["detail"]


def test_the_error_shows_each_reason_and_the_side_row(build, tmp_path):
    config = one_table([{"column": "id", "type": "id"}], "a.csv", join={"side": "id"})
    config["tables"]["side"] = {
        "file": "z.csv",
        "fields": [{"column": "id", "type": "id"}, {"column": "n", "type": "int"}],
    }
    put(tmp_path / "in/a.csv", "id\n" + "2\n" * 20 + "1\n3\n")
    put(tmp_path / "in/z.csv", "id,n\n1,5\n2,many\n")
    with pytest.raises(DataError) as raised:
        build("tables", None, config=put_config(tmp_path / "in", config))
    assert "was rejected (z.csv, line 3: n: 'many' is not a number)" in str(raised.value)
    assert "unknown_key" in str(raised.value)
    assert "z.csv, line 3: not_a_number" in str(raised.value)


def test_labels_that_one_split_spells_in_its_own_way(drafted, tmp_path):
    for name, end in (("census.data", ""), ("census.test", ".")):
        put(tmp_path / "in" / name, "".join(f"{n}, {name}{n}, {('<=50K', '>50K')[n % 2]}{end}\n" for n in range(20)))
    with pytest.raises(DataError, match=r"(?s)train has '<=50K', '>50K'\n  test has '<=50K\.'.*\{trim: '\.'\}"):
        drafted()
    for keys in ({"trim": "."}, {"map": {"<=50K.": "<=50K", ">50K.": ">50K"}}):
        output = drafted(lambda config: config["tables"][config["main"]]["fields"][2].update(dict=keys))  # noqa: B023
        assert vocabulary(output, "column_2") == [None, "<=50K", ">50K"]
        assert [row["column_2"] for row in by("column_0", decoded(output, "test"))] == ["<=50K", ">50K"] * 10


@pytest.mark.parametrize(
    ("name", "known", "found", "stops"),
    [
        ("y", ["yes", "no"], {"1": 9, "0": 9}, True),
        ("y", ["a", "b"], {"?": 50}, True),
        ("y", ["a", "b"], {"a": 50, "c": 50}, False),
        ("city_name", ["oslo", "rome"], {"Oslo": 9}, True),
        ("class_name", ["a", "b"], {"c": 9}, True),
        ("shopId", ["a", "b"], {"c": 9, "d": 9}, False),
        ("y", ["a", "b"], dict.fromkeys("cdefgh", 1), False),
        ("town", list(map(str, range(60))), {"c": 9, "d": 9}, False),
    ],
)
def test_which_unknown_tokens_stop_the_job(name, known, found, stops):
    counts = pa.table({"token": list(found), "count": list(found.values())})
    try:
        check_tokens_are_known(Field(name, name, "embedding"), pa.array(known), "train", counts, "test")
    except DataError:
        assert stops
    else:
        assert not stops


def test_movielens_1m_saved_as_utf8(build, tmp_path):
    folder = put_edition(tmp_path / "in", "1m")
    expected = vocabulary(build("movielens", folder), "title")
    put(folder / "movies.dat", (folder / "movies.dat").read_bytes().decode("latin-1").encode())
    with pytest.raises(DataError, match=r"movies\.dat .* looks like UTF-8\. Add --encoding utf-8"):
        build("movielens", folder)
    assert vocabulary(build("movielens", folder, encoding="utf-8"), "title") == expected


@pytest.mark.real_data
def test_adult(drafted, tmp_path, real_data):
    shutil.copytree(real_data / "adult", tmp_path / "in", copy_function=shutil.copyfile)
    with pytest.raises(DataError, match="16,281 of 16,281 tokens in test"):
        drafted()
    output = drafted(lambda config: config["tables"][config["main"]]["fields"][14].update(dict={"trim": "."}))
    assert sum(row["column_14"] == ">50K" for row in decoded(output, "test")) == 3846
    assert np.mean([row["column_0"] for row in decoded(output, "train")]) == pytest.approx(38.5816, abs=1e-4)
