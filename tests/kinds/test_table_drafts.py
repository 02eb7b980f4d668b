"""A fresh draft, unchanged, reads what the files say or stops with the cause. No pipeline runs here."""

import gzip
import json
import math
import os
import random
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet
import pytest
import yaml

from tests.support import put
from transforms import storage
from transforms.errors import DataError, UsageError
from transforms.formats.delimited import blocks
from transforms.kinds.tables.config_parser import parse_config
from transforms.kinds.tables.drafting import sampling, tables
from transforms.kinds.tables.rows import parse_rows
from transforms.kinds.tables.sides import drop_unjoined
from transforms.kinds.tables.sources import cut, read_cells
from transforms.kinds.tables.table_set import load_table_set

NO_VALUE = -(2**63)


def read(folder, config=None):
    """(the main table's parsed rows, [(line, reason)]), by a fresh draft unless there is a config."""
    config = config or yaml.safe_load(yaml.safe_dump(tables.draft_config(str(folder)).config, sort_keys=False))
    keys = [os.fsencode(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
    listed = [{"root": 0, "key": key, "_source": key, "path": bytes(folder) + b"/" + key} for key in keys]
    listed = [file | {"stamp": storage.stat(os.fsdecode(file["path"])).stamp} for file in listed]
    table_set = load_table_set(parse_config(config, "draft"), pa.Table.from_pylist(listed))
    rows, bad = [], []
    for table, file, _ in (entry for entry in table_set.entries if not entry.table.joined_on):
        for cells in (cells for piece in cut(table.files, file) for cells in read_cells(table.files, file, piece)):
            parsed = drop_unjoined(parse_rows(table, file, cells), table_set.sides)
            rows += parsed.values.to_pylist()
            bad += [(row.line, row.reason) for row in parsed.bad_rows]
    return rows, bad


def lines(folder, name, *rows):
    put(folder / name, "".join(f"{row}\n" for row in rows))


def column(folder, cells, name="x", delimiter=","):
    """What a column of these cells becomes, and the reasons of its rejects."""
    lines(folder, "t.csv", f"row{delimiter}{name}", *(f"{row}{delimiter}{cell}" for row, cell in enumerate(cells)))
    rows, bad = read(folder)
    return [row[name] for row in rows], {reason for _, reason in bad}


def main_table(folder):
    draft = tables.draft_config(str(folder))
    return draft.config["tables"][draft.config["main"]], "\n".join(draft.remarks)


def seconds(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp())


IDS = [2244994900 + n for n in range(40)]


@pytest.mark.parametrize(
    ("cells", "values", "reasons"),
    [
        (["", *(f"{n}.0" for n in IDS)], [-1, *IDS], ()),
        ([*IDS, "1.35E+17"], IDS, ["not_a_number"]),
        ([*IDS[1:], "0.5"], [0.5], ["inexact_number"]),
        ([f"{1700000001 + n}.5" for n in range(9)], [], ["inexact_number"]),
        ([2**62 + 1, 2**62 + 2], [2**62 + 1, 2**62 + 2], ()),
        ([2**63, 2**63 + 1], [str(2**63), str(2**63 + 1)], ()),
        (["25000001.5", "2.5"], [25000002, 2.5], ()),
        (["-1", "", "5"], [-1, NO_VALUE, 5], ()),
        (["31E0001", "32E0010"], ["31E0001", "32E0010"], ()),
        (["12E3", "45E1"], ["12E3", "45E1"], ()),
        ([*IDS, "C536379"], [*map(str, IDS), "C536379"], ()),
        (["1e-2", "1e5", "inf", "-inf"], [np.float32(0.01), 1e5, math.inf, -math.inf], ()),
        (["7", "#DIV/0!"], [7, -1], ()),
        (["$1.25", '"-$1,000.50"', "($2.00)", "3"], [1.25, -1000.5, -2, 3], ()),
        (['"4,50 €"', '"1.000,25 €"'], [4.5, 1000.25], ()),
        (["$1", "€1"], ["$1", "€1"], ()),
        (['"1,234"', '"2,500"'], [], ["ambiguous_number"]),
        (["15 Jan 2024", '"March 3, 2024"'], [seconds(2024, 1, 15), seconds(2024, 3, 3)], ()),
        (["15-Jan-24"], [seconds(2024, 1, 15)], ()),
        (["2024-01-15T10:00:00", "2024-01-15T10:00:01.5Z"], [seconds(2024, 1, 15, 10) + n for n in (0, 1)], ()),
        (["01/02/2024", "31/01/2024"], [seconds(2024, 2, 1), seconds(2024, 1, 31)], ()),
        (["01/02/2024", "03/04/2024"], [], ["ambiguous_time"]),
        (["NO", "NA"], ["NO", "NA"], ()),
        (["31/01/2024", "01/02/2024 10:00"], [seconds(2024, 1, 31), seconds(2024, 2, 1, 10)], ()),
        (["1.2.3", "1.10.0"], ["1.2.3", "1.10.0"], ()),
        (['"[1, 2]"', "[]", "[3 4 5]", ""], [[1, 2], [], [3, 4, 5], []], ()),
        (["0.5 1.5 2.5", "1.0 2.0 3.0"], [[0.5, 1.5, 2.5], [1, 2, 3]], ()),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_column_comes_back_or_names_the_cause(tmp_path, cells, values, reasons):
    assert column(tmp_path, cells) == (values, set(reasons))


def test_stray_quotes(tmp_path):
    odd = {10: '"We begin here , she said', 40: 'and so it ends . "'}
    sentences = [odd.get(n, f"sentence {n}") for n in range(100)]
    assert column(tmp_path, sentences, delimiter="\t") == (sentences, set())
    with pytest.raises(DataError, match="line 12: a quote opens a cell that runs on for 31 lines"):
        read(tmp_path, {"tables": {"t": {"file": "t.csv", "fields": [{"column": "row", "type": "int"}]}}})


def test_backslash_quotes(tmp_path):
    titles = [r"The \"Blue\" door" if n == 5 else f"Plain book {n}" for n in range(100)]
    assert column(tmp_path, [f'"{title}"' for title in titles], delimiter=";")[0][5] == 'The "Blue" door'


@pytest.mark.parametrize("drafts", [True, False])
def test_one_decimal_mark_for_all_files(tmp_path, drafts):
    lines(tmp_path, "sales-1.csv", "row;price", "1;1.234", "2;4,5", "3;1.000,5")
    lines(tmp_path, "sales-2.csv", "row;price", "4;1.234", "5;12")
    config = {"tables": {"t": {"file": "*.csv", "fields": [{"column": "price", "type": "float"}]}}}
    assert [row["price"] for row in read(tmp_path, None if drafts else config)[0]] == [1234, 4.5, 1000.5, 1234, 12]
    lines(tmp_path, "sales-3.csv", "row;price", "6;4.5", "7;0.25")
    assert read(tmp_path, None if drafts else config)[1] == [(2, "ambiguous_number")] * 2


def test_tomorrows_file_is_read_as_todays_was(tmp_path):
    lines(tmp_path, "t.csv", "day;price;n", "31/01/2024;4,5;", "01/02/2024;1;3")
    config = tables.draft_config(str(tmp_path)).config
    lines(tmp_path, "t.csv", "day;price;n", "02/03/2024;1.234;", "02/03/2024;1;-1")
    assert read(tmp_path, config) == ([{"day": seconds(2024, 3, 2), "price": 1234, "n": -1}], [(3, "reserved_value")])


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.jsonl", "t.parquet"])
def test_the_sample_reaches_the_end_of_a_large_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES_PER_COLUMN", 0)
    monkeypatch.setattr(sampling, "_PIECE_BYTES", 500)
    monkeypatch.setattr(tables, "_FILE_BYTES", 4000)
    monkeypatch.setattr(tables, "_LEAST_BYTES", 0)
    frame = pd.DataFrame({"x": [*["1"] * 5000, *["0.5"] * 200], "n": [*["2"] * 5199, None]})
    if name == "t.parquet":
        frame.to_parquet(tmp_path / name, row_group_size=50)
    elif name == "t.jsonl":
        frame.to_json(tmp_path / name, orient="records", lines=True)
    else:
        frame.to_csv(tmp_path / name, index=False)
    rows, bad = read(tmp_path)
    assert (len(rows), rows[-1], bad) == (5200, {"x": 0.5, "n": -1}, [])


def test_a_key_of_a_single_late_json_row_is_a_column(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES_PER_COLUMN", 0)
    rows = [{"n": n, "geo": None} for n in range(9000)]
    rows[7001]["geo"] = {"Zip Code": 7}
    lines(tmp_path, "t.json", *map(json.dumps, rows))
    assert [row["n"] for row in read(tmp_path)[0] if row["geo_Zip_Code"] == 7] == [7001]
    with pytest.raises(UsageError, match=r"no column 'm'\. Its columns are 'n'"):
        read(tmp_path, {"tables": {"t": {"file": "t.json", "fields": [{"column": "m", "type": "text"}]}}})


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("  1   2.5\n 10  -3.0\n", [[1, 2.5], [10, -3]]),
        ('a b\n1 "x y"\n 2\n'.replace("\n 2", "\n2 "), [[1, "x y"], [2, ""]]),
        ("city\nNew York\nSan Jose\n", [["New York"], ["San Jose"]]),
        ("0,1,2\n0.5,1,2\n", [[0.5, 1, 2]]),
        ("country,2019,2020\nChad,1,2\nPeru,3,4\n", [["Chad", 1, 2], ["Peru", 3, 4]]),
        ("a,b,\n1,2,\n", [[1, 2]]),
        ("price\n4,5\n1,25\n", [[4.5], [1.25]]),
        ("name\nSmith, John\nDoe, Jane\n", [["Smith, John"], ["Doe, Jane"]]),
        ("?,1\n2,3\n4,5\n", [[-1, 1], [2, 3], [4, 5]]),
        (",a\n0,x\n1,y\n", [[0, "x"], [1, "y"]]),
    ],
)
def test_delimiters_and_headers(tmp_path, text, rows):
    put(tmp_path / "t.txt", text)
    found, bad = read(tmp_path)
    assert ([list(row.values()) for row in found], bad) == (rows, [])


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["train.tiny.csv", "test.tiny.csv"], {"train": "train.tiny.csv", "test": "test.tiny.csv"}),
        (["adult.data", "adult.test"], {"train": "adult.data", "test": "adult.test"}),
        (["split=train/a.csv", "split=test/a.csv"], {"train": "split=train", "test": "split=test"}),
        (["bullet_train.csv", "blood_test.csv"], False),
    ],
)
def test_the_draft_writes_down_the_splits(tmp_path, names, splits):
    for name in names:
        lines(tmp_path, name, *["a,b"] * name.endswith(".csv"), "1,7", "5,3")
    table, _ = main_table(tmp_path)
    assert (table["file"]["splits"], len(table["fields"]), len(read(tmp_path)[0])) == (splits, 2, 4)


def test_all_that_is_left_out_is_named(tmp_path):
    pyarrow.parquet.write_table(
        pa.table({"n": range(99), "blob": [b"\xff"] * 99, "grid": [[[1]]] * 99}), tmp_path / "t.pq"
    )
    for name, content in {
        "notes.md": "x",
        "old/more.csv": "a\n1\n",
        "empty.csv": "",
        "list.json": '[{"a": 1}]',
    }.items():
        put(tmp_path / name, content)
    table, remarks = main_table(tmp_path)
    assert [field["column"] for field in table["fields"]] == ["n"]
    assert all(f"{name}'" in remarks for name in ("blob", "grid", "notes.md", "more.csv", "empty.csv", "list.json"))


def test_a_title_is_named(tmp_path):
    lines(tmp_path, "t.csv", "Sales, spring", "", "a,b,c,d", "1,2,3,4", "5,6,7,8")
    assert main_table(tmp_path)[1] == "Left out the title of 't.csv', which starts 'Sales, spring'."


def test_parts_whose_columns_differ_stop_the_draft(tmp_path):
    lines(tmp_path, "day=1/part-0.csv", "a", "1", "2", "3", "4")
    lines(tmp_path, "day=2/part-0.csv", "a,b", "1,2")
    with pytest.raises(DataError, match="only the first has the column 'b'"):
        read(tmp_path)


def test_a_json_split_may_lack_a_key(tmp_path):
    lines(tmp_path, "train.jsonl", '{"a": 1, "b": 5}', '{"a": 2}')
    lines(tmp_path, "test.jsonl", '{"a": 3}')
    assert read(tmp_path) == ([{"a": 3, "b": -1}, {"a": 1, "b": 5}, {"a": 2, "b": -1}], [])


def test_partitions_of_any_format(tmp_path):
    put(tmp_path / "day=a%2Fb/part-0.csv.gz", gzip.compress(b"n\n1\n"))
    put(tmp_path / "day=__HIVE_DEFAULT_PARTITION__/part-0.csv", "n\n2\n")
    for name, content in {
        "part-1.csv": "",
        "part-2.csv": "n\n",
        "_SUCCESS": "",
        "_temporary/0/part-0.csv": "n\n9\n",
    }.items():
        put(tmp_path / "day=c" / name, content)
    assert main_table(tmp_path)[0]["file"]["name"] == "day=*"
    assert read(tmp_path) == ([{"n": 2, "day": ""}, {"n": 1, "day": "a/b"}], [])


def random_frame(rng, rows=30):
    """Typed columns, and for each how a missing value comes back."""

    def words():
        return "w" + "".join(rng.choices(["a", "é", "𝄞", " x", ",", ";", '"', "\\", "\ny", "\tz"], k=rng.randrange(6)))

    kinds = {
        "small": (pa.int64(), lambda: rng.randrange(9), -1),
        "signed": (pa.int64(), lambda: rng.randrange(-3, 0), NO_VALUE),
        "wide": (pa.int64(), lambda: rng.randrange(2**25, 2**49), -1),
        "huge": (pa.int64(), lambda: rng.randrange(2**62, 2**63), None),
        "real": (pa.float64(), lambda: rng.randrange(-(2**16), 2**16) / 64 + 1 / 128, "nan"),
        "flag": (pa.bool_(), lambda: rng.random() < 0.5, -1),
        "when": (pa.timestamp("s"), lambda: rng.randrange(2 * 10**9), -1),
        "code": (pa.string(), lambda: f"0{rng.randrange(99)}", ""),
        "words": (pa.string(), words, ""),
        "seen": (pa.list_(pa.int64()), lambda: [rng.randrange(2**40) for _ in range(rng.randrange(1, 4))], []),
        "vector": (pa.list_(pa.float64()), lambda: [rng.randrange(64) / 8 + 1 / 16 for _ in range(3)], []),
    }
    columns, expected = {"row": pa.array(range(rows))}, {"row": list(range(rows))}
    for name in rng.sample(sorted(kinds), rng.randint(2, 6)):
        kind, make, gap = kinds[name]
        gaps = rng.choice([0, 0.3]) if gap is not None else 0
        values = [make() if row < 2 or rng.random() >= gaps else None for row in range(rows)]
        columns[name], expected[name] = pa.array(values, kind), [gap if value is None else value for value in values]
    return pa.table(columns), expected


def flat(table):
    return table.drop_columns([field.name for field in table.schema if pa.types.is_list(field.type)])


SAVERS = {
    "pandas csv": lambda table, path: table.to_pandas().to_csv(path / "t.csv", index=False, chunksize=7),
    "pandas tsv": lambda table, path: table.to_pandas().to_csv(path / "t.tsv.gz", sep="\t", index=False),
    "pandas german": lambda table, path: table.to_pandas().to_csv(path / "t.csv", sep=";", decimal=",", index=False),
    "pandas json": lambda table, path: table.to_pandas().to_json(
        path / "t.jsonl", orient="records", lines=True, date_format="iso", double_precision=15
    ),
    "pandas parquet": lambda table, path: table.to_pandas().to_parquet(path / "t.parquet"),
    "arrow csv": lambda table, path: pyarrow.csv.write_csv(flat(table), pa.output_stream(path / "t.csv.zst")),
    "arrow parquet": lambda table, path: pyarrow.parquet.write_table(table, path / "t.parquet", row_group_size=7),
    "arrow hive": lambda table, path: pyarrow.dataset.write_dataset(
        table, path, format="parquet", partitioning=["row"], partitioning_flavor="hive"
    ),
}


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("seed", range(int(os.environ.get("TABLE_SEEDS", 6))))
def test_typed_frames_come_back_value_for_value(tmp_path, saver, seed):
    table, expected = random_frame(random.Random(f"{saver} {seed}"))
    SAVERS[saver](table, tmp_path)
    rows, bad = read(tmp_path)
    rows.sort(key=lambda row: row["row"])
    found = {name: ["nan" if row[name] != row[name] else row[name] for row in rows] for name in rows[0]}
    for name in {"small", "signed"} & set(expected) if "pandas" in saver else ():  # which pandas makes floats
        expected[name] = ["nan" if value is None else value for value in table[name].to_pylist()]
    names = (flat(table) if saver == "arrow csv" else table).column_names
    assert (found, bad) == ({name: expected[name] for name in names}, [])


def drafted_types(folder):
    draft = tables.draft_config(str(folder))
    return [field["type"] for field in draft.config["tables"][draft.config["main"]]["fields"]], " ".join(draft.remarks)


@pytest.mark.parametrize(("mark", "gap"), [("\t", "\\N"), ("\t", "soon"), (",", ""), (";", "NA")])
def test_stray_quotes_do_not_swallow_rows_whose_numbers_are_missing(tmp_path, mark, gap):
    rows = ["code|title|year", 'a|"Rolling|1999', *[f"b|x|{gap}"] * 3, 'c|Deep"|2001']
    lines(tmp_path, "films.csv", *(row.replace("|", mark) for row in rows))
    assert [row["title"] for row in read(tmp_path)[0]] == ['"Rolling', "x", "x", "x", 'Deep"']


def test_verses_that_end_in_commas_are_one_cell(tmp_path):
    lines(tmp_path, "poems.csv", "text,stars", '"Roses are red,', "violets are blue,", 'so are you",4')
    assert read(tmp_path) == ([{"text": "Roses are red,\nviolets are blue,\nso are you", "stars": 4}], [])


def test_json_lists_keep_their_items_beside_single_values(tmp_path):
    lines(tmp_path, "a.jsonl", '{"tags": ["x", "y"], "n": [1, 2]}', '{"tags": "z", "n": 0}', '{"tags": "", "n": ""}')
    rows, bad = read(tmp_path)
    assert [(row["tags"], row["n"]) for row in rows] == [("x\x1fy", [1, 2]), ("z", [0]), ("", [])] and not bad
    lines(tmp_path, "a.jsonl", '{"tags": ["x", "y"]}', '{"tags": "v|w"}')
    fields = [{"column": "tags", "type": "embedding", "dict": {"delimiter": "|"}}]
    rows, _ = read(tmp_path, {"main": "a", "tables": {"a": {"file": "a.jsonl", "fields": fields}}})
    assert [row["tags"] for row in rows] == ["x|y", "v|w"]


def test_ratings_are_the_main_table_beside_a_larger_catalogue(tmp_path):
    lines(tmp_path, "books.csv", "isbn,title", *(f"0{n}X,{'long title ' * 20}{n}" for n in range(10)))
    lines(tmp_path, "ratings.csv", "isbn,stars", *(f"0{n % 11}X,{n % 5}" for n in range(60)))
    config = tables.draft_config(str(tmp_path)).config
    assert config["main"] == "ratings"
    assert config["tables"]["ratings"]["join"] == {"books": {"field": "isbn", "how": "left"}}


@pytest.mark.parametrize(("key", "reference"), [("id", "shop_id"), ("Shop", "Shop")])
def test_a_side_table_joins_by_a_column_named_for_it(tmp_path, key, reference):
    lines(tmp_path, "sales.csv", f"id,{reference},n", *(f"{n},{n % 2 + 1},5" for n in range(9)))
    lines(tmp_path, "shops.csv", f"{key},town", "1,Ulm", "2,Bonn")
    assert tables.draft_config(str(tmp_path)).config["tables"]["sales"]["join"] == {"shops": reference}
    rows, bad = read(tmp_path)
    assert len(rows) == 9 and not bad


@pytest.mark.parametrize("are_folds", [True, False])
def test_folds_of_the_same_rows_are_not_merged(tmp_path, are_folds):
    for fold in range(3):
        rows = {n: f"{n if are_folds else n + 100 * fold}\t7\t1" for n in range(30)}
        lines(tmp_path, f"u{fold}.base", *(row for n, row in rows.items() if n % 3 != fold))
        lines(tmp_path, f"u{fold}.test", *(row for n, row in rows.items() if n % 3 == fold))
    ids = [row["column_0"] for row in read(tmp_path)[0]]
    assert len(ids) == len(set(ids)) == (30 if are_folds else 90)


def test_row_ids_are_kept_as_text(tmp_path):
    lines(tmp_path, "a.csv", "trip,taxi,n", *(f"t{n:x},c{n % 150},1" for n in range(200)))
    assert drafted_types(tmp_path)[0] == ["text", "embedding", "int"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12,5%", "3 %"], [12.5, 3]),
        (["₹1,23,456.5", "₹1,099"], [123456.5, 1099]),
        (["4", "#NV", "#¡DIV/0!", "-nan"], [4, -1, -1, -1]),
        (["1/2/19 8:05", "1/25/19 0:00"], [1546416300, 1548374400]),
        ([f"{day:02}.02.19" for day in range(1, 20)], [1548979200 + 86400 * day for day in range(19)]),
        (["12345678901234567890123.0", "12345678901234567890124.0"], None),
    ],
)
def test_more_spellings_of_numbers_and_dates(tmp_path, cells, values):
    lines(tmp_path, "a.csv", "v;n", *(f"{cell};1" for cell in cells))
    assert read(tmp_path) == ([{"v": value, "n": 1} for value in values or cells], [])


def test_dates_that_may_start_with_the_year_stay_open(tmp_path):
    lines(tmp_path, "a.csv", "v,n", *(f"{year}-02-{day:02},1" for year in (18, 19) for day in range(1, 29)))
    assert {reason for _, reason in read(tmp_path)[1]} == {"ambiguous_time"}


def test_columns_lined_up_with_spaces_before_a_tab(tmp_path):
    lines(tmp_path, "auto.data", '18.0   8   130.0\t"ford torino"', '9.0    4   ?    \t"fiat 128"')
    assert drafted_types(tmp_path)[0] == ["float", "int", "float", "text"]


def test_the_draft_says_why_numbers_became_tokens_and_which_codes_merge(tmp_path):
    lines(tmp_path, "a.csv", "a,b,c", "1.5,1.1,", "2,1.10,", "(3.5),2,")
    types, remarks = drafted_types(tmp_path)
    assert types == ["embedding", "float", "embedding"]
    assert "'(3.5)' among its numbers" in remarks and "both 1.1 and 1.10" in remarks and "no value" in remarks


def test_a_file_whose_rows_are_all_bad_names_the_first(tmp_path):
    lines(tmp_path, "a.csv", '"x","y"', '"1",5.1,"a"', '"2",4.9,"b"')
    with pytest.raises(DataError, match=r"no usable row\. Line 2"):
        tables.draft_config(str(tmp_path))
