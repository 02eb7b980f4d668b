"""Trains a small Keras classifier on the output of `shardwright demo`, or of any `images` job with classes.

python docs/examples/train_classifier.py shardwright-demo/dataset
"""

import sys

import keras

import beam_jobs

SIZE = (32, 32)


def train(path: str, epochs: int = 15) -> float:
    """Gives the accuracy on the test split."""

    def batches(split: str, shuffle: bool):
        records = beam_jobs.load(path, split, batch_size=32, shuffle=shuffle, seed=0, image_size=SIZE)
        return records.map(lambda batch: (batch["image"], batch["label_id"]))

    keras.utils.set_random_seed(0)
    classes = beam_jobs.Reader(path).vocabulary("label_id")
    model = keras.Sequential(
        [
            keras.Input((*SIZE, 3)),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Conv2D(16, 5, strides=2, activation="relu"),
            keras.layers.Conv2D(32, 5, activation="relu"),
            keras.layers.GlobalMaxPooling2D(),
            keras.layers.Dense(len(classes), activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(batches("train", shuffle=True), epochs=epochs, verbose=2)
    return model.evaluate(batches("test", shuffle=False), verbose=0)[1]


if __name__ == "__main__":
    print(f"test accuracy: {train(sys.argv[1]):.3f}")
