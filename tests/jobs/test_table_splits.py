"""How the `tables` job splits equal rows, and rows that are close in time."""

import random
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support import put, read_json
from tests.support.tables import decoded, one_table, put_config
from transforms.core.split_spec import SplitSpec
from transforms.errors import UsageError
from transforms.kinds.tables.times import floor_seconds, to_nanos, to_seconds

NOON = 1706702400


@pytest.fixture
def split(build, tmp_path):
    """`split(types by column, lines, **options)` gives the counts of the rows of train and of test."""
    folders = (tmp_path / f"input{number}" for number in range(9))

    def run(types, *files, **options):
        folder = next(folders)
        for number, lines in enumerate(files):
            put(folder / f"part{number}.csv", "\n".join([",".join(types), *lines]))
        fields = [{"column": column, "type": kind} for column, kind in types.items()]
        run.output = build("tables", folder, config=put_config(folder, one_table(fields, "part*.csv")), **options)
        parts = (decoded(run.output, name) for name in ("train", "test"))
        return [Counter(tuple(row[column] for column in types) for row in rows) for rows in parts]

    return run


def test_a_click_log_is_not_sorted_by_its_label(split):
    rng = random.Random(0)
    lines = [f"s{i % 5},{int(rng.random() < 0.2)},the page was shown" for i in range(5000)]
    types = {"site": "embedding", "click": "int", "event": "text"}
    train, test = split(types, lines)
    assert all(0.05 < test[row] / (train[row] + test[row]) < 0.16 for row in train + test)
    assert read_json(split.output, "report.json")["duplicates"]["across_splits"] == 10
    lines.sort()
    assert split(types, lines[:777], lines[777:]) == [train, test]


def test_a_message_saved_again_stays_with_its_copies(split):
    types, lines = {"message": "embedding", "spam": "int"}, [f"call me {i % 100},{i % 2}" for i in range(1000)]
    train, test = split(types, lines)
    assert test
    assert not set(train) & set(test)
    assert any("free text: message" in note for note in read_json(split.output, "report.json")["notes"])
    train, test = split(types, lines, free_text="none")
    assert len(set(train) & set(test)) > 50
    with pytest.raises(UsageError, match="--free-text spam is not a field of text"):
        split(types, lines, free_text="spam")


def test_last_goes_by_the_full_time_and_then_by_file_order(split):
    types = {"user": "id", "item": "id", "time": "timestamp"}
    clicks = [(1, "9"), (2, "900000001"), (3, "900000001"), (3, "900000001"), (4, "1")]
    lines = [f"{user},{item},2024-01-31T12:00:00.{part}Z" for user in range(20) for item, part in clicks]
    _, test = split(types, lines, split="test=last:1", stratify="user", ties="file")
    assert test == {(user, 3, NOON): 1 for user in range(20)}
    _, test = split(types, lines, split="test=last:1", stratify="user")
    assert test.total() == 20
    assert {item for _, item, _ in test} == {2, 3}
    _, test = split(types, lines, split="test=since:2024-01-31T12:00:00.900000001")
    assert Counter(item for _, item, _ in test.elements()) == {2: 20, 3: 40}


def test_the_time_may_be_a_side_tables_and_in_parquet(build, tmp_path):
    times = pa.array([NOON * 1000 + ms for ms in (3, 5, 4)], pa.timestamp("ms"))
    put(tmp_path / "in/rows.csv", "user,item\n" + "".join(f"{u},{i}\n" for u in range(9) for i in range(3)))
    pyarrow.parquet.write_table(pa.table({"item": [0, 1, 2], "added": times}), tmp_path / "in/items.parquet")
    config = one_table([{"column": name, "type": "id"} for name in ("user", "item")], join={"items": "item"})
    fields = [{"column": "item", "type": "id"}, {"column": "added", "type": "timestamp"}]
    config["tables"]["items"] = {"file": "items.parquet", "fields": fields, "key": "item"}
    options = {"split": "test=last:1", "stratify": "user", "time_field": "added"}
    output = build("tables", tmp_path / "in", config=put_config(tmp_path / "in", config), **options)
    assert [row["item"] for row in decoded(output, "test")] == [1] * 9


@pytest.mark.parametrize(
    ("cell", "layout", "unit", "expected"),
    [
        ("2024-01-31T12:00:00.25Z", None, None, f"{NOON}.25"),
        ("2024-01-31 13:00:00.123456789+01:00", None, None, f"{NOON}.123456789"),
        ("2024-01-31 12:00:00,5", None, None, f"{NOON}.5"),
        ("20240131T120000.5", None, None, f"{NOON}.5"),
        ("Jan 31 2024 12:00:00.5 PM", None, None, f"{NOON}.5"),
        ("2024-01-31", None, None, f"{NOON - 43200}"),
        ("31.01.2024", None, None, f"{NOON - 43200}"),
        ("1969-12-31T23:59:59.25", None, None, "-0.75"),
        ("31.01.2024 12.00.00.075", "%d.%m.%Y %H.%M.%S.%f", None, f"{NOON}.075"),
        (f"{NOON}.125", None, None, f"{NOON}.125"),
        (f"{NOON},125", None, None, f"{NOON}.125"),
        ("-1.5", None, "s", "-1.5"),
        (f"{NOON}125", None, "ms", f"{NOON}.125"),
        (f"{NOON}125.5", None, "ms", f"{NOON}.1255"),
        ("1.7067024001255e+12", None, "ms", f"{NOON}.1255"),
        (f"{NOON}000000007", None, "ns", f"{NOON}.000000007"),
    ],
)
def test_seconds_and_nanos_add_up_to_the_time(cell, layout, unit, expected):
    for cells in (pa.array([cell]), pa.array([cell, "soon", ""])):
        seconds, nanos = to_seconds(cells, layout, unit, {})[0], to_nanos(cells, layout, unit)[0]
        assert seconds.as_py() + Decimal(nanos.as_py()) / 10**9 == Decimal(expected)


def test_typed_times_keep_their_nanos():
    times = pa.array([-250, None, 1500], pa.timestamp("ms", "UTC"))
    assert floor_seconds(times).to_pylist() == [-1, None, 1]
    assert to_nanos(times, None, "s").to_pylist() == [750_000_000, 0, 500_000_000]


@pytest.mark.parametrize("start", ["2024-01-31T12:00:00.25", f"{NOON}.25"])
def test_since_keeps_a_fraction(start):
    assert repr(SplitSpec.parse(f"test=since:{start}")) == f"train=rest,test=since:{NOON}.25"
