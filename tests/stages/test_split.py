"""Splits and caps, against plain implementations."""

import itertools
from collections import Counter, defaultdict

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

from beam_jobs.runners.failures import explained_failures
from beam_jobs.runners.local.runner import run_locally
from transforms import AssignSplits, BalanceClasses, FindDuplicates, as_table
from transforms.core.split_spec import SplitSpec
from transforms.errors import DataError, UsageError
from transforms.hashing import hash_column, mix, ranks
from transforms.stages.split import cutoffs
from transforms.stages.split.assign import apportion

COLLECTED = []


def collect(element):
    COLLECTED.append(element)


def through(table, *transforms, pieces=5):
    """The elements that the transforms give for the table, cut into uneven batches."""
    cuts = [0, *sorted(np.random.default_rng(pieces).integers(len(table), size=pieces - 1)), len(table)]

    def build(pipeline):
        elements = pipeline | beam.Create([table.take(np.arange(a, b)) for a, b in itertools.pairwise(cuts)])
        for transform in transforms:
            elements |= transform
        elements | beam.Map(collect)

    COLLECTED.clear()
    with explained_failures():
        run_locally(build, workers=1)
    return list(COLLECTED)


def column_by_row(batches, name):
    rows = [row for batch in batches for row in as_table(batch).select(["row", name]).to_pylist()]
    return [row[name] for row in sorted(rows, key=lambda row: row["row"])]


def splits(table, spec, pieces=5, **options):
    return column_by_row(through(table, AssignSplits(spec, **options), pieces=pieces), "_split")


def examples(count, **columns):
    hashed = {
        name: mix(np.asarray(v)) if name in ("_group", "_stratum", "_content") else v for name, v in columns.items()
    }
    return pa.table({"row": np.arange(count), "_content": mix(np.arange(count))} | hashed)


def test_hashes_never_drift():
    """If this fails, every user's splits have moved."""
    assert hash_column(pa.array(["a"])).tolist() == [0xE6C632B61E964E1F]
    assert mix(np.array([0])).tolist() == [0xE220A8397B1DCDAF]
    assert np.argsort(ranks(mix(np.arange(10)), 0, "order")).tolist() == [9, 0, 8, 3, 2, 5, 6, 7, 1, 4]
    assert [row for row, name in enumerate(splits(examples(40), "test=0.2")) if name == "test"] == [
        5,
        9,
        12,
        13,
        14,
        31,
    ]


def test_fractions_are_near_and_stay_put():
    small, large = (splits(examples(count), "train=0.8,val=0.1,test=0.1") for count in (3000, 20_000))
    assert large[:3000] == small
    assert all(abs(Counter(large)[name] - 2000) < 150 for name in ("val", "test"))
    without_val = splits(examples(3000), "test=0.1")
    assert [name == "test" for name in without_val] == [name == "test" for name in small]
    assert splits(examples(3000), "test=0.1", seed=1) != without_val


@pytest.mark.parametrize("seed", range(8))
def test_counts_take_whole_groups_in_hash_order(seed, monkeypatch):
    monkeypatch.setattr(cutoffs, "_CELL_BITS", [3, 6, 17][seed % 3])
    rng = np.random.default_rng(seed)
    groups = rng.zipf(1.3, 2000) % 5000 + rng.integers(300, size=2000) * 5000 if seed % 2 else np.arange(2000)
    targets = {"test": int(rng.integers(1, 500)), "a": int(rng.integers(1, 5)), "val": int(rng.integers(1, 500))}
    found = splits(examples(2000, _group=groups), ",".join(f"{k}={n}" for k, n in targets.items()), seed=seed)

    sizes, wanted, taken = Counter(groups.tolist()), {}, Counter()
    for group in sorted(sizes, key=lambda group: ranks(mix(np.array([group])), seed, "split")[0]):
        wanted[group] = next((name for name in targets if taken[name] < targets[name]), "train")
        taken[wanted[group]] += sizes[group]
    assert found == [wanted[group] for group in groups]


@pytest.mark.parametrize(
    ("strata", "spec"), [(3, "val=0.2,test=0.1"), (400, "val=0.2,test=0.1"), (40, "val=600,test=300")]
)
def test_strata_keep_their_proportions(strata, spec, monkeypatch):
    monkeypatch.setattr(cutoffs, "_CELL_BITS", 8)
    monkeypatch.setattr(cutoffs, "_PARTITION_ROWS", 500)
    classes = np.random.default_rng(strata).zipf(1.2, 3000) % strata
    table = examples(3000, _stratum=classes)
    found = splits(table, spec, stratify=True)
    assert Counter(found) == {"train": 2100, "val": 600, "test": 300}
    cells = Counter(zip(classes, found, strict=True))
    for label, size in Counter(classes).items():
        assert abs(cells[label, "test"] - 0.1 * size) < 1
        assert abs(cells[label, "val"] - 0.2 * size) < 1
    assert splits(table, spec, stratify=True, pieces=2) == found


@pytest.mark.parametrize("unit", ["_group", "_content"])
def test_a_unit_in_several_strata_stays_whole(unit):
    rng = np.random.default_rng(0)
    units = rng.integers(200, size=1000)
    found = splits(examples(1000, _stratum=rng.integers(4, size=1000), **{unit: units}), "test=0.3", stratify=True)
    assert len(set(zip(units, found, strict=True))) == len(set(units))
    assert 300 <= found.count("test") < 350


@pytest.mark.parametrize("seed", range(30))
def test_apportion_is_exact_and_fits(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, rng.choice([3, 50, 10**11]), rng.integers(1, 30))
    targets = np.diff([0, *sorted(rng.integers(sizes.sum() + 1, size=3))]).tolist()
    shares = apportion(sizes, targets, np.arange(len(sizes)))
    assert shares.sum(0).tolist() == targets
    assert (shares >= 0).all()
    assert (shares.sum(1) <= sizes).all()


def test_val_is_carved_from_a_given_train():
    given = ["train"] * 80 + ["test"] * 20
    found = splits(examples(100, _given=given), "val=15")
    assert Counter(found[:80]) == {"train": 65, "val": 15}
    assert found[80:] == given[80:]
    assert splits(examples(100, _given=given), SplitSpec.parse("test=0.5", requested=False)) == given
    with pytest.raises(UsageError, match="already has a test split"):
        splits(examples(100, _given=given), "test=0.5")


def test_a_count_larger_than_the_data():
    with pytest.raises(DataError, match="asks for 11 examples, but there are only 10"):
        splits(examples(10), "test=6,val=5")


def test_what_no_split_takes_is_left_out():
    assert Counter(splits(examples(100), "train=30,test=10")) == {"train": 30, "test": 10, None: 60}


def test_time_cut_offs_are_utc():
    table = examples(4, _time=[86_399, 86_400, 172_799, 172_800])
    assert splits(table, "val=since:1970-01-02,test=since:1970-01-03T01:00+01:00") == ["train", "val", "val", "test"]


def test_each_users_last_examples():
    rng = np.random.default_rng(1)
    users, times = rng.integers(30, size=600), rng.integers(8, size=600)
    table = examples(600, _stratum=users, _time=times)
    found = splits(table, "val=last:1,test=last:2", stratify=True)
    history = defaultdict(list)
    for user, time, split in zip(users, times, found, strict=True):
        history[user].append((time, ["train", "val", "test"].index(split)))
    for events in history.values():
        assert [split for _, split in sorted(events)] == [0] * (len(events) - 3) + [1, 2, 2]
    assert splits(table.take(rng.permutation(600)), "val=last:1,test=last:2", stratify=True) == found


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("test=300", "train=rest,test=300"),
        ("trains=rest, test=1000", "trains=rest,test=1000"),
        ("val=10%,train=.8,test=0.1", "train=rest,test=0.1,val=0.1"),
        ("a=0.333,b=0.333,c=0.333", "c=rest,a=0.333,b=0.333"),
        ("train=1.0", "train=rest"),
    ],
)
def test_spellings(text, meaning):
    assert repr(SplitSpec.parse(text)) == meaning


@pytest.mark.parametrize(
    "text", ["0.8", "a=rest,b=rest", "a=0.7,b=0.7", "a=1,A=2", "../x=1", "a=-1", "a=0", "a=since:soon", "a=last:1,b=2"]
)
def test_bad_spellings(text):
    with pytest.raises(ValueError, match=r"\w"):
        SplitSpec.parse(text)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [5, 5, 5]),
        ({"cap": 10}, [10, 10, 5]),
        ({"reference": "b"}, [20, 20, 5]),
        ({"reference": "a", "cap": 7}, [50, 7, 5]),
    ],
)
def test_caps(options, kept):
    labels = ["a"] * 50 + ["b"] * 20 + ["c"] * 5 + [None] * 3
    table = pa.table({"row": range(78), "key": [b"%d" % n for n in range(78)], "_label": labels})
    skips = column_by_row(through(table, BalanceClasses(**options)), "_skip")
    assert Counter(k for k, skip in zip(labels, skips, strict=True) if not skip) == dict(
        zip([*"abc", None], [*kept, 3], strict=True)
    )
    assert column_by_row(through(table[::-1], BalanceClasses(**options), pieces=2), "_skip") == skips
    assert column_by_row(through(table, BalanceClasses(**options, seed=1)), "_skip") != skips


def test_duplicates_across_given_splits():
    table = examples(
        6,
        _content=[1, 1, 1, 2, 2, 3],
        _given=["train", "train", "test", "train", "train", "test"],
        _label=list("aaaaba"),
        _source=[b"%d" % n for n in range(6)],
    )
    [found] = through(table, AssignSplits(SplitSpec(requested=False)), FindDuplicates())
    assert [found[name] for name in ("sets", "extra_copies", "across_splits", "label_conflicts")] == [2, 3, 1, 1]
    assert [[member["source"] for member in sample["members"]] for sample in found["samples"]] == [
        list("012"),
        list("34"),
    ]
