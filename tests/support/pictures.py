"""Made-up photos, and the copies that people make of them."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def photo(seed, size=(160, 120)):
    """Soft colours with a few sharp shapes."""
    rng = np.random.default_rng(seed)
    picture = Image.fromarray(rng.integers(30, 226, (5, 6, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    for _ in range(6):
        left, top = rng.integers(0, size).tolist()
        box = [left, top, left + size[0] // 6, top + size[1] // 7]
        ImageDraw.Draw(picture).ellipse(box, tuple(rng.integers(20, 236, 3).tolist()))
    return picture


def with_text(picture, text, size=20):
    picture = picture.copy()
    ImageDraw.Draw(picture).text((8, 8), text, "black", ImageFont.load_default(size))
    return picture


def saved(picture, kind="JPEG", **settings):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **({"quality": 92} if kind == "JPEG" else {}) | settings)
    return buffer.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def _scaled(data, factor, method=Image.Resampling.BICUBIC):
    picture = opened(data)
    return picture.resize((round(picture.width * factor), round(picture.height * factor)), method)


def _turned(data):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(opened(data).transpose(Image.Transpose.ROTATE_90), quality=90, exif=exif)


# Each takes the bytes of a file.
COPIES = {
    "trailer.jpg": lambda data: data + b"a comment",
    "lossless.png": lambda data: saved(opened(data), "PNG", compress_level=1),
    "lossless.bmp": lambda data: saved(opened(data), "BMP"),
    "quality60.jpg": lambda data: saved(opened(data), quality=60),
    "progressive.jpg": lambda data: saved(opened(data), quality=85, progressive=True),
    "lossy.webp": lambda data: saved(opened(data), "WEBP", method=2),
    "turned.jpg": _turned,
    "half.jpg": lambda data: saved(_scaled(data, 0.5), quality=75),
    "half_nearest.png": lambda data: saved(_scaled(data, 0.5, Image.Resampling.NEAREST), "PNG", compress_level=1),
    "three_quarters.jpg": lambda data: saved(_scaled(data, 0.75), quality=75),
    "double.jpg": lambda data: saved(_scaled(data, 2), quality=75),
    "square.jpg": lambda data: saved(opened(data).resize((224, 224)), quality=90),
}
