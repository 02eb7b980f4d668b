"""Conversions that could destroy a picture: 16 bits, alpha channels and further pages."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support import put, put_images, read_examples, read_json, read_rejects
from tests.support.advice import advice
from transforms.errors import UsageError


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def deep_images(folder, most, least=0, names=("a/0.png", "a/1.tif", "b/2.png")):
    random = np.random.default_rng(0)
    images = {name: random.integers(least, most + 1, (8, 12), np.uint16) for name in names}
    for name, pixels in images.items():
        save(folder / name, pixels)
    return images


def stored(output):
    return {e["key"][0].decode(): np.asarray(Image.open(io.BytesIO(e["image"][0]))) for e in read_examples(output)}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert np.array_equal(found[name], expected[name]), name


def test_twelve_bits_stop_and_the_advice_keeps_the_contrast(build, tmp_path):
    images = deep_images(tmp_path / "in", 4095)
    scaled, kept, _ = advice("images", tmp_path / "in", tmp_path, r"3 of the images \(such as a/0.png\) use little")
    assert_same(stored(build("images", tmp_path / "in", **scaled)), {k: v >> 4 for k, v in images.items()})
    assert_same(stored(build("images", tmp_path / "in", **kept)), images)


def test_a_narrow_band_of_high_values_is_faint_too(tmp_path):
    deep_images(tmp_path / "in", 31_000, 29_000)
    assert advice("images", tmp_path / "in", tmp_path, "lose their contrast")[0] == {"bits": "keep"}


def test_a_mark_far_above_twelve_bits_does_not_hide_them(build, tmp_path):
    images = deep_images(tmp_path / "in", 4095)
    for name, pixels in images.items():
        pixels[0] = 32_767
        save(tmp_path / "in" / name, pixels)
    scaled = advice("images", tmp_path / "in", tmp_path, "lose their contrast")[0]
    expected = {name: np.minimum(pixels, 4095) >> 4 for name, pixels in images.items()}
    assert_same(stored(build("images", tmp_path / "in", **scaled)), expected)


def test_a_second_camera_with_twelve_bits_stops_too(tmp_path):
    deep_images(tmp_path / "in", 65_535, names=[f"a/{n}.png" for n in range(12)])
    deep_images(tmp_path / "in", 4095, names=[f"b/{n}.png" for n in range(4)])
    assert advice("images", tmp_path / "in", tmp_path, r"4 of the images \(such as b/0.png\)")[0] == {"bits": "keep"}


@pytest.mark.slow
def test_one_dark_image_is_scaled_like_the_others(build, tmp_path):
    images = deep_images(tmp_path / "in", 65_535) | deep_images(tmp_path / "in", 4095, names=["b/dark.png"])
    assert_same(stored(build("images", tmp_path / "in")), {k: v >> 8 for k, v in images.items()})
    output = build("images", tmp_path / "in", bits=12, max_rejects="100%", split="train=1.0")
    assert [reject["reason"] for reject in read_rejects(output)] == ["too_many_bits"] * 3
    deep_images(tmp_path / "in", 200, names=["b/dark.png"])
    advice("images", tmp_path / "in", tmp_path, r"b/dark.png\) use so little")


@pytest.mark.slow
def test_kept_bits_reach_every_reader(build, tmp_path):
    import tensorflow_datasets as tfds

    from beam_jobs import Reader, load

    images = {k: np.dstack([v] * 3) for k, v in deep_images(tmp_path / "in", 4095).items()}
    images["b/colour.png"] = np.random.default_rng(1).integers(0, 65_536, (8, 12, 3), np.uint16)
    put(tmp_path / "in/b/colour.png", cv2.imencode(".png", images["b/colour.png"][..., ::-1])[1].tobytes())
    put_images(tmp_path / "in", ["a/8.png"])
    images["a/8.png"] = np.asarray(Image.open(tmp_path / "in/a/8.png")).astype(np.uint16) * 257
    output = str(build("images", tmp_path / "in", bits="keep", split="train=1.0"))
    builder = tfds.builder_from_directory(output)
    for records in (
        Reader(output, "train", decode=True),
        load(output, "train").as_numpy_iterator(),
        builder.as_dataset("train").as_numpy_iterator(),
    ):
        found = {r["key"] if isinstance(r["key"], str) else r["key"].decode(): r["image"] for r in records}
        assert_same(found, images)
        assert {image.dtype for image in found.values()} == {np.dtype(np.uint16)}
    assert next(iter(load(output, "train", image_size=(4, 4))))["image"].numpy().max() > 255


@pytest.mark.slow
def test_pages_and_segmentation_take_bits(build, tmp_path):
    images = deep_images(tmp_path / "in", 1023, names=["doc.1.tif"])
    scaled, _ = advice("pages", tmp_path / "in", tmp_path, "use little")
    [page] = read_examples(build("pages", tmp_path / "in", resize="12x8", **scaled))
    assert page["image_raw"][0] == (images["doc.1.tif"] >> 2).astype(np.uint8).tobytes()
    with pytest.raises(UsageError, match="pages stores 8 bits"):
        build("pages", tmp_path / "in", bits="keep")
    save(tmp_path / "in/doc.1_mask.png", np.eye(8, 12, dtype=np.uint8))
    kept = advice("segmentation", tmp_path / "in", tmp_path, "use little")[1]
    assert_same(stored(build("segmentation", tmp_path / "in", split="train=1.0", **kept)), images)


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_an_infrared_band_is_not_transparency(build, tmp_path, suffix):
    colours = {f"{name}/0.{suffix}": np.full((8, 12, 3), 20 + n, np.uint8) for n, name in enumerate(["water", "wood"])}
    for band, (name, pixels) in zip((8, 200), colours.items(), strict=True):
        save(tmp_path / "in" / name, np.dstack([pixels, np.full((8, 12), band, np.uint8)]))
    drop = advice("images", tmp_path / "in", tmp_path, "such as infrared")[0]
    assert_same(stored(build("images", tmp_path / "in", split="train=1.0", **drop)), colours)


def test_a_white_drawing_on_a_clear_ground_is_not_stored_blank(build, tmp_path):
    ink = np.eye(8, 12, dtype=np.uint8) * 255
    save(tmp_path / "in/a/logo.png", np.dstack([np.full_like(ink, 255), ink]))
    put_images(tmp_path / "in", ["a/0.png"])
    black = advice("images", tmp_path / "in", tmp_path, r"a/logo.png\) would be blank", split="train=1.0")[0]
    assert np.array_equal(stored(build("images", tmp_path / "in", split="train=1.0", **black))["a/logo.png"], ink)


def test_further_frames_are_counted_or_stop_the_job(build, tmp_path):
    pages = [Image.new("L", (12, 8), level) for level in (1, 2, 3, 4)]
    stack = {"save_all": True, "append_images": pages[1:]}
    save(tmp_path / "in/a/doc.1.tif", np.asarray(pages[0]), **stack)
    save(tmp_path / "in/b/doc.2.gif", np.asarray(pages[0]), **stack)
    report = read_json(build("images", tmp_path / "in", split="train=1.0"), "report.json")
    assert report["further_pages"] == {"files": 2, "left_out": 6}
    advice("pages", tmp_path / "in", tmp_path, "3 would be lost", max_other_pages="off")
    put_images(tmp_path / "pairs", ["images/v.png"])
    save(tmp_path / "pairs/masks/v.gif", np.asarray(pages[0]), **stack)
    advice("segmentation", tmp_path / "pairs", tmp_path, "3 would be lost")
