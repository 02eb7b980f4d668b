"""Copies of a picture in whole jobs."""

import os

import pytest
from PIL import Image

from tests.support import cli, keys_by_split, put, put_mask, read_json, run_job, snapshot
from tests.support.pictures import COPIES, photo, saved

KINDS = ["trailer.jpg", "quality60.jpg", "lossy.webp", "half.jpg"]


def put_with_copy(seed, original, copy_stem):
    kind = KINDS[seed % len(KINDS)]
    data = put(original, saved(photo(seed))).read_bytes()
    return put(f"{copy_stem}{os.path.splitext(kind)[1]}", COPIES[kind](data))


def split_of(output):
    return {key: split for split, keys in keys_by_split(output).items() for key in keys}


def test_copies_share_a_split_and_move_no_other_image(tmp_path):
    source, options = tmp_path / "in", {"split": "test=0.5", "resize": "16x16"}
    for seed in range(40):
        put(source / f"c{seed % 2}/{seed}.jpg", saved(photo(seed)))
    run_job("images", input=source, output=tmp_path / "before", **options)
    copies = [put_with_copy(n, source / f"c{n % 2}/{n}.jpg", source / f"c{n % 2}/{n}_copy") for n in range(20)]
    run_job("images", input=source, output=tmp_path / "after", **options)
    before, after = split_of(tmp_path / "before"), split_of(tmp_path / "after")
    assert all(after[f"c{n % 2}/{n}.jpg"] == after[f"c{n % 2}/{copy.name}"] for n, copy in enumerate(copies))
    assert all(after[key] == before[key] for key in (f"c{n % 2}/{n}.jpg" for n in range(20, 40)))
    duplicates = read_json(tmp_path / "after", "report.json")["duplicates"]
    assert [duplicates[name] for name in ("sets", "extra_copies", "across_splits")] == [20, 20, 0]


@pytest.fixture
def leaky(tmp_path):
    """Four test images have a copy in train, and one of those has another label."""
    source = tmp_path / "in"
    for seed in range(4):
        put_with_copy(seed, source / f"train/c{seed % 2}/{seed}.jpg", source / f"test/c{seed % 2 or seed // 2}/{seed}")
        put(source / f"train/c{seed % 2}/only{seed}.jpg", saved(photo(10 + seed)))
    return source


def test_copies_across_given_splits_are_shown_side_by_side(leaky, tmp_path):
    run_job("images", input=leaky, output=tmp_path / "out")
    duplicates = read_json(tmp_path / "out", "report.json")["duplicates"]
    assert [duplicates[name] for name in ("across_splits", "label_conflicts")] == [4, 1]
    assert [list(member) for member in duplicates["samples"][0]["members"]] == [["split", "label", "source"]] * 2
    section = (tmp_path / "out/report.html").read_text().split("Duplicates and label")[1].split("</section>")[0]
    assert section.count('<img src="data:image/') == 8


def test_dropping_copies_keeps_those_outside_train(leaky, tmp_path):
    run_job("images", input=leaky, output=tmp_path / "out", drop_copies=True)
    report, keys = read_json(tmp_path / "out", "report.json"), keys_by_split(tmp_path / "out")
    assert len(keys["test"]) == 4 and ["only" in key for key in keys["train"]] == [True] * 4
    assert (report["inputs"]["left_out"], report["duplicates"]["dropped"]) == (4, 4)
    assert (report["duplicates"]["extra_copies"], report["duplicates"]["across_splits"]) == (0, 0)


def test_without_verifying_only_bytes_are_compared(leaky, tmp_path):
    put(leaky / "test/c0/twin.jpg", (leaky / "train/c0/only0.jpg").read_bytes())
    run_job("images", input=leaky, output=tmp_path / "out", no_verify=True, drop_copies=True)
    assert read_json(tmp_path / "out", "report.json")["inputs"]["left_out"] == 1


def test_documents_that_share_a_page_share_a_split(tmp_path):
    for seed in range(12):
        put_with_copy(seed, tmp_path / f"in/a{seed}.001.jpg", tmp_path / f"in/b{seed}.001")
        put(tmp_path / f"in/b{seed}.002.jpg", saved(photo(100 + seed)))
    options = {"split": "test=0.5", "resize": "16x16", "max_other_pages": "off"}
    run_job("pages", input=tmp_path / "in", output=tmp_path / "out", **options)
    places = {(key[1:].split(".")[0], split) for key, split in split_of(tmp_path / "out").items()}
    assert len(places) == 12 and {split for _, split in places} == {"train", "test"}
    assert read_json(tmp_path / "out", "report.json")["duplicates"]["joining_groups"] == 12


def test_segmentation_drops_copies(tmp_path):
    for seed in range(3):
        put_with_copy(seed, tmp_path / f"in/images/a{seed}.jpg", tmp_path / f"in/images/b{seed}")
        for name in "ab":
            put_mask(tmp_path / f"in/masks/{name}{seed}.png", seed, size=(160, 120))
    run_job("segmentation", input=tmp_path / "in", output=tmp_path / "out", drop_copies=True)
    report = read_json(tmp_path / "out", "report.json")
    assert (report["inputs"]["written"], report["inputs"]["left_out"]) == (3, 3)
    assert sum(sum(pixels.values()) for pixels in report["class_pixels"].values()) == 3 * 160 * 120


@pytest.mark.parametrize("job", ["segmentation", "pages"])
def test_a_resized_page_of_a_tiff_is_matched_with_its_copy(tmp_path, job):
    images, masks = tmp_path / "in/images", tmp_path / "in/masks"
    first, second, mask = photo(0), photo(1), Image.new("L", (160, 120), 1)
    put(images / "stack.tif", saved(first, "TIFF", save_all=True, append_images=[second]))
    put(masks / "stack.tif", saved(mask, "TIFF", save_all=True, append_images=[mask]))
    put(images / "single.001.jpg", saved(second))
    put(masks / "single.001.png", saved(mask, "PNG"))
    options = {"input": images, "max_other_pages": "off"} if job == "pages" else {"input": images.parent}
    run_job(job, output=tmp_path / "out", resize="32x32", split="train=1.0", workers=1, **options)
    (found,) = read_json(tmp_path / "out", "report.json")["duplicates"]["samples"]
    assert sorted(os.path.basename(one["source"]) for one in found["members"]) == ["single.001.jpg", "stack.tif#page=2"]


@pytest.mark.slow
def test_any_number_of_workers_gives_the_same_files(leaky, tmp_path):
    for workers in (1, 3):
        options = ["--workers", workers, "--drop-copies", "--split", "val=2", "--stratify", "label"]
        assert cli("images", "--input", leaky, "--output", tmp_path / f"{workers}/out", *options).returncode == 0
    assert snapshot(tmp_path / "1/out") == snapshot(tmp_path / "3/out")
