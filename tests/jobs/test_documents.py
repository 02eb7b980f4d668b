"""Files of several pages in the `pages` and `segmentation` jobs."""

import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from tests.support import keys_by_split, put, put_images, put_mask, read_examples, read_json, read_rejects
from tests.support.documents import pdf, tiff
from transforms.core.batch import INLINE
from transforms.kinds.pages.numbers import label_pages
from transforms.kinds.pages.paged_files import SplitIntoPages


def pages(output):
    """The label and the mean grey of each."""
    found = read_examples(output)
    return {e["key"][0].decode(): (e["label"][0], round(np.mean(list(e["image_raw"][0])))) for e in found}


def test_a_file_is_a_document(build, tmp_path):
    source = tmp_path / "in"
    files = {"a.2021.PDF": pdf([10, 20, 30]), "b.7.pdf": pdf([40]), "c.tif": tiff([50, 60]), "d.tiff": tiff([70])}
    files |= {"e.001.tif": tiff([80]), "e.002.tif": tiff([90]), "cut.pdf": pdf([1, 2])[:-40]}
    for name, data in (files | {"cut.tif": tiff([1, 2, 3])[:300]}).items():
        put(source / name, data)
    output = build("pages", source, max_other_pages="off", max_rejects=2, resize="8x8")
    assert pages(output) == {
        "a.2021.PDF#page=1": (0, 10),
        "a.2021.PDF#page=2": (1, 20),
        "a.2021.PDF#page=3": (1, 30),
        "b.7.pdf#page=1": (0, 40),
        "c.tif#page=1": (0, 50),
        "c.tif#page=2": (1, 60),
        "d.tiff": (0, 70),
        "e.001.tif": (0, 80),
        "e.002.tif": (1, 90),
    }
    assert [(r["source"], r["reason"]) for r in read_rejects(output)] == [
        ("cut.pdf", "truncated"),
        ("cut.tif", "truncated"),
    ]


def test_pages_are_capped_counted_and_split_by_document(build, tmp_path):
    for n in range(12):
        put(tmp_path / f"in/box{n}/scan.pdf", pdf([20 * n + page for page in range(5)]))
    output = build("pages", tmp_path / "in", split="train=0.5,test=0.5", resize="8x8")
    inputs = read_json(output, "report.json")["inputs"]
    assert (inputs["found"], inputs["written"], inputs["left_out"]) == (60, 24, 36)
    train, test = ({key.partition("#")[0] for key in keys} for keys in keys_by_split(output).values())
    assert len(train) + len(test) == len(train | test) == 12
    assert min(len(train), len(test)) > 0


def test_a_pdf_that_was_cut_into_pages_goes_by_its_names():
    keys = [b"doc.001.pdf#page=1", b"doc.002.pdf#page=1", b"note.pdf#page=1"]
    files = pa.table({"key": keys, "_source": keys, "page": pa.array([1, 1, 1], pa.int32())})
    labeled = label_pages(files, r"^(?P<document>.+)\.(?P<page>\d+)\.\w+$", 1)
    assert labeled["_label"].to_pylist() == ["first", "other", "first"]


def test_one_large_file_becomes_many_tasks():
    files = pa.table({"key": [b"a.pdf"], "_source": [b"a.pdf"], "path": [b"/a.pdf"], "size": [1000]})
    splitter = SplitIntoPages(lambda _: [320], ["path"], INLINE)._splitter
    [work] = splitter.find(files)
    tasks = [batch.table["page"].to_pylist() for batch in splitter.split(work)]
    assert tasks == [list(range(start, start + 32)) for start in range(1, 321, 32)]


@pytest.fixture
def stacks(tmp_path):
    """Slice z of stack n has the grey 10n + z, and z + 1 rows of class 1."""
    masks = [Image.fromarray(np.uint8(np.arange(96).reshape(8, 12) < 12 * (z + 1))) for z in range(4)]
    for n in range(12):
        put(tmp_path / f"in/images/v{n}.tif", tiff([10 * n + z for z in range(4)]))
        put(tmp_path / f"in/masks/v{n}.tif", tiff(masks[: 3 if n == 11 else 4], compression="tiff_lzw"))
    put_images(tmp_path / "in", ["images/flat.png"])
    put_mask(tmp_path / "in/masks/flat.png", 0)
    return tmp_path / "in"


def test_stacks_pair_slice_by_slice_and_stay_in_one_split(build, stacks):
    output = build("segmentation", stacks, split="train=0.5,test=0.5", max_rejects=1)
    found = {
        e["key"][0].decode(): [np.asarray(Image.open(io.BytesIO(e[name][0]))) for name in ("image", "mask")]
        for e in read_examples(output)
    }
    assert found.pop("images/flat.png")
    assert {key: (image.max(), mask.sum()) for key, (image, mask) in found.items()} == {
        f"images/v{n}.tif#page={z + 1}": (10 * n + z, 12 * (z + 1)) for n in range(11) for z in range(4)
    }
    [reject] = read_rejects(output)
    assert reject["detail"] == "the image has 4 slices, but its mask masks/v11.tif has 3"
    train, test = ({key.partition("#")[0] for key in keys} for keys in keys_by_split(output).values())
    assert len(train) + len(test) == 12


def test_each_slice_is_a_file_of_the_tree(build, stacks):
    output = build("segmentation", stacks, split="train=1.0", format="png", max_rejects=1)
    assert len(list(output.glob("train/*"))) == len(list(output.glob("train_labels/*"))) == 45
    assert np.asarray(Image.open(output / "train/v3.0002.png")).max() == 31
