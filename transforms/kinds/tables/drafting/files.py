"""Finds the files that may be tables, and the shortest way for a config to name some of them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .... import storage
from ....dataset.manifest import MANIFEST, read_own
from ....errors import UsageError
from ..table_set import matches

_PACKED = r"(?:\.(?:gz|zst|zstd|bz2|xz))?"
_SURE = re.compile(rf"(?i).*\.(?:csv|tsv|tab|jsonl|ndjson|parquet|parq|pq){_PACKED}")
_POSSIBLE = re.compile(rf"(?i)(?:.*\.(?:dat|data|txt|json|base|train|test|val|valid|dev)|part-[-\w]+|\d+_\d+){_PACKED}")
_NOTES = re.compile(r"(?i)readme|license")
_NAMED_SINGLY = 10  # of the files in a folder that are no tables


class Found(NamedTuple):
    folder: str
    sizes: dict[str, int]  # of the files that may be tables, by their names in the folder
    others: list[str]


def find_files(place: str) -> Found:
    """`place` is a file, or a folder that is searched to any depth."""
    if found := storage.stat(place):
        return Found(posixpath.dirname(place), {posixpath.basename(place): found.size}, [])
    if not storage.is_folder(place):
        raise UsageError(f"the input {place} does not exist")
    sizes, others = {}, []
    for name in sorted(_walk(place, "", set())):
        if may_be_a_table(name) and (found := storage.stat(storage.join(place, name))):
            sizes[name] = found.size
        else:
            others.append(name)
    if not any(sizes.values()):
        raise UsageError(f"{place} has no CSV, TSV, JSON Lines or Parquet file; give --input the table's own file")
    return Found(place, sizes, others)


def may_be_a_table(path: str) -> bool:
    base = posixpath.basename(path)
    return bool(_SURE.fullmatch(base) or _POSSIBLE.fullmatch(base)) and not _NOTES.match(base)


def is_surely_a_table(name: str) -> bool:
    """Unlike a .txt or .json file, which may be anything."""
    return bool(_SURE.fullmatch(name))


def describe_others(names: Collection[str]) -> dict[str, str]:
    """Why each is left out. A folder of many, such as images, is named once."""
    by_folder = defaultdict(list)
    for name in names:
        by_folder[name.partition("/")[0] if "/" in name else "."].append(name)
    reasons = {}
    for folder, own in by_folder.items():
        if len(own) > _NAMED_SINGLY:
            reasons[folder + "/"] = f"{len(own):,} of its files, such as {own[0]!r}, are not named like tables"
        else:
            reasons |= dict.fromkeys(own, "it is not named like a table")
    return reasons


def shortest_names(files: Collection[str], unwanted: Collection[str]) -> str | list[str]:
    """A folder, `year=*` or `part-*` stands for its files, and so for tomorrow's, if it matches nothing `unwanted`."""
    is_free: dict[str, bool] = {}
    names: dict[str, None] = {}
    for file in sorted(files):
        *folders, base = file.split("/")
        general = [re.sub(r"=.*", "=*", folder) for folder in folders]
        choices = ["/".join(parts[:depth]) for depth in range(1, len(folders) + 1) for parts in (general, folders)]
        choices += [posixpath.join(*folders, "part-*")] * base.startswith("part-")
        for choice in choices:
            if choice not in is_free:
                is_free[choice] = not any(matches(choice, other) for other in unwanted)
        names[next((choice for choice in choices if is_free[choice] and matches(choice, file)), file)] = None
    return list(names) if len(names) > 1 else next(iter(names))


def _walk(root: str, below: str, seen: set[str]) -> Iterator[str]:
    """Passes over hidden files, markers such as _SUCCESS, and our own data sets."""
    path = storage.join(root, below)
    store = storage.store_for(path)
    if (canonical := store.canonical(path)) in seen:
        return
    seen.add(canonical)
    pages = list(store.list_folder(path))
    files, folders = [name for page in pages for name in page.files], [name for page in pages for name in page.folders]
    if below and MANIFEST in files and read_own(storage.join(path, MANIFEST)):
        return
    if "_delta_log" in folders:
        raise UsageError(f"{path} is a Delta table, whose files may hold deleted rows; export it as plain Parquet")
    yield from (below + name for name in files if name[0] != "." and (name[0] != "_" or is_surely_a_table(name)))
    for name in sorted(folders):
        if name[0] != "." and (name[0] != "_" or "=" in name):
            yield from _walk(root, f"{below}{name}/", seen)
