"""Class files, and masks of every kind."""

import io

import numpy as np
import pytest
from PIL import Image

from tests.support import prepare_image
from transforms.errors import DataError, Unusable, UsageError
from transforms.formats.images.prepare import open_image
from transforms.formats.images.sizing import Resize
from transforms.kinds.masks.align import align_masks, upright_mask
from transforms.kinds.masks.classes import Classes, read_classes
from transforms.kinds.masks.options import MaskOptions

NAMES = ("Road", "Traffic light", "Void", "Sky")
COLOURS = ((128, 64, 128), (0, 64, 64), (0, 0, 0), (128, 128, 128))
CLASSES = Classes(NAMES, COLOURS, (0, 1, 2, 3), void=2)
IDS = np.random.default_rng(0).integers(4, size=(6, 8), dtype=np.uint8).repeat(4, axis=0).repeat(4, axis=1)
PAINTED = np.array(COLOURS, np.uint8)[IDS]


def saved(image, kind="PNG", orientation=1, **options):
    buffer, tags = io.BytesIO(), Image.Exif()
    if orientation != 1:
        tags[0x0112] = orientation
        options["exif"] = tags
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return buffer.getvalue()


def paletted(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def convert(mask, classes=CLASSES, image=None, resize=None, drawn_on=None):
    """The stored ids as Pillow reads them, and the count of unknown pixels."""
    source = open_image(image or mask)
    read = upright_mask(mask, source, classes, drawn_on)
    result = align_masks([read], source, classes, resize)
    ids = np.asarray(Image.open(io.BytesIO(result.png)))
    assert ids.shape == (result.height, result.width)
    assert np.array_equal(result.counts, np.bincount(ids.ravel(), minlength=256))
    return ids, read.reading.unknown


def reason_for(*arguments, **options):
    with pytest.raises(Unusable) as caught:
        convert(*arguments, **options)
    return caught.value.reason


@pytest.fixture
def classes_from(tmp_path):
    def read(text, **options):
        (tmp_path / "classes.csv").write_bytes(text.encode())
        return read_classes(str(tmp_path / "classes.csv"), MaskOptions(**options))

    return read


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("name,r,g,b\n", "{name},{r},{g}, {b}\n"),
        ("\ufeffMy classes\r\n\r\nB;G;R;NAME\r\n", "{b};{g};{r}; {name} \r\n;;;\r\n"),
        ("id,Class Name,Red,Green,Blue,notes\n", "{id},{name},{r}.0,{g}.0,{b}.0,none\n"),
        ("thing,r,g,b\n", "{name},{r},{g},{b}\n"),
        ("label,colour\n", "{name},#{r:02x}{g:02X}{b:02x}\n"),
        ("class,rgb\n", '{name},"({r}, {g}, {b})"\n'),
        ("", "{name},{r},{g},{b}\n"),
        ("", "{r} {g} {b}\t\t{name}\n"),
        ("Colours of 2007\n", "{r} {g} {b} {name}\n"),
        ("", "#{r:02x}{g:02x}{b:02x} {name}\n"),
        ("# label:color_rgb:parts:actions\n", "{name}:{r},{g},{b}::\n"),
    ],
)
def test_class_files_as_people_save_them(classes_from, header, row):
    rows = [row.format(id=i, name=NAMES[i], r=r, g=g, b=b) for i, (r, g, b) in enumerate(COLOURS)]
    assert classes_from((header + "".join(rows)).rstrip("\n")) == CLASSES


def test_a_class_name_has_its_accents_composed(classes_from):
    assert classes_from("cafe\u0301\nsea").names == ("café", "sea")


def test_a_class_may_be_named_total(classes_from):
    assert classes_from("paper,0\nvendor,85\ndate,170\ntotal,255").names == ("paper", "vendor", "date", "total")


def test_a_class_file_may_give_names_alone_or_pixel_values(classes_from):
    assert classes_from("background\npotted plant\nclass 7\n") == Classes(
        ("background", "potted plant", "class 7"), (), (0, 1, 2)
    )
    for text in ["name,value\nsea,0\nship,255\n", "0 sea\n255 ship\n", "sea,0\nship,255"]:
        assert convert(saved(np.array([[0, 255]], np.uint8)), classes_from(text))[0].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,2,3\nb,1,2,3", r"line 3: the colour \(1, 2, 3\) is repeated from line 2"),
        ("a,1,2,3\na,1,2,4", "line 3: the name 'a' is repeated"),
        ("a,1,2,3\nb,1,2,300", "line 3: a colour is three numbers"),
        ("a,1,2,3\nb,1,2", "line 3: expected a whole number"),
        ("a,1,2,3\n,1,2,4", "line 3: the class has no name"),
        ("", "lists 0 classes"),
        ("".join(f"c{i},{i // 256},{i % 256},0\n" for i in range(257)), "lists 257 classes"),
    ],
    ids=range(7),
)
def test_a_wrong_class_file_names_the_cause(classes_from, rows, message):
    with pytest.raises(DataError, match=message):
        classes_from("name,r,g,b\n" + rows)


def test_void_is_a_name_or_a_number(classes_from):
    text = "name,r,g,b\nsky,0,0,9\nUnlabeled,0,0,0\n"
    assert [classes_from(text, void=void).void for void in (None, "unlabeled", "0", "99")] == [255, 1, 0, 99]
    with pytest.raises(UsageError, match="sky, Unlabeled"):
        classes_from(text, void="256")


MASKS = {
    "rgb": saved(PAINTED),
    "rgba": saved(np.dstack([PAINTED, IDS * 80])),
    "palette in another order": saved(paletted(3 - IDS, COLOURS[::-1])),
    "palette with transparency": saved(paletted(IDS, COLOURS), transparency=0),
    "grey ramp palette": saved(paletted(IDS, [(i, i, i) for i in range(256)])),
    "grey ids": saved(IDS),
    "grey ids with alpha": saved(np.dstack([IDS, IDS * 0 + 255])),
    "ids in three channels": saved(np.dstack([IDS] * 3)),
    "16-bit ids": saved(IDS.astype(np.uint16)),
    "32-bit ids": saved(IDS.astype(np.int32), "TIFF"),
    "255 for void": saved(np.where(IDS == 2, 255, IDS).astype(np.uint8)),
    "bmp": saved(PAINTED, "BMP"),
    "gif": saved(paletted(IDS, COLOURS), "GIF"),
    "lossless webp": saved(PAINTED, "WEBP", lossless=True),
}


@pytest.mark.parametrize("kind", MASKS)
def test_every_kind_of_mask_gives_the_same_ids(kind):
    ids, unknown = convert(MASKS[kind])
    assert np.array_equal(ids, IDS) and unknown == 0


@pytest.mark.parametrize(
    "classes", [Classes(), Classes(NAMES, (), (0, 1, 2, 3)), Classes(NAMES, COLOURS, (0, 1, 2, 3))]
)
def test_a_palette_mask_keeps_its_indices_and_its_border(classes):
    bordered = np.pad(IDS, 1, constant_values=255)
    ids, unknown = convert(saved(paletted(bordered, [*COLOURS, *[(224, 224, 192)] * 252])), classes)
    assert np.array_equal(ids, bordered) and unknown == 0


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "P"])
def test_black_and_white_masks_match_by_colour(mode):
    classes = Classes(("ship", "sea", "buoy"), ((255, 255, 255), (0, 0, 0), (255, 0, 0)), (0, 1, 2))
    assert np.array_equal(convert(saved(Image.fromarray(IDS > 1).convert(mode)), classes)[0], IDS <= 1)


def test_a_one_bit_mask_holds_zero_and_one():
    assert np.array_equal(convert(saved(Image.fromarray(IDS > 1)), Classes())[0], IDS > 1)


def test_blended_edges_become_void_and_are_counted():
    blended = PAINTED.copy()
    blended[:, 4] = (64, 64, 96)
    ids, unknown = convert(saved(blended))
    assert unknown == len(IDS) and set(ids[:, 4]) == {2}
    assert np.array_equal(np.delete(ids, 4, axis=1), np.delete(IDS, 4, axis=1))


def test_noise_matches_a_comparison_for_each_class():
    random = np.random.default_rng(1)
    for _ in range(30):
        shades = np.array([*COLOURS, *COLOURS, *random.integers(256, size=(2, 3))], np.uint8)
        painted = shades[random.integers(10, size=random.integers(8, 40, 2))]
        expected = np.full(painted.shape[:2], 2)
        for id_, colour in enumerate(COLOURS):
            expected[(painted == colour).all(axis=-1)] = id_
        assert np.array_equal(convert(saved(painted))[0], expected)


def test_masks_that_cannot_be_trusted_are_refused():
    assert reason_for(saved(PAINTED + 1)) == "unknown_colours"
    assert reason_for(saved(paletted(IDS, np.array(COLOURS) + 1))) == "unknown_colours"
    assert reason_for(saved(IDS.astype(np.uint16) * 100), Classes()) == "unknown_colours"
    assert reason_for(saved(PAINTED), Classes()) == "no_class_colours"
    assert reason_for(saved(PAINTED, "JPEG")) == reason_for(saved(PAINTED, "WEBP")) == "lossy_mask"
    assert reason_for(saved(PAINTED), image=saved(PAINTED[1:])) == "size_mismatch"


def painted_as(ids):
    return np.array(COLOURS, np.uint8)[ids]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_masks_follow_rotated_images(orientation):
    image = saved(PAINTED, orientation=orientation)
    upright = np.asarray(Image.open(io.BytesIO(prepare_image(image)[0])))
    sizes_tell = orientation > 4
    for mask, drawn_on in [(saved(PAINTED), "stored"), (saved(upright), "upright")]:
        ids, _ = convert(mask, image=image, drawn_on=None if sizes_tell else drawn_on)
        assert np.array_equal(painted_as(ids), upright)
    assert np.array_equal(painted_as(convert(image)[0]), upright)
    if not sizes_tell:
        assert reason_for(saved(PAINTED), image=image) == "ambiguous_orientation"


@pytest.mark.parametrize("mode", ["stretch", "crop", "pad"])
def test_resized_masks_stay_on_their_images(mode):
    large = saved(PAINTED.repeat(10, axis=0).repeat(10, axis=1))
    resize = Resize((100, 100), mode)
    image = np.asarray(Image.open(io.BytesIO(prepare_image(large, resize)[0])))
    ids, _ = convert(large, resize=resize)
    assert np.abs(painted_as(ids).astype(int) - image).mean() < 3


def test_nearest_neighbour_agrees_with_pillow():
    expected = Image.fromarray(IDS).resize((13, 7), Image.Resampling.NEAREST)
    assert np.array_equal(convert(saved(IDS), resize=Resize((13, 7)))[0], expected)


def test_a_mask_drawn_only_in_alpha_is_refused():
    alpha = (IDS > 1).astype(np.uint8) * 255
    for channels in (1, 3):
        mask = saved(np.dstack([IDS * 0] * channels + [alpha]))
        assert reason_for(mask) == reason_for(mask, Classes()) == "alpha_mask"
    assert reason_for(saved(paletted(alpha // 255, [(0, 0, 0)] * 2), transparency=0)) == "alpha_mask"
    assert not convert(saved(np.zeros((4, 4, 4), np.uint8)), Classes())[0].any()  # an empty mask is fine


def test_several_masks_are_merged_and_none_is_empty():
    image, classes = open_image(saved(np.zeros((1, 5), np.uint8))), Classes()
    rows = [[0, 1, 1, 1, 0], [0, 0, 2, 255, 255]]
    masks = [upright_mask(saved(np.array([row], np.uint8)), image, Classes(are_ids=True)) for row in rows]
    for some, expected, overlap in [(masks, [0, 1, 2, 1, 255], 1), ([], [0] * 5, 0)]:
        merged = align_masks(some, image, classes)
        assert list(Image.open(io.BytesIO(merged.png)).tobytes()) == expected and merged.overlap == overlap
    assert align_masks([], image, CLASSES).counts[2] == 5  # the class that is black


def test_a_grey_class_is_not_taken_for_a_soft_edge():
    object_ = np.pad(np.full((20, 20), 255, np.uint8), 20)
    soft = Image.fromarray(object_).rotate(20, Image.Resampling.BILINEAR)
    assert np.array_equal(convert(saved(soft), Classes())[0], np.asarray(soft) >= 128)
    object_[:12] = 128
    assert reason_for(saved(object_, "JPEG"), Classes()) == "lossy_mask"
    object_[-12:] = 170
    assert np.array_equal(convert(saved(object_), Classes())[0], object_)
