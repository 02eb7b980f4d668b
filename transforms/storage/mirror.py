"""Lets the processes of one machine share a large object from a bucket, through a file that they all map."""

import contextlib
import fcntl
import os
import shutil
import tempfile

import xxhash

from ..errors import ShardwrightError
from . import Span, is_local, store_for


def shared_view(span: Span, checksum: str) -> memoryview:
    """The bytes of a whole file, which have this XXH3 64-bit checksum."""
    if is_local(span.path):
        return store_for(span.path).view(span)
    folder = _folder(os.path.dirname(span.path))
    os.makedirs(folder, 0o700, exist_ok=True)
    copy = span._replace(path=os.path.join(folder, checksum))
    with open(copy.path + ".lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one process downloads, and the others wait
        if (view := _sound_view(copy, checksum)) is None:
            with store_for(span.path).open(span.path) as source, store_for(copy.path).create(copy.path) as target:
                shutil.copyfileobj(source, target, 32 << 20)
            view = _sound_view(copy, checksum)
    if view is None:
        raise ShardwrightError(f"{span.path} is damaged. Run the job again to write it anew.")
    return view


def delete_copies(remote_folder: str) -> None:
    """Deletes this machine's copies of the folder's objects. A process that has mapped one can go on using it."""
    shutil.rmtree(_folder(remote_folder), ignore_errors=True)


def _folder(remote_folder: str) -> str:
    name = xxhash.xxh3_64_hexdigest(os.fsencode(remote_folder))
    return os.path.join(tempfile.gettempdir(), f"shardwright-{os.getuid()}-{name}")


def _sound_view(copy: Span, checksum: str) -> memoryview | None:
    with contextlib.suppress(FileNotFoundError):
        view = store_for(copy.path).view(copy)
        return view if xxhash.xxh3_64_hexdigest(view) == checksum else None
    return None
