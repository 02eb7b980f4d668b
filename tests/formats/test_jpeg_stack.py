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


def damaged(data, rng):
    at = rng.randrange(len(Jpeg(data).header), len(data))
    middle = rng.choice([b"", b"\xff\xd9", b"\xff\xd0", b"\xff\xd1", rng.randbytes(1), bytes(40)])
    return data[:at] + middle + rng.choice([b"", b"\xff\xd9", data[at:], data[at + 1 :], data[at + 30 :]])


@pytest.mark.parametrize("kind", KINDS[:4])
def test_sound_files_need_no_second_look(kind, monkeypatch):
    files, calls, read = list(jpegs(70, (21, 35), **kind)), [], jpeg_stack.is_flawless
    monkeypatch.setattr(jpeg_stack, "is_flawless", lambda data: calls.append(data) or read(data))
    assert list(jpeg_stack.unusable_among(Jpeg(files[0]), files)) == []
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
        assert [(at, problem.reason) for at, problem in jpeg_stack.unusable_among(Jpeg(sound[0]), files)] == expected
        faults += len(expected)
    assert faults > 100
