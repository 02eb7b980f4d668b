"""The models in docs/examples/ learn from our output."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from beam_jobs.cli.demo import draw_shapes
from tests.support import ROOT, put

pytestmark = pytest.mark.slow


def figures_from(example, dataset):
    """The numbers in the script's last line."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, ROOT / "docs/examples" / example, dataset]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert result.returncode == 0, result.stderr
    return [float(number) for number in re.findall(r"\d\.\d+", result.stdout.splitlines()[-1])]


def test_the_classifier_beats_chance_on_the_demo(build, tmp_path):
    draw_shapes(tmp_path / "shapes")
    [accuracy] = figures_from("train_classifier.py", build("images", tmp_path / "shapes"))
    assert accuracy > 0.8  # chance is a third


def test_the_recommender_learns_planted_tastes(build, tmp_path):
    random = np.random.default_rng(0)
    likes_comedy = random.choice([-1, 1], 200)
    put(
        tmp_path / "ml/movies.dat",
        "".join(f"{m}::Film {m} (1999)::{'Comedy' if m % 2 else 'War'}\n" for m in range(150)),
    )
    stars = np.rint(3 + np.outer(likes_comedy, np.arange(150) % 2 * 2 - 1) + random.normal(0, 0.3, (200, 150)))
    lines = (f"{user}::{movie}::{rating:.0f}::978300000\n" for (user, movie), rating in np.ndenumerate(stars))
    put(tmp_path / "ml/ratings.dat", "".join(lines))
    error, guessing = figures_from("train_recommender.py", build("movielens", tmp_path / "ml"))
    assert error < guessing / 2


@pytest.mark.real_data
def test_the_recommender_beats_the_mean_on_real_ratings(build, real_data):
    error, guessing = figures_from("train_recommender.py", build("movielens", real_data / "ml-latest-small"))
    assert error < 0.9 * guessing


@pytest.mark.real_data
def test_the_next_movie_model_beats_popularity(build, real_data):
    options = {"k_core": 5, "history": 20, "split": "test=last:1", "ties": "file"}
    hits, popular = figures_from("train_next_movie.py", build("movielens", real_data / "ml-latest-small", **options))
    assert hits > 1.5 * popular
