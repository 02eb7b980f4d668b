"""A split as a `tf.data.Dataset`."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ... import storage
from ...errors import UsageError
from .records import Damaged, starts_with_record
from .stored import StoredDataset

try:
    import tensorflow as tf
except ModuleNotFoundError as error:
    raise UsageError(
        f"`load` needs TensorFlow ({error}). Run `pip install tensorflow`, or use `beam_jobs.Reader`, which does not."
    ) from None

from .tf_parsing import Parsing

_FILES_AT_ONCE = 8
_BATCHES_AHEAD = 2
_CHUNK_RECORDS, _CHUNK_BYTES = 1024, 4 << 20
_SHUFFLE_RECORDS, _SHUFFLE_BYTES = 10_000, 256 << 20
_GZIP_RATIO = 10  # a guess on the safe side, for sizing buffers


class _Part(NamedTuple):
    """The records of one shard that one host reads."""

    shard: dict[str, Any]
    skip: int
    take: int


def load(
    path: str | os.PathLike[str],
    split: str = "train",
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    epochs: int | None = 1,
    seed: int | None = None,
    drop_remainder: bool = False,
    features: Iterable[str] | None = None,
    decode: bool = True,
    pad: bool | None = None,
    image_size: tuple[int, int] | None = None,
    host: int = 0,
    hosts: int = 1,
) -> "tf.data.Dataset":
    """Parsed, decoded records as dicts of tensors, with static shapes and a known cardinality.

    batch_size      By default records come one by one. A batch never spans two epochs.
    shuffle, seed   A new order in each epoch; with a seed, the same orders in each run.
    epochs          None repeats for ever.
    drop_remainder  Leaves out an epoch's last, short batch, and gives all hosts the same number of batches.
    features        The features to read; by default all.
    decode          Whether images, masks and raw arrays become tensors of numbers. If not, they stay bytes.
    pad             Whether what varies in size is padded, or comes as a RaggedTensor. By default only stacks of rows
                    are padded.
    image_size      (height, width) to resize images and masks to.
    host, hosts     Reads part number `host` of `hosts` disjoint parts.
    """
    for name, value in (("batch_size", batch_size), ("epochs", epochs), ("hosts", hosts)):
        if value is not None and value < 1:
            raise UsageError(f"{name} must be 1 or more, not {value}")
    if not 0 <= host < hosts:
        raise UsageError(f"host must be from 0 to {hosts - 1}, not {host}")
    dataset = StoredDataset(path)
    shards = dataset.shards(split)
    parsing = Parsing(dataset.features(features), decode, pad, image_size)
    total = dataset.counts[split] - (dataset.counts[split] % hosts if drop_remainder else 0)
    start, end = total * host // hosts, total * (host + 1) // hosts
    count = end - start
    if count < (batch_size if batch_size and drop_remainder else 1):
        raise UsageError(f"{split} has {dataset.counts[split]:,} examples: too few for a whole batch on each host")

    stored_bytes = sum(shard["bytes"] for shard in shards) * (_GZIP_RATIO if dataset.compression else 1)
    record_bytes = max(1, stored_bytes // dataset.counts[split])
    chunk = max(1, min(batch_size or _CHUNK_RECORDS, _CHUNK_BYTES // record_bytes))
    # The shards were shuffled when they were written, so a modest buffer is enough to vary the epochs.
    buffer = min(_SHUFFLE_RECORDS, max(1, _SHUFFLE_BYTES // record_bytes)) if shuffle else 0
    chunks = _chunks(dataset, list(_parts(shards, start, end)), chunk, buffer, seed)
    examples = parsing.apply(chunks, batch_size, drop_remainder)
    steps = count // (batch_size or 1) if drop_remainder else -(-count // (batch_size or 1))
    examples = examples.apply(tf.data.experimental.assert_cardinality(steps))
    examples = examples if epochs == 1 else examples.repeat(epochs)
    # The tuner often holds up the end of an epoch, by as much as the epoch took, until its timer next fires.
    options = tf.data.Options()
    options.autotune.enabled = False
    return (examples.prefetch(_BATCHES_AHEAD) if batch_size else examples).with_options(options)


def _parts(shards: list[dict[str, Any]], start: int, end: int) -> Iterator[_Part]:
    first = 0
    for shard in shards:
        skip, stop = max(0, start - first), min(shard["examples"], end - first)
        if skip < stop:
            yield _Part(shard, skip, stop - skip)
        first += shard["examples"]


def _chunks(dataset: StoredDataset, parts: list[_Part], chunk: int, buffer: int, seed: int | None) -> "tf.data.Dataset":
    """Vectors of serialized records, shuffled if there is a `buffer`.

    Each file's thread shuffles on its own: handing a small record to another thread costs more than reading it.
    """
    paths = [dataset.path(part.shard["path"]) for part in parts]
    # Once TensorFlow reads, errors are its own. So find now what can be found without reading every byte.
    dataset.check_sizes(part.shard["path"] for part in parts)
    for path in paths if storage.is_local(dataset.folder) else ():
        if not starts_with_record(path, dataset.compression):
            raise Damaged(path, "it does not start with a record")
    is_whole = all(part.take == part.shard["examples"] for part in parts)
    scheme = "" if storage.is_local(dataset.folder) else dataset.folder.partition("://")[0]
    at_once = min(len(parts), _FILES_AT_ONCE)

    def through_storage(number: int) -> Iterator[list[bytes]]:
        remaining = dataset.records_of(parts[number].shard)
        while some := list(itertools.islice(remaining, chunk)):
            yield some

    @tf.autograph.experimental.do_not_convert
    def read(file: Any, file_seed: Any) -> "tf.data.Dataset":
        number, path, skip, take = file
        if scheme in tf.io.gfile.get_registered_schemes():
            records = tf.data.TFRecordDataset(path, "GZIP" if dataset.compression else "")
        else:  # TensorFlow alone cannot read s3://
            spec = tf.TensorSpec([None], tf.string)
            records = tf.data.Dataset.from_generator(through_storage, output_signature=spec, args=(number,)).unbatch()
        records = records if is_whole else records.skip(skip).take(take)
        # TensorFlow cannot combine a tensor seed with a global seed of 0. This changes it for this function alone.
        tf.compat.v1.get_default_graph().seed = None
        return (records.shuffle(max(2, buffer // at_once), file_seed) if buffer else records).batch(chunk)

    bounds = [tf.constant([part[field] for part in parts], tf.int64) for field in (1, 2)]
    files = tf.data.Dataset.from_tensor_slices((tf.range(len(parts)), [os.fsencode(path) for path in paths], *bounds))
    files = files.shuffle(len(parts), seed) if buffer else files
    seeded = tf.data.Dataset.zip(files, tf.data.Dataset.random(seed, rerandomize_each_iteration=True))
    return seeded.interleave(read, at_once, num_parallel_calls=at_once)
