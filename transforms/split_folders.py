"""Which of an input's folders are its own splits, as opposed to folders that only sound like one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from .split_names import is_plain, prefix_of, splits_named


def split_folders(siblings: Iterable[str]) -> dict[str, str]:
    """The split of each folder that is one.

    A plain name is enough. Any other needs a sibling of another split, with the same prefix or none: `seg_train` counts
    beside `seg_test` or `test`, and `bullet_train` does not beside `project_dev`.
    """
    named = splits_named(siblings)
    by_prefix: dict[str, set[str]] = defaultdict(set)
    for name, split in named.items():
        by_prefix[prefix_of(name)].add(split)
    everything = set(named.values())

    def has_partner(name: str) -> bool:
        prefix = prefix_of(name)
        return bool((by_prefix[prefix] | by_prefix[""] if prefix else everything) - {named[name]})

    return {name: split for name, split in named.items() if is_plain(name) or has_partner(name)}


def are_several(splits: dict[str, str]) -> bool:
    return len(set(splits.values())) > 1


def root_splits(roots: Sequence[str]) -> list[str | None]:
    """The split of each input, if they name at least two: by their own names, or else where their paths part."""
    paths = [root.rstrip("/").split("/") for root in roots]
    shared = next((n for n, names in enumerate(zip(*paths, strict=False)) if len(set(names)) > 1), 0)
    for names in ([path[-1] for path in paths], ["".join(path[shared : shared + 1]) for path in paths]):
        if are_several(splits := split_folders(names)):
            return [splits.get(name) for name in names]
    return [None] * len(roots)
