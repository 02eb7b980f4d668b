"""Finds the column of a label file that gives each row's split."""

import re
import shlex

from ...core.split_spec import is_split_name
from ...errors import DataError
from ...formats.delimited.dialect import name_key
from ..layouts.file_layout import unclear
from ..layouts.split_names import are_several, splits_named

NO_COLUMN = "none"
_HEADING = re.compile(r"(?:data(?:set)?|traintest)?split(?:name)?|partition")
# Headings of 0/1 columns, with the splits for 0 and for 1.
_FLAGS = {
    r"istrain(?:ing)?(?:image)?": ("test", "train"),
    r"isval(?:id|idation)?": ("train", "val"),
    r"istest": ("train", "test"),
}
_BITS = {"0": 0, "false": 0, "1": 1, "true": 1}


def find_split_column(path: str, columns: dict[str, list]) -> str | None:
    """The heading of the column that gives splits. Stops where two do, or where only a heading suggests it."""
    certain: list[str] = []
    doubtful: list[str] = []
    for heading, cells in columns.items():
        texts = {str(cell).strip() for cell in cells} - {""}
        named, is_headed = _named(heading, texts), _HEADING.fullmatch(name_key(heading))
        are_usual = splits_named(texts).keys() == texts or "train" in named.values()
        if named and named.keys() == texts and (is_headed or (are_several(named) and are_usual)):
            # is_valid may also mark the usable rows, but then it is mostly true.
            is_mostly_val = 2 * sum(named.get(str(cell).strip()) == "val" for cell in cells) > len(cells)
            (doubtful if is_mostly_val and not is_headed else certain).append(heading)
        elif texts and (is_headed or ({"train", "test"} <= set(splits_named(texts).values()) and len(texts) <= 5)):
            doubtful.append(heading)
    if len(certain) == 1 or not certain + doubtful:
        return next(iter(certain), None)
    choices = [("if each of its values is a split", f"--split-column {shlex.quote(h)}") for h in certain + doubtful]
    choices.append(("to split the images anew", f"--split-column {NO_COLUMN}"))
    raise unclear(f"{path} may give splits in the column {' or '.join(certain + doubtful)}", choices)


def read_splits(path: str, heading: str, cells: list) -> list[str]:
    """Usual names become train, val and test, and others are kept. An empty cell stays empty."""
    texts = [str(cell).strip() for cell in cells]
    named = _named(heading, set(texts))
    if odd := [text for text in sorted(set(texts)) if text and not is_split_name(named.get(text, text))]:
        raise DataError(f"{path}: the column {heading} has {odd[0]!r}; a split's name has only letters, digits and '_'")
    return [named.get(text, text) for text in texts]


def _named(heading: str, texts: set[str]) -> dict[str, str]:
    for form, splits in _FLAGS.items():
        if re.fullmatch(form, name_key(heading)):
            return {text: splits[_BITS[text.lower()]] for text in texts if text.lower() in _BITS}
    return splits_named(texts, loosely=True)
