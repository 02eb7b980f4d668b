"""A process's memory: allocator settings, caps such as `ulimit -v`, and the message when it runs out."""

import contextlib
import ctypes
import mmap
import os
import re
import resource
import sys
import threading
import traceback
from collections.abc import Iterator

from transforms.errors import ShardwrightError

_CAPS = {"ulimit -v": resource.RLIMIT_AS, "ulimit -d": resource.RLIMIT_DATA}
# Below these, native libraries abort or hang while they start, and leave us no chance to say why.
_LEAST_MB = {"ulimit -v": 400, "ulimit -d": 200}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_THREAD_STACK_BYTES = 2 << 20
_OUT_OF_MEMORY = re.compile(r"^[\w.]*MemoryError\b|Cannot allocate memory|std::bad_alloc", re.MULTILINE)
_SIGNS_OF_A_CAP = re.compile(r"can't start new thread|failed to map segment|Failed to launch worker thread")


def caps() -> dict[str, int]:
    """The limits that are set, in MB."""
    limits = {name: resource.getrlimit(kind)[0] for name, kind in _CAPS.items()}
    return {name: limit // 10**6 for name, limit in limits.items() if limit != resource.RLIM_INFINITY}


def fit_under_cap() -> None:
    """A cap also counts memory that is reserved and never used, so reserve little. Call it before Arrow is imported."""
    if not (limits := caps()):
        return
    for name, limit in limits.items():
        if limit < _LEAST_MB[name]:
            raise ShardwrightError(
                f"`{name}` caps memory at {limit:,} MB, and a job needs at least {_LEAST_MB[name]:,} MB. Raise the cap."
            )
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own allocator reserves 1 GB
    threading.stack_size(_THREAD_STACK_BYTES)
    _mallopt(_M_ARENA_MAX, 1)  # glibc reserves 64 MB for each thread


def keep_freed_memory() -> None:
    """glibc returns large blocks to the kernel at once, so each image would fault its pages in anew."""
    _mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    _mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _mallopt(setting: int, value: int) -> None:
    if mallopt := sys.platform == "linux" and getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(setting, value)


def require_room(size: int) -> None:
    """Raises our error unless `size` more bytes fit under the cap."""
    if caps():
        try:
            mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
        except OSError:
            raise out_of_memory() from None


def ran_out(traceback_text: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(traceback_text) or (caps() and _SIGNS_OF_A_CAP.search(traceback_text)))


def advice() -> str:
    if limits := " and ".join(f"`{name}` caps each process at {limit:,} MB" for name, limit in caps().items()):
        return f"{limits}. Raise the cap, or try --workers 1 or more --shards."
    return "try fewer --workers, or more --shards."


def out_of_memory() -> ShardwrightError:
    return ShardwrightError(f"out of memory: {advice()}")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except ShardwrightError:
        raise
    except Exception as error:
        if ran_out("".join(traceback.format_exception(error))):
            raise out_of_memory() from None
        raise
