import pytest

from transforms.errors import DataError, UsageError
from transforms.formats.delimited.dialect import read_sheet

ROWS = [["a.jpg", "cat"], ["b.jpg", "007"], ["c.jpg", "NA"]]
CLEAN = "file,label\na.jpg,cat\nb.jpg,007\nc.jpg,NA\n"


def sheet(tmp_path, text, **options):
    path = tmp_path / "sheet.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_sheet(str(path), **options)


@pytest.mark.parametrize("expect", [(), ("file", "label")])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace(",", " , "),
        *(CLEAN.replace(",", delimiter) for delimiter in ";\t|"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "My labels\n\n" + CLEAN,
        "My labels,\nSecond try,\n,\n" + CLEAN,
        CLEAN.replace("cat", ' "cat"'),
    ],
)
def test_saved_forms_read_alike(tmp_path, text, expect):
    found = sheet(tmp_path, text, expect=expect)
    assert found.header == ["file", "label"]
    assert [cells for _, cells in found.rows] == ROWS


def test_first_row_is_data_unless_it_looks_like_a_header(tmp_path):
    assert sheet(tmp_path, "a.jpg,label\nb.jpg,cat\n", expect=["label"]).header is None
    assert sheet(tmp_path, "a.jpg,\nb.jpg,cat\n").rows[0] == (1, ["a.jpg", ""])
    assert sheet(tmp_path, "sky\nlabel\nroad\n", expect=["label"]).header is None


def test_one_column_keeps_its_commas(tmp_path):
    found = sheet(tmp_path, "Name\nsky\nbus, coach\nroad\ntree\n", expect=["name"])
    assert (found.header, found.rows[1]) == (["Name"], (3, ["bus, coach"]))


def test_line_numbers_count_quoted_line_breaks(tmp_path):
    assert sheet(tmp_path, 'id,text\n1,"a\nb"\n\n2,c\n').rows == [(2, ["1", "a\nb"]), (5, ["2", "c"])]


def test_columns_by_name_or_position(tmp_path):
    found = sheet(tmp_path, CLEAN)
    assert (found.column("LABEL"), found.column("0")) == (1, 0)
    with pytest.raises(UsageError, match="'file', 'label'"):
        found.column("class")


@pytest.mark.parametrize(("text", "message"), [(b"caf\xe9,1\n", "--encoding"), ('a,1\nb,"2\nc,3\n', "line 2: a quote")])
def test_unreadable_text_names_the_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        sheet(tmp_path, text)
