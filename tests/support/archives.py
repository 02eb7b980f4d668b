"""Archives, written by Python's own `zipfile` and `tarfile`."""

import io
import tarfile
import warnings
import zipfile
from pathlib import Path

import pyarrow as pa

from tests.support import put


def pack(folder, archive, top=None):
    """The folder's files, under a top folder: by default one of the same name."""
    top = Path(folder).name if top is None else top
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return put_archive(archive, [(str(top / path.relative_to(folder)), path.read_bytes()) for path in files])


def put_archive(path, members, method=zipfile.ZIP_DEFLATED):
    """Members are pairs of a name, or a ZipInfo or TarInfo, and bytes. The path's suffix picks the format."""
    buffer, suffix = io.BytesIO(), Path(path).suffix[1:].lower()
    members = members.items() if isinstance(members, dict) else members
    if suffix == "zip":
        with zipfile.ZipFile(buffer, "w", method) as archive, warnings.catch_warnings(action="ignore"):
            for name, data in members:
                archive.writestr(name, data)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{suffix if suffix in ('gz', 'bz2', 'xz') else ''}") as archive:
            for name, data in members:
                entry = tarfile.TarInfo(name) if isinstance(name, str) else name
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return put(path, pa.compress(buffer.getvalue(), "zstd", asbytes=True) if suffix == "zst" else buffer.getvalue())
