"""Matches patterns against a batch of listed files."""

import functools
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...core.escaping import name_bytes
from .patterns import CAPTURES, Pattern, glob_regex, parse

PATTERN = "pattern"  # the position of the first pattern that matches; null if none does


def match_patterns(
    patterns: Sequence[str], files: pa.Table, roots: Sequence[str], allowed: Sequence[pa.Array | None] = ()
) -> dict[str, pa.Array]:
    """PATTERN, and a binary array for each capture that any pattern has. `allowed` limits each to some rows."""
    parsed = list(map(parse, patterns))
    found = {name: pa.nulls(len(files), pa.binary()) for name in CAPTURES if any(name in p.captures for p in parsed)}
    found[PATTERN] = pa.nulls(len(files), pa.int32())
    # `.*` also matches a name without an extension, so what is left over is tried again with a dot at its end.
    for end in (b"", b"."):
        for number, pattern in enumerate(parsed):
            rows = found[PATTERN].is_null()
            if allowed and allowed[number] is not None:
                rows = pc.and_(rows, allowed[number])
            if not rows.true_count or (end and not pattern.text.endswith(".*")):
                continue
            paths = _paths(files, roots, pattern.up)
            paths = pc.binary_join_element_wise(paths, end, b"") if end else paths
            hits, captures = _match(pattern, paths if rows.true_count == len(rows) else pc.if_else(rows, paths, None))
            for name, values in (captures | {PATTERN: pa.scalar(number, pa.int32())}).items():
                found[name] = pc.if_else(hits, values, found[name])
    return found


def is_excluded(files: pa.Table, globs: Sequence[str], roots: Sequence[str]) -> pa.Array:
    excluded = pa.repeat(False, len(files))
    for up in {parse(glob).up for glob in globs}:
        regex = glob_regex(glob for glob in globs if parse(glob).up == up)
        excluded = pc.or_(excluded, pc.match_substring_regex(_paths(files, roots, up), regex))
    return excluded


def last_folders(root: str, count: int) -> list[str]:
    return root.rstrip("/").split("/")[-count:] if count else []


def _paths(files: pa.Table, roots: Sequence[str], up: int) -> pa.Array:
    keys = files["key"].combine_chunks()
    if not up:
        return keys
    above = pa.array([name_bytes("/".join(last_folders(root, up))) for root in roots], pa.binary())
    return pc.binary_join_element_wise(above.take(files["root"].combine_chunks()), keys, b"/")


def _match(pattern: Pattern, paths: pa.Array) -> tuple[pa.Array, dict[str, pa.Array | bytes]]:
    fixed = {name: name_bytes(value) for name, value in pattern.fixed.items()}
    if not pattern.groups:
        return pc.match_substring_regex(paths, pattern.regex).fill_null(False), fixed
    groups = pc.extract_regex(paths, pattern.regex)
    captures = {}
    for name in dict.fromkeys(pattern.groups):
        parts = [groups.field(place) for place, own in enumerate(pattern.groups) if own == name]
        captures[name] = parts[0] if name == "split" else functools.reduce(_joined, parts)
    return groups.is_valid(), captures | fixed


def _joined(first: pa.Array, second: pa.Array) -> pa.Array:
    """`{name}/images/{name}.png` gives `case7/scan1` for different parts, and `case7` for equal ones."""
    return pc.if_else(pc.equal(first, second), first, pc.binary_join_element_wise(first, second, b"/"))
