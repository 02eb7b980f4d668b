"""What zip and tar files share: the table of members, and the rules for their names, links and sizes."""

import collections
import os
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import limits
from ...errors import DataError
from ..base import is_clutter

PLAIN, BROKEN_LINK = -1, -2  # beside zip's own methods
_IRREGULAR = r"(^|/)\.\.?(/|$)|^/|//|/$|^$|\x00"
_LINKS_IN_A_ROW = 40


class Member(NamedTuple):
    """A member lies in the `length` bytes at `offset`. In a zip file these start with a header."""

    offset: int
    length: int
    size: int
    method: int = PLAIN
    packed: int = 0
    crc: int = 0
    name_hash: int = 0  # of the name as the zip directory spells it, which the header repeats


class Link(NamedTuple):
    target: bytes
    is_hard: bool  # its target is a name in the archive; a symbolic link's is relative to the link's folder


class Members(NamedTuple):
    names: list[bytes]
    rows: np.ndarray  # a Member for each name
    links: dict[int, Link]  # by row


class Allowance(NamedTuple):
    """Refuses an archive that would unpack to too much."""

    path: str
    most_bytes: int

    def check(self, size: float, count: int) -> None:
        if size > self.most_bytes:
            raise DataError(
                f"{self.path} would unpack to more than {self.most_bytes:,} bytes, the limit for an archive of its "
                f"size ({limits.EXPANSION} times as much). If you trust it, unpack it and give the folder as input."
            )
        if count > limits.ARCHIVE_MEMBERS:
            raise DataError(f"{self.path} has more than {limits.ARCHIVE_MEMBERS:,} members; unpack it, or split it")


def cut_or_damaged(path: str, detail: object) -> DataError:
    return DataError(f"{path} is cut short or damaged ({detail}). Download or copy it again.")


def as_folder(path: str, members: Members) -> tuple[bytes | None, list[bytes], np.ndarray]:
    """The archive's lone top folder, if it has one; and the name within that, and the row, of each file."""
    names, rows, links = members
    for row in np.flatnonzero(pc.match_substring_regex(pa.array(names, pa.large_binary()), _IRREGULAR)):
        names[row] = _plain_name(path, names[row])
    if links or len(set(names)) < len(names):
        found = _follow_links(path, _by_name(path, members), links)
        names = list(found)
        rows = np.vstack([rows, Member(0, 0, 0, BROKEN_LINK)])[list(found.values())]
    folders = set(folders_of(names))
    if clashes := folders.intersection(names):
        raise DataError(f"{path} has both a file and a folder named {os.fsdecode(min(clashes))!r}; pack it again")
    column = pa.array(names, pa.large_binary())
    tops = [folder for folder in folders if b"/" not in folder and not is_clutter(os.fsdecode(folder))]
    if len(tops) == 1:
        is_inside = pc.starts_with(column, tops[0] + b"/")
        if all(
            is_clutter(os.fsdecode(name).partition("/")[0]) for name in column.filter(pc.invert(is_inside)).to_pylist()
        ):
            within = pc.binary_replace_slice(column.filter(is_inside), 0, len(tops[0]) + 1, b"")
            return tops[0], within.to_pylist(), rows[np.asarray(is_inside)]
    return None, names, rows


def folders_of(names: list[bytes]) -> Iterator[bytes]:
    """Every folder on the way to one of the names, once."""
    seen = {b""}
    for folder in {name.rpartition(b"/")[0] for name in names}:
        while folder not in seen:
            seen.add(folder)
            yield folder
            folder = folder.rpartition(b"/")[0]


def _plain_name(path: str, name: bytes) -> bytes:
    """Without `./`, and without a leading slash, which tar and unzip drop too."""
    parts = [part for part in name.split(b"/") if part not in (b"", b".")]
    if not parts or b".." in parts or b"\0" in name:
        raise DataError(
            f"{path} has a member named {os.fsdecode(name)!r}, which is no path inside the archive. "
            "Pack it again from a folder that holds all of its files."
        )
    return b"/".join(parts)


def _by_name(path: str, members: Members) -> dict[bytes, int]:
    """The row of each name. A name may come twice if the archive shows that both are one file."""
    names, rows, links = members
    found: dict[bytes, int] = {}
    for row, name in enumerate(names):
        if (first := found.setdefault(name, row)) == row or any(map(is_clutter, os.fsdecode(name).split("/"))):
            continue
        one, other = Member(*rows[first]), Member(*rows[row])
        is_itself = row in links and links[row].is_hard and _target(name, links[row]) == name
        if not is_itself and (one.method == PLAIN or (one.size, one.crc) != (other.size, other.crc)):
            raise DataError(
                f"{path} has two members named {os.fsdecode(name)!r}, and unpacking would lose one. "
                "Pack it again with one of them, or unpack it and give the folder as input."
            )
    return found


def _target(name: bytes, link: Link) -> bytes:
    if link.is_hard:
        return posixpath.normpath(link.target).lstrip(b"/")
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), link.target))


def _follow_links(path: str, rows: dict[bytes, int], links: dict[int, Link]) -> dict[bytes, int]:
    """Gives each link its target's row, or -1 if it leads out of the archive or nowhere."""
    targets = {name: _target(name, links[row]) for name, row in rows.items() if row in links}

    def resolve(name: bytes) -> bytes:
        for _ in range(_LINKS_IN_A_ROW):
            link = name
            while link and link not in targets:
                link = link.rpartition(b"/")[0]
            if not link:
                break
            name = targets[link] + name[len(link) :]
        return name

    folders, found, to_folders = set(folders_of(list(rows))), dict(rows), collections.defaultdict(list)
    for name in targets:
        target = resolve(name)
        if target in folders or target == b".":
            del found[name]
            if target != b"." and not name.startswith(target + b"/"):  # as on a disk, a loop is not entered
                to_folders[target].append(name)
        else:
            found[name] = -1 if target in targets else rows.get(target, -1)
    fresh = dict(found) if to_folders else {}
    for _ in range(_LINKS_IN_A_ROW):  # a linked folder may hold a link to another
        known, fresh = fresh, {}
        for name, row in known.items():
            for folder in to_folders.keys() & folders_of([name]):
                fresh |= {link + name[len(folder) :]: row for link in to_folders[folder]}
            if len(found) + len(fresh) > limits.ARCHIVE_MEMBERS:
                raise _tangled(path)
        found |= fresh
    if fresh:
        raise _tangled(path)
    return found


def _tangled(path: str) -> DataError:
    return DataError(f"{path} has links to folders that lead in a circle or multiply; pack it again without them")
