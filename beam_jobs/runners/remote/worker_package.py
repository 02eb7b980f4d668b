"""Packs the code that is running now as a wheel for the workers, from a checkout and from an installation alike."""

import base64
import functools
import hashlib
import importlib.metadata
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

import transforms
from transforms import storage
from transforms.errors import UsageError

from ...framework.job import Job
from ...framework.options import Role

_ROOT = Path(transforms.__file__).parent.parent


def build_wheel(folder: str, job: Job, pinned: bool) -> str:
    """`pinned` has the workers install this machine's versions of the libraries, on which the same bytes depend."""
    paths = [*job.roots(), *paths_of(job, "run", "file")]
    extras = {extra for scheme, extra in storage.EXTRAS.items() for path in paths if path.startswith(f"{scheme}://")}
    requirements = _requirements({"", *extras, *job.worker_extras()}, pinned)
    stem = f"shardwright-{transforms.__version__}"
    files = {
        path.relative_to(_ROOT).as_posix(): path.read_bytes()
        for package in ("beam_jobs", "transforms")
        for path in sorted((_ROOT / package).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    about = {
        "METADATA": ["Metadata-Version: 2.1", "Name: shardwright", f"Version: {transforms.__version__}"]
        + [f"Requires-Dist: {requirement}" for requirement in requirements],
        "WHEEL": ["Wheel-Version: 1.0", "Generator: shardwright", "Root-Is-Purelib: true", "Tag: py3-none-any"],
    }
    files |= {f"{stem}.dist-info/{name}": "\n".join([*lines, ""]).encode() for name, lines in about.items()}
    record = [f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode()
    wheel = f"{folder}/{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return wheel


def paths_of(job: Job, *roles: Role) -> list[str]:
    """The paths among the options of these roles."""
    return storage.paths_in(job.options.values(*roles))


def _requirements(extras: set[str], pinned: bool) -> Iterator[Requirement]:
    for requirement in map(Requirement, _declared_requirements()):
        if requirement.marker is None or any(requirement.marker.evaluate({"extra": extra}) for extra in extras):
            requirement.marker = None
            if pinned:
                try:
                    requirement.specifier &= f"=={importlib.metadata.version(requirement.name)}"
                except importlib.metadata.PackageNotFoundError:
                    raise UsageError(f"this job needs {requirement.name}, which is not installed") from None
            yield requirement


@functools.cache
def _declared_requirements() -> list[str]:
    if any(_ROOT.glob("shardwright-*.dist-info")):
        return importlib.metadata.requires("shardwright") or []
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "setup.py", "--quiet", "egg_info", "--egg-base", folder]
        done = subprocess.run(command, cwd=_ROOT, capture_output=True, text=True, check=False)
        if done.returncode:
            raise UsageError(f"could not read {_ROOT}/setup.py; is setuptools installed?\n{done.stderr.strip()}")
        return importlib.metadata.Distribution.at(f"{folder}/shardwright.egg-info").requires or []


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
