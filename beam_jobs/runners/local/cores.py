"""How many cores this process may use."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cpu_quotas(Path("/proc/self"))])


def cpu_quotas(process: Path) -> Iterator[int]:
    """The quota, in cores rounded up, of the process's cgroup and of each one above it, in cgroup v1 and v2."""
    with contextlib.suppress(FileNotFoundError):  # not Linux
        for folder in _cpu_cgroups(process):
            for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
                with contextlib.suppress(OSError, ValueError):  # no quota is "max" in v2, and -1 in v1
                    quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                    if quota > 0:
                        yield -(-quota // period)


def _cpu_cgroups(process: Path) -> Iterator[Path]:
    groups = {}  # by the type of their file system
    for line in _lines(process / "cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in _lines(process / "mountinfo"):
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1].split(",")
        if kind in groups and (kind == "cgroup2" or "cpu" in options):
            # A container's mount may start at its own cgroup, and not at the top of the tree.
            top, mount_point = map(_unescape, fields[3:5])
            inside = groups[kind].relative_to(top) if groups[kind].is_relative_to(top) else Path()
            yield from (mount_point / folder for folder in (inside, *inside.parents))


def _lines(path: Path) -> list[str]:
    return [os.fsdecode(line) for line in path.read_bytes().splitlines()]


def _unescape(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field))
