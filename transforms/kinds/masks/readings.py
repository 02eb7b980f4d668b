"""Checks that one way of reading explains all the masks of an input."""

import itertools
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...core.escaping import name_text
from ...errors import DataError, stop
from .classes import IGNORE, Classes
from .ids import Reading
from .shades import GREY
from .two_level import HALF

_NAMED = 10  # masks in a message
_NUMBERS = pa.list_(pa.int64())
_FIELDS = [pa.string(), pa.bool_(), pa.int64(), pa.int64(), pa.string(), pa.bool_(), pa.bool_(), _NUMBERS, _NUMBERS]
_TYPE = pa.list_(pa.struct([("source", pa.binary()), *zip(Reading._fields, _FIELDS, strict=True)]))


def readings_column(readings: Sequence[Sequence[tuple[bytes, Reading]]]) -> pa.Array:
    """For each example, the name and the Reading of each of its mask files."""
    return pa.array([[(source, *reading) for source, reading in files] for files in readings], _TYPE)


class Readings(NamedTuple):
    counts: Counter[str]  # masks, by what is true of them; see `of`
    first: dict[str, list[bytes]]  # a few of each, by name
    rounded: int  # pixels
    unknown: Counter[bytes]  # pixels, by mask file
    strays: Counter[str]  # masks, by the unknown colour or value that fills areas of them
    values: set[int]
    legend: set[int]

    @staticmethod
    def of(column: pa.ChunkedArray) -> "Readings":
        masks = pa.Table.from_struct_array(pc.list_flatten(column).combine_chunks())
        soft = pc.equal(masks["look"], "soft")
        tests = {
            "soft": soft,
            "other": pc.equal(masks["look"], "other"),
            "cut": masks["is_cut"],
            "white": pc.or_(pc.and_not(masks["is_cut"], soft), masks["has_only_255"]),  # of only 0 and 255
            "255": masks["has_255"],
            "stray": masks["stray"].is_valid(),
        }
        sources = {name: masks["source"].filter(test).to_pylist() for name, test in tests.items()}
        flawed = masks.filter(pc.greater(masks["unknown"], 0))
        return Readings(
            Counter({name: len(found) for name, found in sources.items()}),
            {name: sorted(found)[:_NAMED] for name, found in sources.items()},
            pc.sum(masks["rounded"]).as_py() or 0,
            Counter(dict(zip(flawed["source"].to_pylist(), flawed["unknown"].to_pylist(), strict=True))),
            Counter(masks["stray"].drop_null().to_pylist()),
            *(set(pc.list_flatten(masks[name]).unique().to_pylist()) for name in ("values", "legend")),
        )

    @staticmethod
    def merge(parts: "Sequence[Readings]") -> "Readings":
        return Readings(
            sum((part.counts for part in parts), Counter()),
            {name: sorted(source for part in parts for source in part.first[name])[:_NAMED] for name in parts[0].first},
            sum(part.rounded for part in parts),
            sum((part.unknown for part in parts), Counter()),
            sum((part.strays for part in parts), Counter()),
            set().union(*(part.values for part in parts)),
            set().union(*(part.legend for part in parts)),
        )

    def check(self, classes: Classes, seen: set[int]) -> None:
        """Raises DataError unless the masks agree with each other and with the classes. `seen` are the stored ids."""
        self._check_palettes()
        if not classes.names and not classes.are_ids:
            self._check_grey_levels(classes)
        if classes.white is None:
            self._check_black_and_white(classes)
        self._check_first_value(classes)
        self._check_absent_classes(classes, seen)

    def _check_palettes(self) -> None:
        """PNG optimisers number each file's colours afresh, and the indices are then no classes."""
        by_index = Counter(entry & 0xFF for entry in self.legend)
        if self._has_only_greys() and max(by_index.values(), default=0) > 1:
            greys = _listed({entry >> 8 & 0xFF for entry in self.legend})
            cause = "the masks' palettes disagree: one index has different grey levels in different masks."
            raise stop(cause, {f"--mask-values {greys}": "each grey level is a class"})
        for first, second in itertools.pairwise(sorted(self.legend)):
            if first >> 8 == second >> 8 and by_index[first & 0xFF] + by_index[second & 0xFF] > 2:
                raise DataError(
                    f"the masks' palettes disagree: the colour {tuple((first >> 8).to_bytes(3))} has index "
                    f"{first & 0xFF} in one and {second & 0xFF} in another. "
                    "Give a --class-file with each class's colour."
                )

    def _check_grey_levels(self, classes: Classes) -> None:
        """Levels that were spread out to be visible, such as 0, 128 and 255, are no ids."""
        levels = sorted(self.values - {classes.void})
        if not levels or not self._has_only_greys():
            return
        gaps = [second - first for first, second in itertools.pairwise(levels)]
        is_sparse = levels[-1] >= 36 and len(levels) * 8 < levels[-1]
        if not is_sparse and not (len(gaps) > 1 and min(gaps) >= 10):
            return
        values = self.values | ({0, IGNORE} if self.counts["cut"] else set())
        choices = {f"--mask-values {_listed(values)}": f"each of these {len(values)} levels is a class"}
        if IGNORE in values and classes.void_value is None:
            choices[f"--mask-values {_listed(values - {IGNORE})} --void 255"] = "the same, but 255 is void"
        choices["--mask-values ids"] = "they are ids, and the classes between them are absent"
        raise stop(
            f"the masks hold the grey levels {_listed(values)}. As ids, they make {levels[-1] + 1} classes.", choices
        )

    def _check_black_and_white(self, classes: Classes) -> None:
        if not self.counts["other"]:
            return
        others = f"{self.counts['other']:,} (such as {name_text(self.first['other'][0])})"
        if self.counts["soft"]:
            cause = f"{self._some('soft')} look black and white with soft edges, but {others} hold other values."
            raise stop(
                cause,
                {
                    "--white-class 1": "white is class 1 in these masks, and the others hold class ids",
                    f"--mask-threshold {HALF}": "every mask shows one bright object; darker pixels are background",
                    "--mask-values ids": "every mask holds class ids",
                },
            )
        if self.counts["white"]:
            raise stop(
                f"{self._some('white')} hold only 0 and 255. As void, their 255 would show no object.",
                {
                    "--white-class 1": "255 is class 1 in these masks, and void in the others",
                    "--void 255": "255 is void in every mask",
                },
            )

    def _check_first_value(self, classes: Classes) -> None:
        """With three names and the values 0 to 3, the names may start at 1, or 3 may be void."""
        count = len(classes.names)
        if not classes.colours and classes.values == tuple(range(count)) and f"the value {count}" in self.strays:
            raise stop(
                f"the {count} listed classes have the values 0 to {count - 1}, but masks also have areas of {count}.",
                {
                    f"--mask-values {_listed(set(range(1, count + 1)))} --void 0": "the classes start at 1",
                    f"--void {count}": f"{count} marks pixels without a class",
                },
            )

    def _check_absent_classes(self, classes: Classes, seen: set[int]) -> None:
        """A listed class without any pixel, beside areas that became void, is most likely listed wrongly."""
        absent = [name for id_, name in enumerate(classes.names) if id_ not in seen and id_ != classes.void]
        if not absent or classes.accepts_unknown:
            return
        if self.strays:
            stray = min(self.strays, key=lambda name: (-self.strays[name], name))
            found = f"{self._some('stray')} have areas that match no class, chiefly {stray}"
        elif self.counts["255"] and absent == [classes.names[-1]]:
            found = f"{self._some('255')} have the value 255, which is not listed"
        else:
            return
        names = ", ".join(absent[:_NAMED]) + ", ..." * (len(absent) > _NAMED)
        void = classes.names[classes.void] if classes.void < len(classes.names) else str(classes.void)
        cause = (
            f"no mask has the listed class {names}, while {found}. Those pixels would all become void. "
            "If they belong to that class, correct its line in the class file."
        )
        if classes.void_value is not None and classes.void_value not in classes.values:  # --void is in use already
            raise DataError(f"{cause} If they have no class, take the absent classes out of the file.")
        raise stop(cause, {f"--void {shlex.quote(void)}": "those pixels have no class"})

    def _has_only_greys(self) -> bool:
        return all(entry >> 8 == (entry >> 8 & 0xFF) * GREY for entry in self.legend)

    def _some(self, name: str) -> str:
        names = ", ".join(map(name_text, self.first[name])) + ", ..." * (self.counts[name] > _NAMED)
        return f"{self.counts[name]:,} of the masks ({names})"


def _listed(values: set[int]) -> str:
    return ",".join(map(str, sorted(values)))
