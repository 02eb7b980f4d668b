import random
from collections import Counter

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

from transforms.errors import DataError, UsageError
from transforms.stages.fit.vocabulary import (
    BuildVocabulary,
    CountTokens,
    Vocabulary,
    VocabularyRule,
    build_vocabulary,
    read_vocabulary,
)


@pytest.mark.parametrize("order", ["sorted", "first_seen", "frequency"])
@pytest.mark.parametrize("seed", range(4))
def test_any_division_of_the_work_gives_the_plain_result(order, seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("abé\n𝄞", k=rng.randrange(4))) for _ in range(400)]
    min_count, top_k = rng.choice([1, 3]), rng.choice([None, 9])
    counts = Counter(words)
    kept = sorted((w for w in counts if counts[w] >= min_count), key=lambda w: (-counts[w], w))[:top_k]
    expected = {"sorted": sorted(kept), "first_seen": sorted(kept, key=words.index), "frequency": kept}[order]

    combiner = CountTokens()
    parts = [combiner.create_accumulator() for _ in range(3)]
    for start in rng.sample(range(0, 400, 4), 100):
        table = pa.table({"token": words[start : start + 4], "first": range(start, start + 4)})
        combiner.add_input(rng.choice(parts), table)
    merged = combiner.extract_output(combiner.merge_accumulators(parts))
    assert build_vocabulary(merged, VocabularyRule(order, min_count, top_k)).tokens == expected


def test_transform_gives_one_vocabulary_or_none():
    with beam.Pipeline("FnApiRunner") as pipeline:
        tables = pipeline | beam.Create([["b", None], ["a", "b"]]) | beam.Map(lambda t: pa.table({"token": t}))
        assert_that(tables | BuildVocabulary(unknown=True), equal_to([Vocabulary([None, "a", "b"])]))
        assert_that(tables | beam.Filter(lambda _: False) | "Empty" >> BuildVocabulary(), equal_to([]), label="None")


def test_unknown_tokens():
    tokens = pa.array(["b", "x", None])
    assert Vocabulary(["a", "b"]).ids(tokens).tolist() == [1, -1, -1]
    assert Vocabulary(["b", "a", None]).ids(tokens).tolist() == [0, 2, 2]
    assert Vocabulary([]).ids(tokens).tolist() == [-1, -1, -1]


def test_reading_checks_the_file(tmp_path):
    (tmp_path / "vocab").mkdir()
    for field, text in {"good": '[null, "a"]', "twice": '["a", "a"]', "numbers": "[1]", "cut": '["a'}.items():
        (tmp_path / "vocab" / f"{field}.json").write_text(text)
    assert read_vocabulary(str(tmp_path), "good").tokens == [None, "a"]
    for field in ("twice", "numbers", "cut"):
        with pytest.raises(DataError, match=field):
            read_vocabulary(str(tmp_path), field)
    with pytest.raises(UsageError, match="no vocabulary for 'other'"):
        read_vocabulary(str(tmp_path), "other")


def test_tokens_that_look_alike_are_found():
    assert Vocabulary([None, "café", "cafe", "the\u0301", "a\xa0b"]).lookalikes() is None
    assert Vocabulary(["cafe\u0301", "café"]).lookalikes() == ("café", "cafe\u0301")
    assert Vocabulary(["a b", "a\xa0b"]).lookalikes() == ("a b", "a\xa0b")
