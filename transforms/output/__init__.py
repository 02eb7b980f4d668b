"""The files of a data set: records, manifest and TFDS files, and the folder that they are published in."""
