"""Turns what was confirmed into sets of copies, joined groups and copies to drop, and marks the examples with them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.split_spec import TRAIN
from ...hashing import combine, hash_column
from .candidates import SIBLINGS
from .confirm import AREA, BYTES, IS_BLANK, MODEL, PIXELS
from .sets import connected, distinct_counts, first_with_same

_MOST_JOINED = 10  # a picture in more groups, such as a cover sheet, says nothing about them


class Renaming(NamedTuple):
    """Hashes that become others. All the rest stay as they are."""

    old: np.ndarray  # sorted
    new: np.ndarray

    def apply(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The new hashes, and which of them are listed here."""
        if not len(self.old):
            return hashes, np.zeros(len(hashes), bool)
        places = np.minimum(np.searchsorted(self.old, hashes), len(self.old) - 1)
        is_listed = self.old[places] == hashes
        return np.where(is_listed, self.new[places], hashes), is_listed


_NONE = np.empty(0, np.uint64)


class Links(NamedTuple):
    """A set has the lowest hash of its members, so it goes where one of them would have gone alone."""

    sets: Renaming = Renaming(_NONE, _NONE)  # of contents
    groups: Renaming = Renaming(_NONE, _NONE)
    dropped: np.ndarray = _NONE  # sorted `_file_hashes`

    def columns(self, examples: pa.Table) -> dict[str, np.ndarray | pa.Array]:
        sets, is_linked = self.sets.apply(col.numbers(examples, col.CONTENT))
        joined = self.groups.apply(_groups(examples, sets))[0]
        added = {col.COPY_SET: sets, col.JOINED: joined, col.REPEATED: is_linked}
        if len(self.dropped):
            is_dropped = Renaming(self.dropped, self.dropped).apply(_file_hashes(examples))[1]
            added[col.SKIP] = pc.if_else(is_dropped, col.LEFT_OUT, col.optional(examples, col.SKIP, pa.string()))
        return added


def link_examples(found: pa.Table, drop: bool) -> Links:
    """From all the tables of `confirm_copies`. An example may be in several."""
    contents, nodes = np.unique(col.numbers(found, col.CONTENT), return_inverse=True)
    models = np.searchsorted(contents, col.numbers(found, MODEL))
    equals, siblings = (nodes[_first_sharing(col.numbers(found, name))] for name in (PIXELS, SIBLINGS))
    copies = connected(len(contents), np.tile(nodes, 2), np.concatenate([models, equals]))
    families = connected(len(contents), np.tile(nodes, 2), np.concatenate([copies[nodes], siblings]))
    links = Links(Renaming(contents, contents[families]))
    is_dropped = np.zeros(len(found), bool)
    if drop:
        files = _file_hashes(found)
        is_dropped = _choose_drops(found, files, copies[nodes], families[nodes])
        links = links._replace(dropped=np.unique(files[is_dropped]))
    if col.GROUP in found.column_names:
        is_telling = ~is_dropped & ~col.numbers(found, IS_BLANK)
        groups = _groups(found, contents[families[nodes]])
        links = links._replace(groups=_join_groups(groups[is_telling], families[nodes][is_telling]))
    return links


def _groups(examples: pa.Table, sets: np.ndarray) -> np.ndarray:
    """For an example without a group, its set stands in."""
    return pc.coalesce(col.optional(examples, col.GROUP, pa.uint64()), pa.array(sets)).to_numpy()


def _first_sharing(hashes: np.ndarray) -> np.ndarray:
    """For each row, the first with the same hash. A hash of 0 is shared with no other."""
    return np.where(hashes == 0, np.arange(len(hashes)), first_with_same(hashes))


def _file_hashes(examples: pa.Table) -> np.ndarray:
    """An id is not enough: two inputs may have the same file under the same name."""
    return combine(col.numbers(examples, col.ID), hash_column(examples[col.SOURCE]))


def _choose_drops(found: pa.Table, files: np.ndarray, copies: np.ndarray, families: np.ndarray) -> np.ndarray:
    """Keeps the largest of each set, from `test` or at least outside `train` if it can.

    Roboflow's siblings are different pictures, so they are dropped only from `train`, for one that is held out.
    """
    given = found[col.GIVEN].fill_null(TRAIN)
    is_held_out = pc.not_equal(given, TRAIN).to_numpy()
    names = pc.rank(found[col.SOURCE], tiebreaker="dense").to_numpy()
    preferences = pc.not_equal(given, "test").to_numpy(), ~is_held_out
    order = np.lexsort((files, names, -col.numbers(found, BYTES), -col.numbers(found, AREA), *preferences))
    is_dropped = np.empty(len(found), bool)
    is_dropped[order] = files[order] != files[order][first_with_same(copies[order])]
    return is_dropped | (~is_held_out & np.isin(families, families[is_held_out]))


def _join_groups(hashes: np.ndarray, sets: np.ndarray) -> Renaming:
    groups, nodes = np.unique(hashes, return_inverse=True)
    joins = distinct_counts(sets, nodes) <= _MOST_JOINED
    return Renaming(groups, groups[connected(len(groups), nodes[joins], nodes[first_with_same(sets)][joins])])
