"""Masks as people publish them give the right classes, or stop the job with options that do."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests.formats.test_imaging import grey_png
from tests.support import image_bytes, put, read_examples, read_json, read_rejects
from tests.support.advice import advice


def disc(shift, radius=8):
    y, x = np.mgrid[:32, :48]
    return ((x - 14 - shift) ** 2 + (y - 16) ** 2 < radius**2).astype(np.uint8)


def rings(shift):
    return disc(shift, 10) + disc(shift, 5)


def through_jpeg(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return Image.open(buffer)


def paletted(indices, greys):
    image = Image.fromarray(indices)
    image.putpalette(np.repeat(np.array(greys, np.uint8), 3).tobytes())
    return image


@pytest.fixture
def pairs(tmp_path):
    def write(masks, suffix="png", **options):
        (tmp_path / "in/masks").mkdir(parents=True)
        for n, mask in enumerate(masks):
            put(tmp_path / f"in/images/{n}.png", image_bytes(n, (48, 32)))
            image = Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask
            image.save(tmp_path / f"in/masks/{n}.{suffix}", **options)
        return tmp_path / "in"

    return write


@pytest.fixture
def check(build):
    def run(source, expected, names, **options):
        output = build("segmentation", source, split="train=1.0", **options)
        records = sorted(read_examples(output), key=lambda record: record["key"])
        assert np.array_equal([Image.open(io.BytesIO(record["mask"][0])) for record in records], expected)
        assert read_json(output, "class_stats.json")["classes"] == names
        return read_json(output, "report.json")

    return run


OBJECTS = [disc(0), disc(9), disc(0, 0)]
TWO_CLASSES = "background,0\nobject,255"


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_lossy_masks_are_cut_at_half_brightness(pairs, check, suffix):
    source = pairs([through_jpeg(ids * 255) for ids in OBJECTS], suffix, quality=90)
    greys = np.array([Image.open(path) for path in (source / "masks").iterdir()])
    changed = int(np.count_nonzero((greys > 0) & (greys < 255)))
    report = check(source, OBJECTS, ["0", "1"])
    assert report["two_level_masks"] == {"masks": 2, "threshold": 128, "changed_pixels": changed}


@pytest.mark.slow
def test_soft_edges_are_cut_with_a_class_file_too(pairs, check, tmp_path):
    masks = [Image.fromarray(ids * 255).filter(ImageFilter.GaussianBlur(1.5)) for ids in OBJECTS]
    class_file = put(tmp_path / "classes.txt", "ship,255\nsea,0")
    check(pairs(masks), [np.asarray(mask) < 128 for mask in masks], ["ship", "sea"], class_file=class_file)


def test_soft_masks_among_ids_stop(pairs, check, tmp_path):
    source = pairs([through_jpeg(disc(0) * 255), rings(1)])
    white = advice("segmentation", source, tmp_path, r"\(masks/0.png\) look black and white with soft edges")[0]
    check(source, [disc(0), rings(1)], ["0", "1", "2"], **white)


@pytest.mark.slow
def test_a_threshold_cuts_every_mask(pairs, check):
    source = pairs([through_jpeg(np.dstack([ids * 200, ids * 0, ids * 0])) for ids in [disc(0) * 0 + 1, disc(0) * 0]])
    check(source, [disc(0) * 0 + 1, disc(0) * 0], ["0", "1"], mask_threshold=100)


def test_grey_levels_never_become_129_classes(pairs, check, tmp_path):
    levels, expected = np.array([0, 128, 255], np.uint8), [rings(0), disc(3) * 2]
    source = pairs([levels[ids] for ids in expected])
    three, void, _ = advice("segmentation", source, tmp_path, "grey levels 0,128,255")
    check(source, expected, ["0", "128", "255"], **three)
    check(source, [np.where(ids == 2, 255, ids) for ids in expected], ["0", "128"], **void)


def test_a_listed_value_is_the_grey_that_a_palette_shows(pairs, check, tmp_path):
    source = pairs([paletted(disc(0), [0, 255]), paletted(1 - disc(5), [255, 0])], "gif")
    check(source, [disc(0), disc(5)], ["background", "object"], class_file=put(tmp_path / "c.txt", TWO_CLASSES))


@pytest.mark.slow
def test_optimised_grey_palettes_stop(pairs, check, tmp_path):
    source = pairs([paletted(disc(0), [0, 7]), paletted(disc(1), [0, 26])])
    [greys] = advice("segmentation", source, tmp_path, "palettes disagree")
    check(source, [disc(0), disc(1) * 2], ["0", "7", "26"], **greys)


def test_255_is_not_void_just_because_other_masks_have_borders(pairs, check, tmp_path):
    bordered = [np.where(disc(n, 6), 1, disc(n) * 255).astype(np.uint8) for n in range(3)]
    source = pairs([disc(0) * 255, *bordered])
    white, void = advice("segmentation", source, tmp_path, r"1 of the masks \(masks/0.png\) hold only 0 and 255")
    check(source, [disc(0), *bordered], ["0", "1"], **white)
    check(source, [disc(0) * 255, *bordered], ["0", "1"], **void)


def test_void_may_be_a_value_below_the_classes(pairs, check, tmp_path):
    source, expected = pairs([rings(0)]), [np.array([255, 0, 1])[rings(0)]]
    listed = put(tmp_path / "c.txt", "Idx\tRatio\tName\n1\t0.2\twall\n2\t0.1\tbuilding, edifice")
    check(source, expected, ["wall", "building, edifice"], class_file=listed, void="0")
    names = put(tmp_path / "names.txt", "wall\nsky")
    from_one = advice("segmentation", source, tmp_path, "also have areas of 2", class_file=names)[0]
    check(source, expected, ["wall", "sky"], class_file=names, **from_one)


def test_a_listed_class_whose_pixels_all_became_void_stops(pairs, check, tmp_path):
    source = pairs([np.array([(0, 0, 9), (0, 99, 0), (200, 0, 0)], np.uint8)[rings(0)]])
    typo = put(tmp_path / "c.csv", "name,r,g,b\nsea,0,0,9\nland,0,99,0\nhouse,220,0,0")
    [void] = advice("segmentation", source, tmp_path, r"class house, .* colour \(200, 0, 0\)", class_file=typo)
    check(source, [np.array([0, 1, 255])[rings(0)]], ["sea", "land", "house"], class_file=typo, **void)


def test_a_tree_has_only_frames_that_decode(pairs, build):
    source = pairs([disc(0), disc(1)])
    put(source / "images/0.png", grey_png(48, 32, bytes(100)))  # its checksums are right
    options = {"format": "png", "max_rejects": "50%", "split": "train=1.0"}
    assert [reject["reason"] for reject in read_rejects(build("segmentation", source, **options))] == ["corrupt"]
    assert read_rejects(build("segmentation", source, no_verify=True, **options)) == []
