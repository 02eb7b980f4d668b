"""Jobs on archives. The contract tests also run every job on one."""

import shlex
import zipfile

import pytest

from beam_jobs.cli import draft_config
from tests.support import image_bytes, put, put_images, read_examples, read_rejects, run_job, snapshot
from tests.support.archives import pack, put_archive
from transforms.errors import DataError, UsageError
from transforms.storage.archives.archive import Archive

NAMES = [f"{kind}/{n}.png" for kind in ("ant", "bee", "fly") for n in range(4)]


def images(source, output, **options):
    return run_job("images", input=source, output=output, workers=1, **options)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = put_images(tmp_path_factory.mktemp("plain") / "insects", NAMES)
    images(folder, folder.with_name("output"))
    return folder, snapshot(folder.with_name("output"))


def class_archives(source, folder):
    pack(source / "ant", folder / "ant.tar", top="")
    pack(source / "bee", folder / "bee.tar.gz")
    pack(source / "fly", folder / "part-3.zip")
    return folder


def test_a_folder_of_archives_and_an_archive_of_them(plain, tmp_path):
    source, expected = plain
    folder = class_archives(source, tmp_path / "insects")
    for n, place in enumerate([folder, pack(folder, tmp_path / "insects.tar", ""), pack(folder, tmp_path / "all.zip")]):
        images(place, tmp_path / f"output{n}")
        assert snapshot(tmp_path / f"output{n}") == expected


@pytest.mark.parametrize("as_folder", [False, True])
def test_a_rerun_opens_no_archive_until_one_changes(plain, tmp_path, monkeypatch, as_folder):
    folder, output = class_archives(plain[0], tmp_path / "insects"), tmp_path / "output"
    archive = folder / "bee.tar.gz" if as_folder else pack(plain[0], tmp_path / "download.tar.gz")
    source = folder if as_folder else archive
    report = images(source, output)
    with monkeypatch.context() as patch:
        patch.delattr(Archive, "build")
        assert images(source, output) == report
    with pytest.raises(UsageError, match="--overwrite"):
        images(source, output, seed=1)
    pack(put_images(tmp_path / "other", NAMES[:6]), archive, "bee" if as_folder else "insects")
    with pytest.raises(UsageError, match="--overwrite"):
        images(source, output)
    assert snapshot(output) == plain[1]


def test_an_archive_beside_other_input_is_not_opened(tmp_path):
    folder = put_images(tmp_path / "insects", NAMES)
    put_archive(folder / "wasp.zip", {"wasp/1.png": image_bytes(1)})
    put(folder / "ant/cut.tar", "no archive")
    put_archive(folder / "bee.zip", {"bee/1.png": image_bytes(1)})  # it has been unpacked
    report = images(folder, tmp_path / "output")
    assert (report["inputs"]["written"], report["inputs"]["ignored"]) == (12, 3)
    assert report["notes"][0].startswith("archives that were not opened: ant/cut.tar, wasp.zip. ")


@pytest.mark.parametrize(
    ("loose", "packed"), [([f"train/{name}" for name in NAMES], ["test.zip"]), (["a_1.png"], ["ant.tar", "bee.tar"])]
)
def test_a_half_unpacked_folder_stops_the_job(tmp_path, loose, packed):
    folder = put_images(tmp_path / "insects", loose)
    for name in packed:
        put_archive(folder / name, {"1.png": image_bytes(1)})
    with pytest.raises(DataError, match=f"partly unpacked.* {packed[0]}") as stopped:
        images(folder, tmp_path / "output")
    advice = shlex.split(str(stopped.value).splitlines()[-1], comments=True)
    assert images(folder, tmp_path / "output", exclude=advice[1::2])["inputs"]["written"] == len(loose)


def test_an_archive_of_another_format_is_named(tmp_path):
    with pytest.raises(DataError, match=r"not opened: train\.7z\. Only zip and tar"):
        images(put(tmp_path / "train.7z", b"7z\xbc\xaf"), tmp_path / "output")


@pytest.mark.parametrize("runner", ["DirectRunner", "FlinkRunner"])
def test_a_dry_run_is_refused_where_the_job_would_run(plain, runner, tmp_path):
    with pytest.raises(UsageError, match="--dry_run works only with DataflowRunner"):
        run_job("images", input=plain[0], output=tmp_path / "output", runner=runner, dry_run="true")
    assert not (tmp_path / "output").exists()


def test_label_files_inside_and_beside_an_archive(tmp_path):
    files = {f"train/{n}.png": image_bytes(n) for n in range(6)}
    labels = "id,breed\n" + "".join(f"{n},{'pug' if n % 2 else 'lab'}\n" for n in range(6))
    inside = put_archive(tmp_path / "dogs.zip", files | {"labels.csv": labels})
    put_archive(tmp_path / "dogs/train.zip", files)
    put(tmp_path / "dogs/labels.csv", labels)
    for n, source in enumerate([inside, tmp_path / "dogs"]):
        images(source, tmp_path / f"output{n}", label_file=source / "labels.csv")
        found = {e["key"][0].decode(): e["label"][0] for e in read_examples(tmp_path / f"output{n}")}
        assert found == {f"train/{n}.png": b"pug" if n % 2 else b"lab" for n in range(6)}


def test_a_damaged_member_is_a_reject(tmp_path):
    files = {name: image_bytes(n) for n, name in enumerate(NAMES)}
    path = put_archive(tmp_path / "insects.zip", files, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(files["bee/1.png"], image_bytes(99)[: len(files["bee/1.png"])]))
    images(path, tmp_path / "output", max_rejects=1)
    [reject] = read_rejects(tmp_path / "output")
    assert (reject["source"], reject["detail"]) == ("bee/1.png", "is damaged in the archive: its CRC is wrong")


def test_a_refusal_leaves_nothing_behind(plain, tmp_path):
    path = pack(plain[0], tmp_path / "insects.tar.gz")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(DataError, match="cut short"):
        images(path, tmp_path / "output")
    assert list(tmp_path.iterdir()) == [path]


def test_two_archives_that_unpack_to_one_folder(plain, tmp_path):
    for name in ("a.zip", "b.tar"):
        pack(plain[0], tmp_path / "parts" / name)
    with pytest.raises(DataError, match="Give each archive its own --input"):
        images(tmp_path / "parts", tmp_path / "output")


def test_preview(plain, tmp_path):
    assert run_job("images", input=pack(plain[0], tmp_path / "a.tar.xz"), preview=5)["inputs"]["written"] == 5


@pytest.mark.parametrize("source", ["shop/sales.csv.zip", "shop"])
def test_a_config_is_drafted_from_an_archive(tmp_path, source):
    table = "price,city\n" + "".join(f"{n / 2},{'Oslo' if n % 2 else 'Rome'}\n" for n in range(30))
    put_archive(tmp_path / "shop/sales.csv.zip", {"sales.csv": table})
    draft_config.main(["--input", str(tmp_path / source), "--output", str(tmp_path / "config.yaml")])
    run_job("tables", config=tmp_path / "config.yaml", input=tmp_path / source, output=tmp_path / "output", workers=1)
    assert sorted(e["price"][0] for e in read_examples(tmp_path / "output")) == [n / 2 for n in range(30)]
