"""What every job promises."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from beam_jobs.jobs import registry
from tests.support import cli, read_examples, read_json, read_rejects, run_job, shard_paths, snapshot
from tests.support.archives import pack
from tests.support.cases import CASES, as_flags
from transforms.errors import DataError


@pytest.fixture(scope="module", params=CASES)
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    options = CASES[request.param](folder / "data") | {"shards": 2}
    report = run_job(request.param, **options, output=folder / "output", workers=1)
    return SimpleNamespace(job=request.param, options=options, output=folder / "output", report=report)


def records(output, split):
    return [record.numpy() for record in tf.data.TFRecordDataset(list(map(str, shard_paths(output, split))))]


def test_every_job_has_a_case():
    assert set(CASES) == set(registry.JOBS)


def test_tensorflow_reads_every_record_by_the_schema(built):
    manifest = read_json(built.output, "manifest.json")
    kinds = {"bytes": tf.string, "int64": tf.int64, "float32": tf.float32}
    spec = {
        f["name"]: tf.io.VarLenFeature(kinds[f["dtype"]])
        if None in f["shape"]
        else tf.io.FixedLenFeature(f["shape"], kinds[f["dtype"]])
        for f in manifest["schema"]
    }
    for name, split in manifest["splits"].items():
        found = records(built.output, name)
        assert len(found) == split["examples"] == built.report["splits"][name]["examples"] > 0
        assert set(tf.train.Example.FromString(found[0]).features.feature) == set(spec)
        parsed = tf.io.parse_example(found, spec)
        for feature in manifest["schema"]:
            if feature.get("content") in ("image", "mask"):
                assert all(tf.io.decode_image(value).ndim == 3 for value in parsed[feature["name"]])


def test_every_input_is_accounted_for(built):
    inputs = built.report["inputs"]
    assert inputs["found"] == inputs["written"] + inputs["rejected"] + inputs["left_out"]
    assert inputs["written"] == sum(split["examples"] for split in built.report["splits"].values()) >= 20
    [reject] = read_rejects(built.output)
    assert inputs["rejected"] == 1
    assert list(reject) == ["source", "line", "reason", "detail"]


def test_the_statistics_describe_the_records(built):
    schema = read_json(built.output, "manifest.json")["schema"]
    assert list(built.report["features"]) == [feature["name"] for feature in schema]
    for split in built.report["splits"]:
        examples = read_examples(built.output, split)
        for feature in schema:
            found = built.report["features"][feature["name"]][split]
            values = [value for example in examples for value in example[feature["name"]]]
            assert found["count"] + found["missing"] == len(examples)
            if feature["dtype"] == "int64" and found.get("commonest"):
                assert all(values.count(token["id"]) == token["count"] for token in found["commonest"])
            elif found.get("mean") is not None and not found.keys() & {"sampled", "missing_value"}:
                assert (found["mean"], found["std"]) == pytest.approx((np.nanmean(values), np.nanstd(values)))


def test_splits_are_disjoint(built):
    splits = [set(records(built.output, name)) for name in built.report["splits"]]
    assert len(splits) > 1
    assert len(set().union(*splits)) == sum(map(len, splits))


def test_a_reject_stops_the_job_by_default(built, tmp_path):
    with pytest.raises(DataError, match="--max-rejects 1"):
        run_job(built.job, **built.options | {"max_rejects": None}, output=tmp_path, workers=1)
    assert [path.name for path in tmp_path.iterdir()] == ["_work"]
    assert read_rejects(tmp_path / "_work") == read_rejects(built.output)


def test_an_unchanged_rerun_does_nothing(built):
    before = {path: path.stat().st_mtime_ns for path in built.output.rglob("*")}
    assert run_job(built.job, **built.options, output=built.output, workers=1) == built.report
    assert {path: path.stat().st_mtime_ns for path in built.output.rglob("*")} == before


def test_replayed_bundles_change_nothing(built, tmp_path):
    run_job(built.job, **built.options, output=tmp_path, workers=1, direct_runner_bundle_repeat=1)
    assert snapshot(tmp_path) == snapshot(built.output)


def test_same_bytes_from_an_archive(built, tmp_path):
    suffix, top = [(".zip", "data"), (".tar.gz", ""), (".zip", ""), (".tar", "data")][list(CASES).index(built.job) % 4]
    archive = pack(built.options["input"], tmp_path / f"{'download' if top else 'data'}{suffix}", top)
    run_job(built.job, **built.options | {"input": archive}, output=tmp_path / "output", workers=1)
    assert snapshot(tmp_path / "output") == snapshot(built.output)


def test_same_bytes_with_more_workers_from_another_place(built, tmp_path, monkeypatch):
    source = built.output.with_name("data")
    moved = shutil.copytree(source, tmp_path / "else where" / "data")
    flags = [flag.replace(str(source), str(moved)) for flag in as_flags(built.options)]
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    result = cli(f"--job={built.job}", *flags, "--workers=3", f"--output={tmp_path / 'output'}")
    assert result.returncode == 0, result.stderr
    assert snapshot(tmp_path / "output") == snapshot(built.output)
