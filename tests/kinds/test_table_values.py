"""Numbers, times, tokens and keys, without a pipeline."""

import itertools
import random
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from transforms.core import key_index
from transforms.core.key_index import KeyIndex
from transforms.kinds.tables.config import Field, Tokenizer
from transforms.kinds.tables.number_lists import hash_lists
from transforms.kinds.tables.numbers import shown_marks, to_floats, to_integers
from transforms.kinds.tables.times import detect_layout, to_seconds
from transforms.kinds.tables.tokens import tokenize
from transforms.stages.fit.vocabulary import Vocabulary

NOON = int(datetime(2024, 1, 31, 12, tzinfo=UTC).timestamp())
MIDNIGHT = NOON - 12 * 3600


def outcomes(convert, cell, plain, *options):
    """The value or the reason, alone and among other cells: a block's other rows must make no difference."""
    found = set()
    for others in ([], [plain], [plain, "", "junk"]):
        faults = {}
        values = convert(pa.array([cell, *others]), *options, faults)
        found.add(faults[0].reason if 0 in faults else values[0].as_py())
    return found


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *[("7", 7), (" -7 ", -7), ("+7", 7), ("007", 7), ("7.0", 7), ("7,00", 7), ("1,234,567", 1234567)],
        *[("1 234", 1234), ("TRUE", 1), ("1e+05", 100_000), ("", None), ("NA", None), (str(2**63 - 1), 2**63 - 1)],
        *[(cell, "not_a_number") for cell in ("7.5", "0x1F", "1.2E+15", "1_000", "٣", str(2**63), "9" * 5000, "-")],
        *[("1,234", "ambiguous_number"), ("1.000", "ambiguous_number")],
    ],
)
def test_integers(cell, expected):
    assert outcomes(to_integers, cell, "1", None) == {expected}


@pytest.mark.parametrize(
    ("cell", "decimal", "expected"),
    [
        *[
            ("4.5", None, 4.5),
            ("4,5", None, "ambiguous_number"),
            (".5", None, 0.5),
            ("−2.5e2", None, -250),
            ("NaN", None, None),
        ],
        *[("1,234.5", None, 1234.5), ("1.234,5", ".,", 1234.5), ("1.125", None, 1.125), ("0,125", ".,", 0.125)],
        *[("1,125", None, "ambiguous_number"), ("1,125", ",", 1.125), ("1,125", ".", 1125), ("1.125", ",", 1125)],
        *[("4.5", ",", "not_a_number"), ("4,5", ".", "not_a_number")],
        *[(cell, None, "not_a_number") for cell in ("1e999", "1e39", "5%", "0x10", "31E0001")],
        *[("1.125", ".,", "ambiguous_number"), ("4,5", ".,", 4.5), ("4.5", ".,", 4.5), ("+1.000,5", ",", 1000.5)],
        *[("-inf", None, -np.inf), ("Infinity", ",", np.inf), ("#DIV/0!", None, None), ("16777218", None, 2**24 + 2)],
        *[(cell, ".", "inexact_number") for cell in ("16777217", "2244994901.0", "1.35E+17", str(2**53 + 1))],
    ],
)
def test_floats(cell, decimal, expected):
    assert outcomes(to_floats, cell, "1", decimal) == {expected}


def test_the_decimal_mark_needs_a_clear_sign():
    assert [shown_marks(pa.array(cells)) for cells in (["1,125", "4,5"], ["4.5"], ["1,125", "7"])] == [
        {","},
        {"."},
        set(),
    ]


@pytest.mark.parametrize(
    ("cell", "layout", "unit", "expected"),
    [
        *[
            (str(NOON), None, None, NOON),
            (f"{NOON}999", None, "ms", NOON),
            ("-1", None, "ms", -1),
            ("", None, None, None),
        ],
        *[
            (cell, None, None, NOON)
            for cell in (
                *("2024-01-31 12:00:00", "2024-01-31T12:00:00.9Z", "2024-01-31T14:00+02:00", "2024/1/31 12:00"),
                *("31.01.2024 12:00", "1/31/2024 12:00 PM", "31 Jan 2024 12:00 UTC", f"{NOON}.0", f"{NOON:,}"),
            )
        ],
        *[("2024-01-31", None, None, MIDNIGHT), ("20240131", "%Y%m%d", None, MIDNIGHT)],
        *[
            ("31/1/2024", "%d/%m/%Y", None, MIDNIGHT),
            *[(cell, "%d/%m/%Y", None, "not_a_time") for cell in ("31/02/2024", "31/01/24")],
        ],
        *[
            (cell, None, None, "ambiguous_time")
            for cell in ("01/02/2024", "20240131", "45322", f"{NOON}000", "31/01/24")
        ],
        *[(cell, None, None, "not_a_time") for cell in ("12:30", "May 2024", "2024-02-30", "2024-01-31 12:00 CST")],
    ],
)
def test_times(cell, layout, unit, expected):
    assert outcomes(to_seconds, cell, "2020-01-01", layout, unit) == {expected}


@pytest.mark.parametrize(
    ("cells", "layout"),
    [
        (["01/02/2024", "31/01/2024", ""], "%d/%m/%Y"),
        (["1.2.2024 1:05 PM", "1.31.2024 9:00 AM"], "%m.%d.%Y %I:%M %p"),
        (["2024/01/02 10:00:00"], "%Y/%m/%d %H:%M:%S"),
        *[(cells, None) for cells in (["01/02/2024"], ["31/01/2024", "01/31/2024"], ["31/01/24"], ["2024-01-02"])],
    ],
)
def test_the_order_of_day_and_month_needs_a_clear_sign(cells, layout):
    assert detect_layout(cells) == layout


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("by", "plain"),
    [
        ("char_based", list),
        ("split", lambda cell: [token.strip() for token in cell.split("|") if token.strip()]),
        ("whole_content", lambda cell: [cell] if cell else []),
    ],
)
def test_tokens_equal_pythons(by, plain, seed):
    rng = random.Random(seed)
    cells = ["".join(rng.choices("aé€𝄞| ", k=rng.randrange(6))) for _ in range(50)]
    flat, offsets = tokenize(Field("f", "f", "embedding", tokenizer=Tokenizer(by, "|")), pa.array(cells)[seed:])
    assert [flat[a:b].to_pylist() for a, b in itertools.pairwise(offsets)] == list(map(plain, cells[seed:]))


@pytest.mark.parametrize("spell", [int, lambda number: number * 10**16, str, *(f"{{:é>{n}}}".format for n in (9, 30))])
@pytest.mark.parametrize("few", [0, 1000])
def test_key_index_equals_a_dict(monkeypatch, spell, few):
    monkeypatch.setattr(key_index, "_FEW_KEYS", few)
    rng = random.Random(0)
    keys = [None, *map(spell, rng.sample(range(-300, 300), 200))]
    values = [None, *(spell(rng.randrange(-900, 900)) for _ in range(2000))]
    positions = {key: position for position, key in enumerate(keys) if key is not None}
    index = KeyIndex(pa.array(keys))
    for some in (values, values[:150], keys[1:]):  # fewer values than keys take another path
        assert index.positions(pa.array(some)).tolist() == [positions.get(value, -1) for value in some]


@pytest.mark.parametrize("kind", [pa.int64(), pa.float32()])
def test_a_lists_hash_rests_on_its_numbers_alone(kind):
    rng = random.Random(0)
    lists = [tuple(rng.choices([0, 1, -1], k=rng.randrange(4))) for _ in range(500)]
    whole = hash_lists(pa.array(lists, pa.list_(kind))).tolist()
    assert len(set(zip(lists, whole, strict=True))) == len(set(lists)) == len(set(whole))
    assert hash_lists(pa.array(lists, pa.list_(kind))[77:]).tolist() == whole[77:]


def test_integers_match_only_their_own_spelling():
    vocabulary = Vocabulary([None, "07", "7", "x", "9" * 19, str(-(2**63))])
    assert vocabulary.ids(pa.array(np.array([7, 8, -(2**63)]))).tolist() == [2, 0, 5]
