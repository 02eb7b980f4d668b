"""Times one command as a whole process tree. Linux only."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
_POLL_SECONDS = 0.05
_PSS_BUDGET = 0.01  # of one core
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float  # summed PSS, so a page that processes share counts once
    status: int


def measure(command: Sequence[str], log: Path, timeout: float, until: Callable[[], bool] | None = None) -> Measurement:
    """The command is killed once `until()` holds."""
    environment = os.environ | {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would compile what it imports
    with log.open("wb") as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        watcher = _Watcher(process.pid, timeout, until)
        watcher.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
        finally:
            watcher.done.set()
            watcher.join()
            _end(process.pid)
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, watcher.peak / 1e6, process.returncode)


class _Watcher(threading.Thread):
    """Resident sizes take microseconds to read, and PSS milliseconds, so it is read only if it may be a new peak."""

    def __init__(self, session: int, timeout: float, until: Callable[[], bool] | None) -> None:
        super().__init__(daemon=True)
        self.done, self.peak = threading.Event(), 0
        self._session, self._timeout, self._until = session, timeout, until

    def run(self) -> None:
        began, spent, highest = time.monotonic(), 0.0, 0
        while not self.done.wait(_POLL_SECONDS / 10 if self._until else _POLL_SECONDS):
            elapsed, members = time.monotonic() - began, _members(self._session)
            if elapsed > self._timeout or (self._until and self._until()):
                _end(self._session)
            resident = sum(map(_resident_bytes, members))
            # A new high may spend twice the budget. Without one PSS can still grow, as a fork copies shared pages.
            if resident > self.peak and spent <= _PSS_BUDGET * (1 + elapsed) * (2 if resident > highest else 1):
                before = time.thread_time()
                self.peak, highest = max(self.peak, sum(map(_pss_bytes, members))), max(highest, resident)
                spent += time.thread_time() - before


def _members(session: int) -> list[int]:
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session:
                found.append(pid)
    return found


def _end(session: int) -> None:
    for pid in _members(session):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _resident_bytes(pid: int) -> int:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/statm") as file:
        return int(file.read().split()[1]) * _PAGE_BYTES
    return 0


def _pss_bytes(pid: int) -> int:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/smaps_rollup") as file:
        return sum(1024 * int(line.split()[1]) for line in file if line.startswith("Pss:"))
    return 0


def files_under(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        if path.is_file():
            yield str(path)
        for folder, _, names in os.walk(path):
            yield from (f"{folder}/{name}" for name in names)


def size_of(folder: Path) -> int:
    """Of the files in it, even while they are being renamed."""
    size = 0
    for path in files_under([folder]):
        with contextlib.suppress(FileNotFoundError):
            size += os.path.getsize(path)
    return size


def prepare_cache(paths: Iterable[Path], cold: bool) -> int:
    """Flushes dirty pages, then reads the files into the page cache or drops them from it. Gives their size.

    Dropping needs no privileges, but leaves the kernel's cache of names and inodes warm.
    """
    os.sync()
    size, buffer = 0, [bytearray(1 << 20)]
    for path in files_under(paths):
        file = os.open(path, os.O_RDONLY)
        size += os.fstat(file).st_size
        if cold:
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        while not cold and os.readv(file, buffer) == len(buffer[0]):
            pass
        os.close(file)
    return size
