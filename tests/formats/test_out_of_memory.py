"""A lack of memory is a fault of the machine, so it must never be taken for a fault of the file."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.formats.test_imaging import picture, saved
from tests.support import ROOT, put

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")

# Converts a sound file with ever more spare memory, each time in a fresh fork, and prints what came of it.
SCRIPT = """
import os, resource, signal, sys
from transforms.formats.images.prepare import open_image, prepare_source
from transforms.formats.images.sizing import Resize

data, step = open(sys.argv[1], "rb").read(), int(sys.argv[2])
prepare_source(open_image(open(sys.argv[3], "rb").read()), Resize((3, 3)))  # loads the libraries
for resize in (None, Resize((1500, 1500))):
    for spare in range(0, 2000, step):
        if not os.fork():
            signal.alarm(20)
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), -1))
            try:
                prepare_source(open_image(data), resize)
            except BaseException as error:
                print("MemoryError" if isinstance(error, MemoryError) else f"{spare}: {error!r}", flush=True)
                os._exit(1)
            print("stored", flush=True)
            os._exit(0)
        if (status := os.wait()[1]) == 0:
            break
        if status != 256:
            print(f"{spare}: died with {status}", flush=True)
"""
JPEG_QUIRK = b"\0\0\xff\xdb"
KINDS = {
    "progressive jpeg": lambda pixels: saved(pixels, "JPEG", progressive=True),
    "png": lambda pixels: saved(pixels, "PNG", compress_level=1),
    "quirky jpeg": lambda pixels: saved(pixels, "JPEG", progressive=True).replace(b"\xff\xdb", JPEG_QUIRK, 1),
    "cmyk jpeg": lambda pixels: saved(Image.fromarray(pixels).convert("CMYK"), "JPEG", progressive=True),
    "16-bit png": lambda pixels: cv2.imencode(".png", pixels.astype(np.uint16) * 257)[1].tobytes(),
    "16-bit tiff": lambda pixels: cv2.imencode(".tif", pixels.astype(np.uint16) * 257)[1].tobytes(),
    "tiff": lambda pixels: saved(pixels, "TIFF", compression="tiff_lzw", strip_size=1 << 30),
    "webp": lambda pixels: saved(pixels, "WEBP", method=0),
    "jpeg 2000": lambda pixels: saved(pixels, "JPEG2000"),
    "avif": lambda pixels: saved(pixels, "AVIF", speed=10),
    "gif": lambda pixels: saved(pixels[..., 0], "GIF"),
}


@pytest.mark.parametrize(
    "kind", [*list(KINDS)[:2], *(pytest.param(k, marks=pytest.mark.slow) for k in list(KINDS)[2:])]
)
def test_a_sound_image_is_stored_or_raises_memory_error(kind, tmp_path):
    large = put(tmp_path / "large", KINDS[kind](picture(2400, 2000)))
    small = put(tmp_path / "small", KINDS[kind](picture()))
    command = [sys.executable, "-c", SCRIPT, large, "6", small]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=300, check=True)
    assert set(result.stdout.splitlines()) == {"MemoryError", "stored"}
