"""Equal examples that are separate events, and the free text that makes them copies instead."""

import functools
import operator
from collections import Counter

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

from tests.stages.test_split import column_by_row, examples, splits, through
from transforms import AssignSplits, FindDuplicates, NumberEvents, as_table
from transforms.hashing import hash_column, mix
from transforms.stages.split import duplicates, events
from transforms.stages.split.equal_records import SeparateEqualRecords
from transforms.stages.split.free_text import TextCounts


def log(contents, **columns):
    return examples(len(contents), _content=contents, _id=np.arange(len(contents), dtype=np.uint64), **columns)


def event_splits(table, spec, pieces=5, **options):
    return column_by_row(through(table, NumberEvents(), AssignSplits(spec, **options), pieces=pieces), "_split")


CONTENTS = np.random.default_rng(0).zipf(1.5, 3000)


@pytest.mark.parametrize("pieces", [1, 9])
def test_equal_events_are_numbered_in_order(pieces):
    seen, expected = Counter(), []
    for content in CONTENTS:
        expected.append(seen[content])
        seen[content] += 1
    batches = through(log(CONTENTS), NumberEvents(), pieces=pieces)
    assert column_by_row(batches, "_occurrence") == expected
    assert column_by_row(batches, "_repeated") == [seen[content] > 1 for content in CONTENTS]


def test_neither_order_nor_new_rows_move_an_event():
    whole = event_splits(log(CONTENTS), "test=0.3")
    backwards = event_splits(log(CONTENTS[::-1]), "test=0.3", pieces=2)
    assert Counter(zip(CONTENTS, whole, strict=True)) == Counter(zip(CONTENTS[::-1], backwards, strict=True))
    assert event_splits(log(CONTENTS[:1000]), "test=0.3") == whole[:1000]
    firsts = np.unique(CONTENTS, return_index=True)[1]
    assert np.array_equal(np.array(whole)[firsts], np.array(splits(log(CONTENTS), "test=0.3"))[firsts])


def test_counts_and_strata_of_events_are_exact():
    contents = np.arange(2000) % 2
    found = event_splits(log(contents, _stratum=contents), "test=300", stratify=True)
    assert Counter(contents[np.array(found) == "test"]) == {0: 150, 1: 150}


def test_rows_that_are_no_events_stay_together():
    contents = np.arange(2000) % 20
    found = event_splits(log(contents, _event=contents < 10), "test=0.5")
    assert Counter(content for content, _ in set(zip(contents, found, strict=True))) == {
        content: 1 + (content < 10) for content in range(20)
    }


def test_a_given_test_split_moves_no_event_of_train():
    alone = event_splits(log([7] * 100, _given=["train"] * 100), "val=0.3")
    assert event_splits(log([7] * 130, _given=["test"] * 30 + ["train"] * 100), "val=0.3")[30:] == alone


def test_identical_batches_get_distinct_ids():
    table = pa.table({"_id": mix(np.arange(50) % 5), "_content": mix(np.arange(50) % 5)})
    batches = through(table, beam.FlatMap(lambda rows: [rows] * 3), NumberEvents(new_ids=True), pieces=2)
    assert len({id for batch in batches for id in as_table(batch)["_id"].to_pylist()}) == 150


def test_the_duplicates_report_counts_events():
    counts, found = Counter(CONTENTS), event_splits(log(CONTENTS), "test=0.3")
    spans = Counter(content for content, _ in set(zip(CONTENTS, found, strict=True)))
    [report] = through(log(CONTENTS), NumberEvents(), AssignSplits("test=0.3"), FindDuplicates())
    assert report["sets"] == sum(count > 1 for count in counts.values())
    assert report["extra_copies"] == len(CONTENTS) - len(counts)
    assert report["across_splits"] == sum(span > 1 for span in spans.values())


def test_a_repeated_row_is_shuffled_once_for_each_batch():
    contents = mix(np.arange(100_000) % 2)
    assert len(events.tally_contents(contents, np.zeros_like(contents))) == 2
    split = pa.array(["train"] * len(contents)).dictionary_encode()
    assert len(duplicates._written(pa.table({"_content": contents, "_split": split}))) == 2


@pytest.mark.parametrize(
    ("text", "others", "is_prose", "expected"),
    [
        (lambda i: f"see you at {i % 5000}", 1, False, True),
        (lambda i: f"ok {i % 40}", 1, False, True),
        (lambda i: f"明天见面吧{i % 40}", 1, False, True),
        (lambda i: f"word{i % 40}", 1, True, True),
        (lambda i: f"a remark, number {i}" if i % 100 == 0 else "", 7, False, True),
        (lambda i: f"site{i % 40}", 1, False, False),
        (lambda i: "the page was viewed", 1, True, False),
        (lambda i: "the page was viewed", 101, True, False),
        (lambda i: f"Home page of site {i % 51}", 2, True, False),
        (lambda i: f"2024-01-01 10:{i % 60}", 1, False, False),
    ],
)
def test_what_is_free_text(text, others, is_prose, expected):
    """`others` is the number of values that the other columns take."""
    cells = pa.array(map(text, range(20_000)))
    contents = mix(hash_column(cells) + (np.arange(20_000) % others).astype(np.uint64))
    first, second = (TextCounts.of(cells[a:b], contents[a:b], is_prose) for a, b in ((0, 900), (900, None)))
    assert (first | second).is_free_text == expected


def _sites(name, views, click_rate):
    random = np.random.default_rng(1)
    return [(name.format(n), random.random() < click_rate) for n, count in enumerate(views) for _ in range(count)]


_LONG_TAIL = [max(1, 2000 // rank) for rank in range(1, 6001)]
_SOME_TWICE = [2] * 600 + [1] * 5000
_STOCK_PHRASES = [(f"thank you{'!' * n}", sender % 3 == 0) for n in range(20) for sender in range(60)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (_sites("Daily Sun {}", [100] * 200, 0.002), False),
        (_sites("Daily Sun {}", _LONG_TAIL, 0.2), False),
        (_sites("Daily Sun {}", [4] * 5000, 0.2), False),
        (_sites("Front page of the Daily Sun {}", _LONG_TAIL, 0.2), False),
        (_sites("https://example.org/products/{}", _LONG_TAIL, 0), False),
        (_sites("https://example.org/products/{}", [4] * 5000, 0.2), False),
        (_sites("https://example.org/products/{}", _SOME_TWICE, 0), True),
        (_sites("GATTACAGATTACAGATTACA{}", _SOME_TWICE, 0), True),
        (_sites("three people have rated remark {}", [3] * 5000, 0.3), True),
        (_sites("see you at {}", _SOME_TWICE, 0.02) + _STOCK_PHRASES, True),
        (_sites("see you at {}", _LONG_TAIL, 0), True),
    ],
)
def test_a_log_is_told_from_copied_texts_in_any_order_and_batching(rows, expected):
    cells, labels = map(pa.array, zip(*rows, strict=True))
    contents = mix(hash_column(cells) + np.asarray(labels).astype(np.uint64))
    whole = TextCounts.of(cells, contents, False)
    parts = np.array_split(np.random.default_rng(2).permutation(len(rows)), [0, 3, 900])
    merged = functools.reduce(operator.or_, (TextCounts.of(cells.take(at), contents[at], False) for at in parts))
    assert whole.is_free_text == merged.is_free_text == expected
    order = np.argsort(whole.texts.hashes)
    assert all(np.array_equal(one[order], other) for one, other in zip(whole.texts, merged.texts, strict=True))


@pytest.mark.parametrize(
    ("value", "free_text", "stay_together"),
    [
        (lambda n: f"site{n}", None, False),
        (lambda n: b"\xff%d" % n, None, False),
        (lambda n: f"call me at {n}", None, True),
        (lambda n: f"call me at {n}", [], False),
        (lambda n: f"site{n}", ["value"], True),
        (lambda n: [n, 7, 8], None, True),
    ],
)
def test_equal_records_of_a_pipeline(value, free_text, stay_together):
    values, hashes = [value(row % 20) for row in range(1000)], mix(np.arange(1000) % 20)
    table = pa.table({"row": range(1000), "value": values, "_id": hashes, "_content": hashes})
    batches = through(table, SeparateEqualRecords(free_text), AssignSplits("test=0.5", prepared=True))
    assert len(set(zip(hashes, column_by_row(batches, "_split"), strict=True))) == (20 if stay_together else 40)
    assert len(set(column_by_row(batches, "_id"))) == 1000
