"""A rerun trusts nothing without a check: saved work, the published files, stamps, or an earlier verdict."""

import importlib
import os
import random
import shutil
import sys

import pytest

from beam_jobs.framework.code_digest import code_digest
from tests.support import ROOT, image_bytes, put, put_images, read_examples, read_json, run_job, shard_paths, snapshot
from tests.support.cases import CASES
from tests.support.tables import one_table, put_config
from transforms.core import checksums
from transforms.dataset.readers.stored import StoredDataset
from transforms.dataset.readers.verify import find_problems
from transforms.errors import DataError, ShardwrightError, UsageError
from transforms.stages.publish import switch, transform
from transforms.storage import local


@pytest.fixture
def source(tmp_path):
    return put_images(tmp_path / "in", [f"{kind}/{n}.png" for kind in "ab" for n in range(10)])


def flip_a_bit(path, rng):
    data = bytearray(path.read_bytes())
    data[rng.randrange(len(data))] ^= 1
    path.write_bytes(data)


def out_of_space(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("seed", range(10))
def test_a_seal_shows_any_damage(seed):
    rng = random.Random(seed)
    value = {"name": os.fsdecode(b"caf\xe9"), "numbers": [rng.getrandbits(60) for _ in range(9)]}
    data = checksums.seal(value)
    assert checksums.unseal(data) == value
    for place in range(len(data)):
        assert checksums.unseal(data[:place] + bytes([data[place] ^ 1 << rng.randrange(8)]) + data[place + 1 :]) is None
        assert checksums.unseal(data[:place]) is None


@pytest.mark.parametrize(
    ("job", "more", "step", "damaged"),
    [
        ("tables", {}, "prepare", "scan/*"),
        ("images", {"resize": "9x9"}, "prepare", "scan/*.blobs"),
        ("images", {}, "prepare", "stage/*/*.json"),
        ("images", {}, "prepare", "stage/*/files/*tfrecord*"),
        ("images", {}, "begin", "stage/*/files/*tfrecord*"),
        ("images", {}, "begin", "publish.json"),
        ("images", {}, "commit", "../../*tfrecord*"),
    ],
)
def test_damaged_work_is_done_again(tmp_path, monkeypatch, job, more, step, damaged):
    options, output = CASES[job](tmp_path / "in") | more | {"workers": 1}, tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(ShardwrightError, match="No space"):
        patch.setattr(switch.Switch, step, out_of_space)
        run_job(job, output=output, **options)
    files, rng = list((output / "_work/shardwright").glob(damaged)), random.Random(0)
    assert files
    for path in files:
        flip_a_bit(path, rng)
    if damaged.startswith("scan"):  # or the finished shards would spare the rerun from using the scans
        shutil.rmtree(output / "_work/shardwright/stage")
    run_job(job, output=output, **options)
    run_job(job, output=tmp_path / "fresh", **options)
    assert snapshot(output) == snapshot(tmp_path / "fresh")


def test_overwrite_repairs_a_data_set_and_spares_a_sound_one(build, source):
    output = build("images", source)
    sound, run = snapshot(output), read_json(output, "run.json")
    assert read_json(build("images", source, output=output, overwrite=True), "run.json") == run
    for damage in (
        lambda: flip_a_bit(shard_paths(output)[0], random.Random(0)),
        lambda: put(output / "manifest.json", sound["manifest.json"].replace(b'"examples": ', b'"examples": 1', 1)),
    ):
        damage()
        assert find_problems(StoredDataset(output))
        assert snapshot(build("images", source, output=output, overwrite=True)) == sound


def test_all_is_on_the_disk_before_the_manifest_appears(build, source, tmp_path, monkeypatch):
    """Plays a power cut at the worst moment: only what was synced since its last change counts as on the disk."""
    output, durable, checked = tmp_path / "out", set(), []
    fsync, replace = os.fsync, os.replace

    def renaming(old, new):
        if new == str(output / "manifest.json"):
            files = [path for path in output.rglob("*") if "_work" not in path.parts]
            assert {os.stat(path).st_ino for path in [old, *files, output, tmp_path]} <= durable
            checked.extend(files)
        durable.discard(os.stat(os.path.dirname(new)).st_ino)
        replace(old, new)

    monkeypatch.setattr(os, "fsync", lambda file: durable.add(os.fstat(file).st_ino) or fsync(file))
    monkeypatch.delattr(local.fcntl, "F_FULLFSYNC", raising=False)
    monkeypatch.setattr(os, "replace", renaming)
    build("images", source, output=output)
    assert len(checked) > 10 and output.stat().st_ino in durable


@pytest.mark.parametrize("job", ["images", "tables"])
def test_new_stamps_or_a_new_place_alone_leave_a_data_set_up_to_date(tmp_path, monkeypatch, job):
    output = tmp_path / "out"
    run_job(job, output=output, workers=1, **CASES[job](tmp_path / "one/in"))
    run, shards = read_json(output, "run.json")["id"], [path.stat() for path in shard_paths(output)]
    copy = CASES[job](tmp_path / "two/in")
    run_job(job, output=output, workers=1, **copy)
    monkeypatch.setattr(transform, "stage_reports", None)  # the next rerun need not compare again
    run_job(job, output=output, workers=1, **copy)
    assert read_json(output, "run.json")["id"] == run
    assert [path.stat().st_ino for path in shard_paths(output)] == [shard.st_ino for shard in shards]
    assert not (output / "_work").exists()


def test_an_input_that_is_renamed_to_another_split_is_not_up_to_date(build, tmp_path):
    train, test = (put_images(tmp_path / name, [f"{k}/{name}{k}.png" for k in "ab"]) for name in ("train", "test"))
    output = build("images", [train, test])
    val = test.rename(tmp_path / "val")
    with pytest.raises(UsageError, match="--overwrite"):
        build("images", [train, val], output=output)
    build("images", [train, val], output=output, overwrite=True)
    assert list(read_json(output, "manifest.json")["splits"]) == ["train", "val"]


def test_an_edit_to_a_job_of_ones_own_is_noticed(build, tmp_path, monkeypatch):
    for n in range(9):
        put(tmp_path / f"notes/kind/{n}.txt", f"Note number {n}")
    job = (ROOT / "docs/examples/notes_job.py").read_text().replace("data.lower()", "own_helper.tidy(data)")
    put(tmp_path / "own_job.py", f"import own_helper\n{job}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def with_helper(body):
        put(tmp_path / "own_helper.py", f"def tidy(data):\n    return {body}\n")
        for name in ("own_job", "own_helper"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        return importlib.import_module("own_job").NotesJob

    first = code_digest(with_helper("data.lower()"))
    assert code_digest(with_helper("data.lower()  # a remark")) == first
    output = build(with_helper("data.lower()"), tmp_path / "notes")
    with pytest.raises(UsageError, match="--overwrite"):
        build(with_helper("data.upper()"), tmp_path / "notes", output=output)
    build(with_helper("data.upper()"), tmp_path / "notes", output=output, overwrite=True)
    assert all(example["text"][0].startswith(b"NOTE") for example in read_examples(output))


_BOUND = "class Tidy:\n    def apply(self): ...\none = Tidy()\none.lower = EDIT\napply = one.apply\n"


@pytest.mark.parametrize(
    ("head", "body", "files"),
    [
        ("", "from . import tidy", {"own_pack/tidy.py": "LOWER = EDIT"}),
        ("", "from .tidy import LOWER", {"own_pack/tidy.py": "LOWER = EDIT"}),
        ("", "import own_a", {"own_a.py": "import own_b", "own_b.py": "import own_a\nLOWER = EDIT"}),
        ("", "from own_folder.inner import tidy", {"own_folder/inner/tidy.py": "LOWER = EDIT"}),
        ("import own_folder.tidy", "own_folder.tidy.LOWER", {"own_folder/tidy.py": "LOWER = EDIT"}),
        (_BOUND, "apply()", {}),
        ("STEPS = [min, max, (min, max)[EDIT]]", "STEPS", {}),
        ("GROUPS = [[1, 2]] if EDIT else [[1], 2]", "GROUPS", {}),
    ],
)
def test_an_edit_is_noticed_however_the_job_reaches_it(tmp_path, monkeypatch, head, body, files):
    job = f"{head}\nclass Own:\n    def scan(self):\n        import numpy.linalg, not_installed\n        {body}\n"
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digest_with(edit):
        for name, text in (files | {"own_pack/__init__.py": "", "own_pack/job.py": job}).items():
            put(tmp_path / name, text.replace("EDIT", edit))
        importlib.invalidate_caches()
        try:
            return code_digest(importlib.import_module("own_pack.job").Own)
        finally:
            for name in [name for name in sys.modules if name.startswith("own_")]:
                del sys.modules[name]

    assert digest_with("True") == digest_with("True") != digest_with("False")


def test_a_damaged_report_is_written_again(build, tmp_path):
    images = put_images(tmp_path / "in", ["a/0.png", "b/1.png"])
    report = build("images", images) / "report.json"
    sound = report.read_bytes()
    report.write_bytes(bytes(len(sound)))
    build("images", images, output=report.parent)
    assert report.read_bytes() == sound


@pytest.mark.parametrize("replaced", ["rows.csv", "shops.csv"])
def test_a_table_that_is_replaced_during_the_run_stops_it(build, tmp_path, monkeypatch, replaced):
    from beam_jobs.jobs.tables.job import TablesJob

    rows = put(tmp_path / "in/rows.csv", "shop,price\n" + "".join(f"1,{n}\n" for n in range(100, 200)))
    put(tmp_path / "in/shops.csv", "shop,size\n1,100\n")
    config = one_table([{"column": "shop", "type": "id"}, {"column": "price", "type": "int"}], join={"shops": "shop"})
    fields = [{"column": "shop", "type": "id"}, {"column": "size", "type": "int"}]
    config["tables"]["shops"] = {"file": "shops.csv", "fields": fields}
    scan, path = TablesJob.scan, rows.with_name(replaced)

    def replacing(*arguments):
        put(tmp_path / "new", path.read_text().replace(",1", ",2")).rename(path)
        return scan(*arguments)

    monkeypatch.setattr(TablesJob, "scan", replacing)
    with pytest.raises(DataError, match=f"{replaced} changed"):
        build("tables", rows.parent, config=put_config(tmp_path, config), output=tmp_path / "out")
    assert not (tmp_path / "out/manifest.json").exists()


@pytest.mark.parametrize("replaced", ["in/a/1.png", "classes.txt"])
def test_a_file_that_is_replaced_after_the_listing_stops_the_run(build, source, tmp_path, monkeypatch, replaced):
    from beam_jobs.jobs.images.job import ImagesJob

    classes, scan = put(tmp_path / "classes.txt", "a\nb\n"), ImagesJob.scan
    same_size = image_bytes(999) if replaced.endswith(".png") else b"b\na\n"
    assert len(same_size) == (tmp_path / replaced).stat().st_size

    def replacing(*arguments):
        put(tmp_path / "new", same_size).rename(tmp_path / replaced)
        return scan(*arguments)

    monkeypatch.setattr(ImagesJob, "scan", replacing)
    with pytest.raises(DataError, match=f"{replaced} changed"):
        build("images", source, classes=classes)


def test_a_users_own_list_of_rejects_is_left_alone(build, source, tmp_path):
    theirs, bad = put(tmp_path / "out/_work/rejects.jsonl", "mine"), put(source / "a/bad.png", "x")
    with pytest.raises(DataError, match=r"All of them are in .*/_work/shardwright/rejects\.jsonl"):
        build("images", source, output=tmp_path / "out")
    bad.unlink()
    build("images", source, output=tmp_path / "out")
    assert theirs.read_text() == "mine"


def test_only_our_own_reports_are_replaced_in_the_report_path(tmp_path):
    options = CASES["segmentation"](tmp_path / "in") | {"output": tmp_path / "out", "report_path": tmp_path / "reports"}
    theirs = put(tmp_path / "reports/class_dict.json", "mine")
    with pytest.raises(UsageError, match=r"class_dict.json is in the way"):
        run_job("segmentation", workers=1, **options)
    assert theirs.read_text() == "mine"
    theirs.unlink()
    run_job("segmentation", workers=1, **options)
    run_job("segmentation", workers=1, **options, split="test=3", overwrite=True)
    assert read_json(theirs.parent, "preprocessing_report.json")["preprocessing"]["dataset"]["num_test_samples"] == 3


@pytest.mark.parametrize("step", ["prepare", "begin", "commit"])
def test_a_slower_copy_of_publish_leaves_the_finished_data_set_alone(build, source, monkeypatch, step):
    """The other copy runs from start to end just before this one takes the step."""
    output, expected = build("images", source, shards=3), snapshot(build("images", source, shards=2))
    stage_reports, original, calls = transform.stage_reports, getattr(switch.Switch, step), []

    def overtaken(*arguments):
        monkeypatch.setattr(switch.Switch, step, original)
        transform._move_and_commit((calls[0][1], transform._begin(*calls[0])))
        manifest = (output / "manifest.json").read_bytes()
        try:
            return original(*arguments)
        finally:
            calls.append((output / "manifest.json").read_bytes() == manifest)

    monkeypatch.setattr(transform, "stage_reports", lambda *given: calls.append(given) or stage_reports(*given))
    monkeypatch.setattr(switch.Switch, step, overtaken)
    assert snapshot(build("images", source, output=output, shards=2, overwrite=True)) == expected
    assert calls[-1] is True
