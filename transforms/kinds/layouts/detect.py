"""Decides an input's layout, once: checks the user's patterns, or takes those that detection proposes."""

import dataclasses
from collections.abc import Callable

import pyarrow.compute as pc

from ... import columns as col
from ...core.split_spec import is_split_name
from ...errors import UsageError
from .file_layout import FileLayout
from .matching import is_excluded
from .overview import FileGroup, count, example_files
from .split_names import splits_named


def settle(given: FileLayout, groups: list[FileGroup], propose: Callable[[], FileLayout]) -> FileLayout:
    """`given` if it has patterns, and otherwise `propose()`; with the splits that `{split}` captures."""
    files = [group for group in groups if not group.is_annotation]
    if not files:
        raise UsageError(
            f"{', '.join(given.roots)} has no input for this job" + " but what --exclude names" * bool(given.exclude)
        )
    if given.patterns:
        layout, texts = _checked(given, files), {group.split for group in files}
    else:
        layout, examples = propose(), example_files(files)
        examples = examples.filter(pc.invert(is_excluded(examples, layout.exclude, layout.roots)))
        found = layout.match(examples)
        texts = set(col.decoded(found["split"].drop_null())) if "split" in found else set()
    named = splits_named(texts, loosely=True)
    splits = tuple((text, named.get(text, text)) for text in sorted(texts) if text)
    if odd := [text for text, split in splits if not is_split_name(split)]:
        raise UsageError(f"{{split}} captures {odd[0]!r}, and a split's name has only letters, digits and '_'")
    return dataclasses.replace(layout, splits=splits)


def as_given(given: FileLayout, groups: list[FileGroup]) -> FileLayout:
    """For a job that detects nothing."""
    return settle(given, groups, lambda: dataclasses.replace(given, patterns=("**",)))


def _checked(given: FileLayout, files: list[FileGroup]) -> FileLayout:
    missed = [group for group in files if group.pattern < 0]
    for number, pattern in enumerate(given.mask_patterns + given.patterns):
        if number not in {group.pattern for group in files}:
            example = (missed or files)[0].keys[0]
            raise UsageError(f"the pattern {pattern} matches no file. Patterns describe paths such as {example}")
    note = (f"left out: {count(missed):,} files that match no pattern, such as {missed[0].keys[0]}",) if missed else ()
    return dataclasses.replace(given, notes=note)
