import statistics

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.tables import one_table
from transforms.kinds.tables.config_parser import parse_config
from transforms.kinds.tables.features import scaling
from transforms.kinds.tables.tokens import tokenize
from transforms.stages.fit import numbers
from transforms.stages.fit.numbers import Histogram, Moments


def field_of(**keys):
    return parse_config(one_table([{"name": "x", **keys}]), "c.yaml").features[0]


def merged_at_random(kind, values, random):
    parts = [
        kind.of(part) for part in np.split(random.permutation(values), np.sort(random.integers(0, len(values), 9)))
    ]
    while len(parts) > 1:
        random.shuffle(order := np.arange(len(parts)))
        parts = [kind.merge([parts[at] for at in order[:2]]), *(parts[at] for at in order[2:])]
    return parts[0]


@pytest.mark.parametrize("seed", range(4))
def test_summaries_are_the_same_in_any_order(seed, monkeypatch):
    monkeypatch.setattr(numbers, "_BINS", 500)
    random = np.random.default_rng(seed)
    spread = random.normal(size=20_000) * 10.0 ** random.integers(-30, 30, 20_000)
    values = np.append(spread, [0.0, -0.0, 5e-324]) if seed % 2 else 1.7e9 + random.normal(size=20_000)
    moments, histogram = Moments.of(values), Histogram.of(values)
    assert merged_at_random(Moments, values, random) == moments
    assert moments.mean == statistics.mean(values.tolist())
    assert moments.std == pytest.approx(statistics.pstdev(values.tolist()), rel=1e-15)
    np.testing.assert_equal(tuple(merged_at_random(Histogram, values, random)), tuple(histogram))
    assert 250 <= len(histogram.tops) <= 500
    shares = [(values <= boundary).mean() for boundary in histogram.quantiles(4)]
    np.testing.assert_allclose(shares, [0.25, 0.5, 0.75], atol=0.02)


def z_score(x):
    return (x - x.mean()) / x.std(ddof=0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("missing", "transform", "wanted"),
    [
        ("mean", [], lambda x: x.fillna(x.mean())),
        ("mean", ["log1p", "z_score"], lambda x: z_score(np.log1p(x.fillna(x.mean())))),
        ("nan", ["z_score", {"clip": [-1, 1]}], lambda x: z_score(x).clip(-1, 1)),
        ("nan", [{"clip": {"max": "1e1"}}, "min_max"], lambda x: (x.clip(upper=10) - x.min()) / (10 - x.min())),
        ("nan", {"quantiles": 7}, lambda x: pd.qcut(x, 7, labels=False).fillna(-1)),
        ("mean", {"quantiles": 3}, lambda x: pd.qcut(x.fillna(np.float32(x.mean())), 3, labels=False)),
    ],
)
def test_scaling_equals_pandas(seed, missing, transform, wanted):
    random = np.random.default_rng(seed)
    values = np.where(random.random(999) < 0.1, np.nan, random.lognormal(1, 1, 999)).astype(np.float32)
    field = field_of(type="float", missing=missing, transform=transform)
    measures = scaling.Measures.merge([scaling.Measures.of(field, pa.array(part)) for part in np.split(values, 3)])
    found = scaling.apply(scaling.scaled(field, scaling.fit(field, measures)), pa.array(values))
    np.testing.assert_allclose(found, wanted(pd.Series(values, dtype=float)), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("transform", "values", "wanted"),
    [
        ("z_score", [7, 7], [0.0, 0.0]),
        ("z_score", [1_700_000_000, 1_700_000_002], [-1.0, 1.0]),
        ({"clip": [0, 2**60 + 1]}, [-5, 2**62], [0, 2**60 + 1]),
        ("quantiles", [0] * 99 + [5], [0] * 99 + [1]),
    ],
)
def test_integers_are_scaled_from_all_their_digits(transform, values, wanted):
    field, values = field_of(type="int", transform=transform), pa.array(values)
    fitted = scaling.fit(field, scaling.Measures.of(field, values)) if scaling.is_fitted(field) else {}
    assert scaling.apply(scaling.scaled(field, fitted), values).tolist() == wanted


@pytest.mark.parametrize("seed", range(3))
def test_words_equal_pandas(seed):
    random = np.random.default_rng(seed)
    pieces = ["The", "the", "Émile", "ЖУК", "x_1", " ", " ", ", ", "!", "\n", "—"]
    cells = pd.Series(["".join(random.choice(pieces, random.integers(12))) for _ in range(300)], dtype=object)
    field = field_of(type="embedding", dict={"type": "words", "lower": True, "ignore": "The", "max_length": 3})
    flat, offsets = tokenize(field, pa.array(cells.tolist()))
    wanted = [[word for word in words if word != "the"][:3] for words in cells.str.lower().str.findall(r"\w+")]
    assert pa.ListArray.from_arrays(offsets, flat).to_pylist() == wanted
