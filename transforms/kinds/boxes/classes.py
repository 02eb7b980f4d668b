"""Class ids. They start at 1, since detectors keep 0 for the background."""

import ast
import re
import shlex
from collections.abc import Collection, Mapping, Sequence

from ... import storage
from ...dataset.boxes import CLASS_FIELD, LABEL
from ...dataset.readers.stored import StoredDataset
from ...errors import DataError, UsageError
from ...formats.delimited.dialect import check_small, decode
from ..labels.ids import read_fixed_ids
from ..labels.settings import LabelSettings
from ..layouts.file_layout import unclear
from .settings import BoxSettings

Classes = dict[int, str]  # names by id
_LARGEST_ID = 1_000_000  # the vocabulary has a place for every id below the largest
_BACKGROUND = "<background>"
_PLACEHOLDER = re.compile(rf"{_BACKGROUND}|<unused \d+>")
_QUOTED = r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""


def from_one(classes: Mapping[int, str]) -> Classes:
    """Ids are kept if all are 1 or more. Otherwise all shift by the same amount."""
    shift = max(0, 1 - min(classes, default=1))
    return {id_ + shift: name for id_, name in sorted(classes.items())}


def listed_classes(settings: BoxSettings) -> Classes | None:
    """What --classes or --vocab-from gives, before any shift. A plain list counts from 0."""
    if settings.vocab_from:
        dataset = StoredDataset(settings.vocab_from)
        if LABEL not in dataset.schema:
            raise UsageError(f"--vocab-from {settings.vocab_from} was not built by the detection job")
        tokens = dataset.vocabulary(LABEL)
    elif settings.classes and settings.classes.endswith(".pbtxt"):
        return _read_label_map(settings.classes, settings.encoding)
    elif fixed := read_fixed_ids(LabelSettings(classes=settings.classes, encoding=settings.encoding)):
        tokens = fixed.tokens
    else:
        return None
    return {id_: name for id_, name in enumerate(tokens) if not _PLACEHOLDER.fullmatch(name)}


def agreed_classes(lists: Mapping[str, Classes]) -> Classes:
    """The classes that several files list, by path. Stops if an id or a name has two meanings."""
    merged: Classes = {}
    ids: dict[str, int] = {}
    cause = None
    for path, classes in lists.items():
        for id_, name in classes.items():
            if merged.setdefault(id_, name) != name or ids.setdefault(name, id_) != id_:
                cause = cause or f"{path} gives {name!r} the id {id_}, unlike {next(iter(lists))} or another file"
    if max(merged, default=0) - min(0, min(merged, default=0)) > _LARGEST_ID:
        cause = f"the class ids go past the limit of {_LARGEST_ID:,}"
    if cause:
        names = ",".join(dict.fromkeys(name for classes in lists.values() for name in classes.values()))
        raise unclear(cause, [("to go by the names, with ids in this order", f"--classes {shlex.quote(names)}")])
    return merged


def with_found(classes: Classes | None, found: Collection[str], count_from_zero: bool) -> Classes:
    """Adds the classes that only the boxes name. Without a list, numbers keep their values and names are sorted."""
    if classes is not None:
        new = sorted(set(found) - set(classes.values()))
        return classes | dict(enumerate(new, max(classes, default=0) + 1))
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,5}", name) for name in found):
        return from_one({int(name) + count_from_zero: name for name in found})
    return dict(enumerate(sorted(found), 1))


def vocabularies(classes: Classes) -> dict[str, Sequence[str]]:
    names = [classes.get(id_, f"<unused {id_}>") for id_ in range(1, max(classes, default=0) + 1)]
    return {CLASS_FIELD: [_BACKGROUND, *names]}


def label_map(classes: Classes) -> bytes:
    """A StringIntLabelMap in the text format of protocol buffers."""

    def quoted(name: str) -> str:
        return re.sub(r'["\\\x00-\x1f\x7f]', lambda match: f"\\{ord(match[0]):03o}", name)

    return "".join(f'item {{\n  id: {id_}\n  name: "{quoted(name)}"\n}}\n' for id_, name in classes.items()).encode()


def _read_label_map(path: str, encoding: str) -> Classes:
    check_small(path)
    text = re.sub(rf"{_QUOTED}|#.*", lambda match: match[1] or "", decode(storage.read(path), encoding, path))
    classes: Classes = {}
    for item in re.findall(rf"\bitem\s*:?\s*\{{(?:{_QUOTED[1:-1]}|[^}}\"'])*\}}", text):
        number = re.search(r"\bid\s*:\s*(\d{1,6})\b", item)
        name = re.search(rf"\bdisplay_name\s*:\s*{_QUOTED}", item) or re.search(rf"\bname\s*:\s*{_QUOTED}", item)
        if not number or not name or int(number[1]) in classes:
            raise DataError(f"{path}: each item needs a name and an id of its own, unlike {' '.join(item.split())}")
        escaped = name[1].encode().decode("ascii", "backslashreplace")
        classes[int(number[1])] = decode(ast.literal_eval("b" + escaped), "utf-8", path)
    if not classes or len(set(classes.values())) < len(classes):
        raise DataError(f"{path} must list each class once, as in item {{ id: 1 name: 'cat' }}")
    return {id_: name for id_, name in classes.items() if (id_, name) != (0, "background")}
