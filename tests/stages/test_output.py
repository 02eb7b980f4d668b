"""Shards, and the life of an output folder."""

import itertools
import os
import shutil

import numpy as np
import pyarrow as pa
import pytest

import transforms
from tests.support import image_bytes, put, put_images, read_examples, read_json, shard_bytes, shard_paths, snapshot
from transforms import scan, storage
from transforms.core import checksums, regroup
from transforms.core.settings import Layout, dataset_name, parse_bytes
from transforms.errors import DataError, ShardwrightError, UsageError
from transforms.stages import plan, workspace, write
from transforms.stages.split import duplicates
from transforms.storage.local import LocalStore


@pytest.fixture
def source(tmp_path):
    return put_images(tmp_path / "in", [f"{kind}/{n}.png" for kind in "ab" for n in range(20)])


def counts(output, split="train"):
    return [shard["examples"] for shard in read_json(output, "manifest.json")["splits"][split]["shards"]]


def test_shards_are_even_and_shuffled(build, source):
    output = build("images", source, split="test=4", shards=6)
    assert (counts(output), counts(output, "test")) == ([6] * 6, [1] * 4)
    labels = [example["label"] for example in read_examples(output, "train")]
    assert len(list(itertools.groupby(labels))) > 10
    by_size = build("images", source, split="test=4", shard_size="5kB")
    assert 3 <= len(counts(by_size)) <= 5
    assert b"".join(shard_bytes(by_size)) == b"".join(shard_bytes(output))
    assert read_examples(build("images", source, split="test=4", compression="gzip")) == read_examples(output)


@pytest.mark.parametrize("seed", range(20))
def test_cuts_do_not_depend_on_merging_and_leave_no_shard_empty(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([1, 7, 1000, plan._BINS, plan._BINS + 1, 300_000]))
    places, weights = rng.integers(2**63, size=rows), rng.integers(1, 100, rows)
    is_skewed = seed % 3 == 0
    weights[: 2 * is_skewed] = 10**9
    layout = Layout("x", shards=int(rng.choice([1, 7, 1000])))

    def starts(pieces):
        parts = [plan._Sizes.merge([plan._Sizes(len(p), places[p], weights[p])]) for p in pieces]
        return plan._Sizes.merge([plan._Sizes.merge(parts[:2]), *parts[2:]]).starts(layout)

    found = starts([np.arange(rows)])
    assert found.tolist() == starts(np.array_split(rng.permutation(rows), 5)).tolist()
    sizes = np.bincount(np.searchsorted(found, places, "right"), weights)
    assert len(sizes) == min(layout.shards, rows)
    assert sizes.min() > 0
    assert is_skewed or sizes.max() - sizes.min() < 1000

    made = plan.Plan(0, {"train": plan.SplitPlan(rows, {}, 3, found)}, [], 0, [])
    table = pa.table({"_id": places.astype(np.uint64), "_split": pa.array(["train"] * rows).dictionary_encode()})
    expected = 3 + np.searchsorted(found, made.order(table), "right")
    assert np.array_equal(plan.Plan.from_json(made.to_json()).shard_numbers(table), expected)


@pytest.mark.parametrize(
    "template",
    ["../{split}", "/tmp/{split}", "a//{split}", "{split.__class__}", "{0}", "{", "_work/{split}", "{shard:>999999}"],
)
def test_templates_stay_inside_the_output(template):
    with pytest.raises(UsageError, match="--file-template"):
        Layout("x", template=template)


def test_a_template_must_tell_shards_apart(build, source):
    with pytest.raises(UsageError, match=r"needs \{split\}"):
        build("images", source, split="test=5", file_template="all.tfrecord")
    with pytest.raises(UsageError, match=r"needs \{shard\}"):
        build("images", source, shards=2, file_template="{split}.tfrecord")
    with pytest.raises(UsageError, match="--name"):
        build("images", source, name="../x")


def test_names_and_sizes():
    assert [dataset_name(name) for name in ("My Café-2", "2024", "写真")] == ["my_cafe_2", "data_2024", "data"]
    assert [parse_bytes(text) for text in ("128MB", "1 GiB", "0.5k", "7B")] == [128_000_000, 2**30, 500, 7]


def test_empty_splits(build, tmp_path):
    source = put_images(tmp_path / "in", ["a/1.png"])
    report = read_json(build("images", source), "report.json")
    assert (list(report["splits"]), report["empty_splits"]) == (["train"], ["test"])
    with pytest.raises(DataError, match="leaves test empty"):
        build("images", source, split="train=0.9,test=0.1")


def rewrite_keeping_size_and_time(path):
    before = path.stat()
    path.write_bytes(image_bytes(999))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: put_images(folder, ["a/new.png"]),
        lambda folder: (folder / "a/1.png").unlink(),
        lambda folder: (folder / "a/1.png").rename(folder / "b/moved.png"),
        lambda folder: rewrite_keeping_size_and_time(folder / "a/1.png"),
        lambda folder: put(folder.parent / "classes.txt", "b\na\n"),
    ],
    ids=["added", "removed", "moved", "modified", "class file"],
)
def test_a_change_is_never_up_to_date(build, source, change):
    classes = put(source.parent / "classes.txt", "a\nb\n")
    output = build("images", source, classes=classes)
    before = snapshot(output)
    change(source)
    with pytest.raises(UsageError, match="--overwrite"):
        build("images", source, classes=classes, output=output)
    assert snapshot(output) == before
    assert not (output / "_work").exists()
    assert snapshot(build("images", source, classes=classes, output=output, overwrite=True)) != before


def test_clutter_changes_nothing_and_a_lost_shard_comes_back(build, source):
    output = build("images", source)
    run, shards = read_json(output, "run.json"), shard_bytes(output)
    put(source / ".DS_Store", "x")
    assert read_json(build("images", source, output=output), "run.json") == run
    shard_paths(output)[0].unlink()
    assert shard_bytes(build("images", source, output=output)) == shards


def test_overwrite_removes_our_stale_files_and_no_others(build, source, tmp_path):
    others = {"notes.txt": b"1", "train/mine.TFR": b"2", "_work/mine": b"3", "in-train.tfrecord-00007-of-00008": b"4"}
    for name, data in others.items():
        put(tmp_path / "out" / name, data)
    build("images", source, output=tmp_path / "out", shards=5, file_template="{split}/{shard}.TFR")
    build("images", source, output=tmp_path / "out", shards=2, overwrite=True)
    assert snapshot(tmp_path / "out") == snapshot(build("images", source, shards=2)) | others
    assert not (tmp_path / "out/test").exists()


@pytest.mark.parametrize("name", ["report.json", "manifest.json", "vocab"])
def test_a_file_that_is_not_ours_is_never_replaced(build, source, tmp_path, name):
    theirs = put(tmp_path / "out" / name, '{"mine": 1}')
    with pytest.raises(UsageError, match="is in the way"):
        build("images", source, output=tmp_path / "out", overwrite=True)
    assert theirs.read_text() == '{"mine": 1}'


def test_an_output_inside_the_input_is_not_input(build, source):
    options = {"output": source / "a/out", "file_template": "{split}.png"}
    report = read_json(build("images", source, **options), "report.json")
    assert (
        read_json(build("images", source, **options, seed=1, overwrite=True), "report.json")["inputs"]
        == report["inputs"]
    )
    with pytest.raises(UsageError, match="input folder itself"):
        build("images", source, output=source)
    with pytest.raises(UsageError, match="holds input files"):
        build("images", source, output=source / "b")
    assert read_json(build("images", source), "report.json")["inputs"]["found"] == 40


def test_a_rerun_that_skips_rejects_reads_only_to_write(build, source, tmp_path, monkeypatch):
    put(source / "a/bad.png", "x")
    with pytest.raises(DataError, match=r"a/bad.png: .*\n.*_work/rejects.jsonl.\n.*--max-rejects 1"):
        build("images", source, output=tmp_path / "out")
    monkeypatch.setattr("transforms.kinds.images.convert.open_image", None)
    build("images", source, output=tmp_path / "out", max_rejects=1)
    assert not (tmp_path / "out/_work").exists()
    with pytest.raises(DataError, match="up to date, but 1 inputs"):
        build("images", source, output=tmp_path / "out")


@pytest.mark.parametrize("change", [os.unlink, rewrite_keeping_size_and_time])
def test_an_input_that_changes_between_the_passes(build, source, monkeypatch, change):
    output = build("images", source)
    before, cut = snapshot(output), plan._plan
    monkeypatch.setattr(plan, "_plan", lambda *arguments: change(source / "a/1.png") or cut(*arguments))
    with pytest.raises(DataError, match=r"a/1\.png changed"):
        build("images", source, output=output, seed=1, overwrite=True)
    assert before.items() <= snapshot(output).items()
    monkeypatch.undo()
    assert snapshot(build("images", source, output=output, seed=1, overwrite=True)) == snapshot(
        build("images", source, seed=1)
    )


def test_a_resumed_run_has_the_same_statistics_though_a_summary_was_damaged(build, source, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("transforms.stages.publish.reports.merge_shard_summaries", lambda *_: 1 / 0)
        build("images", source, output=tmp_path / "out", shards=3)
    [summary] = (tmp_path / "out").rglob("_summary-1")
    summary.write_bytes(summary.read_bytes().replace(b"1", b"2"))
    resumed = snapshot(build("images", source, output=tmp_path / "out", shards=3))
    assert resumed == snapshot(build("images", source, shards=3))
    assert "examples.parquet" in resumed


def test_a_publish_cut_short_at_every_step_is_finished_by_the_rerun(build, source, tmp_path, monkeypatch):
    """The folder is copied before each rename and deletion, which is what a kill at that moment would leave."""
    output = build("images", source, shards=2)
    old, new = snapshot(output), snapshot(build("images", source, shards=1))
    states = []

    def copying(function):
        def step(path, *more, **options):
            if str(path).startswith(str(output)) and (output / "_work/shardwright/publish.json").exists():
                states.append(shutil.copytree(output, tmp_path / f"state{len(states)}"))
            return function(path, *more, **options)

        return step

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, copying(getattr(os, name)))
    build("images", source, output=output, shards=1, overwrite=True)
    monkeypatch.undo()
    assert len(states) > 15
    for state in states:
        published = {name: data for name, data in snapshot(state).items() if not name.startswith("_work/")}
        assert "manifest.json" not in published or published in (old, new)
        assert snapshot(build("images", source, output=state, shards=1)) == new
        assert not (state / "_work").exists()


def test_the_plan_and_finished_shards_are_reused(build, source, tmp_path, monkeypatch):
    for name in (b"a/twin\xff.png", b"b/twin.png"):
        put(source / os.fsdecode(name), image_bytes(0))
    created, create = [], LocalStore.create

    def failing_once(self, path, scratch=None):
        if path.endswith("-of-00004") and "index" not in path:
            created.append(path)
            if len(created) == 4:
                raise OSError(28, "No space left on device", path)
        return create(self, path, scratch)

    monkeypatch.setattr(LocalStore, "create", failing_once)
    options = {"output": tmp_path / "out", "split": "train=rest", "shards": 4}
    with pytest.raises(ShardwrightError, match="No space left on device"):
        build("images", source, **options)
    shuffled, deal = [], regroup._Deal._deal

    def noting_deal(self):
        pieces = deal(self)
        if self._keyed is write._by_shard:
            shuffled.extend(len(batch) for _, batch in pieces)
        return pieces

    with monkeypatch.context() as patch:
        patch.setattr(plan._Census, "of", None)
        patch.setattr(duplicates, "find_duplicates", None)
        patch.setattr(regroup._Deal, "_deal", noting_deal)
        output = build("images", source, **options)
    assert created[4:] == [created[3]]
    assert [sum(shuffled)] == counts(output)[3:]
    assert snapshot(output) == snapshot(build("images", source, split="train=rest", shards=4))


def test_reading_many_files_keeps_order_around_missing_ones(tmp_path):
    sizes = [3, 0, 3_000_000, None, 5] * 30
    paths = [
        str(put(tmp_path / str(n), bytes([n]) * size)) if size is not None else "/no/such"
        for n, size in enumerate(sizes)
    ]
    found = storage.read_many(paths, [0] * len(paths), [size or 0 for size in sizes])
    for n, (size, data) in enumerate(zip(sizes, found, strict=True)):
        assert isinstance(data, FileNotFoundError) if size is None else data == bytes([n]) * size


def test_another_release_keeps_a_data_set_but_not_half_done_work(build, source, tmp_path, monkeypatch):
    output = build("images", source)
    staged = workspace.Build(workspace.Workspace(str(tmp_path / "half")), "digest")
    staged.save("note", [1])
    assert (staged.saved("note"), staged.saved("absent")) == ([1], None)
    run = read_json(output, "run.json")
    for module in (transforms, scan, checksums):
        monkeypatch.setattr(module, "__version__", "99.0")
    assert read_json(build("images", source, output=output), "run.json") == run
    assert staged.saved("note") is None
