"""Decides which archives a run opens, and under which paths. Nothing heavy is imported unless there is one.

An archive stands for the folder that unpacking it leaves: its lone top folder, or else a folder of its own name.
So `--input ml-1m.zip` is read as `ml-1m.zip/ml-1m`, and a flat `train.tar` as `train.tar/train`.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ...errors import DataError
from .. import is_folder, is_local, join, mount, stat, store_for
from ..base import is_clutter

if TYPE_CHECKING:
    from .store import ArchiveStore

_SUFFIX = r"(?i)(?<=[^/])\.(?:zip|tar|tar\.(?:gz|bz2|xz|zst|zstd)|tgz|tbz2?|txz|tzst)"
_AT_THE_END, _OF_A_PART = re.compile(_SUFFIX + r"\Z"), re.compile(_SUFFIX + r"(?=/|\Z)")
_OTHER_FORMATS = re.compile(r"(?i)\.(?:7z|rar)\Z")


class Mounts:
    """A context in which the storage calls of this process, and of the steps built in it, see into archives.

    `work` is a folder for this run alone, which is made only if needed. `receipt` gives an earlier run's.
    """

    def __init__(self, work: str, receipt: Callable[[], Any] = dict) -> None:
        self.work, self._receipt = work, receipt
        self.files: dict[str, tuple[int, int] | None] = {}  # the archives, and the files that lie beside them
        self.paths: dict[str, Any] = {}  # for the receipt: how each path was resolved
        self.store: ArchiveStore | None = None

    def __enter__(self) -> "Mounts":
        return self

    def __exit__(self, *_: object) -> None:
        mount(None)

    def resolve(self, path: str, as_folder: bool = True) -> str:
        """The path under which to read `data.zip` or `data.zip/labels.csv`. Any other path stays as it is."""
        archive = next((path[: end.end()] for end in _OF_A_PART.finditer(path) if _is_file(path[: end.end()])), None)
        if archive is None or (archive == path and not as_folder) or (found := stat(archive)) is None:
            return path
        store, self.files[archive] = self._mounted(), found
        stamp, folder, resolved = (self._receipt() or {}).get("paths", {}).get(path, (None, "", ""))
        if stamp != found.stamp:
            top = store.archive(archive).top
            folder = join(archive, top or _stem(archive))
            store.add(archive, folder)
            # A flat archive's `a/b` is shown as `NAME/a/b`. Messages spell it so, and may be pasted.
            within = folder + path.removeprefix(archive)
            is_shown = f"{path}/".startswith(f"{folder}/") and not (not top and (is_folder(within) or stat(within)))
            resolved = path if is_shown and path != archive else within
        store.add(archive, folder)
        self.paths[path] = [found.stamp, folder, resolved]
        return resolved

    def is_inside(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{folder}/") for _, folder, _ in self.paths.values())

    def find_archives(self, root: str, is_input: Callable[[str], bool], output: str = "") -> list[str]:
        """The archives in a folder that has no other input. None of them is opened."""
        if not is_folder(root):
            return []
        files = []
        for path in _walk(root, output, set()):
            if is_input(path):
                return []
            files.append(path)
        archives = sorted(filter(_AT_THE_END.search, files))
        if archives and not self.is_inside(root):
            self.files.update(zip(files, store_for(root).stat_many(files), strict=True))
        return archives

    def show_as_folders(self, root: str, archives: list[str]) -> None:
        """Puts a folder in the place of each of the archives that `find_archives` gave."""
        for archive in archives:
            store, name = self._mounted(), _stem(archive)
            if store.may_have_top(archive, other_than=name):  # any other is left for the workers to list
                name = store.archive(archive).top or name
            folder = join(posixpath.dirname(archive), name)
            if store.archives.get(folder) != archive and (is_folder(folder) or stat(folder)):
                raise DataError(
                    f"{archive} would unpack to {folder}, and so to the same place as "
                    f"{store.archives.get(folder, 'what is there')}. Give each archive its own --input, or unpack them."
                )
            store.add(archive, folder, root)

    def _mounted(self) -> "ArchiveStore":
        if self.store is None:
            from .store import ArchiveStore

            self.store = ArchiveStore(self.work)
            mount(self.store)
        return self.store


def still_packed(paths: Iterable[str]) -> list[str]:
    """The archives among these files, but for those that have a folder of their own name beside them."""
    archives = (path for path in paths if _AT_THE_END.search(path) or _OTHER_FORMATS.search(path))
    return [path for path in archives if not is_folder(_OTHER_FORMATS.sub("", _AT_THE_END.sub("", path)))]


def _is_file(path: str) -> bool:
    return path.count("/") > 2 * (not is_local(path)) and stat(path) is not None  # a bucket may be named x.zip


def _stem(archive: str) -> str:
    return _AT_THE_END.sub("", posixpath.basename(archive)).strip(".") or "archive"


def _walk(folder: str, output: str, seen: set[str]) -> Iterator[str]:
    """Lazily, since the first file of an ordinary input is enough."""
    store = store_for(folder)
    if (canonical := store.canonical(folder)) in seen:
        return
    seen.add(canonical)
    below = []
    try:
        for name, is_subfolder in store.entries(folder):
            if is_clutter(name):
                continue
            if is_subfolder:
                below.append(join(folder, name))
            else:
                yield join(folder, name)
    except PermissionError:  # the listing will say so
        return
    for path in below:
        if path != output:
            yield from _walk(path, output, seen)
