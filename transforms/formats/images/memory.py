"""Tells a lack of memory from a damaged file. Many decoders report both with the same error."""

import contextlib
import errno
import mmap
from collections.abc import Iterator

_SPARE_BYTES = 32 << 20  # for a decoder's code, tables and threads
_LIBRARY_BYTES = 256 << 20


def require_memory(size: int = 0) -> None:
    """Raises MemoryError unless `size` bytes and some more can be allocated now. No page of them is touched."""
    try:
        mmap.mmap(-1, size + _SPARE_BYTES, flags=mmap.MAP_PRIVATE).close()
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise MemoryError(f"an image needs {(size + _SPARE_BYTES) >> 20:,} MiB to be decoded") from None


@contextlib.contextmanager
def loading_library() -> Iterator[None]:
    """A library that finds no room to be mapped looks like a broken installation."""
    try:
        yield
    except ImportError:
        require_memory(_LIBRARY_BYTES)
        raise
