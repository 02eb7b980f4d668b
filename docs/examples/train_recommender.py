"""Trains a small rating predictor on the output of `shardwright movielens`.

python docs/examples/train_recommender.py DATASET
"""

import sys

import keras
import numpy as np

import beam_jobs

INPUTS = ("user_index", "movie_index", "genres")
FACTORS = 16


def train(path: str, epochs: int = 5) -> tuple[float, float]:
    """Gives the test split's root mean squared error, for the model and for always guessing the mean rating."""

    def batches(split: str, shuffle: bool):
        records = beam_jobs.load(path, split, batch_size=256, shuffle=shuffle, seed=0, features=[*INPUTS, "rating"])
        return records.map(lambda batch: ({name: batch[name] for name in INPUTS}, batch["rating"]))

    def ratings(split: str) -> np.ndarray:
        return np.concatenate([rating for _, rating in batches(split, shuffle=False)])

    keras.utils.set_random_seed(0)
    reader, mean = beam_jobs.Reader(path), float(ratings("train").mean())
    users, movies, genres = (len(reader.vocabulary(name)) for name in INPUTS)
    user, movie = (keras.Input((), dtype="int64", name=name) for name in INPUTS[:2])
    genre = keras.Input((genres,), name="genres")

    taste = keras.layers.Embedding(users, FACTORS)(user)
    traits = keras.layers.Embedding(movies, FACTORS)(movie) + keras.layers.Dense(FACTORS)(genre)
    biases = keras.layers.Embedding(users, 1)(user) + keras.layers.Embedding(movies, 1)(movie)
    rating = mean + biases + keras.layers.Dot(axes=1)([taste, traits])
    model = keras.Model(dict(zip(INPUTS, (user, movie, genre), strict=True)), rating)
    model.compile(keras.optimizers.Adam(0.001), "mse")
    model.fit(batches("train", shuffle=True), epochs=epochs, verbose=2)
    squared_error = model.evaluate(batches("test", shuffle=False), verbose=0)
    return squared_error**0.5, float(np.mean((ratings("test") - mean) ** 2)) ** 0.5


if __name__ == "__main__":
    print("test RMSE: {:.3f}, against {:.3f} for the mean rating".format(*train(sys.argv[1])))
