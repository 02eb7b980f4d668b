import gzip

import numpy as np
import pytest

from tests.support import put
from transforms.core import limits
from transforms.errors import DataError
from transforms.formats.delimited import blocks as delimited_blocks
from transforms.formats.word_vectors import read_words

CLEAN = b'the 0.5 -1 2e-1\n2010 1 2 3\n" 4 5 6\nNA 7 8 9\n'
ROWS = [[0.5, -1, 0.2], [1, 2, 3], [4, 5, 6], [7, 8, 9]]


@pytest.fixture
def read(tmp_path):
    return lambda data: read_words(str(put(tmp_path / "vectors.txt", data)), str(tmp_path / "work"))


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        b"4 3\n" + CLEAN,
        b"400000 3\n" + CLEAN,  # the first rows of a larger file
        b"4 3\n" + CLEAN.replace(b"\n", b" \n"),
        b"\xef\xbb\xbf4 3\r\n" + CLEAN.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b"\t"),
        CLEAN.replace(b" ", b"  "),
        b"\n \n" + CLEAN.replace(b"\n", b"\n\n "),
        CLEAN.rstrip(),
        gzip.compress(CLEAN),
    ],
)
def test_any_spelling_gives_the_same_vectors(read, data):
    words = read(data)
    found = words.vectors.matrix[words.ids(["the", "2010", '"', "NA", "other"])]
    np.testing.assert_array_equal(found[:4], np.float32(ROWS))
    np.testing.assert_allclose(found[4], np.mean(ROWS, 0), 1e-6)


@pytest.mark.parametrize("ending", [b"", b"z  0 0\n"], ids=["regular", "by line"])
def test_tokens_may_be_any_bytes(read, ending):
    odd = ["at\u00a0home".encode(), "\u00a0".encode(), "\u0085".encode(), "\u2028".encode(), b"\xff\xfe", b"\x85", b""]
    rows = [b"%s %d 1\n" % (token, n) for n, token in enumerate([*odd, "e\u0301".encode(), b"at", b"at"])]
    words = read(b"".join(rows) + ending)
    assert words.ids(["at\u00a0home", "\u00a0", "\u2028", "é", "at"]).tolist() == [0, 1, 3, 7, 8]
    assert words.vectors.matrix[:10, 0].tolist() == list(range(10))


def test_a_token_may_hold_spaces(read):
    assert read(b". . . 1 2\nat name@example.com 3 4\nat 5 6\n").ids([". . .", "at"]).tolist() == [0, 2]


def test_a_first_row_of_two_integers_is_a_word_if_the_rows_have_one_number(read):
    assert read(b"7 3\nb 4\n").vectors.matrix.tolist() == [[3], [4], [3.5]]


def test_random_vectors_come_back_exactly_across_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited_blocks, "BLOCK_BYTES", 1)
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(3000, 9)) * 10.0 ** rng.integers(-9, 9, (3000, 1))).astype(np.float32)
    lines = [f"w{n}{'  ' if n == 1500 else ' '}{' '.join(map(str, row))}\n" for n, row in enumerate(rows)]
    words = read("".join(lines))
    np.testing.assert_array_equal(words.vectors.matrix[words.ids([f"w{n}" for n in range(3000)])], rows)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no word vectors"),
        (CLEAN + b"cut 1 2", "line 5: expected a word and 3 numbers"),
        (CLEAN + b"long 1 2 3 4\n", "line 5: expected a word and 3 numbers"),
        (CLEAN + b"\nword 1 x 3\n", "line 6"),
        (CLEAN + b"word 1 nan 3\n", "line 5: .* finite"),
        (b"4 300\n" + CLEAN, "line 2: expected a word and 300 numbers"),
        (b"the 0,5 1,5\n", "decimal points"),
        (b"1 2\nthe " + np.float32([0.3, 0.7]).tobytes(), "not binary"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (b"wide" + b" 1" * 20_000, "the limit is 16,384"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_explained(read, data, message):
    with pytest.raises(DataError, match=message):
        read(data)


def test_too_many_vectors_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "VECTOR_BYTES", 40)
    with pytest.raises(DataError, match="the limit"):
        read(CLEAN)
