"""Trains a model that predicts a user's next movie from the last ones.

shardwright movielens --input ml-latest-small --output DATASET --k-core 5 --history 20 --split test=last:1 --ties file
python docs/examples/train_next_movie.py DATASET
"""

import sys

import keras
import numpy as np
from keras import ops

import beam_jobs

LENGTH, FACTORS, SHOWN, DECAY = 20, 64, 10, 0.8


def train(path: str, epochs: int = 4) -> tuple[float, float]:
    """Gives the share of test rows whose movie is among the top 10, for the model and for the most popular movies."""

    def rows(split: str) -> tuple[np.ndarray, np.ndarray]:
        records = beam_jobs.Reader(path, split, features=["history", "movie_index"])
        padded = [(np.pad(row["history"], (LENGTH - len(row["history"]), 0)), row["movie_index"]) for row in records]
        histories, movies = zip(*padded, strict=True)
        return np.array(histories), np.array(movies)

    keras.utils.set_random_seed(0)
    (histories, movies), (test_histories, test_movies) = rows("train"), rows("test")
    size = len(beam_jobs.Reader(path).vocabulary("history"))
    popularity = np.log1p(np.bincount(movies, minlength=size))

    history = keras.Input((LENGTH,), dtype="int64")
    recency = (DECAY ** np.arange(LENGTH)[::-1, None]).astype("float32")  # the newest movie is the last
    taste = keras.layers.Dropout(0.3)(ops.sum(keras.layers.Embedding(size, FACTORS)(history) * recency, axis=1))
    model = keras.Model(history, keras.layers.Dense(size)(taste))
    model.compile(keras.optimizers.Adam(0.005), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(histories, movies, batch_size=512, epochs=epochs, verbose=2)

    def hit_rate(scores: np.ndarray) -> float:
        np.put_along_axis(scores, test_histories, -np.inf, axis=1)  # nobody rates a movie twice
        return float((np.argsort(-scores)[:, :SHOWN] == test_movies[:, None]).any(axis=1).mean())

    return hit_rate(model.predict(test_histories, verbose=0)), hit_rate(np.tile(popularity, (len(test_movies), 1)))


if __name__ == "__main__":
    print("hit rate in the top ten: {:.3f}, against {:.3f} for popularity".format(*train(sys.argv[1])))
