"""Reads one label file: finds its columns, and keeps each label exactly as it is written."""

import os
import re
import unicodedata
from typing import NamedTuple

from ... import storage
from ...errors import DataError, UsageError
from ...formats.delimited.dialect import ONE_COLUMN, find_column, name_key
from ...formats.small_table import read_table
from .settings import LabelSettings
from .split_column import NO_COLUMN, find_split_column, read_splits

_PATH_COLUMNS = ("filename", "file", "filepath", "path", "imagepath", "image.path", "image", "imagename", "imageid")
_FILE_COLUMNS = (*_PATH_COLUMNS, "imageindex", "img", "id", "name")
_CLASS_COLUMNS = ("label", "labels", "class", "classname", "classid", "category", "target", "tags")
TEXT_COLUMNS = ("text", "caption", "transcript", "transcription")
_EXTENSION = r"\.(?:jpe?g|png|gif|bmp|tiff?|webp|p[pg]m)"
_IMAGE_NAME = re.compile(rf".*{_EXTENSION}\s*", re.IGNORECASE)
_NAME_AND_SPACE = re.compile(rf"{_EXTENSION} ", re.IGNORECASE)
_FIRST_LINE = re.compile(rf"[^\t,;\"]*{_EXTENSION}(?P<mark>\t| (?! *[,;\t]))", re.IGNORECASE)
_CAPTION_NUMBER = re.compile(rf"({_EXTENSION})#\d+$", re.IGNORECASE)  # a.jpg#0, as in Flickr's token files
_IS_SET = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "-1": False, "false": False, "": False}
Cell = str | list[str]


class Rows(NamedTuple):
    """A label file's rows, as columns. A label is a list where the file has lists, or a 0/1 column for each tag."""

    path: str
    lines: list[int]
    names: list[str]
    labels: list[Cell] | None  # None if the file gives only other columns
    others: list[list[str]]
    heading: str  # of the label column
    tags: list[str]  # the names of the 0/1 columns
    split_column: str | None
    splits: list[str]  # from that column; empty texts if there is none


class _Table(NamedTuple):
    header: list[str] | None
    lines: list[int]
    columns: list[list]


def read_label_file(path: str, settings: LabelSettings, names_have_spaces: bool = False, is_alone: bool = True) -> Rows:
    """Beside other label files, one may hold only names, as a contest's test.csv does."""
    header, lines, columns = _read(path, settings, names_have_spaces)
    if not lines:
        raise DataError(f"{path} has no rows")
    keys = [name_key(name) for name in header or []]

    def place(name: str) -> int:
        return find_column(path, header, len(columns), name)

    def usual(names: list[str] | tuple[str, ...]) -> int | None:
        return next((keys.index(name) for name in names if name in keys), None)

    others = list(map(place, settings.other_columns))
    # An index that pandas wrote has no name, and a sheet may have empty columns at its right.
    used = [i for i, column in enumerate(columns) if (keys[i] if keys else any(column))] or [0]
    suffixed = [i for i in used if isinstance(columns[i][0], str) and _IMAGE_NAME.fullmatch(columns[i][0])]
    files = place(settings.file_column) if settings.file_column else usual(_FILE_COLUMNS)
    if not settings.file_column and len(suffixed) == 1:
        files = suffixed[0]
    wanted = _label_columns(settings.label_column, header)
    labels = list(map(place, wanted)) or [i for i in [usual(_CLASS_COLUMNS + TEXT_COLUMNS)] if i is not None]
    if files is None and (len(used) <= 2 or (labels and not header)):
        files = next((i for i in used if i not in labels), None)
    headings = header or list(map(str, range(len(columns))))
    spare = {headings[i]: columns[i] for i in used if i != files and i not in labels and (header or len(used) > 2)}
    split_column = settings.split_column or find_split_column(path, spare)
    split = None if split_column in (None, NO_COLUMN) else place(str(split_column))
    rest = [i for i in used if i not in (files, split, *others)]
    flags = [i for i in rest if header and all(isinstance(c, str) and c.strip().lower() in _IS_SET for c in columns[i])]
    is_flags = len(labels) > 1
    if (
        not labels
        and flags == rest
        and (len(rest) > 1 or settings.label_type == "tags" or path.lower().endswith("_classes.csv"))
    ):
        labels, is_flags = flags, bool(flags)
    elif not labels and len(rest) == 1:
        labels = rest
    elif not labels and flags and settings.label_type == "tags":
        labels, is_flags = flags, True
    elif not labels and not header and files == 0 and os.path.basename(path) == "val_annotations.txt":
        labels = [1]  # Tiny ImageNet's, where a box follows
    labels = [] if settings.label_type == "none" else labels
    if files is None or not (
        labels or settings.label_type == "none" or (not rest and (others or split is not None or not is_alone))
    ):
        raise _which_columns(path, header or list(map(str, used)), files is None)

    tags = [(header or [])[i].strip() if header else str(i) for i in labels] if is_flags else []
    cells = (
        _set_tags(path, tags, [columns[i] for i in labels], lines) if tags else columns[labels[0]] if labels else None
    )
    texts = [[", ".join(cell) if isinstance(cell, list) else cell.strip() for cell in columns[i]] for i in others]
    heading = keys[labels[0]] if keys and labels else ""
    names = [_CAPTION_NUMBER.sub(r"\1", str(name).strip()) for name in columns[files]]
    splits = [""] * len(names) if split is None else read_splits(path, headings[split], columns[split])
    return Rows(path, lines, names, cells, texts, heading, tags, None if split is None else headings[split], splits)


def _label_columns(option: str | None, header: list[str] | None) -> list[str]:
    """`--label-column a,b,c` names a 0/1 column for each tag, unless one column has that very name."""
    if not option:
        return []
    return [option] if name_key(option) in map(name_key, header or ()) else option.split(",")


def _set_tags(path: str, tags: list[str], columns: list[list[str]], lines: list[int]) -> list[Cell]:
    rows: list[Cell] = []
    for line, cells in zip(lines, zip(*columns, strict=True), strict=True):
        flags = [_IS_SET.get(str(cell).strip().lower()) for cell in cells]
        if None in flags:
            at = flags.index(None)
            raise DataError(
                f"{path}, line {line}: the tag column {tags[at]} has {cells[at]!r}, where 0 or 1 is expected"
            )
        rows.append([tag for tag, is_set in zip(tags, flags, strict=True) if is_set])
    return rows


def _which_columns(path: str, names: list[str], lacks_files: bool) -> UsageError:
    flags = "--file-column and --label-column" if lacks_files else "--label-column"
    return UsageError(f"{path}: say which of its columns ({', '.join(names)}) are meant, with {flags}")


def _read(path: str, settings: LabelSettings, names_have_spaces: bool) -> _Table:
    """Only a spreadsheet's file knows quoting. In a plain list, a quote is part of the text."""
    if storage.stat(path) is None:
        raise UsageError(f"--label-file: {path} does not exist")
    named = [name for name in (settings.file_column, settings.label_column) if name and not name.isdecimal()]
    try:
        start = storage.read(path, 0, min(4096, storage.stat(path).size)).decode(settings.encoding, "ignore")  # type: ignore[union-attr]
    except LookupError:
        start = ""  # the reader names the fault
    first_line = (start.lstrip("\ufeff\r\n").splitlines() or [""])[0]
    listed = _FIRST_LINE.match(first_line)
    is_tabbed = "\t" in first_line and not path.lower().endswith((".csv", ".tsv", ".json", ".jsonl", ".parquet", ".gz"))
    delimiter = "\t" if is_tabbed else ONE_COLUMN if listed and listed["mark"] == " " else None
    table = read_table(
        path,
        encoding=settings.encoding,
        delimiter=delimiter,
        header=False if listed else True if named else None,
        expect=[*_FILE_COLUMNS, *_CLASS_COLUMNS, *TEXT_COLUMNS, *named],
        quoted=delimiter is None,
    )
    lines, columns = table.lines.tolist(), [column.to_pylist() for column in table.columns]
    for row in table.bad_rows:
        if not row.cells or any(row.cells[len(columns) :]):
            raise DataError(
                f"{path}, line {row.line} can be cut in two ways: {row.detail}. Quote a label that has a separator, "
                "or put one tab between each name and its label, in a .txt file."
            )
        lines.append(row.line)
        for column, cell in zip(columns, [*row.cells, *[""] * len(columns)], strict=False):
            column.append(cell)
    if len(columns) == 1 and not table.header and table.delimiter and any(" " in text.strip() for text in columns[0]):
        by_position = bool(settings.label_column or settings.columns)
        cut = [_cut(path, *row, by_position, names_have_spaces) for row in zip(lines, columns[0], strict=True)]
        columns = [[cells[i] if i < len(cells) else "" for cells in cut] for i in range(max(map(len, cut)))]
    return _Table(table.header, lines, [_without_padding(column, table.delimiter) for column in columns])


def _cut(path: str, line: int, text: str, by_position: bool, names_have_spaces: bool) -> list[str]:
    """`NAME LABEL`, where both may have spaces. The name ends with its extension."""
    ends = [match.end() for match in _NAME_AND_SPACE.finditer(text)]
    if not ends and _IMAGE_NAME.fullmatch(text):
        return text.split(None, 1) if " " in text.strip() and not names_have_spaces else [text]  # LABEL NAME
    if len(ends) > 1 or (not ends and names_have_spaces and len(text.split()) > 2):
        raise DataError(
            f"{path}, line {line} can be cut in two ways: {text!r}. Put a tab between each name and its label."
        )
    name, label = (text[: ends[0] - 1], text[ends[0] :]) if ends else text.lstrip().partition(" ")[::2]
    return [name, *label.split()] if by_position else [name, label]


def _without_padding(column: list, delimiter: str | None) -> list:
    """Where every cell starts with a space, as in `a.png, cat`, the space belongs to the separator."""
    if not column or not isinstance(column[0], str):
        return column
    if delimiter != "\t" and delimiter and all(cell.startswith(" ") for cell in column if cell):
        column = [cell[1:] for cell in column]
    return [cell if cell.isascii() else unicodedata.normalize("NFC", cell) for cell in column]
