import collections
import itertools

import numpy as np
import pytest

from transforms.kinds.tables.features.negatives import Unseen


@pytest.mark.parametrize("seed", range(6))
def test_negatives_are_distinct_unseen_and_as_many_as_there_are(seed):
    random = np.random.default_rng(seed)
    weights = random.choice([0, 1, 1, 3, 10**6], 12)
    users, items = random.integers(0, 30, 250), random.integers(-1, 12, 250)
    drawn = Unseen(weights, users, items).draw(users, np.arange(250), 5).to_pylist()
    for user, own in zip(users, drawn, strict=True):
        unseen = set(np.flatnonzero(weights)) - set(items[users == user])
        assert set(own) <= unseen
        assert len(set(own)) == len(own) == min(5, len(unseen))


def test_each_draw_goes_by_the_weights_that_are_left():
    weights, rows = np.array([0, 5, 9, 1, 2, 4]), 60_000
    unseen = Unseen(weights, np.array([0, 1]), np.array([4, 2]))
    found = collections.Counter(map(tuple, unseen.draw(np.ones(rows, int), np.arange(rows), 3).to_pylist()))
    for drawn in itertools.permutations([1, 3, 4, 5], 3):
        own = weights[list(drawn)]
        assert found[drawn] / rows == pytest.approx(np.prod(own / (12 - own.cumsum() + own)), abs=0.005)
