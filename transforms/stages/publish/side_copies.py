"""Copies of a data set's small files in another folder, such as a pipeline step's reports."""

from collections.abc import Mapping, Sequence

from ... import storage
from ..workspace import Build, in_the_way


def make_room_for_copies(build: Build, files: Mapping[str, bytes], folder: str, option: str) -> None:
    """Deletes our copies of the old data set's files, while those can still show that the copies are ours."""
    outdated = []
    for name, data in files.items():
        path = storage.join(folder, name)
        if _read(path) not in (None, data) and not _is_same_folder(folder, build.workspace.output):
            if name not in build.workspace.own_files() or _read(path) != _read(build.workspace.path(name)):
                raise in_the_way(path, option)
            outdated.append(path)
    if not build.is_dry:
        storage.store_for(folder).delete_many(outdated)


def write_copies(output: str, names: Sequence[str], folder: str, option: str) -> None:
    for name in names:
        path, data = storage.join(folder, name), storage.read(storage.join(output, name))
        if (found := _read(path)) is None:
            storage.write(path, data)
        elif found != data:
            raise in_the_way(path, option)


def _read(path: str) -> bytes | None:
    return storage.read(path) if storage.stat(path) else None


def _is_same_folder(one: str, other: str) -> bool:
    return storage.store_for(one).canonical(one) == storage.store_for(other).canonical(other)
