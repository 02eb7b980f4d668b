"""No reject stands for more than one page, unless the user allows it."""

import gzip
import json
import os

import pyarrow as pa
import pytest

from tests.support import put
from transforms import storage
from transforms.errors import DataError, Unusable
from transforms.kinds.webpages import json_files

PAGES = [{"id": n, "url": f"h{n}.example", "html": f"page {n**9}"} for n in range(1000)]
PACKED = gzip.compress("\n".join(map(json.dumps, PAGES)).encode())


def read(path, data, salvage=False):
    found = storage.stat(str(put(path, data)))
    files = pa.table({"path": [os.fsencode(path)], "size": [found.size], "stamp": [found.stamp]})
    values = (value for _, _, value in json_files.read_tasks(json_files.cut_files(files, "utf-8"), "utf-8", salvage))
    return [value.reason if isinstance(value, Unusable) else value for value in values]


@pytest.mark.parametrize("part_bytes", [70, 5000, 1 << 20])
def test_a_syntax_error_in_an_array_costs_one_page(part_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "PART_BYTES", part_bytes)
    text = json.dumps(PAGES).replace('"h3.example"', '"h3.example')
    assert read(tmp_path / "a.json", text) == [*PAGES[:3], "bad_json", *PAGES[4:]]


@pytest.mark.parametrize(
    ("data", "kept"),
    [(PACKED[: len(PACKED) // 2], range(400, 600)), (PACKED[:-3], [1000]), (PACKED[:-8] + bytes(8), [0])],
    ids=["cut", "cut_trailer", "checksum"],
)
def test_a_bad_gzip_file_stops_the_job_unless_it_is_salvaged(data, kept, tmp_path):
    with pytest.raises(DataError, match=r"a.jsonl.gz: the gzip file is .*--salvage"):
        read(tmp_path / "a.jsonl.gz", data)
    found = read(tmp_path / "a.jsonl.gz", data, salvage=True)
    pages = [value for value in found if isinstance(value, dict)]
    assert len(pages) in kept
    assert pages == PAGES[: len(pages)]
    assert found[-1] == "bad_gzip"


def test_damage_anywhere_in_a_gzip_file_is_named(tmp_path):
    for at in range(20, len(PACKED), len(PACKED) // 20):
        with pytest.raises(DataError, match="--salvage"):
            read(tmp_path / "a.jsonl.gz", PACKED[:at] + b"damage" + PACKED[at + 6 :])


@pytest.mark.parametrize(
    "record", [{"pages": PAGES}, [PAGES], {key: {page["id"]: page[key] for page in PAGES} for key in PAGES[0]}]
)
def test_pages_within_one_record_are_each_counted(record, tmp_path):
    assert read(tmp_path / "a.json", json.dumps(record)) == ["nested_pages"] * 1000
