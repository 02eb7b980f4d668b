"""The statistics, against NumPy and Pillow on the same values."""

import collections
import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from transforms.columns import MEASURED, SOURCE
from transforms.core.schema import Feature, Schema
from transforms.dataset.example import encode_features
from transforms.dataset.statistics.collector import Collector
from transforms.dataset.statistics.numbers import Numbers
from transforms.dataset.statistics.pictures import Portion
from transforms.dataset.statistics.remarks import picture_notes
from transforms.dataset.statistics.summary import dump_summaries, features_report, load_summaries, merge_summaries

NOTHING = pa.table({})
IMAGE = Feature("image", "bytes", content="image", decoded_shape=(None, None, 3))
NUMBERS = {
    "normal": lambda rng, n: rng.normal(3, 2, n).astype(np.float32),
    "heavy tail": lambda rng, n: rng.lognormal(0, 5, n).astype(np.float32),
    "extremes": lambda rng, n: rng.choice(np.array([-3e38, 3e38, 1e-45, 0, -0.0], np.float32), n),
    "constant": lambda rng, n: np.full(n, 0.1, np.float32),
    "zeros": lambda rng, n: np.zeros(n, np.float32),
    "small integers": lambda rng, n: rng.integers(-3, 9, n),
    "times": lambda rng, n: rng.integers(1_700_000_000, 1_700_086_400, n),
    "all of int64": lambda rng, n: rng.choice([-(2**63), 2**63 - 1, 2**63 - 2, 5], n),
    "huge and close": lambda rng, n: 2**62 + rng.integers(0, 2000, n),
}


def statistics(features, *shards, vocabularies=None, missing=None, rows=NOTHING):
    """Each shard is a dict of columns. The summaries go through their saved form."""
    schema, vocabularies, parts = Schema(features), vocabularies or {}, []
    for place, columns in enumerate(shards):
        collector = Collector(schema, vocabularies, missing or {}, Portion(place, len(shards)))
        collector.add(columns, rows)
        first = next(iter(columns.values()))
        parts.append(load_summaries(dump_summaries(collector.finish(len(getattr(first, "rows", first))))))
    report = features_report(schema, {"train": merge_summaries(parts)}, vocabularies, missing or {})
    return {name: by_split["train"] for name, by_split in report.items()}


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize("kind", NUMBERS)
@pytest.mark.parametrize("count", [1, 7, 5000])
def test_merged_numbers_agree_with_numpy(kind, count):
    rng = np.random.default_rng(count)
    values = NUMBERS[kind](rng, count)
    parts = np.split(np.sort(values) if count == 7 else values, np.sort(rng.integers(0, count, 6)))
    found, wide = Numbers.merge([Numbers.of(part) for part in parts]).to_report(), values.astype(np.float64)
    assert (values.dtype.type(found["min"]), values.dtype.type(found["max"])) == (values.min(), values.max())
    scale = np.abs(wide).max()
    assert found["mean"] == pytest.approx(wide.mean(), rel=1e-9, abs=1e-12 * scale)
    assert found["std"] == pytest.approx(wide.std(), rel=1e-9, abs=1e-12 * scale)
    assert found["zeros"] == (values == 0).sum()
    edges, counts = np.array(found["histogram"]["edges"], np.float64), found["histogram"]["counts"]
    assert counts == np.histogram(wide, edges)[0].tolist()
    assert sum(counts) == count
    assert len(counts) <= 32
    if kind in ("normal", "heavy tail", "times") and count > 1000:
        ranks = np.searchsorted(np.sort(wide), found["nonzero_quantiles"]) / count
        assert np.abs(ranks - (np.arange(50) + 0.5) / 50).max() < 0.006


def test_missing_and_infinite_numbers_stay_out_of_the_mean():
    columns = {"x": np.array([1, np.nan, 3, np.inf]), "n": np.array([-1, 4, -1, 6]), "gone": np.full(4, np.nan)}
    features = [Feature("x", "float32"), Feature("n", "int64"), Feature("gone", "float32")]
    found = statistics(features, columns, missing={"n": -1})
    assert {"count": 3, "missing": 1, "infinite": 1, "max": 3, "mean": 2, "std": 1}.items() <= found["x"].items()
    assert {"count": 2, "missing": 2, "min": 4, "mean": 5, "missing_value": -1}.items() <= found["n"].items()
    assert found["gone"] == {"count": 0, "missing": 4, "min": None, "max": None, "mean": None, "std": None}


def test_tokens_lists_and_texts():
    features = [
        Feature("id", "int64", vocabulary="v"),
        Feature("ids", "int64", (None,), vocabulary="v"),
        Feature("hot", "float32", (3,), vocabulary="v"),
        Feature("text", "bytes", content="text"),
    ]
    columns = {"id": [2, 0, 2, -1], "ids": [[1, 1, 2], [], [0], [1]], "text": [b"x", b"\xff", b"", b"x"]}
    columns["hot"] = np.array([[0, 1, 1], [0, 0, 0], [0, 0, 1], [0, 0, 1]])
    found = statistics(features, columns, columns, vocabularies={"v": [None, "a", "b"]})
    tops = {name: [(one["token"], one["count"]) for one in entry["commonest"]] for name, entry in found.items()}
    assert tops["id"] == [("b", 4)]
    assert (tops["ids"], tops["hot"]) == ([("a", 6), ("b", 2)], [("b", 6), ("a", 2)])
    assert tops["text"] == [("x", 4), ("\udcff", 2)]
    assert [found[name]["unknown_share"] for name in ("id", "ids", "hot")] == [0.5, 0.2, 0]
    assert {(entry["count"], entry["missing"]) for entry in found.values()} == {(6, 2)}
    assert [found[name]["lengths"]["mean"] for name in ("ids", "hot", "text")] == [1.25, 1, 0.75]


def test_rows_taken_from_a_side_table_count_as_often_as_they_are_taken():
    rng = np.random.default_rng(0)
    features = [Feature("x", "float32"), Feature("ids", "int64", (None,), vocabulary="v")]
    features.append(Feature("text", "bytes", content="text"))
    side = {"x": rng.integers(0, 99, 50) / 4, "ids": [rng.integers(0, 4, n % 5).tolist() for n in range(50)]}
    side["text"] = [b"t%d" % (n % 7) for n in range(50)]
    rows, options = rng.integers(0, 40, 1000), {"vocabularies": {"v": [None, "a", "b", "c"]}}
    taken = statistics(features, {"side": encode_features(features, side).take(rows)}, **options)
    assert taken == statistics(features, {name: [side[name][row] for row in rows] for name in side}, **options)
    commonest = collections.Counter(side["text"][row].decode() for row in rows).most_common(1)[0]
    assert tuple(taken["text"]["commonest"][0].values()) == commonest


def test_raw_arrays_give_their_numbers():
    feature = Feature("raw", "bytes", content="array", decoded_shape=(2,), decoded_dtype="float32")
    found = statistics([feature], {"raw": [np.float32([n, -n]).tobytes() for n in range(5)]})["raw"]
    assert (found["count"], found["min"], found["max"], found["mean"], found["sampled"]) == (5, -4, 4, 0, True)


def test_pictures_get_sizes_channels_and_the_odd_ones():
    rng = np.random.default_rng(0)
    pixels = {f"{n}.png": rng.integers(0, (256, 200, 100), (40 + n, 50, 3)) for n in range(6)}
    pixels |= {"blank.png": np.full((40, 40, 3), 255), "tiny.png": rng.integers(0, 256, (8, 9, 3))}
    pixels |= {"dark.png": rng.integers(0, 20, (40, 40, 3)), "elongated.png": rng.integers(0, 256, (40, 400, 3))}
    payloads, rows = [*map(png, pixels.values()), b"no image"], pa.table({"key": [*pixels, "broken"]})
    found = statistics([IMAGE], {"image": payloads}, rows=rows)["image"]
    means, squares = (np.mean([((p / 255) ** n).mean((0, 1)) for p in pixels.values()], 0) for n in (1, 2))
    assert found["channel_mean"] == pytest.approx(means, abs=1e-5)
    assert found["channel_std"] == pytest.approx(np.sqrt(squares - means**2), abs=1e-5)
    assert found["odd"] == {k: {"count": 1, "keys": [f"{k}.png"]} for k in ("blank", "tiny", "dark", "elongated")}
    sizes, odd = picture_notes({"image": {"train": found}})
    assert "sizes vary: 9 to 400 wide, 8 to 45 high" in sizes
    assert "1 blank, 1 tiny, 1 dark, 1 elongated" in odd


def test_a_sample_corrects_what_a_reduced_decode_blurs():
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 128, (1000, 16, 16, 3)) + np.arange(1000)[:, None, None, None] // 8
    small = pixels.reshape(-1, 2, 8, 2, 8, 3).mean((2, 4))
    measured = np.hstack([np.full((1000, 2), 16), small.mean((1, 2)), small.std((1, 2))]).astype(np.float32)
    rows = pa.table({SOURCE: [b"x"] * 1000, MEASURED: pa.FixedSizeListArray.from_arrays(measured.ravel(), 8)})
    found = statistics([IMAGE], {"image": list(map(png, pixels))}, rows=rows)["image"]
    assert found["channel_mean"] == pytest.approx(pixels.mean((0, 1, 2)) / 255, abs=1e-4)
    assert found["channel_std"] == pytest.approx(pixels.std((0, 1, 2)) / 255, abs=2e-3)
    assert list(picture_notes({"image": {"train": found}})) == []  # all are tiny, so none is odd
