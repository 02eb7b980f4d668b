import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.tables import k_core
from transforms.core.batch import INLINE
from transforms.kinds.tables.features.keys import integer_keys
from transforms.stages import k_core as stage


def core_of(frame, least):
    """The rows that remain, and how many times all rows were read after the first count."""
    columns, reads = [frame[name].to_numpy() for name in least], []
    batches = list(zip(*(np.array_split(column, 3) for column in columns), strict=True))
    counted = stage.Survey.merge([stage.Survey.of(batch, None, INLINE) for batch in batches], INLINE)
    first = stage.peel(counted, list(least.values()), None)
    core = stage.settle(first, list(least.values()), lambda: reads.append(1) or batches, INLINE)
    kept = frame[(core.positions(columns) >= 0).all(0)]
    assert (core.rows, core.found) == (len(kept), len(frame))
    return kept, len(reads)


@pytest.mark.parametrize("held_rows", [0, 60, 10**6])
@pytest.mark.parametrize("seed", range(8))
def test_the_core_equals_pandas_however_few_rows_are_held(seed, held_rows, monkeypatch):
    monkeypatch.setattr(stage, "_HELD_ROWS", held_rows)
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: (random.pareto(0.8, 600) * 20).astype(np.int64) - 5 for name in "abc"})
    least = {name: int(random.integers(1, 5)) for name in "abc"[: 1 + seed % 3]}
    assert core_of(frame, least)[0].equals(k_core(frame, **least))


def test_a_long_cascade_needs_one_more_reading():
    chain = pd.DataFrame({"user": np.arange(2000) // 2, "item": (np.arange(2000) + 1) // 2})
    square = pd.DataFrame({"user": [-1, -1, -2, -2], "item": [-1, -2, -1, -2]})
    kept, reads = core_of(pd.concat([chain, square], ignore_index=True), {"user": 2, "item": 2})
    assert (kept.to_numpy().tolist(), reads) == (square.to_numpy().tolist(), 1)


def test_texts_have_equal_keys_only_if_they_are_equal():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(["a", "é", "\x01"], random.integers(9))).replace("\x01", "\0") for _ in range(4000)]
    keys = np.concatenate([integer_keys(pa.array(texts)[start : start + 2000]) for start in (0, 2000)]).tolist()
    assert len(set(zip(texts, keys, strict=True))) == len(set(texts)) == len(set(keys))
