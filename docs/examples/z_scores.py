"""Your own `preprocessing_fn` over a MovieLens data set.

python z_scores.py DATASET OUTPUT
"""

import sys
import tempfile

import apache_beam as beam
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from transforms import ReadDataset, StoredDataset, WriteDataset, preprocess_splits


def preprocessing_fn(inputs):
    kept = {name: inputs[name] for name in ("user_index", "movie_index", "title", "genres", "rating")}
    return kept | {"rating_z": tft.scale_to_z_score(inputs["rating"])}


if __name__ == "__main__":
    source, output = sys.argv[1:]
    dataset = StoredDataset(source)
    with tempfile.TemporaryDirectory() as scratch, beam.Pipeline("FnApiRunner") as pipeline:
        splits = {name: pipeline | ReadDataset(source, name) for name in dataset.counts}
        tables, schema, transform_fn = preprocess_splits(splits, preprocessing_fn, dataset.schema, scratch)
        tables | WriteDataset(f"{output}/data", schema)
        transform_fn | tft_beam.WriteTransformFn(f"{output}/transform")
