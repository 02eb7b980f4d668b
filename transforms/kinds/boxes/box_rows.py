"""Reads a table with a row for each box. Its header must say what the coordinates mean, or else the user must."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import DataError, UsageError
from ...formats.delimited.dialect import name_key
from ...formats.images.formats import IMAGE_SUFFIXES
from ...formats.nested import is_list
from ...formats.small_table import SmallTable, read_table
from ..layouts.file_layout import unclear
from ..layouts.split_names import splits_named
from ..tables.numbers import shown_marks, to_doubles, without_missing
from .annotations import Annotations, Problem, box_table, by_entry, to_corners
from .settings import BOX_FORMATS, BoxSettings

# Regular expressions for `name_key` of a heading. Of several, the first that is found wins.
_FILE = ("(image|img)?file(name|path)?|(image|img)(name|path)", "image|img|path|frame", "(image|img)id", "id|name")
_CLASS = ("(class|label|category)name", "class|label|category", "(class|label|category)id|cls", "name|type|object")
_LEFT, _TOP = "xmin|minx|x1|left|xtl", "ymin|miny|y1|top|ytl"
_RIGHT, _BOTTOM = "xmax|maxx|x2|right|xbr", "ymax|maxy|y2|bottom|ybr"
_CENTRE = "c{0}|{0}c|{0}cent(er|re)|cent(er|re){0}"
_COORDINATES = (
    ("xyxy", (_LEFT, _TOP, _RIGHT, _BOTTOM)),
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("cxcywh", (_CENTRE.format("x"), _CENTRE.format("y"), "w|width", "h|height")),
    ("xywh", (_LEFT, _TOP, "w|width", "h|height")),
    (None, ("x", "y", "w|width", "h|height")),  # x and y may be a corner or the centre
    (None, ("b?box",)),
)
_EXPECTED = ("filename", "image", "image_id", "class", "label", "xmin", "x_min", "x1", "x", "bbox", "width")
_ONE_CLASS = "object"


class Columns(NamedTuple):
    file: int
    label: int | None
    box: list[int]
    box_format: str


def read_box_rows(path: str, settings: BoxSettings) -> tuple[Annotations, str]:
    """Also gives the options that say how the table was read."""
    table = read_table(path, encoding=settings.encoding, expect=_EXPECTED)
    if table.bad_rows:  # its image is unknown, and would be stored with a box missing
        raise DataError(f"{path}, line {table.bad_rows[0].line}: {table.bad_rows[0].detail}")
    chosen = _columns(table, settings)
    files = pc.utf8_trim_whitespace(table.columns[chosen.file]).dictionary_encode()
    owners, entries = files.indices.to_numpy(), len(files.dictionary)
    first_rows = np.unique(owners, return_index=True)[1]
    cells = _box_cells([table.columns[at] for at in chosen.box])
    values = _numbers(cells, path)
    names = pa.repeat(_ONE_CLASS, len(owners)) if chosen.label is None else table.columns[chosen.label]
    names = pc.utf8_normalize(pc.utf8_trim_whitespace(names), "NFC")
    has_box = np.any([np.asarray(without_missing(column).is_valid()) for column in cells], axis=0)

    problems = {}
    for faulty, reason, what in (
        (np.asarray(pc.equal(names, "")), "unknown_class", "has no class"),
        (np.isnan(values).any(axis=1), "bad_box", "does not have four numbers"),
    ):
        for row in np.flatnonzero(faulty & has_box)[::-1]:
            problems[int(owners[row])] = Problem(reason, f"the box in line {table.lines[row]} {what}")

    def optional(pattern: str) -> list[pa.Array]:
        found = _find(table, (pattern,), [chosen.file, *chosen.box])
        return [] if found is None else [pc.utf8_trim_whitespace(table.columns[found])]

    stated = optional("(image|img)?(width|w)") + optional("(image|img)?(height|h)")
    stated = optional("(image|img)(width|w)") + optional("(image|img)(height|h)") or stated
    sizes = np.nan_to_num(_numbers(stated, path)) if len(stated) == 2 else np.zeros((len(owners), 2))
    corners = to_corners(values, chosen.box_format, settings.pixel_origin)
    if np.allclose(sizes[has_box], (corners[:, 2:] - corners[:, :2])[has_box], atol=1):  # they are the boxes' sizes
        sizes[:] = 0
    for row in np.flatnonzero((sizes != sizes[first_rows][owners]).any(axis=1) & has_box):
        problems[int(owners[row])] = Problem("size_mismatch", f"line {table.lines[row]} states another image size")
    flags = [
        np.asarray(pc.match_substring_regex(found[0], r"(?i)^(1(\.0*)?|true|yes)$")) if (found := optional(name)) else 0
        for name in ("(is)?crowd|isgroupof", "difficult")
    ]
    splits = None
    for column in optional("split|set|subset"):
        named = splits_named(texts := column.unique().to_pylist())
        if odd := [text for text in texts if text not in named and named]:
            raise DataError(f"{path}: the split column has {odd[0]!r}, which is none of train, val and test")
        rows = pc.index_in(column, pa.array(texts, pa.string())).to_numpy()
        for row in np.flatnonzero((rows != rows[first_rows][owners]) & bool(named)):
            problems[int(owners[row])] = Problem("conflicting_rows", f"line {table.lines[row]} gives another split")
        splits = [named[text] for text in column.take(first_rows).to_pylist()] if named else None

    boxes = box_table(corners, names, np.nan, *flags).filter(has_box)
    counts, boxes = by_entry(boxes, owners[has_box], entries)
    read = Annotations(files.dictionary.to_pylist(), sizes[first_rows], counts, boxes, problems, splits=splits)
    return read, _options(table, chosen)


def _find(table: SmallTable, patterns: tuple[str, ...], taken: list[int]) -> int | None:
    keys = [(at, name_key(name)) for at, name in enumerate(table.header or ()) if at not in taken]
    return next((at for pattern in patterns for at, key in keys if re.fullmatch(pattern, key)), None)


def _columns(table: SmallTable, settings: BoxSettings) -> Columns:
    box, box_format = [table.column(name) for name in settings.box_columns], None
    for known_format, patterns in _COORDINATES:
        found = [_find(table, (f"b?box({one})", one.partition("|")[0], one), []) for one in patterns]
        if None not in found and box in ([], found):
            box, box_format = [at for at in found if at is not None], known_format
            break
    file = table.column(settings.file_column) if settings.file_column else _find(table, _FILE, box)
    file = _column_of_images(table) if file is None else file
    taken = [*box, *([] if file is None else [file])]
    label = None if settings.label_column else _find(table, _CLASS, taken)
    if settings.label_column not in (None, "none"):
        label = table.column(settings.label_column or "")
    if settings.label_column is None and table.header is None:
        rest = [at for at in range(len(table.columns)) if at not in taken]
        texts = [at for at in rest if pc.match_substring_regex(table.columns[at], r"\pL").true_count]
        label = texts[0] if len(texts) == 1 else rest[0] if box and len(rest) == 1 else None
        box = box or ([at for at in rest if at != label] if label is not None and len(rest) == 5 else [])
    may_have_classes = table.header is None and not settings.label_column and len(table.columns) > len(taken)
    if file is None or not box or (label is None and may_have_classes):
        have = f"the columns {', '.join(table.header)}" if table.header else "no header, so count its columns from 0"
        raise UsageError(
            f"say which columns of {table.path} hold the boxes, with --file-column NAME --label-column NAME "
            f"--box-columns A,B,C,D --box-format {'|'.join(BOX_FORMATS)}. It has {have}."
        )
    if label is None and settings.label_column != "none":
        _check_unlabeled(table, [file, *box])
    if not (box_format := settings.box_format or box_format):
        cause = f"{table.path} does not say what the numbers in {_names(table, box)} mean"
        raise unclear(cause, [(meaning, f"--box-format {name}") for name, meaning in BOX_FORMATS.items()])
    if box_format == "yxyx" and not settings.box_columns and len(box) == 4 and table.header:
        box = sorted(box)  # the order is the file's, not the one in which they were looked up
    return Columns(file, label, box, box_format)


def _check_unlabeled(table: SmallTable, taken: list[int]) -> None:
    """A table without classes is for one class, unless a column that we do not know may hold them."""
    known = "(image|img)?(width|w|height|h)|split|set|subset|(is)?crowd|difficult|area|id|index|"
    others = [at for at, name in enumerate(table.header or ()) if not re.fullmatch(known, name_key(name))]
    choices = [("if it holds the classes", f"--label-column {_names(table, [at])}") for at in others if at not in taken]
    if choices:
        cause = f"{table.path} has no column named class or label"
        raise unclear(cause, [*choices[:6], ("if all boxes are of one class", "--label-column none")])


def _column_of_images(table: SmallTable) -> int | None:
    firsts = (column[0].as_py() if len(column) else "" for column in table.columns)
    return next((at for at, cell in enumerate(firsts) if str(cell).rpartition(".")[2].lower() in IMAGE_SUFFIXES), None)


def _box_cells(columns: list[pa.Array]) -> list[pa.Array]:
    """Four columns of text, also from one with cells such as `[1, 2, 3, 4]`."""
    if len(columns) == 4:
        return [pc.utf8_trim_whitespace(column) for column in columns]
    whole = pc.utf8_trim(pc.binary_join(columns[0], " ") if is_list(columns[0].type) else columns[0], "[]() ")
    parts = pc.extract_regex(whole, "^" + r"[,;\s]+".join(rf"(?P<{name}>[^,;\s]+)" for name in "abcd") + "$")
    return [pc.coalesce(part, pc.if_else(without_missing(whole).is_null(), "", "-")) for part in parts.flatten()]


def _numbers(columns: list[pa.Array], path: str) -> np.ndarray:
    """NaN where a cell is no number."""
    marks = set().union(*(shown_marks(column.unique()) for column in columns))
    if len(marks) > 1:
        raise DataError(f"{path} has numbers with a decimal point and numbers with a decimal comma")
    mark = min(marks, default=None)
    numbers = [to_doubles(column, mark or _only_mark(column), {}) for column in columns]
    return np.stack([column.to_numpy(zero_copy_only=False) for column in numbers], axis=1)


def _only_mark(column: pa.Array) -> str | None:
    """12.500 is twelve and a half. Whether 1,250 is a thousand stays open, so it is no number."""
    return None if pc.match_substring(column, ",").true_count else "."


def _names(table: SmallTable, columns: list[int]) -> str:
    return shlex.quote(",".join(table.header[at].strip() if table.header else str(at) for at in columns))


def _options(table: SmallTable, chosen: Columns) -> str:
    label = "" if chosen.label is None else f" --label-column {_names(table, [chosen.label])}"
    box = f" --box-columns {_names(table, chosen.box)} --box-format {chosen.box_format}"
    return f"--file-column {_names(table, [chosen.file])}{label}{box}"
