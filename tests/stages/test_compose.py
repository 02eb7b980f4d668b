"""The public transforms, chained in pipelines of their own on Beam's stock runner."""

import datetime
from collections import Counter, namedtuple
from decimal import Decimal

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

from tests.stages.test_split import through
from tests.support import put, read_examples, read_json, shard_bytes
from transforms import (
    AssignSplits,
    BalanceClasses,
    BuildVocabulary,
    Contents,
    Feature,
    FindDuplicates,
    Layout,
    ListFiles,
    NumberEvents,
    PlanShards,
    ReadDataset,
    Scan,
    Schema,
    WriteDataset,
    WriteShards,
    as_table,
)
from transforms.core.batch import INLINE
from transforms.core.inputs import hash_values
from transforms.dataset.example import encode_examples
from transforms.errors import DataError, UsageError
from transforms.stages.batch_rows import rows_to_table
from transforms.stages.workspace import Build, Workspace
from transforms.stages.write import RecordWriter

SCHEMA = Schema([Feature("site", "bytes", content="text"), Feature("click", "int64")])
ROWS = [{"site": f"s{n % 4}", "click": int(n % 5 == 0)} for n in range(1000)]
LOG = pa.Table.from_pylist(ROWS)
Click = namedtuple("Click", ["site", "click"])


def pipeline():
    return beam.Pipeline("FnApiRunner")


def counts(output, split):
    return Counter((row["site"][0], row["click"][0]) for row in read_examples(output, split))


@pytest.mark.slow
def test_listed_files_are_split_by_name_and_then_scanned(tmp_path):
    def scanned_keys(folder):
        for number in range(20):
            put(folder / f"{number}.txt", "text")
        with pipeline() as p:
            files = (p | ListFiles([str(folder)])).files | AssignSplits("train=4,test=2")
            context = p | beam.Create([INLINE.parcel(None)])
            scan = Scan(lambda tasks, *_: tasks, context, folder=f"{folder}.scan", settings="", spool=INLINE)
            keys = (files | scan).examples | beam.FlatMap(lambda batch: batch.table["key"].to_pylist())
            keys | beam.Map(lambda key: put(folder / "seen" / key.decode(), ""))
        return {path.name for path in (folder / "seen").iterdir()}

    first = scanned_keys(tmp_path / "a")
    assert len(first) == 6
    assert scanned_keys(tmp_path / "b") == first


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    output = str(tmp_path_factory.mktemp("log") / "out")
    with pipeline() as p:
        p | beam.Create([LOG[:500], LOG[500:].to_batches()[0]]) | WriteDataset(output, SCHEMA, split="test=0.3")
    return output


def test_a_log_is_not_sorted_by_its_label(log):
    train, test = counts(log, "train"), counts(log, "test")
    assert all(0.1 < test[row] / count < 0.5 for row, count in (train + test).items())
    assert read_json(log, "report.json")["duplicates"]["extra_copies"] == 992


def test_single_rows_give_the_same_bytes_as_tables(log, tmp_path):
    kinds = [dict, Click, beam.Row]
    with pipeline() as p:
        rows = p | beam.Create(range(1000)) | beam.Map(lambda n: kinds[n % 3](**ROWS[-n])).with_output_types(object)
        rows | WriteDataset(str(tmp_path), SCHEMA, split="test=0.3")
    assert shard_bytes(tmp_path) == shard_bytes(log)


def test_read_balance_split_count_and_write(log, tmp_path):
    with pipeline() as p:
        tables = (p | ReadDataset(log, "train"), p | ReadDataset(log, "test")) | beam.Flatten()
        tables = tables | BalanceClasses(label="click") | AssignSplits("train=250,test=100")
        sites = tables | BuildVocabulary(column="site") | beam.Map(list)
        assert_that(sites, equal_to([["s0", "s1", "s2", "s3"]]), label="Sites")
        copies = tables | FindDuplicates() | beam.Map(lambda found: found["extra_copies"])
        assert_that(copies, equal_to([350 - 8]), label="Copies")
        tables | WriteDataset(str(tmp_path), SCHEMA)
    train, test = counts(tmp_path, "train"), counts(tmp_path, "test")
    assert (train.total(), test.total(), len(test)) == (250, 100, 8)
    assert 150 <= sum(count for (_, click), count in (train + test).items() if click) <= 200
    inputs = read_json(tmp_path, "report.json")["inputs"]
    assert (inputs["found"], inputs["written"], inputs["left_out"]) == (1000, 350, 650)


def test_a_second_split_divides_only_train():
    table = pa.table({"number": range(2000)})
    first, both = (
        {row["number"]: row["_split"] for batch in through(table, *steps) for row in as_table(batch).to_pylist()}
        for steps in ([AssignSplits("test=0.2")], [AssignSplits("test=0.2"), AssignSplits("val=0.2")])
    )
    assert set(zip(map(first.get, both), both.values(), strict=True)) == {
        ("test", "test"),
        ("train", "val"),
        ("train", "train"),
    }


MARKED = pa.table(
    {
        "words": [["a", "b"], ["c"], ["d"], ["e"], ["a", "b"]],
        "_split": ["train", "test", None, "train", "train"],
        "_skip": [None, None, None, "left_out", None],
    }
)


@pytest.mark.parametrize(("split", "tokens"), [("train", ["a", "b"]), (None, ["a", "b", "c"])])
def test_a_vocabulary_counts_only_kept_rows(split, tokens):
    assert through(MARKED, BuildVocabulary(column="words", split=split), pieces=2)[0].tokens == tokens


def test_plain_tables_are_planned_and_written_without_their_left_out_rows(tmp_path):
    schema = Schema([Feature("words", "bytes", (None,))])
    writer = RecordWriter(lambda rows, _: {"words": rows["words"]})
    with pipeline() as p:
        contents = p | "Contents" >> beam.Create([INLINE.parcel(Contents(schema))])
        build = p | "Build" >> beam.Create([Build(Workspace.for_writing(str(tmp_path)), "digest", "outline")])
        tables = p | beam.Create([MARKED])
        plan = tables | PlanShards(contents, Layout("a"))
        written = tables | WriteShards(writer, plan, contents, build) | beam.Map(lambda receipt: receipt.examples)
        assert_that(written, equal_to([2, 1]), label="Written")
        sizes = plan | beam.Map(lambda one: (one.value.left_out, *(s.examples for s in one.value.splits.values())))
        assert_that(sizes, equal_to([(2, 2, 1)]))


@pytest.mark.parametrize(
    ("make", "column"),
    [
        (lambda side, folder: AssignSplits("test=5", stratify=True), "_stratum"),
        (lambda side, folder: AssignSplits("test=since:2020-01-01"), "_time"),
        (lambda side, folder: BalanceClasses(), "_label"),
        (lambda side, folder: BuildVocabulary(), "token"),
        (lambda side, folder: NumberEvents(), "_id"),
        (lambda side, folder: PlanShards(side, Layout("a")), "_split"),
        (lambda side, folder: Scan(print, side, folder=folder, settings="", spool=INLINE), "key"),
        (lambda side, folder: WriteDataset(folder, SCHEMA, group_by="user"), "user"),
        (lambda side, folder: WriteDataset(folder, Schema([Feature("page", "int64")])), "page"),
    ],
)
def test_a_missing_column_is_named(make, column, tmp_path):
    p = pipeline()
    side = p | "Side" >> beam.Create([INLINE.parcel(Contents(SCHEMA))])
    p | beam.Create([LOG]) | make(side, str(tmp_path))
    with pytest.raises(UsageError, match=f"needs a column '{column}', but the rows have: site, click"):
        p.run()


def test_rows_are_typed_by_the_schema():
    schema = Schema([Feature("a", "float32"), Feature("b", "int64", (2, 2)), Feature("c", "bytes", (None,))])
    rows = [
        {"a": Decimal("1.5"), "b": np.eye(2), "c": [], "other": object()},
        {"a": 2, "b": [[1, 2], [3, 4]], "c": ["x"]},
    ]
    assert rows_to_table(rows, schema).to_pydict() == {
        "a": [1.5, 2],
        "b": [[1, 0, 0, 1], [1, 2, 3, 4]],
        "c": [[], [b"x"]],
    }


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ({"site": "a"}, UsageError, "needs the key 'click', but a row has: site"),
        ({"site": "a", "click": None}, DataError, "click has a missing value"),
        ({"site": "a", "click": 1.5}, DataError, "feature click"),
        ({"site": "a", "click": 2**70}, DataError, "feature click"),
        ({"site": "a", "click": datetime.date(2024, 1, 1)}, DataError, "feature click.*convert times"),
    ],
)
def test_a_bad_row_names_its_feature(row, error, message):
    with pytest.raises(error, match=message):
        table = rows_to_table([row], SCHEMA)
        encode_examples(SCHEMA, dict(zip(table.column_names, table.columns, strict=True)))


@pytest.mark.parametrize(
    "values",
    [[1, None, 0], [0.5, None, 0.0], [True, None, False], [[1, 2], [2, 1], []], [{"a": [1]}, {"a": []}, {"a": [2]}]],
)
def test_values_of_any_type_hash_alike_in_any_batch(values):
    hashes = hash_values(pa.array(values * 2)).tolist()
    assert len(set(hashes)) == 3
    assert hashes[:3] == hashes[3:] == hash_values(pa.array(values * 2)[3:]).tolist()
    assert hash_values(pa.array(values[:1])).tolist() == hashes[:1]
