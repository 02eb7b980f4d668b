"""Runs each command of docs/recipes.md on a miniature of its data set."""

import os
import re
import shlex
import subprocess

import pytest
import tensorflow as tf

from tests.support import ROOT, read_examples, read_json
from tests.support.advice import run_flags
from tests.support.boxes import stored_boxes
from tests.support.published import PUBLISHED, mask_pixels, write_files

RECIPES = dict(re.findall(r"^### ([^\n]+)\n.*?```sh\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S | re.M))
QUICK = {"Tiny ImageNet", "CUB-200-2011", "A Hugging Face image folder", "UW3 text lines", "Cityscapes", "Pascal VOC"}


def test_every_recipe_has_a_miniature():
    assert RECIPES.keys() == PUBLISHED.keys()


@pytest.mark.parametrize("name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in RECIPES])
def test_recipe(name, tmp_path, monkeypatch):
    files, expected = PUBLISHED[name]()
    monkeypatch.chdir(write_files(tmp_path, files))
    before, _, command = RECIPES[name].replace("\\\n", " ").partition("shardwright ")
    subprocess.run(["sh", "-e", "-c", before], check=True)
    run_flags(*shlex.split(command))
    found = {
        os.fsdecode(example["key"][0]): (split, example)
        for split in read_json("out", "manifest.json")["splits"]
        for example in read_examples("out", split)
    }
    assert found.keys() == expected.keys()
    for key, (split, wanted) in expected.items():
        own_split, example = found[key]
        assert own_split == (split or own_split), key
        if isinstance(wanted, str):
            assert example["label"] == [wanted.encode()], key
        elif "image/encoded" in example:
            assert stored_boxes(example) == wanted, key
        else:
            assert tf.io.decode_png(example["mask"][0])[..., 0].numpy().tolist() == mask_pixels(wanted).tolist(), key
