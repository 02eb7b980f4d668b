"""Whatever is stored must decode in TensorFlow to the pixels that Pillow shows.

The mutations are seeded. For a long run: SHARDWRIGHT_MUTATIONS=0:100000 pytest tests/formats/test_damaged_images.py
"""

import contextlib
import functools
import io
import os
import random
import re
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.formats.test_imaging import chunk, grey_png, picture, reason_for, saved
from tests.support import prepare_image
from transforms.errors import Unusable
from transforms.formats.images import png
from transforms.formats.images.sizing import Resize

SEEDS = range(*map(int, os.environ.get("SHARDWRIGHT_MUTATIONS", "0:2000").split(":")))


def textured(width=40, height=24):
    return Image.fromarray(
        picture(width, height) // 2 + np.random.default_rng(0).integers(90, size=(height, width, 3), dtype=np.uint8)
    )


def interlaced(pixels):
    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    rows = b"".join(b"\0" + row.tobytes() for x, y, dx, dy in passes for row in pixels[y::dy, x::dx])
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 8, 2, 0, 0, 1)
    return png.SIGNATURE + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@functools.cache
def sound_files():
    image = textured()
    codings = [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"optimize": True}]
    codings += [{"restart_marker_blocks": 1}, {"restart_marker_blocks": 2, "progressive": True}, {"keep_rgb": True}]
    jpegs = [saved(image, "JPEG", **coding) for coding in codings] + [
        saved(image.convert(m), "JPEG") for m in ("L", "CMYK")
    ]
    pngs = [saved(image.convert(mode), "PNG") for mode in ("RGB", "L", "1", "P", "RGBA", "LA")]
    pngs += [saved(image.quantize(12), "PNG", transparency=3), interlaced(np.asarray(image))]
    return [*jpegs, *pngs, saved(np.tile(np.asarray(image)[:2], (4, 8, 1)), "PNG")]


def changed(data, rng):
    at = rng.randrange(len(data) + 1)
    if rng.random() < 0.4:
        return data[:at] + rng.randbytes(1) + data[at + 1 :]
    rest = rng.choice([b"", data[at:], data[at:], data[at + 1 :], data[at + rng.randrange(40) :]])
    return data[:at] + rng.choice([b"", bytes(rng.randrange(30)), rng.randbytes(2)]) + rest


def mutated_jpeg(data, rng):
    markers = [match.start() for match in re.finditer(rb"\xff[^\0\xff]", data)][1:] or [len(data)]
    at, other = rng.choice(markers), rng.choice(markers)
    field = at + rng.randrange(1, 15)
    return rng.choice(
        [
            changed(data, rng),
            changed(data, rng),
            data[:at] + bytes(rng.randrange(1, 20)) + data[at:],
            data[:field] + bytes([rng.choice([0, 1, 2, 3, 17, 34, rng.randrange(256)])]) + data[field + 1 :],
            data[:at] + data[other:],
            data[: rng.randrange(len(data))] + b"\xff\xd9",
            data[:at] + bytes([0xFF, rng.randrange(0xC0, 0xFF), 0, rng.randrange(6)]) + data[at:],
        ]
    )


def mutated_png(data, rng):
    """Its checksums stay right, or nothing would get past them."""
    chunks, at = [], len(png.SIGNATURE)
    while at < len(data):
        length = int.from_bytes(data[at : at + 4])
        chunks.append((data[at + 4 : at + 8], data[at + 8 : at + 8 + length]))
        at += length + 12
    place = rng.randrange(len(chunks))
    name, content = chunks[place]
    kind = rng.randrange(6)
    if kind == 0:
        chunks[place] = name, changed(content, rng)
    elif kind == 1:
        chunks.insert(rng.randrange(len(chunks)), chunks.pop(place) if rng.random() < 0.5 and place else chunks[place])
    elif kind == 2:
        extra = rng.choice(
            [
                b"tRNS",
                b"PLTE",
                b"gAMA",
                b"sBIT",
                b"bKGD",
                b"iCCP",
                b"zTXt",
                b"sRGB",
                b"abcd",
                b"IDAT",
                b"pHYs",
                b"cHRM",
                b"iTXt",
                b"eXIf",
                b"hIST",
            ]
        )
        chunks.insert(place, (extra, rng.randbytes(rng.choice([0, 1, 2, 3, 4, 6, 30]))))
    elif kind == 3:
        cut = rng.randrange(len(content) + 1)
        chunks[place : place + 1] = (name, content[:cut]), (name, content[cut:])
    elif name == b"IDAT" and kind == 4:
        window = rng.randrange(8) << 12 | 0x800
        chunks[place] = name, (window + -window % 31).to_bytes(2) + content[2:]
    elif name == b"IDAT":
        with contextlib.suppress(zlib.error):
            chunks[place] = name, zlib.compress(changed(zlib.decompress(content), rng))
    return png.SIGNATURE + b"".join(chunk(*each) for each in chunks)


def mutated(seed):
    rng = random.Random(seed)
    data = rng.choice(sound_files())
    mutate = mutated_png if data.startswith(png.SIGNATURE) else mutated_jpeg
    for _ in range(rng.choice([1, 1, 2, 3])):
        data = mutate(data, rng) if data else data
    return data


def shown_by_pillow(data):
    with warnings.catch_warnings(action="ignore"):
        image = Image.open(io.BytesIO(data)).convert("RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


def test_whatever_is_stored_decodes_in_tensorflow_to_pillows_pixels():
    import tensorflow as tf

    failures, stored_count = {}, 0
    for seed in SEEDS:
        try:
            stored, _ = prepare_image(mutated(seed))
        except Unusable:
            continue
        stored_count += 1
        try:
            tf.io.decode_image(stored, channels=3)
            pixels = tf.io.decode_jpeg(stored, channels=3, dct_method="INTEGER_ACCURATE").numpy()  # reads PNG too
            if not np.array_equal(pixels, shown_by_pillow(stored)):
                failures[seed] = "other pixels"
        except Exception as error:
            failures[seed] = repr(error)[-150:]
    print(f"{stored_count:,} of {len(SEEDS):,} were stored")
    assert not failures
    assert len(SEEDS) / 10 < stored_count < len(SEEDS) * 0.9


def with_quirks(data):
    table, scan = data.index(b"\xff\xdb"), data.index(b"\xff\xda") + 12
    yield data[:table] + b"\0\0" + data[table:]  # stray bytes
    yield data[:11] + b"\2" + data[12:]  # an unknown JFIF version
    if b"\xff\xc2" not in data[:scan]:
        yield data[:scan] + b"\0" + data[scan + 1 :]  # a wrong range of coefficients
    if (restart := data.find(b"\xff\xd0", scan)) > 0:
        yield data[:restart] + bytes(20) + data[restart:]  # padding within the pixels


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("resize", [None, Resize((8, 8))])
def test_a_quirk_hides_no_later_damage(progressive, resize):
    for quirky in with_quirks(saved(textured(160, 96), "JPEG", restart_marker_rows=1, progressive=progressive)):
        assert prepare_image(quirky, resize)[1] == (resize and "resized")
        last_restart = max(quirky.rfind(bytes([0xFF, marker])) for marker in range(0xD0, 0xD8))
        for cut in (len(quirky) // 2, last_restart, len(quirky) - 30):
            assert reason_for(quirky[:cut] + b"\xff\xd9", resize=resize) in ("corrupt", "truncated")
        assert reason_for(quirky[:-2] + bytes(20), resize=resize) == "truncated"


def test_a_progressive_jpeg_needs_its_last_scan():
    data = saved(textured(), "JPEG", progressive=True)
    assert reason_for(data[: data.rindex(b"\xff\xda")] + b"\xff\xd9") == "truncated"


def test_a_png_whose_zlib_window_is_too_small_is_converted():
    row = random.Random(0).randbytes(600)
    packed = b"\x08\x1d" + zlib.compress((b"\0" + row) * 8)[2:]
    stored, reason = prepare_image(grey_png(600, 8, b"")[:33] + chunk(b"IDAT", packed) + chunk(b"IEND", b""))
    assert reason == "rare_png" and Image.open(io.BytesIO(stored)).tobytes() == row * 8
