"""Stored images are judged by TensorFlow's decoders, against pixels that the tests know."""

import hashlib
import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.support import prepare_image
from transforms.errors import Unusable
from transforms.formats.images import png
from transforms.formats.images.formats import is_image
from transforms.formats.images.prepare import open_image, prepare_source
from transforms.formats.images.sizing import Resize, parse_size
from transforms.formats.images.tones import Tones


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture
def decoded(tf):
    def decode(data):
        pixels = tf.io.decode_image(data, channels=3, expand_animations=False).numpy()
        assert np.array_equal(pixels, tf.io.decode_jpeg(data, channels=3))  # what older trainers call
        return pixels

    return decode


def picture(width=48, height=32):
    """Smooth, and different under every flip and turn."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x * 255 // width, y * 255 // height, (x + y) * 120 // (width + height)]).astype(np.uint8)


def saved(image, kind, **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return buffer.getvalue()


def oriented(value):
    tags = Image.Exif()
    tags[0x0112] = value
    return tags


def chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def grey_png(width, height, rows, extra=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return png.SIGNATURE + header + extra + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


def reason_for(data, **options):
    with pytest.raises(Unusable) as caught:
        prepare_image(data, **options)
    return caught.value.reason


JPEG = saved(picture(), "JPEG", quality=95)
PNG = saved(picture(), "PNG")
SCAN_START = JPEG.index(b"\xff\xda")
GOOD_AS_THEY_ARE = {
    "jpeg": JPEG,
    "progressive": saved(picture(), "JPEG", progressive=True),
    "grey jpeg": saved(picture()[..., 0], "JPEG"),
    "rgb jpeg": saved(picture(), "JPEG", keep_rgb=True),
    "upright exif": saved(picture(), "JPEG", exif=oriented(1)),
    "damaged exif": saved(picture(), "JPEG", exif=b"Exif\0\0II*\0\xff\xff"),
    "bytes after the end": JPEG + b"\0trailer\xff\xd8",
    "padding before the end": JPEG[:-2] + bytes(20) + JPEG[-2:],
    "stray bytes in the header": JPEG[:SCAN_START] + b"\0\0\xff" + JPEG[SCAN_START:],
    "png": PNG,
    "png with a trailer": PNG + b"trailer",
    "opaque rgba": saved(Image.fromarray(picture()).convert("RGBA"), "PNG"),
    **{f"{mode} png": saved(Image.fromarray(picture()).convert(mode), "PNG") for mode in "1LP"},
}


@pytest.mark.parametrize("name", GOOD_AS_THEY_ARE)
def test_what_tensorflow_reads_is_stored_untouched(name, decoded):
    data = GOOD_AS_THEY_ARE[name]
    stored, reason = prepare_image(data)
    assert stored is data and reason is None
    assert distance(decoded(stored), np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))) < 2
    assert decoded(prepare_image(data, Resize((9, 5)))[0]).shape == (5, 9, 3)


@pytest.mark.parametrize("kind", ["BMP", "TIFF", "WEBP", "PPM", "TGA", "JPEG2000", "QOI"])
def test_lossless_formats_keep_every_pixel(kind, decoded):
    stored, reason = prepare_image(saved(picture(), kind, lossless=True))
    assert reason == kind.lower()
    assert np.array_equal(decoded(stored), picture())


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_images_are_turned_upright(kind, orientation, decoded):
    data = saved(picture(), kind, exif=oriented(orientation), **({} if kind == "TIFF" else {"quality": 95}))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(picture(), "PNG", exif=oriented(orientation)))))
    assert distance(decoded(prepare_image(data, verify=False)[0]), np.asarray(expected)) < 3
    half = expected.reduce(2)
    assert distance(decoded(prepare_image(data, Resize(max_side=24))[0]), np.asarray(half)) < 6


def test_cmyk_becomes_rgb(decoded):
    stored, reason = prepare_image(saved(Image.fromarray(picture()).convert("CMYK"), "JPEG", quality=95))
    assert reason == "cmyk"
    assert distance(decoded(stored), picture()) < 3


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_not_clipped(kind, decoded):
    stored, _ = prepare_image(saved(np.array([[0, 32896, 65535]], np.uint16), kind))
    assert decoded(stored)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_twelve_bits_of_colour_keep_their_contrast(suffix, decoded):
    samples = picture().astype(np.uint16) << 4
    source = open_image(cv2.imencode(suffix, samples[..., ::-1])[1].tobytes())
    assert np.array_equal(decoded(prepare_source(source, tones=Tones(bits=12))[0]), picture())


def test_fine_colour_stripes_shrink_to_grey(decoded):
    stripes = np.tile(np.array([[0] * 3, [255] * 3], np.uint8), (300, 150, 1))
    for side in (19, 37, 100, 140):
        assert (
            np.abs(decoded(prepare_image(saved(stripes, "PNG"), Resize((side, side)))[0])[:, 1:-1] - 127.5).max() < 16
        )


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_over_white(kind, mode, decoded):
    ink = Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 128], [0, 0, 0, 255]]], np.uint8)).convert(mode)
    stored, _ = prepare_image(saved(ink, kind, lossless=True), verify=False)
    assert decoded(stored)[0].tolist() == [[255] * 3, [127] * 3, [0] * 3]


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "PNG", "WEBP"])
def test_only_the_first_frame_is_seen(kind, decoded):
    red, blue = (Image.new("RGB", (8, 6), colour) for colour in ("red", "blue"))
    stored, _ = prepare_image(saved(red, kind, save_all=True, append_images=[blue], lossless=True))
    assert np.array_equal(decoded(stored), np.asarray(red))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>404 Not Found</html>", "not_an_image"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "corrupt"),
        (saved(np.zeros((2, 2), np.float32), "TIFF"), "unsupported"),
        (JPEG[:100], "truncated"),
        (JPEG[:-40], "truncated"),
        (JPEG[:-80] + JPEG[-2:], "corrupt"),
        (JPEG[:SCAN_START] + b"\0\0" + JPEG[SCAN_START:-40], "truncated"),
        (PNG[:-20], "truncated"),
        (PNG[:50] + b"?" + PNG[51:], "corrupt"),
        (grey_png(2, 2, b"\0ab"), "corrupt"),
        (grey_png(2, 1, b"\7ab"), "corrupt"),
        (grey_png(100_000, 100_000, b""), "too_large"),
        (b"P5 100000 100000 255 ", "too_large"),
        (saved(picture(), "BMP")[:-500], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("resize", [None, Resize((8, 8))])
def test_unusable_files_say_why(data, reason, resize):
    assert reason_for(data, resize=resize) == reason


def test_a_size_that_tensorflow_refuses_is_not_stored():
    assert reason_for(grey_png(14_000, 14_000, b""), verify=False) == "too_large"


def test_no_verify_skips_only_the_decoding():
    assert prepare_image(JPEG[:-40], verify=False)[1] is None
    assert reason_for(JPEG[:100], verify=False) == "truncated"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP"])
def test_whatever_damage_is_accepted_still_decodes(kind, decoded):
    random, whole = np.random.default_rng(0), saved(picture(16, 16), kind)
    for _ in range(300):
        data = bytearray(whole)
        for position in random.integers(len(data), size=2):
            data[position] = random.integers(256)
        try:
            stored, _ = prepare_image(bytes(data), Resize(max_side=64))
        except Unusable:
            continue
        assert decoded(stored).ndim == 3


def test_every_png_filter_is_undone(tf):
    random = np.random.default_rng(0)
    for _ in range(20):
        width, height = random.integers(1, 30, 2)
        rows = random.integers(256, size=(8, height, 1 + width), dtype=np.uint8)
        rows[..., 0] %= 5  # every filter, on first rows too
        files = [grey_png(width, height, each.tobytes()) for each in rows]
        expected = [tf.io.decode_png(data)[..., 0] for data in files]
        assert np.array_equal([png.Png(data).samples() for data in files], expected)


def test_png_encoder_round_trips(tf):
    random = np.random.default_rng(0)
    for channels in [(), (3,)] * 20:
        pixels = random.integers(256, size=(*random.integers(1, 40, 2), *channels), dtype=np.uint8)
        assert np.array_equal(tf.io.decode_png(png.encode(pixels)), np.atleast_3d(pixels))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("source", [(48, 32), (403, 301), (7, 90)])
def test_resize_modes_agree_with_pillow(kind, source, decoded):
    image, size = Image.fromarray(picture(*source)), (30, 24)
    for mode, reference in {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}.items():
        stored, reason = prepare_image(saved(image, kind, quality=95), Resize(size, mode))
        assert reason == "resized" and Image.open(io.BytesIO(stored)).format == kind
        expected = np.asarray(reference(image, size, Image.Resampling.BILINEAR))
        assert distance(decoded(stored), expected) < (1 if kind == "PNG" else 7), mode


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_fine_stripes_shrink_to_grey(kind, decoded):
    stripes = np.tile(np.array([0, 255], np.uint8), (300, 150))
    assert np.abs(decoded(prepare_image(saved(stripes, kind), Resize((37, 37)))[0]) - 127.5).max() < 12


def test_any_geometry_gives_the_size_asked_for():
    random = np.random.default_rng(0)
    for mode in ["stretch", "crop", "pad"] * 100:
        width, height, *size = (int(side) for side in 2 ** random.uniform(0, 7.5, 4))
        stored, _ = prepare_image(saved(picture(width, height), "JPEG"), Resize(tuple(size), mode))
        assert Image.open(io.BytesIO(stored)).size == tuple(size)


def test_an_image_that_fits_is_not_resized():
    assert prepare_image(JPEG, Resize(max_side=48))[0] is JPEG
    assert prepare_image(JPEG, Resize((48, 32), "crop"))[0] is JPEG


def test_sizes_are_width_by_height():
    assert parse_size("640x480") == parse_size(" 640 X 480") == (640, 480)
    for text in ["640", "0x4", "-1x4", "4x4x3", "60000x60000"]:
        with pytest.raises(ValueError, match="a size"):
            parse_size(text)


def test_images_are_told_by_suffix_then_by_content(tmp_path):
    files = {"a.JPG": b"", "b.heic": b"", "c": JPEG, "d.download": PNG, "e.txt": JPEG, "LICENSE": b"BMW", "jpg": b""}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert [name for name in files if is_image(str(tmp_path / name))] == ["a.JPG", "b.heic", "c", "d.download"]


@pytest.mark.real_data
def test_pngsuite_matches_libpng_exactly(real_data, tf, decoded):
    paths = sorted((real_data / "pngsuite").rglob("*.png"))
    assert len(paths) > 100
    for path in paths:
        rgba = tf.io.decode_png(path.read_bytes(), channels=4).numpy().astype(float)
        if not Image.open(path).has_transparency_data:
            rgba[..., 3] = 255  # below 8 bits, TensorFlow fills in a wrong alpha
        expected = np.rint(255 - (255 - rgba[..., :3]) * rgba[..., 3:] / 255)
        assert np.array_equal(decoded(prepare_image(path.read_bytes())[0]), expected), path.name


@pytest.mark.real_data
@pytest.mark.parametrize("folder", ["captchas", "photos", "exif_orientation", "formats", "scans"])
def test_real_files_decode_to_what_pillow_shows(real_data, folder, decoded):
    paths = [path for path in sorted((real_data / folder).rglob("*")) if path.is_file() and is_image(str(path))]
    assert len(paths) > 10
    for path in paths:
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        white = Image.new("RGBA", image.size, "white")
        expected = np.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))
        assert distance(decoded(prepare_image(path.read_bytes())[0]), expected) < 2.5, path.name


def test_the_png_encoder_gives_the_same_bytes_on_every_cpu():
    """The digest was taken once. A mask's bytes decide its record's place."""
    runs = np.arange(3000) * 7919 % 251
    pixels = np.resize(np.repeat(runs % 32, runs).astype(np.uint8), (600, 600))
    assert hashlib.sha256(png.encode(pixels)).hexdigest()[:16] == "8e9bef5cdc164eb6"
