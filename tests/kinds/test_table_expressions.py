import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.tables import one_table
from transforms.errors import DataError, UsageError
from transforms.kinds.tables.config_parser import parse_config
from transforms.kinds.tables.features.terms import compute, log1p

FIELDS = [
    {"name": "a", "type": "int"},
    {"name": "b", "type": "int", "missing": {"reserved": -1}},
    {"name": "filled", "type": "int", "missing": 0},
    {"column": "Unit Price", "name": "x", "type": "float", "missing": "nan"},
    {"name": "class", "type": "embedding"},
    {"name": "tags", "type": "one_hot_dense", "dict": {"delimiter": "|", "lower": True}},
    {"name": "t", "type": "timestamp"},
]


def table(*more, **keys):
    return parse_config(one_table([*FIELDS, *more], **keys), "c.yaml").tables[0]


def computed(text, frame):
    def read(name):
        return pa.array(frame[name].to_numpy())

    return compute(table({"name": "y", "type": "float", "expr": text}).fields[-1].expr, read, len(frame))


@pytest.fixture(scope="module")
def frame():
    random, size = np.random.default_rng(0), 3000
    return pd.DataFrame(
        {
            "a": random.integers(-9, 9, size),
            "b": random.integers(-3, 4, size),
            "x": random.choice([0.1, 0.3, 2.5, -7, np.nan], size).astype(np.float32),
            "class": random.choice(["cat", "a AND b", ""], size),
            "tags": random.choice(["x|y", " y ", "xy", ""], size),
            "t": random.integers(-(10**10), 10**10, size),
        }
    )


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("x == 0.1", lambda f: f.x == np.float32(0.1)),
        ("`Unit Price` in [0.3, -7]", lambda f: f.x.isin(np.float32([0.3, -7]))),
        (
            "-2 < a <= b + 1 AND not (b == 0 or x > 1)",
            lambda f: (f.a > -2) & (f.a <= f.b + 1) & (f.b != 0) & ~(f.x > 1),
        ),
        ("`class` != 'a AND b'\n and a not in (1, 2)", lambda f: (f["class"] != "a AND b") & ~f.a.isin([1, 2])),
        ("'y' in tags", lambda f: f.tags.isin(["x|y", " y "])),
        ("missing(x) + missing(b) + missing(`class`)", lambda f: 1 * f.x.isna() + (f.b == -1) + (f["class"] == "")),
        ("'Y' in tags", lambda f: f.tags.isin(["x|y", " y "])),
        ("a > 0  # positive\nand b > 0 and `class` != '#'", lambda f: (f.a > 0) & (f.b > 0)),
        ("t + x * 20 > t", lambda f: f.x > 0),
        ("x * 3 == 0.3 or x + 1 in [1.3]", lambda f: f.x.isin(np.float32([0.1, 0.3]))),
        pytest.param("(" * 40 + "a" + " > 0)" * 40, lambda f: f.a > 0, id="nested"),
        ("missing(a / b)", lambda f: f.b == 0),
        ("a // b", lambda f: np.floor(f.a / f.b)),
        ("(t * 100000001) % b", lambda f: ((f.t * 100000001) % f.b.replace(0, 1)).where(f.b != 0)),
        ("round(t * 100000001) % 10", lambda f: f.t * 100000001 % 10),
        ("t >= '2018-01-31'", lambda f: f.t >= 1517356800),
        ("max(abs(a), 3) if b > 0 else -a", lambda f: f.a.abs().clip(lower=3).where(f.b > 0, -f.a)),
        ("round(a / 2) + floor(x) * true", lambda f: (f.a / 2).round() + np.floor(f.x)),
    ],
)
def test_an_expression_gives_what_pandas_does(frame, text, wanted):
    np.testing.assert_array_equal(computed(text, frame), wanted(frame))


@pytest.mark.parametrize("part", ["minute", "hour", "weekday", "day", "month", "year"])
def test_the_parts_of_a_time(frame, part):
    times = pd.Series(frame.t.to_numpy().astype("datetime64[s]"))
    np.testing.assert_array_equal(
        computed(f"{part}(t)", frame), getattr(times.dt, part.replace("weekday", "day_of_week"))
    )


@pytest.mark.parametrize("seed", range(5))
def test_random_arithmetic_equals_pandas(frame, seed):
    random = np.random.default_rng(seed)

    def text(depth):
        if not depth:
            return random.choice(["a", "b", "(a + 2)", "(b * 1.5)"])
        operator = random.choice(["+", "-", "*", "/ (2 * b + 1) *", "// 3 +", "% 4 -"])
        return f"({text(depth - 1)} {operator} {text(random.integers(depth))})"

    for expression in (text(3) for _ in range(10)):
        np.testing.assert_array_equal(computed(expression, frame), frame.eval(expression, engine="python"), expression)


def test_an_integer_never_wraps_around(frame):
    with pytest.raises(DataError, match="does not fit a 64-bit integer"):
        computed("t * t", frame)


def test_a_quotient_never_loses_digits(frame):
    with pytest.raises(DataError, match="positive constant as the divisor"):
        computed("t * 100000001 // b", frame)


def test_log1p_is_as_precise_as_numpys():
    values = np.concatenate([10 ** np.linspace(-40, 38, 5000), -np.linspace(0, 1, 1000, endpoint=False)])
    np.testing.assert_allclose(log1p(values), np.log1p(values), rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1", "cannot be read"),
        ("a", "must be true or false"),
        ("prise > 1", "names no field"),
        ("`class` > 1", "is text"),
        ("a in ['x']", "must be a number"),
        ("(a > 1) & (b > 1)", "write and, or and not"),
        ("a and b", "not true or false"),
        ("huor(t) > 1", "Did you mean 'hour'"),
        ("t > 'soon'", "is no time"),
        ("t > 2018-10-15", "put a date in quotes"),
        ("t > 10/15/2018", "put a date in quotes"),
        ("t > 1600000000000", "holds seconds"),
        ("missing(filled)", "may hold a real 0"),
        pytest.param("(0 < " * 40 + "a" + " < 2)" * 40, "limit of 100,000 terms", id="doubling"),
        ("open('x').read()", "nothing that an expression can hold"),
        ("a.real > 1", "nothing that an expression can hold"),
        ("a" + " + 1" * 500 + " > 1", "nested deeper|cannot be read"),
    ],
)
def test_a_wrong_expression_is_explained(text, message):
    with pytest.raises(UsageError, match=rf"tables.rows.where .*({message})"):
        table(where=text)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"name": "y", "type": "int", "expr": "y + 1"}, "names no field"),
        ({"name": "y", "type": "int", "expr": "1", "pos": 0}, "does not apply"),
        ({"name": "y", "type": "int", "missing": "mean"}, "only for the type float"),
        ({"name": "y", "type": "float", "transform": "zscore"}, "Did you mean 'z_score'"),
        ({"name": "y", "type": "float", "transform": ["z_score", "log1p"]}, "log1p after z_score"),
        ({"name": "y", "type": "float", "transform": {"clip": [2, 1]}}, "smaller first"),
        ({"name": "y", "type": "embedding", "dict": {"max_length": 2}}, "tokens of a list"),
        ({"name": "a", "type": "history", "of": "a", "by": "b", "length": 2}, "2 fields named 'a'"),
        ({"type": "history", "of": "tags", "by": "b", "length": 2}, "one id or token"),
        ({"type": "negatives", "of": "a", "by": "b", "count": 2}, "with a vocabulary"),
        ({"type": "negatives", "of": "class", "by": "b", "count": 5000}, "past the limit"),
    ],
)
def test_a_wrong_field_is_explained(field, message):
    with pytest.raises(UsageError, match=message):
        table(field)
