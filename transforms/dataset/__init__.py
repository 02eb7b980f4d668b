"""The stored form of a data set: records, manifest, TFDS files, report and readers."""
