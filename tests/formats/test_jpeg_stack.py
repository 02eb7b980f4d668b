"""Verifying JPEGs in stacks gives the verdicts that verifying them one by one does."""

import io
import random

import numpy as np
import pytest
from PIL import Image

from transforms.errors import Unusable
from transforms.formats.images import jpeg_stack
from transforms.formats.images.jpeg import Jpeg

KINDS = [
    {},
    {"subsampling": 0},
    {"subsampling": 1},
    {"grey": True},
    {"progressive": True},
    {"restart_marker_blocks": 2},
]


def jpegs(count, size, grey=False, **options):
    for seed in range(count):
        image = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8))
        (image.convert("L") if grey else image).save(buffer := io.BytesIO(), "JPEG", **options)
        yield buffer.getvalue()


def faults_among(model, files):
    results = jpeg_stack.check_alike(Jpeg(model), files)
    return [(run.start, result.reason) for run, result in results if isinstance(result, Unusable)]


def damaged(data, rng):
    at = rng.randrange(len(Jpeg(data).header), len(data))
    middle = rng.choice([b"", b"\xff\xd9", b"\xff\xd0", b"\xff\xd1", rng.randbytes(1), bytes(40)])
    return data[:at] + middle + rng.choice([b"", b"\xff\xd9", data[at:], data[at + 1 :], data[at + 30 :]])


@pytest.mark.parametrize("kind", KINDS[:4])
def test_sound_files_need_no_second_look(kind, monkeypatch):
    files, calls, read = list(jpegs(70, (21, 35), **kind)), [], jpeg_stack.decode_if_flawless
    monkeypatch.setattr(jpeg_stack, "decode_if_flawless", lambda *given: calls.append(given) or read(*given))
    assert faults_among(files[0], files) == []
    assert len(calls) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_judged_as_it_is_alone(kind):
    rng, faults = random.Random(0), 0
    sound = list(jpegs(10, (21, 35), **kind))
    for _ in range(300):
        files, place = list(sound), rng.randrange(len(sound))
        files[place] = damaged(sound[place], rng)
        try:
            Jpeg(files[place]).verify()
            expected = []
        except Unusable as problem:
            expected = [(place, problem.reason)]
        assert faults_among(sound[0], files) == expected
        faults += len(expected)
    assert faults > 100


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [(3, 5), (21, 35), (40, 41), (70, 99)])
def test_a_stack_gives_the_miniatures_of_its_files(kind, size):
    files = list(jpegs(5, size, **kind))
    stacked = [pixels for _, run in jpeg_stack.check_alike(Jpeg(files[0]), files) for pixels in run]
    for pixels, source in zip(stacked, map(Jpeg, files), strict=True):
        source.prove()
        assert np.array_equal(pixels, source.miniature().pixels)
