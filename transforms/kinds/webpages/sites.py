"""The directory: which category each site is in. A site is a host and the first segment of a path."""

import json
import re
import unicodedata
import urllib.parse
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import storage
from ...columns import run_starts
from ...core import limits
from ...errors import DataError
from ...formats.delimited.dialect import decode
from ...hashing import hash_bytes

UNLABELED = -1
NO_SITE = 0
_URL = re.compile(
    r"(?P<scheme>(?:https?:|[a-z][a-z0-9+.-]*:(?=//))?//)?(?:[^/?#@:]*(?::[^/?#@]*)?@)?(?:www\.)?"
    r"(?P<host>[^/?#]*?)\.?(?::(?:80|443)?)?(?:/+(?P<segment>[^/?#]*)|[?#]|$)"
)
_FILE_NAME = re.compile(r"\.(s?html?|php|aspx?|jsp|cgi|pdf)$")


def locate(url: str, base: str = "") -> tuple[str, str] | None:
    """The host and the first path segment, however the address is spelled. `base` resolves a relative link."""
    plain = url.strip().lower()
    if plain.startswith(("mailto:", "javascript:", "tel:", "data:")) or not (found := _URL.match(plain)):
        return None
    host, segment = found["host"], found["segment"] or ""
    if base and not found["scheme"] and ("." not in host.strip(".") or _FILE_NAME.search(host)):
        try:
            return locate(urllib.parse.urljoin(base if "//" in base else f"//{base}", url.strip()))
        except ValueError:
            return None
    return (host, folded(urllib.parse.unquote(segment))) if host else None


def site_hash(url: str, base: str = "") -> int:
    found = locate(url, base)
    return hash_bytes("/".join(found).encode(errors="replace")) if found else NO_SITE


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


class Sites(NamedTuple):
    """Sorted site hashes, each with a label. A site that was given different labels is UNLABELED."""

    hashes: np.ndarray
    labels: np.ndarray

    @staticmethod
    def of(hashes: Any, labels: Any) -> "Sites":
        hashes, labels = np.asarray(hashes, np.uint64), np.asarray(labels, np.int32)
        order = np.argsort(hashes)
        starts = np.flatnonzero(run_starts(hashes[order]))
        least, most = (pick.reduceat(labels[order], starts) for pick in (np.minimum, np.maximum))
        hashes = hashes[order[starts]]
        return Sites(hashes, np.where((least == most) & (hashes != NO_SITE), least, np.int32(UNLABELED)))

    @staticmethod
    def merge(parts: "list[Sites]") -> "Sites":
        return Sites.of(*map(np.concatenate, zip(*parts, strict=True)))

    def look_up(self, hashes: np.ndarray) -> np.ndarray:
        if not len(self.hashes):
            return np.full(len(hashes), UNLABELED, np.int32)
        places = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        return np.where(self.hashes[places] == hashes, self.labels[places], np.int32(UNLABELED))


class Directory(NamedTuple):
    """A directory file. Its labels count in `categories`."""

    path: str
    categories: list[str]
    sites: Sites

    def relabeled(self, categories: Sequence[str]) -> Sites:
        """With labels that count in the data set's categories. The sites of any other have none."""
        ours = {folded(name): label for label, name in enumerate(categories)}
        if not ours.keys() & set(self.categories):
            raise DataError(
                f"{self.path} shares no category with the input: it has {self.categories[:5]}, "
                f"where the input has {list(categories[:5])}"
            )
        labels = np.array([*(ours.get(name, UNLABELED) for name in self.categories), UNLABELED], np.int32)
        return Sites(self.sites.hashes, labels[self.sites.labels])


def read_directory(path: str, encoding: str) -> Directory:
    if (found := storage.stat(path)) and found.size > limits.DIRECTORY_BYTES:
        raise DataError(f"{path} has {found.size:,} bytes; the limit for a directory is {limits.DIRECTORY_BYTES:,}")
    text = decode(storage.read(path), encoding, path).removeprefix("\ufeff")
    try:
        listed = json.loads(text, strict=False, object_pairs_hook=_site_or_pairs)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not JSON: {error}") from None
    expected = 'expected {"CATEGORY": [{"url": ...}, ...], ...}'
    if not isinstance(listed, tuple):
        raise DataError(f"{path}: {expected}")
    categories: dict[str, int] = {}
    hashes, labels = list[int](), list[int]()
    for name, entries in listed:
        if not isinstance(entries, list):
            raise DataError(f"{path}: {name!r} is no list; {expected}")
        for number, entry in enumerate(entries, 1):
            if not isinstance(entry, str | _Site):
                raise DataError(f"{path}: entry {number} of {name!r} has no url; {expected}")
            hashes.append(site_hash(entry) if isinstance(entry, str) else entry)
        labels += [categories.setdefault(folded(name), len(categories))] * len(entries)
    return Directory(path, list(categories), Sites.of(hashes, labels))


class _Site(int):
    __slots__ = ()


def _site_or_pairs(pairs: list[tuple[str, Any]]) -> _Site | tuple[tuple[str, Any], ...]:
    """Drops each entry's title and description as soon as they are parsed."""
    url = next((value for key, value in pairs if key.strip().lower() == "url" and isinstance(value, str)), None)
    return tuple(pairs) if url is None else _Site(site_hash(url))
