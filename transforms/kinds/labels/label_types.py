"""Decides what kind of label a label file holds, and turns its rows into entries that files can be matched to."""

import collections
import functools
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from ..layouts.file_layout import unclear
from ..layouts.overview import FileGroup
from ..layouts.split_names import are_several, file_splits, splits_named
from .label_file import TEXT_COLUMNS, Cell, Rows
from .name_list import Entry, Scope

TAG_MARK = "\x1f"  # between the tags of one image
NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_WHOLE = re.compile(r"(-?\d+)(?:\.0)?|NaN|nan|")
_ELSEWHERE = re.compile(r"/|[A-Za-z]:/|\.\./|\w+://|~/")
_MINUS = "\N{MINUS SIGN}"
_SEPARATORS = ("|", ";", ",", " ")
_MOST_DECIMAL_CLASSES = 20


def label_type_of(files: Sequence[Rows]) -> str:
    """For when the user names none. Labels that could be classes or tags stop the job."""
    cells = [cell for rows in files for cell in rows.labels or ()]
    if any(isinstance(cell, list) for cell in cells):
        return "tags"
    labels = {str(cell).strip() for cell in cells} - {"", "NaN", "nan"}
    is_varied = 2 * len(labels) > len(cells)
    numbers = {label for label in labels if re.fullmatch(NUMBER, _with_point(label).replace(_MINUS, "-"))}
    if 3 * len(numbers) > 2 * len(labels):  # an `n/a` among measurements is a reject, and makes no classes of them
        has_decimals = any(re.search("[.,eE]", number) and not _WHOLE.fullmatch(number) for number in numbers)
        return "float" if has_decimals and (is_varied or len(labels) > _MOST_DECIMAL_CLASSES) else "class"
    counts = {len(label.split()) if re.fullmatch(r"[-\d.]+(?: +[-\d.]+)+", label) else 0 for label in labels}
    if not files[0].heading and len(counts) == 1 and min(counts):
        choices = [(f"if number {n} is the label", f"--label-column {n}") for n in range(1, min(*counts, 4) + 1)]
        choices += [("if each is a tag", "--label-type tags"), ("if together they are one", "--label-type class")]
        raise unclear(f"{files[0].path} has several numbers for each image, such as {min(labels)!r}", choices)
    if is_varied and files[0].heading in TEXT_COLUMNS:
        return "text"
    if (separator := _separator(labels)) and _look_like_tags(labels, separator):
        example = min(label for label in labels if separator in label)
        choices = [("if each part is a tag", "--label-type tags"), ("if each is one class", "--label-type class")]
        raise unclear(f"{files[0].path} has labels such as {example!r}, whose parts recur in other labels", choices)
    return "class"


def tag_separator_of(files: Sequence[Rows]) -> str | None:
    """Where images have several rows, each row is one tag, whatever it holds."""
    if any(len(set(rows.names)) < len(rows.names) for rows in files):
        return None
    return _separator({cell.strip() for rows in files for cell in rows.labels or () if isinstance(cell, str)})


def split_tags(label: Cell, separator: str | None) -> list[str]:
    parts = label if isinstance(label, list) else label.split(separator) if separator else [label]
    return list(dict.fromkeys(unicodedata.normalize("NFC", part.strip()) for part in parts if part and part.strip()))


def entries_of(files: Sequence[Rows], kind: str, separator: str | None, places: "Places") -> list[Entry]:
    """Each entry's values are its label, its tags or its number, its split, and its other columns."""
    entries = []
    for rows, scope in zip(files, places.scopes([rows.path for rows in files]), strict=True):
        source = places.name_of(rows.path)
        labels = _labels(rows.labels or [""] * len(rows.names), kind, separator)
        names = places.local_names(rows.names)
        for line, name, label, split, *others in zip(rows.lines, names, labels, rows.splits, *rows.others, strict=True):
            entries.append(Entry(name, (*label, split or scope.split or "", *others), source, line, scope))
    return _merged(entries, kind) if kind in ("tags", "text") else entries


class Places:
    """Where the images are, so that a label file's paths and its own place can be understood."""

    def __init__(self, roots: Sequence[str], images: Iterable[FileGroup]) -> None:
        self._roots = roots
        self._folders = {"/".join((roots[group.root], *group.folder)) + "/" for group in images}
        self._local: dict[str, str] = {}

    @functools.cached_property
    def _endings(self) -> set[str]:
        return {folder[slash.end() :] for folder in self._folders for slash in re.finditer("/", folder)}

    def name_of(self, path: str) -> str:
        inside = (path.removeprefix(root + "/") for root in self._roots if path.startswith(root + "/"))
        return next(inside, posixpath.basename(path))

    def scopes(self, paths: Sequence[str]) -> list[Scope]:
        """Several files may use the same names: each is for the images below its folder, or of the split it names."""
        if len(paths) == 1:
            return [Scope()]
        folders = [posixpath.dirname(path) + "/" for path in paths]
        splits = list(map(file_splits(paths).get, paths))
        is_by_split = all(splits) and are_several({str(split): str(split) for split in splits})
        return [
            Scope(
                folder if any(own.startswith(folder) for own in self._folders) else "", split if is_by_split else None
            )
            for folder, split in zip(folders, splits, strict=True)
        ]

    def local_names(self, names: Sequence[str]) -> list[str]:
        """Also drops a first folder that all rows have and the input lacks, as when it was renamed after unpacking."""
        names = list(map(self._local_name, names))
        folders = {name[: name.rfind("/") + 1] for name in names}
        tops, below = ({folder.partition("/")[part] for folder in folders} for part in (0, 2))
        if len(tops) == 1 and not splits_named(tops) and not folders & self._endings and (below - {""}) & self._endings:
            return [name.partition("/")[2] for name in names]
        return names

    def _local_name(self, name: str) -> str:
        """A path from another machine keeps as many of its last folders as the input has."""
        name = name.replace("\\", "/")
        if not _ELSEWHERE.match(name):
            return name
        folder, _, own = name.rpartition("/")
        if folder not in self._local:
            parts = folder.split("/")
            endings = ("/".join(parts[start:]) + "/" for start in range(len(parts)) if parts[start])
            self._local[folder] = next((ending for ending in endings if ending in self._endings), "")
        return self._local[folder] + own


def _labels(cells: list[Cell], kind: str, separator: str | None) -> list[tuple[str, str]]:
    texts = [", ".join(cell) if isinstance(cell, list) else cell for cell in cells]
    if kind == "tags":
        # The mark at the end tells a row without tags from no row.
        tags = (TAG_MARK.join(split_tags(cell, separator)) + TAG_MARK for cell in cells)
        return list(zip(map(str.strip, texts), tags, strict=True))
    if kind in ("chars", "text"):
        return [(text, "") for text in texts]
    if kind == "class" and (several := next((c for c in cells if isinstance(c, list) and len(c) > 1), None)):
        raise unclear(f"an image has several classes: {', '.join(several)}", [("for any number", "--label-type tags")])
    texts = [text.strip() for text in texts]
    if kind == "float":
        # 1,234 alone could have a decimal comma or a thousands separator, and is then no number.
        has_commas = any(re.fullmatch(r"[-+]?(?:\d*,(?!\d{3}$)\d+|0,\d+)", text) for text in texts)
        texts = ["" if text.lower() == "nan" else text for text in texts]
        return [(text, (_with_point(text) if has_commas else text).replace(_MINUS, "-")) for text in texts]
    # pandas writes a column of integers as 1.0 and NaN, once a value is missing.
    whole = {text: _WHOLE.fullmatch(text) for text in set(texts)}
    plain = {text: match[1] or "" for text, match in whole.items() if match} if all(whole.values()) else {}
    return [(plain.get(text, text), "") for text in texts]


def _merged(entries: list[Entry], kind: str) -> list[Entry]:
    """An image's rows add up: to all its tags, or to its captions, one on each line."""
    by_name = collections.defaultdict(list)
    for entry in entries:
        by_name[entry.scope, entry.name, entry.values[2:]].append(entry)
    merged = []
    for first, *others in by_name.values():
        labels, tags = (dict.fromkeys(entry.values[i] for entry in (first, *others)) for i in (0, 1))
        label = (", " if kind == "tags" else "\n").join(filter(None, labels))
        merged.append(first._replace(values=(label, "".join(tags), *first.values[2:])) if others else first)
    return merged


def _with_point(text: str) -> str:
    return text.replace(",", ".")


def _separator(labels: Collection[str]) -> str | None:
    return next((mark for mark in _SEPARATORS if any(mark in label for label in labels)), None)


def _look_like_tags(labels: set[str], separator: str) -> bool:
    """`scab rust` beside `scab` and `rust`; or more labels than words, in varying number. `sea lion` is neither."""
    parts = [split_tags(label, separator) for label in labels]
    words = {word for own in parts for word in own}
    combined = sum(len(own) > 1 and labels.issuperset(own) for own in parts)
    several = sum(len(own) > 1 for own in parts)
    return 2 * combined > several or (len(words) < len(labels) and len(set(map(len, parts))) > 1)
