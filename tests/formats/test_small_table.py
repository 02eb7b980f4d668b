"""Any small table as exact text, which also tries the parsers that large ones use."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support import put
from transforms.core import limits
from transforms.errors import DataError
from transforms.formats import json_lines
from transforms.formats.delimited import blocks
from transforms.formats.delimited.dialect import WHITESPACE, read_sheet
from transforms.formats.small_table import read_table

ROWS = [{"file": "a.jpg", "price": "10.00", "note": ' say "hi", then'}, {"file": "b.jpg", "price": "7", "note": ""}]
CSV = b'file,price,note\na.jpg,10.00," say ""hi"", then"\nb.jpg,7,\n'
JSON = ['{"file": "a.jpg", "price": 10.00, "note": " say \\"hi\\", then"}', '{"price": 7, "file": "b.jpg"}']


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def parquet(rows):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), stream)
    return stream.getvalue()


def read(tmp_path, data, **options):
    table = read_table(str(put(tmp_path / "table", data)), **options)
    names = table.header or range(len(table.columns))
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows], [(row.line, row.reason) for row in table.bad_rows]


@pytest.mark.parametrize(
    "data",
    [
        *(pack(CSV) for pack in (bytes, gzip.compress, zstd, bz2.compress, lzma.compress)),
        zstd(CSV[:20]) + zstd(CSV[20:]),
        CSV.replace(b'""', b'\\"'),
        "\ufeff" + "\r\n\r\n".join(JSON),
        f"[{','.join(JSON)}]",
        parquet(ROWS),
    ],
    ids=range(10),
)
def test_every_format_gives_the_exact_text(tmp_path, data):
    assert read(tmp_path, data) == (ROWS, [])


@pytest.mark.parametrize("pack", [zstd, bz2.compress, lzma.compress])
def test_a_cut_off_file_is_named_as_damaged(tmp_path, pack):
    with pytest.raises(DataError, match="damaged"):
        read(tmp_path, pack(CSV * 50)[:-6])


def test_nested_fields_are_named_by_their_paths(tmp_path):
    rows = [{"geo": {"at": {"zone": 3}}, "items": [{"sku": "a"}, {"sku": "b"}]}, {"geo": None, "items": []}]
    expected = [{"geo.at.zone": "3", "items.sku": ["a", "b"]}, {"geo.at.zone": "", "items.sku": []}]
    assert read(tmp_path, parquet(rows)) == read(tmp_path, "\n".join(map(json.dumps, rows))) == (expected, [])
    counts = pa.table({"m": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8()))})
    assert read(tmp_path, parquet(counts))[0] == [{"m.key": ["a"], "m.value": ["1"]}, {"m.key": [], "m.value": []}]


@pytest.mark.parametrize("batch_bytes", [1, 100, 700])
def test_halved_row_groups_give_each_row_once(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr("transforms.formats.parquet._BATCH_BYTES", batch_bytes)
    pyarrow.parquet.write_table(pa.table({"n": range(1, 304)}), tmp_path / "t", row_group_size=101)
    table = read_table(str(tmp_path / "t"))
    assert list(map(int, table.columns[0].to_pylist())) == table.lines.tolist() == list(range(1, 304))


def test_each_bad_json_line_is_one_bad_row(tmp_path):
    lines = ['{"a": 1}', '{"a": ', "null", '{"a": 1, "a": 2}', '{"a": "\\udc00"}', '{"a": ' + "[" * 9000, '{"a": 2}']
    assert read(tmp_path, "\n".join(lines)) == ([{"a": "1"}, {"a": "2"}], [(line, "bad_json") for line in range(2, 7)])


@pytest.mark.parametrize("seed", range(40))
def test_arrow_and_python_read_json_alike(tmp_path, seed):
    rng = random.Random(seed)
    pool = ["1", "-20", "2.50", "9007199254740993", "1e2", '"x"', '"2020-01-01"', '"\\u00e9"', "true", "[1, 2]", "[]"]
    pool += ['{"b": 1}', '[{"b": "y"}, null]', "null", "null", '"\\udc00"']
    values = [rng.sample(pool, rng.randint(1, 2)) for _ in range(2)]
    text = "".join(f'{{"a": {rng.choice(values[0])}, "c": {rng.choice(values[1])}}}\n' for _ in range(30))
    objects, bad_rows = json_lines.read_objects(text)
    wanted = dict(enumerate(json_lines.object_paths(objects.values())))
    file = blocks.TextFile(str(tmp_path), "utf-8", None)
    cells = json_lines.parse_lines(file, blocks.Block(0, 1, text.encode()), wanted)
    assert (cells.lines.tolist(), cells.bad_rows) == (list(objects), bad_rows)
    assert cells.columns == json_lines.text_columns(list(objects.values()), wanted)


@pytest.mark.parametrize("seed", range(10))
def test_backslashes_as_the_csv_module_writes_them(tmp_path, monkeypatch, seed):
    rng, text = random.Random(seed), io.StringIO()
    monkeypatch.setattr(blocks, "_BLOCK_BYTES_PER_COLUMN", 0)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", rng.choice([9, 100, 10_000]))
    rows = [{"n": str(n), "text": "".join(rng.choices('a"\\;\n', k=rng.randrange(6)))} for n in range(60)]
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.DictWriter(text, rows[0], delimiter=";", doublequote=False, escapechar="\\", quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    assert read(tmp_path, text.getvalue()) == (rows, [])


def test_backslashes_in_ordinary_csv_are_text(tmp_path):
    rows, _ = read(tmp_path, 'n,text\n1,"C:\\new\\"\n2,"{""a"": ""x\\""y""}"\n')
    assert [row["text"] for row in rows] == ["C:\\new\\", '{"a": "x\\"y"}']


def test_a_late_escaped_quote_is_a_bad_row(tmp_path):
    rows, bad = read(tmp_path, "n,text\n" + "1,plain\n" * 10_000 + '2,"The \\"Blue\\" door"\n')
    assert (len(rows), bad) == (10_000, [(10_002, "escaped_quote")])


def test_aligned_columns(tmp_path):
    rows, _ = read(tmp_path, '  1   2.5\t"a  b" \n 10  -3 c\n', delimiter=WHITESPACE)
    assert [list(row.values()) for row in rows] == [["1", "2.5", "a  b"], ["10", "-3", "c"]]


@pytest.mark.parametrize(
    "rows",
    [
        '1\t"a\t0\n2\tb\t1\n3\tc"\t0\n',
        '1,"a,0\n2,b",1\n',
        'x,"a,y\r\nx,b,y\r\n\r\nx,c",y\r\n',
        '1,"a,0\n2,b,1"\n3,5" c,1\n',
    ],
)
def test_rows_between_stray_quotes_do_not_vanish(tmp_path, rows):
    header = "n\ttext\ty\n" if "\t" in rows else "n,text,y\n"
    with pytest.raises(DataError, match=r"line 2: a quote opens a cell.*quoted: false"):
        read(tmp_path, header + rows, header=True)
    assert len(read(tmp_path, header + rows, header=True, quoted=False)[0]) == rows.count("\n") - rows.count("\n\r")


@pytest.mark.parametrize("first", ["1", "Ann"])
def test_an_address_on_two_lines_is_one_cell(tmp_path, first):
    rows, _ = read(tmp_path, f'who,where\n{first},"12 Main St\nSpringfield, IL"\n', header=True)
    assert rows == [{"who": first, "where": "12 Main St\nSpringfield, IL"}]


@pytest.mark.parametrize("before", [0, 700])
def test_the_row_limit_holds_wherever_the_row_starts(tmp_path, monkeypatch, before):
    monkeypatch.setattr(limits, "LINE_BYTES", 1000)
    start = "a,b\n" + "1,2\n" * before
    assert len(read(tmp_path, start + "1," + "x" * 998 + "\n1,2\n")[0]) == before + 2
    with pytest.raises(DataError, match=f"line {before + 2}: the row is longer"):
        read(tmp_path, start + "1," + "x" * 1060 + "\n1,2\n")


def test_a_separator_line_with_a_stray_quote(tmp_path):
    assert read_sheet(str(put(tmp_path / "a", 'sep=;"\nsky;1\nroad;2\n'))).rows == [
        (2, ["sky", "1"]),
        (3, ["road", "2"]),
    ]
