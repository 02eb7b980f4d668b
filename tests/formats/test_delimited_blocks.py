import csv
import gzip
import io
import random

import pytest

from transforms.core import limits
from transforms.errors import DataError
from transforms.formats.delimited import blocks as delimited_blocks
from transforms.formats.delimited.blocks import TextFile, read_blocks
from transforms.formats.delimited.cells import parse_block
from transforms.formats.delimited.dialect import Dialect
from transforms.formats.delimited.splitting import scan_rows


def read(tmp_path, data, dialect, encoding="utf-8"):
    """([(line, cells)], [(line, reason)])"""
    path = tmp_path / "table"
    path.write_bytes(data)
    file = TextFile.at(str(path), encoding)
    rows, bad = [], []
    for block in read_blocks(file, dialect, quoted=True):
        if file.seekable:
            assert data[block.offset :].startswith(block.data)
        cells = parse_block(file, block, dialect, True, range(dialect.width))
        columns = [column.to_pylist() for column in cells.columns.values()]
        rows += [(line, row) for line, *row in zip(cells.lines.tolist(), *columns, strict=True)]
        bad += [(row.line, row.reason) for row in cells.bad_rows]
    return rows, bad


@pytest.fixture
def block_size(monkeypatch):
    monkeypatch.setattr(delimited_blocks, "_BLOCK_BYTES_PER_COLUMN", 0)
    return lambda size: monkeypatch.setattr(delimited_blocks, "BLOCK_BYTES", size)


@pytest.mark.parametrize("seed", range(30))
def test_reads_what_the_csv_module_writes_however_it_is_cut(tmp_path, block_size, seed):
    rng = random.Random(seed)
    block_size(rng.choice([5, 40, 300, 10_000]))
    delimiter, encoding = rng.choice(",;\t"), rng.choice(["utf-8", "utf-8-sig", "latin-1", "utf-16"])
    text, expected = io.StringIO(newline=""), []
    writer = csv.writer(text, delimiter=delimiter, lineterminator=rng.choice(["\n", "\r\n", "\r"]))
    writer.writerow("abc")
    for number in range(60):
        row = [
            str(number),
            *("".join(rng.choices(["é", " ", '"', ",", ";", "x\r\nx"], k=rng.randrange(4))) for _ in "bc"),
        ]
        expected.append((len(text.getvalue().splitlines()) + 1, row))
        writer.writerows([row] + [[]] * (rng.random() < 0.1))
    data = text.getvalue().encode(encoding)
    data = gzip.compress(data) if seed % 3 == 0 else data
    assert read(tmp_path, data, Dialect(delimiter, list("abc"), 3, 2), encoding) == (expected, [])


@pytest.mark.parametrize("seed", range(40))
def test_blocks_of_untidy_text_read_as_the_whole_does(tmp_path, block_size, seed):
    rng = random.Random(seed)
    block_size(rng.choice([7, 30, 100]))
    pieces = ["a", "", " ", '5" disk', '"x" y', '"open', '"q"', ' "q" ', '"a\nb"', '""', 'shut"']
    text = "".join(",".join(rng.choices(pieces, k=rng.choice([2] * 9 + [1, 3]))) + "\n" for _ in range(40)) + 'a,b"\n'
    whole = [(line, cells) for line, _, cells, _ in scan_rows(text, ",", True) if "".join(cells).strip()]
    good = [(line, cells[:2]) for line, cells in whole if len(cells) >= 2 and not "".join(cells[2:]).strip()]
    rows, bad = read(tmp_path, text.encode(), Dialect(",", None, 2, 1, multiline=True))
    assert rows == good
    assert len(rows) + len(bad) == len(whole)


def test_stray_quotes_are_text(tmp_path):
    rows, _ = read(tmp_path, b'1\t"Heat\n2\t"Up" again\n3\t5" disk\n', Dialect("\t", None, 2, 1))
    assert [cells[1] for _, cells in rows] == ['"Heat', '"Up" again', '5" disk']


def test_long_delimiters_and_odd_rows(tmp_path):
    rows, bad = read(tmp_path, b'1::"a: b"\n2\n3::c::d\n4::e::', Dialect("::", None, 2, 1))
    assert rows == [(1, ["1", '"a: b"']), (4, ["4", "e"])]
    assert bad == [(2, "short_row"), (3, "long_row")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"1,a\n2," + b"x" * 5000, "line 2: the row is longer than the limit"),
        (b'1,a\n2,"b\n3,c\n', "line 2: a quote is not closed"),
        (b"1,caf\xe9\n", "not utf-8 text.*--encoding"),
        (gzip.compress(b"1,a\n" * 100)[:-9], "damaged gzip"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, monkeypatch, data, message):
    monkeypatch.setattr(limits, "LINE_BYTES", 1000)
    with pytest.raises(DataError, match=message):
        read(tmp_path, data, Dialect(",", None, 2, 1))
