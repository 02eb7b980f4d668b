import io
import json
import random

import pytest

from transforms.core import limits
from transforms.errors import Unusable
from transforms.formats import json_records
from transforms.formats.json_records import Place, Uncounted, read_records

KEYS = ("url", "html")


def read(text):
    records = read_records(io.StringIO(text), Place(), KEYS)
    return [(place.line, outcome(value)) for place, value in records]


def outcome(value):
    return "uncounted " * isinstance(value, Uncounted) + value.reason if isinstance(value, Unusable) else value


def pages(count):
    relatives = [{"r_url": "a", "r_html": "}, {"}, {"r_url": "b", "r_html": "]"}]
    return [{"id": n, "url": "u", "html": '<p x="{"url": 1}">', "relatives": relatives} for n in range(count)]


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
        records = list(read_records(io.StringIO(text), Place(), KEYS))
        assert [one for _, one in records] == values
        assert all(place.line == 1 + text[: place.offset].count("\n") for place, _ in records)
        middle = records[11][0]
        assert list(read_records(io.StringIO(text[middle.offset :]), middle, KEYS)) == records[11:]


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


@pytest.mark.parametrize("seed", range(6))
def test_after_any_typo_every_page_is_read_or_counted(seed, monkeypatch):
    monkeypatch.setattr(json_records, "_READ_CHARS", 50 + 60 * seed)
    rng, sound = random.Random(seed), pages(12)
    whole = [json.dumps(sound), json.dumps(sound, indent=1), "".join(map(json.dumps, sound))][seed % 3]
    stops = 0
    for _ in range(200):
        at = rng.randrange(len(whole))
        text = whole[:at] + rng.choice(["", *'"{}[],:x\\']) + whole[at + rng.randrange(2) :]
        found = [value for _, value in read(text)]
        if str(found[-1]).startswith("uncounted"):
            stops += 1
        else:
            assert len(found) >= 12, text
            assert sum(page in found for page in sound) >= 11, text
    assert stops < 15


@pytest.mark.parametrize("broken", [{0}, {3, 4, 5}, {9}, set(range(10))])
def test_each_broken_page_of_an_array_is_one_reject(broken):
    parts = [json.dumps(page).replace(', "url"', " " * (page["id"] in broken) + ', "url"') for page in pages(10)]
    found = read("[" + ",".join(parts).replace(' , "url"', ' "url"') + "]\n")
    assert [value for _, value in found] == ["bad_json" if page["id"] in broken else page for page in pages(10)]


def test_an_array_that_is_cut_anywhere_is_an_uncounted_loss():
    whole = json.dumps(pages(2))
    assert {read(whole[:end])[-1][1] for end in range(1, len(whole))} == {"uncounted truncated"}


def test_zeros_do_not_join_two_pages():
    whole = "\n".join(map(json.dumps, pages(9)))
    start, end = whole.index("<p", 200), whole.rindex("<p")
    assert read(whole[:start] + "\0" * (end - start) + whole[end:])[-1][1] == "uncounted bad_json"


def test_limits(monkeypatch):
    assert read("oops\n" * 150 + "{}") == [*((line, "bad_json") for line in range(1, 151)), (151, {})]
    assert read("1,not,json\n" * 100_000)[9999:] == [(5000, "uncounted bad_json")]
    assert read("[" * 100_000) == [(1, "uncounted truncated")]
    monkeypatch.setattr(limits, "JSON_RECORD_CHARS", 1000)
    assert read(json.dumps({"a": "x" * 2_000_000}) + '\n{"b": 1}') == [(1, "too_large"), (2, {"b": 1})]
