import io
import json
import random

import pytest

from transforms.core import limits
from transforms.errors import Unusable
from transforms.formats import json_records
from transforms.formats.json_records import Place, read_records


def read(text):
    records = read_records(io.StringIO(text), Place())
    return [(place.line, value.reason if isinstance(value, Unusable) else value) for place, value in records]


@pytest.mark.parametrize("seed", range(20))
def test_values_and_places_are_right_wherever_the_buffer_ends(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(json_records, "_READ_CHARS", rng.randrange(4, 90))

    def value():
        text = "".join(rng.choices('ab"\\\n{}[],é😀', k=rng.randrange(60)))
        return {"text": text, "more": rng.choices([None, True, False, -1.5e-7, 123456789, [{}]], k=rng.randrange(5))}

    values = [value() for _ in range(30)]
    for text in (
        json.dumps(values),
        json.dumps(values, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
        "\ufeff" + "\n\n".join(map(json.dumps, values)),
        "".join(json.dumps(one, indent=1) for one in values),
    ):
        records = list(read_records(io.StringIO(text), Place()))
        assert [one for _, one in records] == values
        assert all(place.line == 1 + text[: place.offset].count("\n") for place, _ in records)
        middle = records[11][0]
        assert list(read_records(io.StringIO(text[middle.offset :]), middle)) == records[11:]


def test_a_bad_line_costs_only_itself():
    lines = ['{"a": 1}', '{"a": "cut', '{"a": 3}', "oops", "more oops", '{"a": 6,', '{"a": 7}']
    bad = "bad_json"
    assert read("\n".join(lines)) == [
        (1, {"a": 1}),
        (2, bad),
        (3, {"a": 3}),
        (4, bad),
        (5, bad),
        (6, bad),
        (7, {"a": 7}),
    ]


def test_an_array_that_is_cut_short_is_noticed():
    assert read('[{"a": 1},\n') == [(1, {"a": 1}), (2, "truncated")]
    assert read('[{"a": 1},\n{"a": "cu') == [(1, {"a": 1}), (2, "bad_json")]


def test_limits(monkeypatch):
    assert len(read("1,not,json\n" * 100_000)) == 100
    assert read("[" * 100_000) == [(1, "bad_json")]
    monkeypatch.setattr(limits, "JSON_RECORD_CHARS", 1000)
    assert read(json.dumps({"a": "x" * 2_000_000}) + '\n{"b": 1}') == [(1, "too_large"), (2, {"b": 1})]
