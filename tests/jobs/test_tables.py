"""The `tables` job."""

import copy
import gzip
import math
import pickle
import random
import re
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet
import pytest

import beam_jobs
from tests.support import put, read_examples, read_json, read_rejects, run_job, shard_bytes
from tests.support.tables import META_CONFIG, by, decoded, one_table, put_config, vocabulary
from transforms.core import limits
from transforms.errors import DataError, UsageError
from transforms.formats.delimited import blocks as delimited_blocks
from transforms.kinds.tables import records, scanning
from transforms.kinds.tables.given import given_splits

ID, WORD = {"column": "id", "type": "id"}, {"column": "word", "type": "embedding"}


@pytest.fixture
def tables(build, tmp_path):
    """`tables(config, {file: content}, **options)`, in blocks so small that every file is cut."""
    folders = (tmp_path / f"input{number}" for number in range(99))

    def run(config, files, **options):
        folder = next(folders)
        for name, content in files.items():
            put(folder / name, content)
        return build("tables", folder, config=put_config(folder, config), **{"name": "data"} | options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited_blocks, "BLOCK_BYTES", 300)
        patch.setattr(delimited_blocks, "_BLOCK_BYTES_PER_COLUMN", 0)
        patch.setattr(scanning, "BLOCK_BYTES", 300)
        yield run


def plain_meta(config, files):
    """meta.bin, worked out row by row with nothing of the product's."""
    result = {}
    for name, table in config["meta"].items():
        rows = [line.strip().split(table["file"]["delimiter"]) for line in files[table["file"]["name"]].splitlines()]
        described, columns = [], []
        for field in table["fields"]:
            cells = [row[field["pos"]] for row in rows]
            if rule := field.get("regex"):
                cells = [re.match(rule["pattern"], cell)[rule["group_id"]] for cell in cells]
                cells = [cell.strip() if rule["strip"] else cell for cell in cells]
            if field["type"] == "id":
                keys, key_at = [int(cell) for cell in cells], len(described)
                described.append({"is_key": True, "type": "id", "min": min(keys), "max": max(keys), "count": len(keys)})
                continue
            kind, is_sequence = field["dict"]["type"], isinstance(field["type"], dict)
            cut = {"char_based": list, "whole_content": lambda cell: [cell]}.get(kind)
            lists = [cut(cell) if cut else cell.split(field["dict"].get("delimiter", ",")) for cell in cells]
            known = list(dict.fromkeys(token for tokens in lists for token in tokens))
            known = sorted(known) if kind == "whole_content" else known
            entry = {"name": field["name"], "dict": known, "type": "one_hot_dense"}
            if field["type"] == "one_hot_dense":
                columns.append([[float(token in tokens) for token in known] for tokens in lists])
            else:
                entry |= {"type": "embedding", "seq": "sequence" if is_sequence else "no_sequence"}
                ids = [[known.index(token) for token in tokens] for tokens in lists]
                columns.append(ids if is_sequence or kind == "split" else [row[0] for row in ids])
            described.append(entry)
        others = [at for at in range(len(described)) if at != key_at]
        result[name] = {"__meta__": {"raw_meta": described, "feature_map": others}}
        result[name] |= {key: values for key, *values in zip(keys, *columns, strict=True)}
    return result


@pytest.mark.parametrize("strip", [True, False])
def test_meta_bin_equals_a_plain_implementation(tables, strip):
    rng = random.Random(strip)

    def some(items, glue):
        return glue.join(rng.sample(items, rng.randint(1, 3)))

    words, genres = ['"Été"', "a:b", "Zürich,", "(II)", *"klmnopqrstuvw"], ["War", "Noir", "Sci-Fi", "Kids", "Drama"]
    files = {
        "movies.dat": "".join(
            f"{n}::{some(words, ' ')} (1999)::{some(genres, '|')}\n" for n in rng.sample(range(999), 50)
        ),
        "users.dat": "".join(
            f"{n}::{some('FMX', '')}::{rng.choice([1, 9, 18])}::{some(genres, ',')}\n" for n in range(40)
        ),
    }
    config = copy.deepcopy(META_CONFIG)
    config["meta"]["movie"]["fields"][1]["regex"]["strip"] = strip
    output = tables(config, {name: text.encode("latin-1") for name, text in files.items()}, encoding="latin-1")

    data, expected = (output / "meta.bin").read_bytes(), plain_meta(config, files)
    assert data[:2] == b"\x80\x02"
    assert pickle.loads(data) == expected
    assert vocabulary(output, "title") == expected["movie"]["__meta__"]["raw_meta"][1]["dict"]
    movies = {row.pop("movie_id")[0]: row for row in read_examples(output, "movie")}
    assert movies == {key: dict(zip(("title", "genres"), expected["movie"][key], strict=True)) for key in movies}
    assert (len(movies), len(read_examples(output, "user"))) == (50, 40)
    assert next(iter(beam_jobs.load(output, "user", batch_size=40)))["age"].shape[0] == 40


SAVED_CONFIG = one_table([ID, WORD, {"column": "code", "type": "text"}, {"column": "unit price", "type": "float"}])
SAVED = 'id,word,code,unit price\n1,NA,007,1.5\n2,"two\nlines",NA,1250.25\n3,"a,b",,-2\n'


def test_saved_forms_give_the_same_records(tables):
    expected = [
        {"id": 1, "word": "NA", "code": "007", "unit_price": 1.5},
        {"id": 2, "word": "two\nlines", "code": "NA", "unit_price": 1250.25},
        {"id": 3, "word": "a,b", "code": "", "unit_price": -2},
    ]
    columns = {"Code": ["007", "NA", None], "id": [1, 2, 3], "unit_price": [1.5, 1250.25, -2]}
    parquet = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(columns | {"word": ["NA", "two\nlines", "a,b"]}), parquet, row_group_size=2)
    forms = [
        SAVED,
        gzip.compress(SAVED.encode()),
        parquet.getvalue().to_pybytes(),
        "\ufeffPrices, spring;;;\r\n\r\nUnit Price;ID;WORD;Code\r\n"
        '1,5;1; NA ;007\r\n1.250,25;2;"two\nlines";NA\r\n-2;3;a,b;\r\n;;;',
        'id\tword\tcode\tunit price\tnote\r1.0\tNA\t007\t1.5\t5" disk\r2\t"two\nlines"\tNA\t1,250.25\t\r3\ta,b\t\t-2\t',
    ]
    outputs = [tables(SAVED_CONFIG, {"rows.csv": form}, split="train=1.0") for form in forms]
    assert [by("id", decoded(output)) for output in outputs] == [expected] * len(forms)
    assert shard_bytes(outputs[0]) == shard_bytes(outputs[1])


def test_types_missing_cells_and_several_files(tables):
    fields = [
        ID,
        {"column": "n", "type": "int"},
        {"column": "x", "type": "float", "missing": "nan"},
        {"column": "when", "type": "timestamp", "missing": "1970-01-02"},
        {"column": "word", "type": "embedding", "missing": "none"},
        {"column": "word", "name": "bucket", "type": "hash", "buckets": 1000},
        {"column": "blank", "type": "embedding", "dict": {"unknown": False}},
        {"column": "blank", "name": "no_tags", "type": "one_hot_dense", "dict": {"delimiter": "|", "unknown": False}},
    ]
    parquet = pa.BufferOutputStream()
    columns = {"id": [3], "n": [True], "x": [math.nan], "when": [date(2020, 1, 1)], "word": ["Hello"], "blank": [None]}
    pyarrow.parquet.write_table(pa.table(columns), parquet)
    files = {
        "part-1.csv": "id,n,x,when,word,blank\n1,,2.5,2020-01-01T01:00+01:00,Hello,\n",
        "part-2.csv": "blank,word,when,x,n,id\n,,,,-5,2\n",
        "more/a.parquet": parquet.getvalue().to_pybytes(),
        "more/_SUCCESS": "",
    }
    config = one_table(fields, ["part-*.csv", "more"]) | {"missing": {"int": -1}}
    output = tables(config, files, split="train=1.0")
    rows = by("id", decoded(output))
    new_year = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
    expected = [(-1, new_year, "Hello"), (-5, 86400, "none"), (1, new_year, "Hello")]
    assert [(row["n"], row["when"], row["word"]) for row in rows] == expected
    assert [str(row["x"]) for row in rows] == ["2.5", "nan", "nan"]
    assert rows[0]["bucket"] == rows[2]["bucket"] > rows[1]["bucket"] == -1
    assert vocabulary(output, "blank") == vocabulary(output, "no_tags") == []


def test_bad_rows_are_rejects_with_file_and_line(tables):
    year = {"column": "word", "name": "year", "type": "int", "regex": {"pattern": r".*\((\d+)\)"}}
    config = one_table([ID, year, {"column": "shop", "type": "id"}], key="id", join={"shops": "shop"})
    config["tables"]["shops"] = {"file": "shops.csv", "fields": [ID, {"column": "size", "type": "int"}]}
    good = "".join(f"{n},x ({n}),1\n" for n in range(100, 160))
    bad = '1,"a\n(2)"\nx,a (1),1\n\n2,none,1\n3,a (1),404\n100,a (1),1\n4,a (1),1,extra\n,a (1),1\n'
    files = {"rows.csv": f"id,word,shop\n{good}{bad}", "shops.csv": "id,size\n1,5\n1,6\n2,\n"}
    output = tables(config, files, max_rejects=9)
    assert [(row["source"], row["line"], row["reason"]) for row in read_rejects(output)] == [
        ("rows.csv", 62, "short_row"),
        ("rows.csv", 64, "not_a_number"),
        ("rows.csv", 66, "regex_miss"),
        ("rows.csv", 67, "unknown_key"),
        ("rows.csv", 68, "repeated_key"),
        ("rows.csv", 69, "long_row"),
        ("rows.csv", 70, "missing_value"),
        ("shops.csv", 3, "repeated_key"),
        ("shops.csv", 4, "missing_value"),
    ]
    assert "also on line 2" in read_rejects(output)[4]["detail"]
    assert by("id", decoded(output)) == [{"id": n, "year": n, "shop": 1, "size": 5} for n in range(100, 160)]


def test_a_bad_first_row_is_not_taken_for_a_header(tables):
    files = {
        "movies.dat": "x::Up (2009)::Kids\n2::It (2017)::Horror\n3::Us (2019)::Horror\n",
        "users.dat": "1::F::1::a\n",
    }
    with pytest.raises(DataError, match=r"movies\.dat, line 1: not_a_number"):
        tables(META_CONFIG, files)


def test_vocabularies_are_fitted_on_train_alone(tables):
    words = ["b"] * 9 + ["c"] * 20 + ["a"] * 12 + [f"rare{n}" for n in range(9)] + ["late"] * 30
    rows = "id,word\n" + "".join(f"{10**9 + n},{word}\n" for n, word in enumerate(words))
    rules = {"seen": {"order": "first_seen", "min_count": 2}, "top": {"order": "frequency", "top_k": 2}, "all": {}}
    fields = [
        {"column": "id", "type": "timestamp"},
        *(WORD | {"name": name, "dict": rule | {"allow_unknown": True}} for name, rule in rules.items()),
    ]
    output = tables(one_table(fields), {"rows.csv": rows}, split=f"test=since:{10**9 + 50}")
    assert vocabulary(output, "seen") == [None, "b", "c", "a"]
    assert vocabulary(output, "top") == [None, "c", "a"]
    assert vocabulary(output, "all") == [None, *sorted(set(words[:50]))]
    assert {row["all"] for row in decoded(output, "test")} == {None}
    assert read_json(output, "report.json")["tokens"]["seen"] == {"new": 0, "unknown": 10, "unknown_occurrences": 39}


@pytest.mark.parametrize("unknown", [[None], []])
def test_earlier_ids_never_move(tables, unknown):
    config = one_table([ID, WORD | {"dict": {"unknown": bool(unknown)}}])
    first = tables(config, {"rows.csv": "id,word\n1,m\n2,z\n"}, split="train=1.0")
    later = {"rows.csv": "id,word\n1,z\n2,a\n3,a\n"}

    frozen = tables(config, later, split="train=1.0", vocab_from=first)
    assert vocabulary(frozen, "word") == [*unknown, "m", "z"]
    assert [row["word"] for row in by("id", decoded(frozen))] == ["z", *[None if unknown else -1] * 2]
    assert read_json(frozen, "report.json")["tokens"]["word"] == {"new": 0, "unknown": 1, "unknown_occurrences": 2}

    extended = tables(config, later, split="train=1.0", vocab_from=first, extend_vocab=True)
    assert vocabulary(extended, "word") == [*unknown, "m", "z", "a"]
    assert read_json(extended, "report.json")["tokens"]["word"] == {"new": 1, "unknown": 0, "unknown_occurrences": 0}


def test_a_side_table_too_large_to_encode_ahead_gives_the_same_records(tables, monkeypatch):
    config = one_table([ID, WORD], join={"words": "word"})
    side = [WORD | {"type": "text"}, {"column": "tags", "type": "embedding", "dict": {"delimiter": " "}}]
    config["tables"]["words"] = {"file": "words.csv", "key": "word", "fields": side}
    files = {"rows.csv": "id,word\n1,b\n2,a\n3,b\n", "words.csv": "word,tags\na,x y\nb,\n"}
    expected = [{"id": n, "word": word, "tags": ["x", "y"] * (word == "a")} for n, word in enumerate("bab", 1)]
    assert by("id", decoded(tables(config, files, split="train=1.0"))) == expected
    monkeypatch.setattr(records, "_READY_BYTES", 0)
    assert by("id", decoded(tables(config, files, split="train=1.0"))) == expected


def test_a_changed_side_table_is_not_served_from_saved_work(build, tmp_path):
    config = one_table([ID], join={"side": "id"})
    config["tables"]["side"] = {"file": "side.csv", "fields": [ID, WORD]}
    options = {"config": put_config(tmp_path / "in", config), "output": tmp_path / "out", "split": "train=1.0"}
    put(tmp_path / "in/rows.csv", "id\n1\n2\n")
    put(tmp_path / "in/side.csv", "id,word\n1,a\n")
    with pytest.raises(DataError, match="has no row '2'"):
        build("tables", None, **options)
    put(tmp_path / "in/side.csv", "id,word\n1,a\n2,b\n")
    assert [row["word"] for row in by("id", decoded(build("tables", None, **options)))] == ["a", "b"]


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (b"id,word\n1,caf\xe9\n", {}, DataError, r"rows\.csv is not utf-8 text.*--encoding"),
        ("id,word\n1,a\n".encode("utf-16"), {}, DataError, "--encoding"),
        ("id,word\n1,a\n", {"encoding": "klingon"}, UsageError, "not a known text encoding"),
        ("id,wort\n1,a\n", {}, UsageError, "no column 'word'. Its columns are 'id', 'wort'"),
        ("id,word" + ",x" * 100_000, {}, DataError, "100,002 columns; the limit"),
        ("id,word\n", {}, DataError, "no examples"),
        ("", {}, DataError, "no examples"),
        (b"PAR1 not really PAR1", {}, DataError, "cannot be read as Parquet"),
        ("id,word\n1,a\n", {"group_by": "wrd"}, UsageError, "Did you mean 'word'"),
        ("id,word\n1,a\n", {"split": "test=since:2020-01-01"}, UsageError, "--time-field"),
        ("id,word\n1,a\n2,b\n3,c\n", {"split": "train=1.0"}, DataError, "the limit for one_hot_dense is 3"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_the_cause(tables, monkeypatch, rows, options, error, message):
    monkeypatch.setattr(limits, "MULTI_HOT_WIDTH", 3)
    with pytest.raises(error, match=message):
        tables(one_table([ID, WORD | {"type": "one_hot_dense"}]), {"rows.csv": rows}, **options)


def test_preview_takes_the_first_rows_of_a_file_given_by_any_name(tmp_path):
    rows = put(tmp_path / "other.txt", "id,word\nx,a\n" + "".join(f"{n},a\n" for n in range(50)))
    report = run_job("tables", config=put_config(tmp_path, one_table([ID, WORD])), input=rows, preview=5)
    assert (report["inputs"]["found"], report["rejects"]) == (5, {"not_a_number": 1})


@pytest.mark.parametrize(
    ("paths", "splits"),
    [
        ("a/Train.CSV a/sales_valid.csv.gz a/ua.test", "train val test"),
        ("train-00000-of-00002.parquet train_part2.csv eval.snappy.parquet", "train train val"),
        ("/test/Training/a.csv /test/split=dev/a.csv /test/test/bullet_train.csv", "train val test"),
        ("train-1.csv train-2.csv other.csv", ""),
        ("contest.csv strain.csv", ""),
        ("bullet_train.csv blood_test.csv", ""),
        ("train.tiny.csv test.tiny.csv", "train test"),
        ("cs-training.csv cs-test.csv", "train test"),
        ("SalesTrain2024.csv SalesHoldOut2024.csv", "train test"),
        ("train_FD001.txt test_FD001.txt", "train test"),
        ("adult.data adult.test", "train test"),
        ("train/part-0-test.csv test/part-1.csv", "train test"),
    ],
)
def test_names_that_give_splits(paths, splits):
    assert list(given_splits(paths.split()).values()) == splits.split()


@pytest.mark.parametrize(("train", "test"), [("train.csv", "test.csv"), ("train/a.csv", "test/a.csv")])
def test_given_splits_are_kept(tables, train, test):
    files = {
        train: "id,word\n" + "".join(f"{n},seen\n" for n in range(60)),
        test: "id,word\n" + "".join(f"{n},late\n" for n in range(60, 120)),
    }
    config = one_table([ID, WORD | {"dict": {"allow_unknown": True}}], [test, train])

    def ids(output, *splits):
        return sorted(row["id"] for split in splits for row in decoded(output, split))

    kept, carved = tables(config, files), tables(config, files, split="val=10")
    assert ids(kept, "test") == ids(carved, "test") == list(range(60, 120))
    assert ids(kept, "train") == ids(carved, "train", "val") == list(range(60))
    assert len(ids(carved, "val")) == 10
    assert vocabulary(kept, "word") == vocabulary(carved, "word") == [None, "seen"]
    assert f"splits: kept as the files are named (test: {test}; train: {train})" in (kept / "report.json").read_text()


@pytest.mark.parametrize(
    ("names", "message"),
    [(["train.csv", "test.csv", "more.csv"], r"more\.csv is not"), (["val.csv", "test.csv"], "no train split")],
)
def test_unclear_given_splits_are_refused(tables, names, message):
    with pytest.raises(UsageError, match=message):
        tables(one_table([ID, WORD], "*.csv"), dict.fromkeys(names, "id,word\n1,a\n"))


def test_a_missing_file_is_named(tables):
    with pytest.raises(DataError, match=r"has no file 'rows\.csv'.*--input"):
        tables(one_table([ID]), {"elsewhere/rows.csv": "id\n1\n"})
