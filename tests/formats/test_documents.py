"""PDFs, the pages of TIFFs, and HEIC."""

import contextlib
import io
import random

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.support import prepare_image
from tests.support.documents import HEIC, pdf, tiff
from transforms.errors import Unusable
from transforms.formats.images import tiff_pages
from transforms.formats.images.prepare import open_image
from transforms.formats.pdf.document import count_pages, draw_page

LEVELS = [10, 90, 170, 250]


def drawn(data, page=1):
    return draw_page(data, page, (20, 30)).samples()


def reason(action, *arguments):
    with pytest.raises(Unusable) as caught:
        action(*arguments)
    return caught.value.reason


def test_each_page_of_a_pdf_is_drawn():
    data = pdf(LEVELS)
    assert count_pages(data) == count_pages(b"\n" + data + bytes(2000)) == 4
    assert [np.unique(drawn(data, page)).tolist() for page in (1, 2, 3, 4)] == [[level] for level in LEVELS]


def test_a_page_is_drawn_as_a_viewer_shows_it():
    turned = drawn(pdf([b"1 0 0 rg 0 150 200 150 re f"], of_each_page=b"/Rotate 90"))  # the top half is red
    assert turned.shape == (60, 90, 3)
    assert (turned[30, 5].tolist(), turned[30, -5].tolist()) == ([255, 255, 255], [255, 0, 0])
    assert 0.05 < (drawn(pdf([b"BT /F 200 Tf 20 50 Td (H) Tj ET"])) < 128).mean() < 0.2


def test_a_cut_pdf_is_never_a_shorter_one():
    data = pdf(LEVELS)
    assert {reason(count_pages, data[:length]) for length in range(10, len(data) - 1, 7)} == {"truncated"}
    assert reason(count_pages, data + b"11 0 obj\n<</Type/Page") == "truncated"  # in a later edit


def test_damage_that_pdfium_would_pass_over():
    data = pdf(LEVELS)
    start = data.index(b"6 0 obj")
    cases = [
        data.replace(b"/Count 4", b"/Count 3"),
        data.replace(b"/Count 4", b"/Count 5"),
        data[:start] + bytes(40) + data[start + 40 :],
        data[:start] + data[start + 200 :],
    ]
    assert [reason(count_pages, case) for case in cases] == ["corrupt"] * 4


def test_a_block_of_zeros_never_changes_the_count():
    data, rng = pdf(LEVELS), random.Random(0)
    for _ in range(500):
        start, length = rng.randrange(len(data)), rng.choice([1, 8, 64, 512])
        with contextlib.suppress(Unusable):
            assert count_pages((data[:start] + bytes(length) + data[start + length :])[: len(data)]) == 4


def test_a_damaged_image_in_a_pdf_is_found():
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PDF")
    data = buffer.getvalue()
    assert drawn(data).std() > 10
    end = data.index(b"\xff\xd9")
    assert reason(drawn, data[: end - 900] + b"\xff\xd9" + bytes(900) + data[end + 2 :]) == "corrupt"


def test_files_that_are_no_readable_pdf():
    lock = b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<%s>/U<%s>>>" % (b"ab" * 32, b"cd" * 32)
    files = [pdf(LEVELS, trailer=lock), b"<html>", b""]
    assert [reason(count_pages, data) for data in files] == ["encrypted", "not_an_image", "empty"]


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
def test_each_page_of_a_tiff_is_what_pillow_seeks_to(options):
    rng = np.random.default_rng(0)
    shapes = [(8, 12), (5, 7, 3), (9, 4), (8, 12, 3)]
    pages = [rng.integers(256, size=shape, dtype=np.uint8) for shape in shapes]
    data = tiff(map(Image.fromarray, pages), **options)
    assert tiff_pages.count_pages(io.BytesIO(data)) == 4
    for number, pixels in enumerate(pages, 1):
        assert np.array_equal(open_image(data, number).decode(), pixels)


def test_a_cut_tiff_is_never_a_shorter_one():
    data = tiff(LEVELS, compression="tiff_lzw")
    last = list(tiff_pages.page_offsets(io.BytesIO(data)))[-1]
    assert {reason(tiff_pages.count_pages, io.BytesIO(data[:n])) for n in range(8, last + 20)} == {"truncated"}


def test_heic_becomes_an_upright_jpeg():
    stored, why = prepare_image(HEIC)
    pixels = tf.io.decode_jpeg(stored).numpy().astype(int)
    assert (why, pixels.shape) == ("heic", (96, 64, 3))
    assert np.abs(pixels[[10, -10], 32] - [[200, 30, 30], [30, 30, 200]]).max() < 10
    assert {reason(prepare_image, HEIC[:n]) for n in range(30, len(HEIC), 13)} <= {"corrupt", "truncated"}
