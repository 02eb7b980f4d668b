"""Picks the examples that may have a copy, and cuts them into clusters that one worker can compare."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.regroup import split_by_key
from ...hashing import hash_column
from .neighbours import Pairs, Pictures, close_pairs, regions
from .sets import connected, first_with_same
from .signature import NOT_DECODED

SIBLINGS = "siblings"  # uint64: a hash of the name that Roboflow's versions of one picture share, or 0
CLUSTER = "cluster"  # int64: the examples whose pixels are compared with each other
_WIDTH, _HEIGHT = "width", "height"
_ROBOFLOW = r"(?:(?P<folder>[^/]*)/)?(?P<name>[^/]+?)\.rf\.[0-9A-Za-z]{6}[^/]*$"
_LARGEST_CLUSTER = 128
_TASK_BYTES, _TASK_FILES = 8 << 20, 1024


def pictures_of(table: pa.Table) -> Pictures:
    sizes = np.stack([col.numbers(table, _WIDTH), col.numbers(table, _HEIGHT)], 1)
    return Pictures(col.matrix(table, col.SIGNATURE), sizes)


def partition_examples(examples: pa.Table, count: int, for_dropping: bool) -> tuple[pa.Table, np.ndarray]:
    """What the search needs of the examples, and one of `count` partitions for each row. Some rows go to several."""
    table = col.only(examples, col.CONTENT, col.GROUP, col.SIGNATURE, col.ORIGINAL)
    sizes = col.matrix(examples, col.MEASURED)[:, :2].astype(np.int32)
    added = {_WIDTH: sizes[:, 0], _HEIGHT: sizes[:, 1], SIBLINGS: _siblings(examples)}
    if for_dropping:
        added |= {col.ID: examples[col.ID], col.SOURCE: examples[col.SOURCE]}
        added[col.GIVEN] = col.optional(examples, col.GIVEN, pa.string()).cast(pa.string())
    for name, values in added.items():
        table = col.with_column(table, name, values)
    if count == 1:
        return table, np.zeros(len(table), np.uint8)
    signatures = col.matrix(table, col.SIGNATURE)
    decoded, named = np.flatnonzero(signatures[:, -1] != NOT_DECODED), np.flatnonzero(added[SIBLINGS])
    others = np.flatnonzero(signatures[:, -1] == NOT_DECODED)
    parts = [(decoded[rows], hashes) for rows, hashes in regions(signatures[decoded, :3])]
    parts += [(named, added[SIBLINGS][named]), (others, col.numbers(table, col.CONTENT)[others])]
    pairs = np.sort(np.concatenate([rows * count + (keys % np.uint64(count)).astype(np.int64) for rows, keys in parts]))
    rows, partitions = np.divmod(pairs[col.run_starts(pairs)], count)
    return (table if len(rows) == len(table) else table.take(rows)), partitions


def find_candidates(partition: pa.Table) -> Iterator[pa.Table]:
    """Tables with a CLUSTER column, whose pixels are to be compared; and one of equal files and siblings, without."""
    contents, siblings = col.numbers(partition, col.CONTENT), col.numbers(partition, SIBLINGS)
    order = np.argsort(contents)  # the rows arrive in no set order
    is_first = col.run_starts(contents[order])
    is_linked = siblings != 0
    is_linked[order[~is_first | np.append(~is_first[1:], False)]] = True
    if is_linked.any():
        yield partition.filter(is_linked)
    pictures, rows = pictures_of(partition), order[is_first]
    rows = rows[pictures.signatures[rows, -1] != NOT_DECODED]
    pairs = close_pairs(pictures.take(rows))
    if not len(pairs.firsts):
        return
    places, clusters = _clusters(len(rows), pairs)
    table = partition.take(rows[places]).append_column(CLUSTER, pa.array(clusters))
    costs = np.maximum(col.one_array(table[col.ORIGINAL]).field("length").to_numpy(), _TASK_BYTES // _TASK_FILES)
    tasks = (np.cumsum(costs) - costs) // _TASK_BYTES
    yield from split_by_key(table, tasks[first_with_same(clusters)]).values()


def _clusters(count: int, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that have a pair, sorted by cluster, and the cluster of each.

    A crowd, such as a fixed camera's frames, is cut so that each node stays with its nearest, and then by size.
    """
    sets = connected(count, pairs.firsts, pairs.seconds)
    crowding = np.bincount(sets, minlength=count)[sets]
    if crowding.max() > _LARGEST_CLUSTER:
        nearest = np.full(count, np.inf, np.float32)
        for nodes in pairs[:2]:
            np.minimum.at(nearest, nodes, pairs.distances)
        is_kept = pairs.distances == nearest[pairs.firsts]
        is_kept |= pairs.distances == nearest[pairs.seconds]
        is_kept |= crowding[pairs.firsts] <= _LARGEST_CLUSTER
        sets = connected(count, pairs.firsts[is_kept], pairs.seconds[is_kept])
    places = np.flatnonzero(crowding > 1)
    places = places[np.argsort(sets[places], kind="stable")]
    within = np.arange(len(places)) - first_with_same(sets[places])
    return places, np.cumsum(within % _LARGEST_CLUSTER == 0)


def _siblings(examples: pa.Table) -> np.ndarray:
    """Files of one name in two class folders are two pictures."""
    keys = col.one_array(examples["key"]).cast(pa.binary())
    hashes = np.zeros(len(keys), np.uint64)
    if len(rows := np.flatnonzero(pc.match_substring_regex(keys, r"\.rf\.").to_numpy(zero_copy_only=False))):
        found = pc.extract_regex(keys.take(rows), _ROBOFLOW)
        folders, names = found.flatten()
        labels = col.optional(examples, col.LABEL, pa.string()).take(rows).cast(pa.string()).cast(pa.binary())
        classes = pc.if_else(pc.equal(folders, labels).fill_null(False), folders, b"")
        named = hash_column(pc.binary_join_element_wise(classes, names, b"/")) | np.uint64(1)
        hashes[rows] = np.where(found.is_valid().to_numpy(zero_copy_only=False), named, 0)
    return hashes
