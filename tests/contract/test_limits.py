"""Input past a limit is refused, by a process that has neither the memory nor the time to take it in."""

import json
import os
import struct
import subprocess
import zlib

import pytest

from tests.support import ROOT, command, put

MEMORY_KB, CPU_SECONDS = 2_500_000, 30
TABLE = {"main": "t", "meta": {"t": {"file": {"name": "t.csv"}, "fields": [{"column": "a", "type": "text"}]}}}


def pixels(folder):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    put(
        folder / "a/1.png",
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(10**6))) + chunk(b"IEND", b""),
    )
    return ["images"]


def file_size(folder):
    os.truncate(put(folder / "a/1.jpg", b"\xff\xd8\xff"), 5 << 30)
    return ["images"]


def line_length(folder):
    os.truncate(put(folder / "t.csv", "a,b\n1,2\n3,"), 5 << 30)
    return ["tables", "--config", put(folder / "config.json", json.dumps(TABLE))]


def record_size(folder):
    put(folder / "Arts/1.json", json.dumps([{"id": 1, "url": "http://a.example/", "html": "a", "relatives": []}]))
    return ["webpages", "--vectors", put(folder.parent / "vectors.txt", "a 1 2 3\n"), "--html-len", 10**9]


def nesting(folder):
    return ["tables", "--config", put(folder / "config.json", "[" * 10**6)]


def aliases(folder):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 12)]
    return ["tables", "--config", put(folder / "config.yaml", "\n".join(["l0: &l0 x", *levels]))]


@pytest.mark.slow
@pytest.mark.parametrize("make", [pixels, file_size, line_length, record_size, nesting, aliases])
def test_a_quick_clear_refusal(make, tmp_path):
    job = command(*make(tmp_path / "in"), "--input", tmp_path / "in", "--output", tmp_path / "out", "--workers=1")
    capped = ["bash", "-c", f'ulimit -d {MEMORY_KB} -t {CPU_SECONDS}; exec "$@"', "-", *job]
    result = subprocess.run(capped, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode in (1, 2)
    assert "limit" in result.stderr.replace(str(tmp_path), "")
    assert "Traceback" not in result.stderr
